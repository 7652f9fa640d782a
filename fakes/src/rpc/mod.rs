//! JSON-RPC 2.0, as the agent protocols speak it: both sides make requests, and one request may
//! be answered by many messages.

mod asks;
mod message;
mod outbox;
mod service;

pub(crate) use asks::{Asks, Expectation, Shape, shape_of};
pub(crate) use message::{Dialect, Message, Refusal, Request};
pub(crate) use outbox::Outbox;
pub(crate) use service::{Connection, Deferred, Service, dispatch, view_of};
