//! The fakes, driven as the network drives them.

#![allow(clippy::unwrap_used, clippy::panic)]

mod credentials;
mod harness;
mod http;
mod matchers;
mod properties;
mod refusals;
mod requests;
mod responses;
mod rules;
mod script;
mod tables;
