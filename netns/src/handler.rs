//! The questions that the network asks of its owner, and what it reports.

use std::net::{SocketAddr, SocketAddrV4};
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use crate::trust::Flaw;
use crate::{Break, Connection, Frame, Frames, Reservation};

/// Decides what the world does. No method may block for long.
pub trait Handler: Send + Sync + 'static {
    /// Asked once for each look-up, however many queries the resolver makes of it. The fault
    /// hits them all, until the token says that it is healed.
    fn look_up(&self, server: &Peer, name: &str) -> Option<(LookupFault, CancellationToken)>;

    /// Asked once for each attempt to connect, if [`Settings::gated`](crate::Settings) is set.
    fn dial(&self, peer: &Peer) -> Option<DialFault>;

    /// A connection has opened. A conversation takes its raw bytes; otherwise it is served as
    /// HTTP, with TLS if the client starts a handshake.
    fn accept(self: Arc<Self>, connection: &Arc<Connection>) -> Option<Conversation>;

    /// An accepted connection is served once this has ended.
    fn catch_up(&self) -> BoxFuture<'static, ()>;

    /// Asked in each TLS handshake.
    fn certificate(&self, connection: &Connection, host: &str) -> Option<Flaw>;

    /// Asked in each TLS handshake, and for requests that may go on while they are answered.
    fn role(&self, connection: &Connection, tls_host: Option<&str>) -> Role;

    /// The call itself always happens. Its future is dropped if the client goes away.
    fn request(self: Arc<Self>, request: Request) -> BoxFuture<'static, Reply>;

    /// Gives a place for the bytes of a connection that reach the handler in no other way.
    fn search(&self, connection: &Connection, is_decrypted: bool) -> Search;

    fn observe(&self, observation: Observation<'_>);
}

/// Is given a stream piece by piece, and dropped at its end.
pub type Search = Box<dyn FnMut(&[u8]) + Send>;

/// What the program dialled.
#[derive(Clone, Debug)]
pub struct Peer {
    /// The name that resolved to the address, or else the address as text.
    pub host: String,
    pub address: SocketAddrV4,
    /// The program's own end.
    pub source: SocketAddrV4,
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

/// What kind of server a connection has reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// It gets each request whole.
    Server,
    /// It passes requests on, so it gets a gRPC call or a CONNECT with its [`Request::rest`].
    Relay,
    /// It opens tunnels, so it offers no HTTP/2.
    Proxy,
}

pub struct Request {
    pub connection: Arc<Connection>,
    /// Trailers are among the headers.
    pub message: http::Request<Bytes>,
    /// The body is only the first [`Limit::BODY`] bytes of what was sent.
    pub is_oversized: bool,
    /// The body's share of memory. Drop it with the body, so that other uploads can go on.
    pub reservation: Option<Reservation>,
    /// What follows the body: a gRPC call's later messages, or the bytes of a tunnel. It goes
    /// through [`Handler::search`] whether or not it is read.
    pub rest: Option<Upload>,
}

/// An error says that the client has cancelled its request.
pub type Upload = BoxStream<'static, Result<Bytes, Break>>;
/// Called when a body has ended in good order.
pub type Trailers = Box<dyn FnOnce() -> http::HeaderMap + Send>;

pub enum Reply {
    /// If it grants a CONNECT that has a [`Request::rest`], the frames go through the tunnel.
    Http(http::Response<Frames>, Option<Trailers>),
    /// Grants a CONNECT. The tunnel is served as this connection, from [`Connection::towards`].
    Tunnel(Arc<Connection>),
    /// Accepts a WebSocket upgrade, with these further headers.
    WebSocket(http::HeaderMap, Conversation<Frame>),
    /// Resets the connection without a word.
    Reset,
}

/// What the client sends: whole messages on a WebSocket, and chunks as they come on raw TCP.
pub type Messages<T = Bytes> = BoxStream<'static, T>;
pub type Conversation<T = Bytes> = Box<dyn FnOnce(Messages<T>) -> Frames + Send>;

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
        /// It is one question, and carries nothing else.
        is_plain: bool,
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
    /// This many bytes of a connection never became a whole request.
    Unparsed {
        connection: &'a Connection,
        bytes: usize,
    },
    /// Bytes that left outside any stream, readable by anyone on the way.
    Cleartext {
        source: Option<SocketAddr>,
        host: &'a str,
        bytes: &'a [u8],
    },
    Unexplained(Unexplained<'a>),
    Limit(Limit, &'a Peer),
    /// Packets came faster than they could be read, and some were lost unseen.
    PacketsLost,
}

/// Something left the guest that is no look-up, no request, and no attempt on a closed IPv4 port.
/// Its bytes reach the handler apart from this.
pub struct Unexplained<'a> {
    /// The program's own end, if the protocol has ports.
    pub source: Option<SocketAddr>,
    pub host: &'a str,
    pub port: Option<u16>,
    /// What the program did, such as "sent an ICMP message". It quotes none of the bytes.
    pub deed: String,
    pub bytes: usize,
}

impl<'a> Unexplained<'a> {
    pub fn sent(peer: &'a Peer, what: &str, bytes: usize) -> Self {
        let (source, port) = (Some(peer.source.into()), peer.address.port());
        let deed = format!("sent {what} to port {port}");
        Self { source, host: &peer.host, port: Some(port), deed, bytes }
    }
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
