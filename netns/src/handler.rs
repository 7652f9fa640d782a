//! The questions that the network asks of its owner, and what it reports.

use std::net::SocketAddrV4;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use crate::trust::Flaw;
use crate::{Connection, Frames, Reservation};

/// Decides what the world does. No method may block for long.
pub trait Handler: Send + Sync + 'static {
    /// Asked once for each look-up, however many queries the resolver makes of it.
    fn look_up(&self, name: &str) -> Option<LookupFault>;

    /// Asked once for each attempt to connect, if [`Settings::gated`](crate::Settings) is set.
    fn dial(&self, peer: &Peer) -> Option<DialFault>;

    /// A connection has opened. A conversation takes its raw bytes; otherwise it is served as
    /// HTTP, with TLS if the client starts a handshake.
    fn accept(self: Arc<Self>, connection: &Arc<Connection>) -> Option<Conversation>;

    /// Asked in each TLS handshake.
    fn certificate(&self, connection: &Connection, host: &str) -> Option<Flaw>;

    /// The call itself always happens. Its future is dropped if the client goes away.
    fn request(self: Arc<Self>, request: Request) -> BoxFuture<'static, Reply>;

    fn observe(&self, observation: Observation<'_>);
}

/// What the program dialled.
#[derive(Clone, Debug)]
pub struct Peer {
    /// The name that resolved to the address, or else the address as text.
    pub host: String,
    pub address: SocketAddrV4,
    /// The tag given to [`Network::listen`](crate::Network::listen), for its connections.
    pub listener: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LookupFault {
    NoSuchName,
    ServerFailure,
    Silence,
}

#[derive(Clone, Debug)]
pub enum DialFault {
    /// A reset answers the SYN.
    Refuse,
    /// ICMP says that the network is unreachable.
    Unreachable,
    /// Nothing answers. A SYN that is sent again after `healed` gets through.
    Blackhole { healed: CancellationToken },
}

pub struct Request {
    pub connection: Arc<Connection>,
    /// Trailers are among the headers.
    pub message: http::Request<Bytes>,
    /// The body is only the first [`Limit::BODY`] bytes of what was sent.
    pub is_oversized: bool,
    /// The body's share of memory. Drop it with the body, so that other uploads can go on.
    pub reservation: Reservation,
}

pub enum Reply {
    Http(http::Response<Frames>),
    /// Accepts a WebSocket upgrade, with these further headers.
    WebSocket(http::HeaderMap, Conversation),
    /// Resets the connection without a word.
    Reset,
}

/// What the client sends: whole messages on a WebSocket, and chunks as they come on raw TCP.
pub type Messages = BoxStream<'static, Bytes>;
pub type Conversation = Box<dyn FnOnce(Messages) -> Frames + Send>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Transport {
    Tcp,
    Udp,
}

pub enum Observation<'a> {
    /// A DNS message as it was sent, also one that could not be read.
    Query {
        server: &'a Peer,
        names: &'a [String],
        bytes: &'a [u8],
    },
    /// A SYN or a datagram to a port where nothing listens.
    Attempt {
        peer: &'a Peer,
        transport: Transport,
        payload: &'a [u8],
    },
    /// A TLS handshake that the client began and did not finish.
    HandshakeFailed {
        connection: &'a Connection,
        host: &'a str,
        failure: HandshakeFailure,
        /// The certificate was bad on purpose.
        flawed: bool,
    },
    /// Bytes that never became a whole request.
    Unparsed {
        connection: &'a Connection,
        bytes: &'a [u8],
    },
    Limit(Limit, &'a Peer),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum HandshakeFailure {
    /// The client said, with this alert, that it refuses the certificate.
    Refused(String),
    /// The client left without a word. Some refuse a certificate that way.
    Abandoned,
    /// The two sides have no version, cipher or protocol in common.
    Incompatible(String),
}

/// A bound on what the sandbox can make backlot hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Limit {
    Connections,
    Requests,
    Body,
    Names,
}

impl Limit {
    pub const CONNECTIONS: usize = 1024;
    pub const REQUESTS: usize = 2048;
    pub const BODY: usize = 64 << 20;
    pub const NAMES: usize = 16_384;
}

impl std::fmt::Display for Limit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Connections => write!(f, "more than {} connections at once", Self::CONNECTIONS),
            Self::Requests => write!(f, "more than {} requests at once", Self::REQUESTS),
            Self::Body => write!(f, "a request or message over {} MiB", Self::BODY >> 20),
            Self::Names => write!(f, "more host names than {} or the subnet", Self::NAMES),
        }
    }
}
