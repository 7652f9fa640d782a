//! Behind the `proxy` fake: the host that a client asks for is looked up, dialled and served as if
//! the client had gone there itself.

use std::sync::{Arc, OnceLock};

use backlot_fakes::{Answer, Broken, Call, Class, ErrorReply, Flow, RequestView};
use backlot_netns::{Break, Connection, DialFault, Handler, LookupFault, Reply, Transport};
use bytes::Bytes;
use futures_util::future::{self, BoxFuture};
use futures_util::{StreamExt, TryStreamExt};
use http::header::PROXY_AUTHORIZATION;
use http::{Method, Request, StatusCode};

use super::forward::upstream;
use super::frame;
use super::router::Router;

/// Where a granted CONNECT leads.
pub(super) type Tunnel = Arc<OnceLock<Arc<Connection>>>;

/// A request to a proxy, which goes on once the fake has admitted it.
pub(super) struct Proxied {
    pub admission: Box<dyn Call>,
    pub onward: Onward,
}

#[derive(Clone)]
pub(super) struct Onward {
    router: Arc<Router>,
    client: Arc<Connection>,
    request: Request<Bytes>,
    host: String,
    tunnel: Tunnel,
}

impl Call for Proxied {
    fn class(&self) -> Class {
        self.admission.class()
    }

    fn view(&self) -> &RequestView {
        self.admission.view()
    }

    fn answer(self: Box<Self>) -> BoxFuture<'static, Answer> {
        let Self { admission, onward } = *self;
        Box::pin(async move {
            let answer = admission.answer().await;
            if answer.status != StatusCode::OK {
                return answer;
            }
            onward.answer().await.unwrap_or_else(|reason| {
                let text = format!("backlot: the proxy could not reach the server: {reason}\n");
                Answer::whole(StatusCode::BAD_GATEWAY, "text/plain", text)
            })
        })
    }

    fn fail(self: Box<Self>, error: &ErrorReply) -> Answer {
        self.admission.fail(error)
    }
}

impl Onward {
    /// Call it before the request is recorded: in lower case, its host may be new to the masker.
    pub fn new(
        router: &Arc<Router>,
        client: &Arc<Connection>,
        request: &Request<Bytes>,
        tunnel: &Tunnel,
    ) -> Self {
        let host = request.uri().host().unwrap_or_default();
        router.wiring.tracer.dns_name(host);
        Self {
            router: Arc::clone(router),
            client: Arc::clone(client),
            request: request.clone(),
            host: host.trim_end_matches('.').to_ascii_lowercase(),
            tunnel: Arc::clone(tunnel),
        }
    }

    async fn answer(self) -> Result<Answer, &'static str> {
        let connection = self.dial().await?;
        if self.request.method() == Method::CONNECT {
            self.tunnel.get_or_init(|| connection);
            return Ok(Answer { flow: Flow::Tunnel, ..Answer::empty(StatusCode::OK) });
        }
        if Arc::clone(&self.router).accept(&connection).is_some() {
            return Err("it speaks raw TCP, which needs CONNECT");
        }
        let mut message = upstream::for_next_hop(self.request);
        message.headers_mut().remove(PROXY_AUTHORIZATION);
        let (is_oversized, reservation, rest) = (false, None, None);
        let request =
            backlot_netns::Request { connection, message, is_oversized, reservation, rest };
        let Reply::Http(response, trailers) = self.router.request(request).await else {
            return Err("the connection was reset");
        };
        let (head, frames) = response.into_parts();
        let frames = frames
            .take_while(|frame| future::ready(*frame != Err(Break::Truncate)))
            .map_ok(frame::for_fakes)
            .map_err(|_| Broken("the connection was reset".into()));
        let frames = frames.boxed();
        Ok(Answer { headers: head.headers, frames, trailers, ..Answer::empty(head.status) })
    }

    async fn dial(&self) -> Result<Arc<Connection>, &'static str> {
        let (router, uri) = (&self.router, self.request.uri());
        if self.host.parse::<std::net::Ipv4Addr>().is_err() {
            match router.look_up(&self.client.peer, &self.host) {
                Some((LookupFault::Silence, healed)) => healed.cancelled().await,
                Some(_) => return Err("its name did not resolve"),
                None => {}
            }
        }
        let usual_port = if uri.scheme_str() == Some("https") { 443 } else { 80 };
        let port = uri.port_u16().unwrap_or(usual_port);
        let connection = self.client.towards(&self.host, port);
        let connection = connection.ok_or("there are too many connections, names or proxies")?;
        let peer = &connection.peer;
        if router.origin_of_peer(peer).service.is_none() && !matches!(port, 80 | 443) {
            router.record_attempt(peer, Transport::Tcp, None);
            return Err("the connection was refused");
        }
        match router.dial(peer) {
            Some(DialFault::Refuse) => return Err("the connection was refused"),
            Some(DialFault::Unreachable) => return Err("the network is unreachable"),
            Some(DialFault::Blackhole { healed }) => healed.cancelled().await,
            None => {}
        }
        Ok(connection)
    }
}
