//! Messages with descriptors over a unix stream socket, blocking for init and async for backlot.

use std::collections::VecDeque;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::ops::RangeInclusive;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use bytes::{Buf, BytesMut};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::Interest;
use tokio::net::UnixStream;

use super::error::Context;

/// The kernel's `SCM_MAX_FD`.
pub(super) const MOST_DESCRIPTORS: usize = 253;
const ANCILLARY_SPACE: usize = rustix::cmsg_space!(ScmRights(MOST_DESCRIPTORS));
/// The length of the body in four bytes, and the number of descriptors in one.
const HEADER: usize = 5;
/// How much is read at once. Each page that is touched in vain costs a boot a page fault.
const READ_BYTES: RangeInclusive<usize> = 4 << 10..=256 << 10;

pub(super) fn into_async(socket: OwnedFd) -> super::Result<UnixStream> {
    let socket = std::os::unix::net::UnixStream::from(socket);
    socket
        .set_nonblocking(true)
        .and_then(|()| UnixStream::from_std(socket))
        .cannot("watch a socket")
}

/// Messages on their way out.
#[derive(Default)]
pub(super) struct Outbox {
    bytes: Vec<u8>,
    sent: usize,
    fds: Vec<OwnedFd>,
}

impl Outbox {
    pub fn with(message: &impl Serialize, fds: Vec<OwnedFd>) -> io::Result<Self> {
        let mut outbox = Self::default();
        outbox.push(message, fds)?;
        Ok(outbox)
    }

    pub fn push(&mut self, message: &impl Serialize, fds: Vec<OwnedFd>) -> io::Result<()> {
        let size = postcard::experimental::serialized_size(message).map_err(io::Error::other)?;
        let length = u32::try_from(size).map_err(io::Error::other)?;
        let fd_count = u8::try_from(fds.len()).map_err(io::Error::other)?;
        // A root's plan is large, and each copy of it costs a boot some page faults.
        self.bytes.reserve(HEADER + size);
        self.bytes.extend(length.to_le_bytes());
        self.bytes.push(fd_count);
        postcard::to_io(message, &mut self.bytes).map_err(io::Error::other)?;
        self.fds.extend(fds);
        Ok(())
    }

    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    /// On a non-blocking socket, call it again after `WouldBlock`.
    pub fn flush(&mut self, socket: BorrowedFd) -> io::Result<()> {
        while self.sent < self.bytes.len() {
            let fds: Vec<_> = self.fds.iter().map(AsFd::as_fd).collect();
            let mut space = [MaybeUninit::uninit(); ANCILLARY_SPACE];
            let mut ancillary = SendAncillaryBuffer::new(&mut space);
            if !fds.is_empty() && !ancillary.push(SendAncillaryMessage::ScmRights(&fds)) {
                return Err(io::Error::other("too many descriptors for one message"));
            }
            let rest = [IoSlice::new(&self.bytes[self.sent..])];
            self.sent += rustix::io::retry_on_intr(|| {
                sendmsg(socket, &rest, &mut ancillary, SendFlags::NOSIGNAL)
            })?;
            self.fds.clear();
        }
        *self = Self::default();
        Ok(())
    }

    pub async fn flush_async(&mut self, socket: &UnixStream) -> io::Result<()> {
        socket.async_io(Interest::WRITABLE, || self.flush(socket.as_fd())).await
    }
}

/// What has arrived and has not been taken yet.
#[derive(Default)]
pub(super) struct Inbox {
    bytes: BytesMut,
    fds: VecDeque<OwnedFd>,
    /// What the next message still lacks, by its header.
    missing: usize,
}

impl Inbox {
    /// Reads once. The end of the stream is `UnexpectedEof`.
    pub fn fill(&mut self, socket: BorrowedFd) -> io::Result<()> {
        let arrived = self.bytes.len();
        self.bytes.resize(arrived + self.missing.clamp(*READ_BYTES.start(), *READ_BYTES.end()), 0);
        let mut space = [MaybeUninit::uninit(); ANCILLARY_SPACE];
        let mut ancillary = RecvAncillaryBuffer::new(&mut space);
        let received = rustix::io::retry_on_intr(|| {
            recvmsg(
                socket,
                &mut [IoSliceMut::new(&mut self.bytes[arrived..])],
                &mut ancillary,
                RecvFlags::CMSG_CLOEXEC,
            )
        });
        self.bytes.truncate(arrived + received.as_ref().map_or(0, |it| it.bytes));
        let received = received?;
        for message in ancillary.drain() {
            if let RecvAncillaryMessage::ScmRights(fds) = message {
                self.fds.extend(fds);
            }
        }
        if received.flags.contains(ReturnFlags::CTRUNC) {
            return Err(io::Error::other(
                "out of file descriptors; lower `-j` or raise `ulimit -Hn`",
            ));
        }
        if received.bytes == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok(())
    }

    /// The next message, if all of it has arrived.
    pub fn take<T: DeserializeOwned>(&mut self) -> io::Result<Option<(T, Vec<OwnedFd>)>> {
        let Some((&[a, b, c, d, fd_count], rest)) = self.bytes.split_first_chunk::<HEADER>() else {
            return Ok(None);
        };
        let length = u32::from_le_bytes([a, b, c, d]) as usize;
        self.missing = length.saturating_sub(rest.len());
        let Some(body) = rest.get(..length) else {
            return Ok(None);
        };
        let message = postcard::from_bytes(body).map_err(io::Error::other)?;
        self.bytes.advance(HEADER + body.len());
        let fds = (0..fd_count).map_while(|_| self.fds.pop_front()).collect();
        Ok(Some((message, fds)))
    }

    pub fn receive<T: DeserializeOwned>(
        &mut self,
        socket: BorrowedFd,
    ) -> io::Result<(T, Vec<OwnedFd>)> {
        loop {
            match self.take()? {
                Some(received) => return Ok(received),
                None => self.fill(socket)?,
            }
        }
    }

    pub async fn receive_async<T: DeserializeOwned>(
        &mut self,
        socket: &UnixStream,
    ) -> io::Result<(T, Vec<OwnedFd>)> {
        loop {
            match self.take()? {
                Some(received) => return Ok(received),
                None => socket.async_io(Interest::READABLE, || self.fill(socket.as_fd())).await?,
            }
        }
    }
}
