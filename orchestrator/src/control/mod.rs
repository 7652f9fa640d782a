//! The protocol by which a client drives a sandbox: JSON-RPC 2.0, a message a line.
//!
//! A [`session`] holds the scopes of one connection to one sandbox. [`Inside`] gives one to each
//! process that connects from within. [`Outside`] has a single one, which `serve` leads its client to.

mod driver;
mod error;
pub mod messages;
pub mod rpc;
mod schema;
mod session;
mod steps;
mod tables;

pub use driver::{Inside, Outside, SOCKET, SOCKET_VARIABLE};
pub use error::Error;
pub use schema::json_schema;

/// It changes only when a released message stops working.
pub const VERSION: u32 = 1;
