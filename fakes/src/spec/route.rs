use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::shorthand::{or_text, text_or_table};
use super::{Span, Times};
use crate::{Glob, Selector};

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
    pub headers: BTreeMap<String, String>,
    pub body: Option<String>,
    pub json: Option<Value>,
    /// Server-sent events.
    pub events: Vec<RouteEvent>,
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
