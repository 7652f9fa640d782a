//! The `forward` kind of fake. A real server in the sandbox answers, so there is nothing to build.

use crate::spec::{Descriptor, NETWORK, Review};
use crate::{FakeSpec, Protocol};

pub(crate) static KIND: Descriptor = Descriptor {
    keys: &[NETWORK, &["port", "protocol", "issues"]],
    validate,
    cannot_restart: Some("a real server is restarted with `stop` and `start` steps"),
    ..Descriptor::new("forward", |_, _| Err("the server that it forwards to answers".into()))
};

fn validate(spec: &FakeSpec, review: &mut Review) {
    review.require(spec.port.is_some(), "a `forward` fake needs the server's `port`");
    let loops = spec.port.is_some() && spec.port == spec.listen;
    review.refuse("listen", loops, "`listen` must differ from the server's `port`");
    let is_raw = spec.protocol == Some(Protocol::Tcp);
    let asks = is_raw && spec.credential_of("").is_some();
    review.refuse("credential", asks, "raw TCP has no place for a credential");
    let is_aimless = !spec.issues.is_empty() && spec.credential_of("").is_none();
    let message = "these secrets are traced as a part of the fake's `credential`, so give it one";
    review.refuse("issues", is_aimless, message);
    review.each("issues", &spec.issues, |review, pattern| {
        review.require(pattern.has_group(), "put the secret in a group, as in 'token=(\\w+)'");
    });
}
