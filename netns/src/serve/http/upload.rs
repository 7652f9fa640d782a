//! What a client goes on sending after its request has been handed over.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::{FutureExt, StreamExt, stream};
use http::Version;
use http::header::CONTENT_TYPE;
use http_body_util::BodyStream;
use hyper::body::Incoming;
use tokio::sync::mpsc;

use crate::serve::leftover::Leftover;
use crate::serve::{Connection, Shared};
use crate::{Break, Upload};

/// How long a gRPC call waits for the client's first message. In some, the server speaks first.
pub(super) const FIRST_MESSAGE_PATIENCE: Duration = Duration::from_millis(250);

/// gRPC-Web is left out: it has no trailers, and its clients do not stream.
pub fn is_grpc<B>(request: &http::Request<B>) -> bool {
    let media_type = request.headers().get(CONTENT_TYPE).map(|it| it.as_bytes());
    let variant = media_type.and_then(|it| it.strip_prefix(b"application/grpc"));
    request.version() == Version::HTTP_2 && matches!(variant, Some([] | [b'+' | b';', ..]))
}

pub(super) fn has_grpc_message(bytes: &[u8]) -> bool {
    bytes.split_first_chunk::<5>().is_some_and(|([_is_compressed, length @ ..], message)| {
        message.len() >= u32::from_be_bytes(*length) as usize
    })
}

/// The rest of a body, of which `start` has been read.
pub(super) fn rest_of(
    shared: &Arc<Shared>,
    connection: &Arc<Connection>,
    start: &[u8],
    body: Incoming,
) -> Upload {
    let mut trailers = Leftover::new(shared, connection);
    let chunks = BodyStream::new(body).map(move |frame| {
        Ok(frame.map_err(|_| Break::Reset)?.into_data().unwrap_or_else(|frame| {
            for (name, value) in frame.trailers_ref().into_iter().flatten() {
                trailers.search(&[name.as_ref(), &b": "[..], value.as_bytes(), b"\n"].concat());
            }
            Bytes::new()
        }))
    });
    pass_on(shared, connection, start, chunks.boxed())
}

/// Reads and searches `chunks` in a task of their own, whether or not the handler takes them.
pub(super) fn pass_on(
    shared: &Arc<Shared>,
    connection: &Arc<Connection>,
    start: &[u8],
    chunks: Upload,
) -> Upload {
    let mut source = Source { chunks: chunks.fuse(), leftover: Leftover::new(shared, connection) };
    // A secret may lie across the end of the start.
    source.leftover.search(start);
    let (sender, mut receiver) = mpsc::channel(1);
    shared.spawn(&connection.stop, async move {
        while let Some(chunk) = source.next().await {
            let is_broken = chunk.is_err();
            let _ = sender.send(chunk).await;
            if is_broken {
                break;
            }
        }
    });
    stream::poll_fn(move |context| receiver.poll_recv(context)).boxed()
}

struct Source {
    chunks: stream::Fuse<Upload>,
    leftover: Leftover,
}

impl Source {
    async fn next(&mut self) -> Option<Result<Bytes, Break>> {
        let chunk = self.chunks.next().await?;
        Some(chunk.inspect(|bytes| self.leftover.search(bytes)))
    }
}

/// The parser may hold bytes that the task was stopped too soon to take.
impl Drop for Source {
    fn drop(&mut self) {
        while let Some(Some(Ok(_))) = self.next().now_or_never() {}
    }
}
