//! The `forward` fake: a real server in the sandbox answers, and backlot stands in between.

pub mod upstream;

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Arc;

use backlot_fakes::{
    Answer, Call, Class, ErrorReply, Fake, FakeSpec, ReplyId, RequestView, Unused,
};
use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::{Request, StatusCode};
use rustix::net::{AddressFamily, SocketType};
use tokio::net::{TcpSocket, TcpStream};

use crate::sandbox::Sandbox;

/// The fake for a table whose `protocol` is `http`.
pub fn fake(sandbox: &Arc<Sandbox>, spec: &FakeSpec) -> Arc<dyn Fake> {
    Arc::new(Forward { sandbox: Arc::clone(sandbox), port: spec.port.unwrap_or_default() })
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
        if upstream::is_websocket(&self.view) {
            let advice = "backlot: to forward WebSocket, set `protocol = \"tcp\"`\n";
            return Answer::whole(StatusCode::NOT_IMPLEMENTED, "text/plain", advice).ready();
        }
        if let Some(refusal) = upstream::refuse_oversized(&self.view) {
            return refusal.ready();
        }
        Box::pin(async move {
            let exchange = async {
                let server = connect(&self.forward.sandbox, self.forward.port).await?;
                upstream::send(server, upstream::for_next_hop(self.request)).await
            };
            match exchange.await {
                Ok(response) => upstream::answer(response),
                Err(_) => Answer::unreachable(),
            }
        })
    }

    fn fail(self: Box<Self>, error: &ErrorReply) -> Answer {
        Answer::error(error)
    }
}
