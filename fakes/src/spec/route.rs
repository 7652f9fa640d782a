use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::shorthand::{or_text, text_or_table};
use super::{HeaderValues, RouteBody, Span, Times};
use crate::{Glob, Matcher, Selector};

/// A kind of request to an `http` fake, and its answer.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Route {
    /// Default: any.
    pub method: Option<String>,
    /// A glob. Default: any.
    pub path: Option<Glob>,
    pub when: Option<Selector>,
    /// Default: 200.
    pub status: Option<u16>,
    pub headers: BTreeMap<String, HeaderValues>,
    pub body: Option<RouteBody>,
    pub json: Option<Value>,
    /// Server-sent events.
    pub events: Vec<RouteEvent>,
    /// Headers that follow the body.
    pub trailers: BTreeMap<String, HeaderValues>,
    /// A WebSocket script. The route then matches only handshakes.
    pub messages: Option<Vec<RouteMessage>>,
    /// Default: at least once.
    pub times: Option<Times>,
}

/// A server-sent event, or a pause. A string is the event's data.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(remote = "Self", default, deny_unknown_fields)]
#[schemars(!remote, transform = or_text)]
pub struct RouteEvent {
    /// The event's name.
    pub event: Option<String>,
    pub id: Option<String>,
    /// Text, or a value that is sent as JSON.
    pub data: Option<Value>,
    /// Sent as it is, with no framing.
    pub text: Option<String>,
    /// Waits, before anything else in this table is sent.
    pub pause: Option<Span>,
}

text_or_table!(RouteEvent, "text, or a table", |data| Ok(RouteEvent {
    data: Some(data.into()),
    ..RouteEvent::default()
}));

/// One entry of a WebSocket script. A string is a text message.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(remote = "Self", default, deny_unknown_fields)]
#[schemars(!remote, transform = or_text)]
pub struct RouteMessage {
    pub text: Option<String>,
    /// A value that is sent as text.
    pub json: Option<Value>,
    /// A binary message.
    pub base64: Option<String>,
    /// Waits for the client's next message, which must match.
    pub expect: Option<Matcher>,
    pub pause: Option<Span>,
    /// Closes the socket with this code.
    pub close: Option<u16>,
    /// Goes with `close`.
    pub reason: Option<String>,
}

text_or_table!(RouteMessage, "text, or a table", |text| Ok(RouteMessage {
    text: Some(text.into()),
    ..RouteMessage::default()
}));
