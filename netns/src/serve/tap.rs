//! Shows every byte that is read from a stream to a [`Framing`], which accounts for it.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::{Context, Poll, Waker, ready};

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::Connection;
use super::framing::Framing;
use crate::Limit;

const CHUNK_BYTES: usize = 16 << 10;

/// When the last handle is dropped, what the socket still holds is read and accounted for too.
pub(super) struct Tap<S: AsyncRead + Unpin, F: Framing> {
    tapped: Arc<Mutex<Tapped<S, F>>>,
    /// Cancelled when the parser has let go of its handle.
    returned: CancellationToken,
    _lent: Option<DropGuard>,
}

struct Tapped<S: AsyncRead + Unpin, F: Framing> {
    stream: S,
    framing: F,
    connection: Arc<Connection>,
}

impl<S: AsyncRead + Unpin, F: Framing> Tap<S, F> {
    /// A handle to keep, and one to give to the parser.
    pub fn pair(connection: &Arc<Connection>, stream: S, framing: F) -> (Self, Self) {
        let connection = Arc::clone(connection);
        let tapped = Arc::new(Mutex::new(Tapped { stream, framing, connection }));
        let returned = CancellationToken::new();
        let lent = Self {
            tapped: Arc::clone(&tapped),
            returned: returned.clone(),
            _lent: Some(returned.clone().drop_guard()),
        };
        (Self { tapped, returned, _lent: None }, lent)
    }

    pub fn share(&self) -> Self {
        Self { tapped: Arc::clone(&self.tapped), returned: self.returned.clone(), _lent: None }
    }

    pub fn with_framing(&self, act: impl FnOnce(&mut F)) {
        act(&mut self.tapped.lock().framing);
    }

    /// Once the parser is done, ends our side and reads on until the client ends its own. What
    /// came to a closed socket would be lost unseen.
    pub async fn linger(&mut self) {
        self.returned.cancelled().await;
        self.with_framing(F::parser_stopped);
        self.tapped.lock().connection.end_output();
        let mut rest = self.take(Limit::BODY as u64);
        let _ = tokio::io::copy(&mut rest, &mut tokio::io::sink()).await;
    }

    /// Takes what has arrived and waits for no more. Call it before a reset, which discards that.
    pub fn read_out(&self) {
        self.tapped.lock().read_out();
    }
}

impl<S: AsyncRead + Unpin, F: Framing> Tapped<S, F> {
    fn poll_read(&mut self, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        let outcome = ready!(Pin::new(&mut self.stream).poll_read(context, buffer));
        match &outcome {
            Ok(()) => self.framing.follow(&buffer.filled()[before..]),
            Err(error) => self.framing.failed(error),
        }
        Poll::Ready(outcome)
    }

    fn read_out(&mut self) {
        self.framing.parser_stopped();
        self.connection.is_ending.store(true, Ordering::Relaxed);
        let (mut chunk, mut total) = ([0; CHUNK_BYTES], 0);
        while total < Limit::BODY {
            let mut buffer = ReadBuf::new(&mut chunk);
            let _ = self.poll_read(&mut Context::from_waker(Waker::noop()), &mut buffer);
            match buffer.filled().len() {
                0 => break,
                length => total += length,
            }
        }
    }
}

impl<S: AsyncRead + Unpin, F: Framing> Drop for Tapped<S, F> {
    fn drop(&mut self) {
        let was_ending = self.connection.is_ending.load(Ordering::Relaxed);
        self.read_out();
        self.framing.end();
        // When TLS has ended, the connection below it may go on.
        self.connection.is_ending.store(was_ending, Ordering::Relaxed);
    }
}

impl<S: AsyncRead + Unpin, F: Framing> AsyncRead for Tap<S, F> {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.tapped.lock().poll_read(context, buffer)
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin, F: Framing> AsyncWrite for Tap<S, F> {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.tapped.lock().stream).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.tapped.lock().stream).poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.tapped.lock().stream.is_write_vectored()
    }

    fn poll_flush(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.tapped.lock().stream).poll_flush(context)
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.tapped.lock().stream).poll_shutdown(context)
    }
}
