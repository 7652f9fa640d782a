//! What a client sent on a connection and no parser took.

use std::sync::Arc;

use super::{Connection, Shared};
use crate::{Observation, Search, Unexplained};

/// Has such bytes searched as they come, and reports them when it is dropped.
pub(super) struct Leftover {
    shared: Arc<Shared>,
    connection: Arc<Connection>,
    /// Whether the bytes came out of TLS.
    is_decrypted: bool,
    search: Option<Search>,
    unparsed: usize,
    /// What the first bytes that belong to no protocol were.
    stray: Option<&'static str>,
}

impl Leftover {
    /// For the bytes of the connection's innermost layer so far.
    pub fn new(shared: &Arc<Shared>, connection: &Arc<Connection>) -> Self {
        Self {
            shared: Arc::clone(shared),
            connection: Arc::clone(connection),
            is_decrypted: connection.tls_host().is_some(),
            search: None,
            unparsed: 0,
            stray: None,
        }
    }

    /// Bytes that the protocol has a place for, such as the payload of a ping.
    pub fn search(&mut self, bytes: &[u8]) {
        if !bytes.is_empty() {
            let begin = || self.shared.handler.search(&self.connection, self.is_decrypted);
            self.search.get_or_insert_with(begin)(bytes);
        }
    }

    /// Part of a request that was broken off, or that was never served.
    pub fn unfinished(&mut self, bytes: &[u8]) {
        self.search(bytes);
        self.unparsed += bytes.len();
    }

    /// Bytes that the protocol has no place for. `what` completes "it sent".
    pub fn stray(&mut self, what: &'static str, bytes: &[u8]) {
        if !bytes.is_empty() {
            self.unfinished(bytes);
            self.unreadable(what);
        }
    }

    /// As [`Self::stray`], for bytes that a layer below has swallowed.
    pub fn unreadable(&mut self, what: &'static str) {
        self.stray.get_or_insert(what);
    }
}

impl Drop for Leftover {
    fn drop(&mut self) {
        let (handler, connection) = (&self.shared.handler, &*self.connection);
        if self.unparsed > 0 {
            handler.observe(Observation::Unparsed { connection, bytes: self.unparsed });
        }
        // A listener with a tag is on the guest's loopback, so nothing has left.
        if let (Some(what), None) = (self.stray, connection.peer.listener) {
            let sent = Unexplained::sent(&connection.peer, what, self.unparsed);
            handler.observe(Observation::Unexplained(sent));
        }
    }
}
