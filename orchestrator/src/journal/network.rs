//! What went over the network and through the fakes.

use std::net::SocketAddrV4;

use serde::{Deserialize, Serialize};

use super::fake::{Class, Observation, Unused};

/// `fake` is the fake that answers for the host; without one, the host is undeclared.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "kebab-case")]
pub enum NetworkEvent {
    /// One look-up, however many queries it took.
    Lookup {
        name: String,
        fake: Option<String>,
    },
    /// `host` is the name that was looked up, or else the address.
    Connection {
        id: u64,
        host: String,
        address: SocketAddrV4,
        fake: Option<String>,
    },
    /// A SYN or datagram that reached no server: its port is closed, or a fault stopped it.
    /// Repeats within one step are left out.
    Attempt {
        host: String,
        address: SocketAddrV4,
        transport: Transport,
        fake: Option<String>,
    },
    HandshakeFailed {
        connection: u64,
        host: String,
        fake: Option<String>,
        failure: HandshakeFailure,
        /// A fault had made the certificate bad.
        flawed: bool,
    },
    /// Bytes of a connection that never became a whole request.
    Unparsed {
        connection: u64,
        host: String,
        bytes: usize,
    },
    /// Something left that no look-up, request or attempt accounts for. Repeats within one step
    /// are left out.
    Unexplained {
        host: String,
        port: Option<u16>,
        /// What the program did, such as "sent an ICMP message".
        deed: String,
        bytes: usize,
    },
    Request(Request),
    Response(Response),
    RequestContent(Content),
    ResponseContent(Content),
    /// Something that a fake noticed.
    Observed {
        fake: String,
        observation: Observation,
    },
    /// Recorded at the end of the scenario.
    UnusedReply {
        fake: String,
        unused: Unused,
    },
    NetworkLimit {
        limit: Limit,
        host: String,
    },
    /// This many events came after the journal had its fill. None of them would be a new finding.
    NetworkEventsOmitted {
        count: u64,
    },
}

impl NetworkEvent {
    /// Headers and bodies stay out of the evidence that is meant to be shared.
    pub fn is_private(&self) -> bool {
        matches!(self, Self::RequestContent(_) | Self::ResponseContent(_))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Transport {
    Tcp,
    Udp,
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

/// A bound on what the sandbox's network holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Limit {
    Connections,
    Requests,
    Body,
    Names,
}

/// An HTTP request, a message on a WebSocket or stdio, or a forwarded TCP connection.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Request {
    /// From 1, over all fakes.
    pub id: u64,
    pub fake: Option<String>,
    pub class: Class,
    /// Its place among the model calls of its fake, from 1, which is what `nth` counts.
    pub nth: Option<u64>,
    pub protocol: Protocol,
    pub connection: Option<u64>,
    pub tls: bool,
    /// Empty on stdio.
    pub host: String,
    pub port: Option<u16>,
    /// HTTP's, or JSON-RPC's.
    pub method: String,
    /// With its query.
    pub path: String,
    /// Of the body, once decompressed.
    pub bytes: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Protocol {
    #[serde(rename = "http/1.1")]
    Http1,
    #[serde(rename = "http/2")]
    Http2,
    WebSocket,
    Stdio,
    Tcp,
}

/// Recorded when the reply is over, however it ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Response {
    /// The request's.
    pub id: u64,
    /// `None` if no head was sent.
    pub status: Option<u16>,
    /// From the request to the head.
    pub wait_ms: u64,
    /// The content deltas that were sent, which is what `after_events` counts.
    pub events: u64,
    pub bytes: u64,
    pub end: ResponseEnd,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ResponseEnd {
    Complete,
    Reset,
    Truncated,
    Crashed,
    /// The client left, or the scenario ended, first.
    Abandoned,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Content {
    /// The request's.
    pub id: u64,
    pub headers: Vec<(String, String)>,
    pub body: String,
    /// `body` is in base64, because it is not UTF-8.
    pub base64: bool,
    /// `body` is only the start of it.
    pub shortened: bool,
}
