//! HTTP/1.1 and HTTP/2, on a connection that is already decrypted.

mod body;
mod ping;
mod tunnel;
pub(super) mod upload;

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Poll;

use http::header::{CONTENT_LENGTH, DATE};
use http::{HeaderValue, Response, StatusCode, Version};
use http_body_util::BodyExt;
use hyper::body::{Body as _, Incoming};
use hyper_util::rt::TokioIo;
use hyper_util::server::conn::auto::Builder;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::framing::{Framing, Web};
use super::leftover::Leftover;
use super::tap::Tap;
use super::{Connection, Shared, websocket};
use crate::{Frames, Limit, Observation, Reply, Request, Role};
use body::Body;
use tunnel::Tunnel;

const LARGEST_HEAD: u32 = 64 << 10;
const MOST_HEADERS: usize = 256;
/// What HTTP/2 may send ahead of our reading, on each connection.
const WINDOW: u32 = 128 << 10;

/// What the requests of one connection share.
#[derive(Clone)]
struct Server {
    shared: Arc<Shared>,
    connection: Arc<Connection>,
    /// Cancelled to have the connection reset.
    reset: CancellationToken,
}

pub(super) async fn serve(
    shared: &Arc<Shared>,
    connection: &Arc<Connection>,
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
) -> io::Result<()> {
    let server = Server {
        shared: Arc::clone(shared),
        connection: Arc::clone(connection),
        reset: CancellationToken::new(),
    };
    let builder = server.builder();
    let framing = Web::new(Leftover::new(shared, connection));
    let (mut tap, lent) = Tap::pair(connection, stream, framing);
    let claims = tap.share();
    let is_http2 = AtomicBool::new(false);
    let service = hyper::service::service_fn(|request: http::Request<Incoming>| {
        claims.with_framing(|web| web.claim_head(request.body().size_hint().exact()));
        is_http2.store(request.version() == Version::HTTP_2, Ordering::Relaxed);
        let (response, claims) = (server.clone().respond(request), claims.share());
        async move {
            response.await.inspect(|response| {
                if response.status() == StatusCode::SWITCHING_PROTOCOLS {
                    claims.with_framing(Web::upgrade);
                } else if response.extensions().get::<tunnel::Opened>().is_some() {
                    claims.with_framing(Web::tunnel);
                }
            })
        }
    });
    let mut serving = Box::pin(builder.serve_connection_with_upgrades(TokioIo::new(lent), service));
    tokio::select! {
        _ = &mut serving => {
            drop(serving);
            tap.linger().await;
        }
        () = connection.abandoned() => {}
        () = server.reset.cancelled() => {
            let flushed = std::future::poll_fn(|context| match serving.as_mut().poll(context) {
                Poll::Pending if connection.write_blocked.load(Ordering::Relaxed) => Poll::Pending,
                _ => Poll::Ready(()),
            });
            flushed.await;
            tap.with_framing(Web::parser_stopped);
            if is_http2.load(Ordering::Relaxed) {
                ping::ping(&mut tap, &shared.clock).await;
            }
            connection.reset(|| tap.read_out()).await?;
        }
    }
    Ok(())
}

impl Server {
    fn builder(&self) -> Builder<Self> {
        let mut builder = Builder::new(self.clone());
        builder
            .http1()
            .half_close(true)
            .header_read_timeout(None)
            .max_buf_size(LARGEST_HEAD as usize)
            .max_headers(MOST_HEADERS);
        builder.http2().max_header_list_size(LARGEST_HEAD).initial_connection_window_size(WINDOW);
        builder
    }

    /// hyper drops this future when the client leaves. A request that has arrived must count all
    /// the same, so it is read and handed over in a task of its own.
    async fn respond(self, request: http::Request<Incoming>) -> io::Result<Response<Body>> {
        let (sender, response) = oneshot::channel();
        let server = self.clone();
        let task = async move { server.handle(request, sender).await };
        self.shared.spawn(&self.connection.stop, task);
        let mut response = response.await.map_err(io::Error::other)?;
        // hyper would add the machine's date.
        if let Ok(date) = HeaderValue::try_from(httpdate::fmt_http_date(self.shared.clock.wall())) {
            response.headers_mut().entry(DATE).or_insert(date);
        }
        Ok(response)
    }

    async fn handle(
        self,
        mut request: http::Request<Incoming>,
        mut sender: oneshot::Sender<Response<Body>>,
    ) {
        let Ok(place) = self.shared.budget.enter().map_err(|limit| self.report(limit)) else {
            let _ = sender.send(bare(StatusCode::SERVICE_UNAVAILABLE));
            return;
        };
        let mut tunnel = Tunnel::of(&mut request);
        let upgrade = websocket::Upgrade::of(&mut request);
        let Some(mut request) = self.read(request).await else {
            return;
        };
        if let Some(tunnel) = tunnel.as_mut().filter(|_| self.is_relay()) {
            request.rest = Some(tunnel.upload(&self.shared, &self.connection));
        }
        let reply = Arc::clone(&self.shared.handler).request(request);
        let answering = self.connection.answering();
        let reply = tokio::select! {
            biased;
            reply = reply => reply,
            () = sender.closed() => return,
        };
        let response = match (reply, upgrade) {
            (Reply::Http(response, _), _) if is_trailers_only(&response) => {
                response.map(|_| Body::empty())
            }
            (Reply::Http(response, trailers), _) => {
                match tunnel.filter(|it| it.is_relayed() && response.status().is_success()) {
                    Some(tunnel) => self.relay(tunnel, response),
                    None => {
                        response.map(|it| Body::new(it, trailers, self.reset, (place, answering)))
                    }
                }
            }
            (Reply::Tunnel(inner), _) => match tunnel {
                Some(tunnel) => {
                    tunnel.serve(&self.shared, inner);
                    opening_a_tunnel(bare(StatusCode::OK))
                }
                None => bare(StatusCode::BAD_REQUEST),
            },
            (Reply::WebSocket(headers, conversation), Some(upgrade)) => upgrade
                .accept(&self.shared, &self.connection, headers, conversation)
                .map(|()| Body::empty()),
            (Reply::WebSocket(..), None) => bare(StatusCode::BAD_REQUEST),
            (Reply::Reset, _) => {
                self.reset.cancel();
                return sender.closed().await;
            }
        };
        let _ = sender.send(response);
    }

