//! Waits until an HTTP/2 client has taken in all that was sent, before its connection is reset.
//!
//! Such a client writes while it reads. If a write meets the reset first, it drops what it has not
//! yet read, and the same fault would let a different number of events through in each run.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadBuf};

/// Length 8, type PING, no flags, stream 0, and the payload that the client sends back.
const PING: &[u8] = b"\0\0\x08\x06\0\0\0\0\0backlot?";
const PONG: &[u8] = b"\0\0\x08\x06\x01\0\0\0\0backlot?";
/// For a client that is not reading.
const PATIENCE: Duration = Duration::from_secs(2);

/// A stream that hyper owns and that can still be used once hyper is no longer polled, because
/// hyper has no way to send a ping on demand.
pub(super) struct Lent<S>(Arc<Mutex<S>>);

impl<S: AsyncRead + AsyncWrite + Unpin> Lent<S> {
    pub fn pair(stream: S) -> (Self, Self) {
        let stream = Arc::new(Mutex::new(stream));
        (Self(Arc::clone(&stream)), Self(stream))
    }

    pub async fn ping(&mut self) {
        let _ = tokio::time::timeout(PATIENCE, self.exchange_pings()).await;
    }

    async fn exchange_pings(&mut self) -> io::Result<()> {
        self.write_all(PING).await?;
        self.flush().await?;
        let mut heard = Vec::with_capacity(4096);
        while !heard.windows(PONG.len()).any(|window| window == PONG) {
            heard.drain(..heard.len().saturating_sub(PONG.len()));
            if self.read_buf(&mut heard).await? == 0 {
                break;
            }
        }
        Ok(())
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Lent<S> {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.0.lock()).poll_read(context, buffer)
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Lent<S> {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut *self.0.lock()).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut *self.0.lock()).poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.0.lock().is_write_vectored()
    }

    fn poll_flush(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.0.lock()).poll_flush(context)
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.0.lock()).poll_shutdown(context)
    }
}
