//! The device flow.

use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use serde_json::json;

use super::Exchange;
use super::clients::Caller;
use super::issuer::SignIn;
use super::kind::{Endpoint, User};
use super::tokens::{Delivery, Grant};
use super::wire::{Denial, uncached};
use crate::Answer;

const CODE_LIFETIME: Duration = Duration::from_mins(10);
/// What `slow_down` tells a client to add to its interval.
const SLOWING: Duration = Duration::from_secs(5);

pub(super) struct Device {
    sign_in: Arc<SignIn>,
    user_code: String,
    /// Whether somebody has entered the user code.
    is_activated: bool,
    last_poll: Option<Duration>,
    expiry: Duration,
    spent: Option<Arc<Delivery>>,
}

impl Exchange<'_> {
    fn poll_interval(&self) -> Duration {
        self.spec.oauth.poll_interval.map_or(Duration::from_secs(1), |span| span.0)
    }

    pub(super) fn start_device(&self) -> Result<Answer, Denial> {
        let sign_in = Arc::new(self.new_sign_in(&self.authenticate()?.id)?);
        let code = self.provider.fresh("device_")?;
        let mut devices = self.provider.devices.lock();
        // In order, so that a scenario can type it.
        let user_code = format!("CODE-{:04}", devices.len() + 1);
        let page = self.url_of(Endpoint::Activate);
        let body = json!({
            "device_code": code, "user_code": user_code,
            "verification_uri": page,
            "verification_uri_complete": format!("{page}?user_code={user_code}"),
            "expires_in": CODE_LIFETIME.as_secs(), "interval": self.poll_interval().as_secs(),
        });
        let expiry = self.now() + CODE_LIFETIME;
        let device = Device {
            sign_in,
            user_code,
            is_activated: false,
            last_poll: None,
            expiry,
            spent: None,
        };
        devices.insert(code, device);
        Ok(uncached(StatusCode::OK, &body))
    }

    /// The page on which the user enters the code.
    pub(super) fn activate(&self) -> Result<Answer, Denial> {
        let page = |text: &'static str| Ok(Answer::whole(StatusCode::OK, "text/plain", text));
        let Some(entered) = self.parameters.get("user_code") else {
            return page("Add ?user_code=CODE to this address\n");
        };
        let mut devices = self.provider.devices.lock();
        let device = devices.values_mut().find(|it| it.user_code.eq_ignore_ascii_case(entered));
        device.ok_or_else(|| Denial::grant("no device has this code"))?.is_activated = true;
        page("The code was entered\n")
    }

    pub(super) fn poll_device(&self, caller: &Caller) -> Result<Grant, Denial> {
        let mut devices = self.provider.devices.lock();
        let device = devices.get_mut(self.parameters.need("device_code")?);
        let device = device.filter(|it| it.sign_in.client.as_ref() == Some(&caller.id));
        let device = device.ok_or_else(|| Denial::grant("this client was given no such code"))?;
        if let Some(earlier) = device.spent.as_ref().filter(|_| self.enforces("oauth.code-reuse")) {
            return Err(earlier.refuse_repeat("oauth.code-reuse", "this code was already used"));
        }
        let now = self.now();
        if now >= device.expiry {
            return Err(Denial::new("expired_token", "the device code has expired"));
        }
        let previous = device.last_poll.replace(now);
        // A client's timer may fire a little early.
        let least = self.poll_interval().mul_f32(0.9);
        if previous.is_some_and(|previous| now.saturating_sub(previous) < least) {
            let (interval, more) = (self.poll_interval().as_secs(), SLOWING.as_secs());
            let message = format!("this poll came within {interval} s of the last; add {more} s");
            return Err(Denial::new("slow_down", message).breaks("oauth.poll-interval"));
        }
        // The user takes one poll to decide, so that every client meets `authorization_pending`.
        let user = self.spec.oauth.user.unwrap_or_default();
        if !device.is_activated && (previous.is_none() || user == User::Waits) {
            return Err(Denial::new("authorization_pending", "the user has not answered yet"));
        }
        if user == User::Denies {
            return Err(Denial::new("access_denied", "the user said no"));
        }
        let grant = Grant::of(&device.sign_in);
        device.spent = Some(Arc::clone(&grant.delivery));
        Ok(grant)
    }
}