    fn is_relay(&self) -> bool {
        self.shared.handler.role(&self.connection, self.connection.tls_host()) == Role::Relay
    }

    fn relay(&self, tunnel: Tunnel, response: Response<Frames>) -> Response<Body> {
        let Some(inner) = self.connection.within(self.connection.peer.clone()) else {
            return bare(StatusCode::SERVICE_UNAVAILABLE);
        };
        let (head, frames) = response.into_parts();
        tunnel.relay(&self.shared, inner, frames);
        opening_a_tunnel(Response::from_parts(head, Body::empty()))
    }

    /// `None` if the client broke the request off.
    async fn read(&self, request: http::Request<Incoming>) -> Option<Request> {
        // A real server may answer a gRPC call while its client is still sending.
        let is_call = upload::is_grpc(&request) && self.is_relay();
        let (mut head, mut body) = request.into_parts();
        let mut reservation = self.shared.budget.reserve();
        let (mut bytes, mut is_oversized) = (Vec::new(), false);
        let mut rest = None;
        loop {
            let frame = if !is_call {
                Some(body.frame().await)
            } else if bytes.is_empty() {
                tokio::select! {
                    biased;
                    frame = body.frame() => Some(frame),
                    () = self.shared.clock.sleep(upload::FIRST_MESSAGE_PATIENCE) => None,
                }
            } else if body.is_end_stream() || !upload::has_grpc_message(&bytes) {
                Some(body.frame().await)
            } else {
                None
            };
            let Some(frame) = frame else {
                rest = Some(upload::rest_of(&self.shared, &self.connection, &bytes, body));
                break;
            };
            let Some(frame) = frame else { break };
            match frame.map(hyper::body::Frame::into_data) {
                Ok(Ok(data)) => {
                    if let Err(limit) = reservation.grow(data.len()).await {
                        self.report(limit);
                        is_oversized = true;
                        discard(body).await;
                        break;
                    }
                    bytes.extend_from_slice(&data);
                }
                Ok(Err(frame)) => {
                    for (name, value) in frame.trailers_ref().into_iter().flatten() {
                        head.headers.append(name, value.clone());
                    }
                }
                Err(_) => {
                    let mut leftover = Leftover::new(&self.shared, &self.connection);
                    leftover.unfinished(&head_as_text(&head));
                    leftover.unfinished(&bytes);
                    return None;
                }
            }
        }
        Some(Request {
            connection: Arc::clone(&self.connection),
            message: http::Request::from_parts(head, bytes.into()),
            is_oversized,
            reservation: Some(reservation),
            rest,
        })
    }

    fn report(&self, limit: Limit) {
        let observation = Observation::Limit(limit, &self.connection.peer);
        self.shared.handler.observe(observation);
    }
}

/// HTTP/2's streams run as tasks of the network, and end with it.
impl<F: Future<Output = ()> + Send + 'static> hyper::rt::Executor<F> for Server {
    fn execute(&self, task: F) {
        self.shared.spawn(&self.connection.stop, task);
    }
}

/// Some clients never read a refusal that comes while they are still sending. A body without end
/// gets it all the same.
async fn discard(mut body: Incoming) {
    let mut discarded = 0;
    while discarded < Limit::BODY
        && let Some(Ok(frame)) = body.frame().await
    {
        discarded += frame.data_ref().map_or(0, |data| data.len());
    }
}

/// gRPC sends an early error as a head that ends its stream, and clients retry only after that.
fn is_trailers_only(response: &Response<Frames>) -> bool {
    let headers = response.headers();
    headers.contains_key("grpc-status") && headers.get(CONTENT_LENGTH).is_some_and(|it| it == "0")
}

fn opening_a_tunnel(mut response: Response<Body>) -> Response<Body> {
    // hyper refuses to send a length here, where it means nothing.
    response.headers_mut().remove(CONTENT_LENGTH);
    response.extensions_mut().insert(tunnel::Opened);
    response
}

fn bare(status: StatusCode) -> Response<Body> {
    let mut response = Response::new(Body::empty());
    *response.status_mut() = status;
    response
}

fn head_as_text(head: &http::request::Parts) -> Vec<u8> {
    let mut text = format!("{} {}\n", head.method, head.uri).into_bytes();
    for (name, value) in &head.headers {
        text.extend([name.as_ref(), &b": "[..], value.as_bytes(), b"\n"].concat());
    }
    text
}
