//! The `forward` fake: a real server in the sandbox answers, and backlot stands in between.

mod exchange;
mod grpc;
mod issued;
mod rest;
mod socket;
mod tunnel;
pub mod upstream;

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Arc;

use backlot_fakes::{
    Answer, Call, Class, ErrorReply, Fake, FakeSpec, Protocol, ReplyId, RequestView, Setup, Unused,
};
use backlot_netns::is_grpc;
use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::header::ACCEPT_ENCODING;
use http::{HeaderValue, Method, Request};
use rustix::net::{AddressFamily, SocketType};
use tokio::net::{TcpSocket, TcpStream};

pub use rest::Rest;

use super::Wiring;
use crate::sandbox::Sandbox;
use issued::Issuer;

/// The fake for a table whose `protocol` is not `tcp`.
pub fn fake(wiring: &Wiring, spec: &FakeSpec, setup: Setup) -> Arc<dyn Fake> {
    Arc::new(Forward {
        sandbox: Arc::clone(&wiring.sandbox),
        port: spec.port.unwrap_or_default(),
        speaks_http2: spec.protocol == Some(Protocol::Http2),
        issuer: Issuer::new(&spec.issues, setup, &wiring.tracer),
    })
}

/// Connects to a loopback port of the sandbox, never of the host.
pub async fn connect(sandbox: &Sandbox, port: u16) -> io::Result<TcpStream> {
    let dial = async |family, address: IpAddr| {
        let socket = sandbox.socket(family, SocketType::STREAM).await;
        let socket = TcpSocket::from_std_stream(socket.map_err(io::Error::other)?.into());
        let stream = socket.connect((address, port).into()).await?;
        stream.set_nodelay(true)?;
        io::Result::Ok(stream)
    };
    match dial(AddressFamily::INET, Ipv4Addr::LOCALHOST.into()).await {
        // Told to listen on `localhost`, some servers take only its IPv6 address.
        Err(error) => (dial(AddressFamily::INET6, Ipv6Addr::LOCALHOST.into()).await).or(Err(error)),
        connected => connected,
    }
}

struct Forward {
    sandbox: Arc<Sandbox>,
    port: u16,
    speaks_http2: bool,
    issuer: Option<Arc<Issuer>>,
}

impl Fake for Forward {
    fn receive(self: Arc<Self>, request: Request<Bytes>) -> Box<dyn Call> {
        Box::new(Forwarded { forward: self, view: RequestView::from_http(&request), request })
    }

    fn rebind(&self, _: &FakeSpec) {}

    fn unused(&self) -> Vec<Unused> {
        Vec::new()
    }

    fn serve_again(&self, _: &ReplyId) {}
}

struct Forwarded {
    forward: Arc<Forward>,
    view: RequestView,
    request: Request<Bytes>,
}

impl Call for Forwarded {
    fn class(&self) -> Class {
        Class::Model
    }

    fn view(&self) -> &RequestView {
        &self.view
    }

    fn answer(self: Box<Self>) -> BoxFuture<'static, Answer> {
        if let Some(refusal) = upstream::refuse_oversized(&self.view) {
            return refusal.ready();
        }
        Box::pin(async move { self.relay().await.unwrap_or_else(|_| Answer::unreachable()) })
    }

    fn fail(self: Box<Self>, error: &ErrorReply) -> Answer {
        if is_grpc(&self.request) { grpc::error(error) } else { Answer::error(error) }
    }
}

impl Forwarded {
    async fn relay(self) -> io::Result<Answer> {
        let Self { forward, view, mut request } = self;
        let server = connect(&forward.sandbox, forward.port).await?;
        if request.method() == Method::CONNECT {
            return tunnel::open(server, request).await;
        }
        let issuer = forward.issuer.clone();
        if issuer.is_some() {
            // Only what is not compressed can be searched as it streams.
            request.headers_mut().insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        }
        let answer = match view.is_websocket() {
            true => socket::open(server, request, view, issuer.clone()).await?,
            false => exchange::exchange(server, request, forward.speaks_http2).await?,
        };
        Ok(match issuer {
            Some(issuer) => issuer.watch(answer),
            None => answer,
        })
    }
}
