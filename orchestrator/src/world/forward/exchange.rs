//! One request to the server behind a `forward`, in HTTP/1.1 or in HTTP/2 without TLS.

use std::io;
use std::sync::Arc;

use backlot_fakes::{Answer, Broken, Flow};
use backlot_netns::is_grpc;
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use http::header::{CONTENT_LENGTH, HOST, TE, TRAILER};
use http::{HeaderMap, HeaderValue, Request, Response, Uri, Version};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, BodyStream, Full, StreamBody};
use hyper::body::{Body as _, Frame, Incoming};
use hyper::client::conn::{http1, http2};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::net::TcpStream;
use tokio_util::sync::CancellationToken;

use super::{Rest, grpc, upstream};

type Body = UnsyncBoxBody<Bytes, io::Error>;

pub(super) async fn exchange(
    server: TcpStream,
    request: Request<Bytes>,
    speaks_http2: bool,
) -> io::Result<Answer> {
    let (is_grpc, rest) = (is_grpc(&request), Rest::take(&request));
    // On HTTP/1.1, only a proxy is asked for a whole URL, and it needs that URL.
    let is_for_a_proxy = request.version() != Version::HTTP_2 && request.uri().scheme().is_some();
    let url = is_for_a_proxy.then(|| request.uri().clone());
    let mut request = upstream::for_next_hop(request).map(|start| match rest {
        None => Full::new(start).map_err(io::Error::other).boxed_unsync(),
        Some(rest) => {
            let rest = rest.map_err(|_| io::Error::other("the client has cancelled"));
            StreamBody::new(stream::iter([Ok(start)]).chain(rest).map_ok(Frame::data))
                .boxed_unsync()
        }
    });
    if let Some(url) = url {
        *request.uri_mut() = url;
    }
    let tasks = Tasks::default();
    let connection = tasks.0.clone().drop_guard();
    let response = if speaks_http2 || is_grpc {
        as_http2(&mut request)?;
        let handshake = http2::handshake(tasks.clone(), TokioIo::new(server));
        let (mut sender, driver) = handshake.await.map_err(io::Error::other)?;
        tasks.spawn(driver);
        sender.send_request(request).await
    } else {
        let handshake = http1::handshake(TokioIo::new(server));
        let (mut sender, driver) = handshake.await.map_err(io::Error::other)?;
        tasks.spawn(driver);
        sender.send_request(request).await
    };
    Ok(answer(response.map_err(io::Error::other)?, is_grpc, connection))
}

/// A request after which the connection may become a WebSocket or a tunnel.
pub(super) async fn ask_for_upgrade(
    server: TcpStream,
    request: Request<Bytes>,
) -> io::Result<Response<Incoming>> {
    let handshake = http1::handshake::<_, Body>(TokioIo::new(server));
    let (mut sender, driver) = handshake.await.map_err(io::Error::other)?;
    // Its errors come out of the response as well.
    tokio::spawn(driver.with_upgrades());
    let request = request.map(|body| Full::new(body).map_err(io::Error::other).boxed_unsync());
    sender.send_request(request).await.map_err(io::Error::other)
}

fn as_http2(request: &mut Request<Body>) -> io::Result<()> {
    let host = request.headers_mut().remove(HOST);
    let authority = host.as_ref().map_or(&b"localhost"[..], HeaderValue::as_bytes);
    let path = request.uri().path_and_query().map_or("/", |it| it.as_str());
    let uri = Uri::builder().scheme("http").authority(authority).path_and_query(path).build();
    *request.uri_mut() = uri.map_err(io::Error::other)?;
    *request.version_mut() = Version::HTTP_2;
    request.headers_mut().insert(TE, HeaderValue::from_static("trailers"));
    Ok(())
}

/// `connection` is dropped with the answer's frames.
pub(super) fn answer(
    response: Response<Incoming>,
    is_grpc: bool,
    connection: impl Send + 'static,
) -> Answer {
    let (mut head, body) = response.into_parts();
    if is_grpc && body.is_end_stream() {
        head.headers.insert(CONTENT_LENGTH, 0.into());
    }
    let announced: Vec<_> = head.headers.get_all(TRAILER).iter().cloned().collect();
    // A `truncate` fault ends the reply before the server does, as if nothing were missing.
    let trailers = Arc::new(Mutex::new(if is_grpc { grpc::success() } else { HeaderMap::new() }));
    let (seen, mut received) = (Arc::clone(&trailers), HeaderMap::new());
    let frames = BodyStream::new(body).map(Some).chain(stream::iter([None]));
    let chunks = frames.map(move |frame| {
        let _held_until_the_frames_are_dropped = &connection;
        match frame.transpose().map_err(|error| Broken(error.to_string()))? {
            Some(frame) => match frame.into_data() {
                Ok(data) => return Ok(data),
                Err(other) => received.extend(other.into_trailers().unwrap_or_default()),
            },
            None => *seen.lock() = std::mem::take(&mut received),
        }
        Ok(Bytes::new())
    });
    let chunks = chunks.try_filter(|chunk| std::future::ready(!chunk.is_empty()));
    let mut answer = upstream::answer(Response::from_parts(head, chunks.boxed()));
    answer.headers.extend(announced.into_iter().map(|names| (TRAILER, names)));
    answer.trailers = Some(Box::new(move || std::mem::take(&mut trailers.lock())));
    answer.flow = if is_grpc { Flow::Lasting } else { Flow::Reply };
    answer
}

/// The tasks of one connection to the server, which closes when they are cancelled.
#[derive(Clone, Default)]
struct Tasks(CancellationToken);

impl Tasks {
    fn spawn(&self, task: impl Future<Output: Send + 'static> + Send + 'static) {
        tokio::spawn(self.0.clone().run_until_cancelled_owned(task));
    }
}

impl<F: Future<Output: Send + 'static> + Send + 'static> hyper::rt::Executor<F> for Tasks {
    fn execute(&self, task: F) {
        self.spawn(task);
    }
}
