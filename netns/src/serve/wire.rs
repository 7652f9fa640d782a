//! A connection's socket as a stream that TLS and HTTP can own, while it can still be reset.

use std::io::{self, IoSlice, Read};
use std::net::Shutdown;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::{Context, Poll, ready};

use socket2::SockRef;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::Connection;

pub(super) struct Wire(Arc<Connection>);

impl Wire {
    pub fn new(connection: &Arc<Connection>) -> Self {
        Self(Arc::clone(connection))
    }
}

impl AsyncRead for Wire {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if let Some(tunnel) = self.0.tunnel.get() {
            return Pin::new(&mut *tunnel.lock()).poll_read(context, buffer);
        }
        if self.0.is_ending.load(Ordering::Relaxed) {
            // This asks the kernel, because the runtime may not have heard of the last bytes yet.
            let socket = SockRef::from(&self.0.stream);
            let length = (&*socket).read(buffer.initialize_unfilled()).unwrap_or(0);
            buffer.advance(length);
            return Poll::Ready(Ok(()));
        }
        loop {
            ready!(self.0.stream.poll_read_ready(context))?;
            match self.0.stream.try_read_buf(buffer) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                result => return Poll::Ready(result.map(drop)),
            }
        }
    }
}

impl AsyncWrite for Wire {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let connection = &self.0;
        if let Some(tunnel) = connection.tunnel.get() {
            return Pin::new(&mut *tunnel.lock()).poll_write_vectored(context, slices);
        }
        loop {
            let ready = connection.stream.poll_write_ready(context);
            let blocked = ready.is_pending();
            connection.write_blocked.store(blocked, Ordering::Relaxed);
            ready!(ready)?;
            match connection.stream.try_write_vectored(slices) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                result => return Poll::Ready(result),
            }
        }
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        match self.0.tunnel.get() {
            Some(tunnel) => Pin::new(&mut *tunnel.lock()).poll_flush(context),
            None => Poll::Ready(Ok(())),
        }
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        match self.0.tunnel.get() {
            Some(tunnel) => Pin::new(&mut *tunnel.lock()).poll_shutdown(context),
            None => Poll::Ready(SockRef::from(&self.0.stream).shutdown(Shutdown::Write)),
        }
    }
}
