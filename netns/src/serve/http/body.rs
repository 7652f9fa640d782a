//! Frames as a response body.

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use futures_util::StreamExt;
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::{Break, Frames, Trailers};

/// Shared by a body and every chunk of it that hyper still holds. A guard that is put in here
/// fires when the last of them has been written, which is when a reset may follow.
type Unsent = Arc<OnceLock<DropGuard>>;

pub(in crate::serve) enum Body {
    Flowing {
        frames: Frames,
        trailers: Option<Trailers>,
        unsent: Unsent,
        reset: CancellationToken,
        _held: Box<dyn Send>,
    },
    /// Ending the body in any way would tell the client something, so it just never goes on.
    AwaitingReset,
    Ended,
}

pub(in crate::serve) struct Chunk {
    bytes: Bytes,
    _unsent: Unsent,
}

impl Body {
    /// `held` is dropped when the body ends.
    pub fn new(
        frames: Frames,
        trailers: Option<Trailers>,
        reset: CancellationToken,
        held: impl Send + 'static,
    ) -> Self {
        Self::Flowing { frames, trailers, unsent: Unsent::default(), reset, _held: Box::new(held) }
    }

    pub fn empty() -> Self {
        Self::Ended
    }
}

impl hyper::body::Body for Body {
    type Data = Chunk;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<hyper::body::Frame<Chunk>, Infallible>>> {
        loop {
            let (frames, trailers, unsent, reset) = match &mut *self {
                Self::Flowing { frames, trailers, unsent, reset, .. } => {
                    (frames, trailers, unsent, reset)
                }
                Self::AwaitingReset => return Poll::Pending,
                Self::Ended => return Poll::Ready(None),
            };
            match ready!(frames.poll_next_unpin(context)) {
                Some(Ok(frame)) if frame.bytes.is_empty() => {}
                Some(Ok(frame)) => {
                    return Poll::Ready(Some(Ok(hyper::body::Frame::data(Chunk {
                        bytes: frame.bytes,
                        _unsent: Arc::clone(unsent),
                    }))));
                }
                Some(Err(Break::Reset | Break::Crash(_))) => {
                    let _ = unsent.set(reset.clone().drop_guard());
                    *self = Self::AwaitingReset;
                }
                Some(Err(Break::Truncate)) | None => {
                    let trailers = trailers.take().map(|it| it()).filter(|it| !it.is_empty());
                    *self = Self::Ended;
                    return Poll::Ready(trailers.map(|it| Ok(hyper::body::Frame::trailers(it))));
                }
            }
        }
    }

    fn is_end_stream(&self) -> bool {
        matches!(self, Self::Ended)
    }
}

impl Buf for Chunk {
    fn remaining(&self) -> usize {
        self.bytes.remaining()
    }

    fn chunk(&self) -> &[u8] {
        &self.bytes
    }

    fn advance(&mut self, count: usize) {
        self.bytes.advance(count);
    }
}
