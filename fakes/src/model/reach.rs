//! Replies and routes of a vendor fake that no request could ever get.

use bytes::Bytes;
use http::Request;
use http::header::UPGRADE;

use super::Vendor;
use crate::spec::Review;
use crate::{Class, FakeSpec, Glob, Reply, RequestView, Route};

const WILDCARDS: [char; 5] = ['*', '?', '[', '{', '\\'];

pub(crate) fn validate<V: Vendor>(spec: &FakeSpec, review: &mut Review) {
    let hosts = sample_hosts(spec, review);
    let classes = |method: &str, path: &str, is_handshake: bool| -> Vec<Option<Class>> {
        let views = hosts.iter().filter_map(|host| sample(method, host, path, is_handshake));
        views.map(|view| V::class(&view)).collect()
    };
    let reply = |review: &mut Review, reply: &Reply| {
        let Some(when) = &reply.when else { return };
        let is_for_models = |method: &String| {
            let others = ["GET", "HEAD", "PUT", "PATCH", "DELETE", "OPTIONS"];
            !others.iter().any(|other| method.eq_ignore_ascii_case(other))
        };
        let reached = literal(when.path.as_ref()).map(|path| classes("POST", path, false));
        let is_elsewhere =
            reached.is_some_and(|all| !all.is_empty() && !all.contains(&Some(Class::Model)));
        review.refuse(
            "when",
            is_elsewhere || !when.method.iter().all(is_for_models),
            "this reply is never served: replies answer model calls, and this `when` fits none. \
             Use `routes` for a path that the fake does not serve, or a fault to make one fail",
        );
    };
    review.each("replies", &spec.replies, reply);
    review.each("side", &spec.side, reply);
    review.each("routes", &spec.http.routes, |review, route: &Route| {
        review.route(route);
        let Some(path) = literal(route.path.as_ref()) else { return };
        let is_served = |method: &str| {
            let all = classes(method, path, route.messages.is_some());
            !all.is_empty() && all.iter().all(Option::is_some)
        };
        let is_taken = match &route.method {
            Some(method) => is_served(&method.to_ascii_uppercase()),
            None if route.messages.is_some() => is_served("GET"),
            None => is_served("POST") || is_served("GET"),
        };
        review.refuse(
            "path",
            is_taken,
            "this route is never served: the fake answers this path itself. Use `replies` or a \
             fault, or give the route a `method` that the fake does not serve here",
        );
    });
}

/// The path, if the glob matches only that.
fn literal(glob: Option<&Glob>) -> Option<&str> {
    glob.map(Glob::as_str).filter(|path| path.starts_with('/') && !path.contains(WILDCARDS))
}

/// One name for each way in which the fake is reached.
fn sample_hosts(spec: &FakeSpec, review: &Review) -> Vec<String> {
    let globs = spec.hosts_of(review.kind().name());
    let named = globs.into_iter().map(|glob| glob.replace(WILDCARDS, "x"));
    named.chain(spec.listen.map(|_| "localhost".into())).collect()
}

fn sample(method: &str, host: &str, path: &str, is_handshake: bool) -> Option<RequestView> {
    let mut request = Request::builder().method(method).uri(format!("https://{host}{path}"));
    if is_handshake {
        request = request.header(UPGRADE, "websocket");
    }
    Some(RequestView::from_http(&request.body(Bytes::new()).ok()?))
}
