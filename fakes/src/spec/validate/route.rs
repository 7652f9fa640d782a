//! Mistakes in what a route sends besides its events: bytes, headers, trailers and messages.

use super::Review;
use crate::spec::route_body::from_base64;
use crate::{Route, RouteBody, RouteMessage};

/// These describe the message, and so cannot follow it (RFC 9110, section 6.5.1).
const NEVER_TRAILERS: [&str; 12] = [
    "authorization",
    "cache-control",
    "content-encoding",
    "content-length",
    "content-range",
    "content-type",
    "host",
    "max-forwards",
    "set-cookie",
    "te",
    "trailer",
    "transfer-encoding",
];
/// A control frame holds 125 bytes, two of which are the code.
const LONGEST_REASON: usize = 123;

impl Review {
    pub(super) fn route_content(&mut self, route: &Route) {
        if let Some(problem) = route.body.as_ref().and_then(RouteBody::problem) {
            self.refuse("body", true, &problem);
        }
        for (key, table) in [("headers", &route.headers), ("trailers", &route.trailers)] {
            self.at(key, |review| {
                for (name, values) in table {
                    let is_misplaced =
                        key == "trailers" && NEVER_TRAILERS.contains(&&*name.to_ascii_lowercase());
                    let misplaced = is_misplaced.then_some("HTTP allows this only in `headers`");
                    if let Some(problem) = values.problem(name).or(misplaced) {
                        review.refuse(name, true, problem);
                    }
                }
            });
        }
        let is_bodiless = matches!(route.status, Some(204 | 304));
        let message = "trailers follow a body, and this status has none";
        self.refuse("trailers", is_bodiless && !route.trailers.is_empty(), message);
        if let Some(messages) = &route.messages {
            self.socket_script(route, messages);
        }
    }

    fn socket_script(&mut self, route: &Route, messages: &[RouteMessage]) {
        for (key, is_given) in [
            ("status", route.status.is_some()),
            ("body", route.body.is_some()),
            ("json", route.json.is_some()),
            ("events", !route.events.is_empty()),
            ("trailers", !route.trailers.is_empty()),
        ] {
            let message = format!("`messages` opens a WebSocket, which has no `{key}`");
            self.refuse(key, is_given, &message);
        }
        let is_other = route.method.as_ref().is_some_and(|it| !it.eq_ignore_ascii_case("GET"));
        self.refuse("method", is_other, "a WebSocket is opened with GET");
        let mut is_closed = false;
        self.each("messages", messages, |review, message| {
            review.require(!is_closed, "nothing follows `close`");
            is_closed |= message.close.is_some();
            review.socket_message(message);
        });
    }

    fn socket_message(&mut self, message: &RouteMessage) {
        let verbs = [
            message.text.is_some(),
            message.json.is_some(),
            message.base64.is_some(),
            message.expect.is_some(),
            message.pause.is_some(),
            message.close.is_some(),
        ];
        self.require(
            verbs.into_iter().filter(|is_set| *is_set).count() == 1,
            "a message has exactly one of `text`, `json`, `base64`, `expect`, `pause` and `close`",
        );
        if let Some(Err(problem)) = message.base64.as_deref().map(from_base64) {
            self.refuse("base64", true, &problem);
        }
        let can_be_sent = |code| matches!(code, 1000..=1003 | 1007..=1014 | 3000..=4999);
        self.refuse(
            "close",
            !message.close.is_none_or(can_be_sent),
            "a server closes with a code from 1000 to 1003, 1007 to 1014, or 3000 to 4999; for a \
             connection that breaks (1006), use a `reset` fault",
        );
        if let Some(reason) = &message.reason {
            self.refuse("reason", message.close.is_none(), "`reason` needs `close`");
            let is_long = reason.len() > LONGEST_REASON;
            self.refuse("reason", is_long, &format!("a reason has {LONGEST_REASON} bytes at most"));
        }
    }
}
