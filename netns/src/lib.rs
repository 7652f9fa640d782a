//! The sandbox's network. Internal to backlot: this crate has no stable interface.
//!
//! - [`init`] runs inside the sandbox's init, and builds the links and sockets.
//! - [`trust`] makes the certificate authority, and the files that make clients accept it.
//! - [`Network`] serves those sockets from outside, and asks a [`Handler`] what to say.
//! - [`fault`] damages a stream of [`Frames`], whichever transport then carries it.

pub mod fault;
mod frame;
mod handler;
pub mod init;
mod serve;
pub mod trust;

pub use frame::{Break, Crash, Form, Frame, Frames};
pub use handler::{
    Conversation, DialFault, Handler, HandshakeFailure, Limit, LookupFault, Messages, Observation,
    Peer, Reply, Request, Role, Search, Trailers, Transport, Unexplained, Upload,
};
pub use serve::{Connection, Listening, Network, Reservation, Settings, is_grpc};
