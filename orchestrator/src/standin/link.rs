//! backlot's end of the socket to one stand-in process.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::{AtomicBool, Ordering};

use backlot_netns::Crash;
use bytes::Bytes;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use tokio::io::Interest;
use tokio::net::UnixStream;

use super::wire::{self, CHUNK, Order, Report};

pub(super) struct Link {
    /// A packet socket. The type only tells when it is ready.
    socket: UnixStream,
    has_input_ended: AtomicBool,
}

impl Link {
    pub(super) fn new(socket: UnixStream) -> Self {
        Self { socket, has_input_ended: AtomicBool::new(false) }
    }

    /// The id of the process, inside the sandbox.
    pub(super) fn pid(&self) -> Option<i32> {
        crate::sandbox::pid_inside(self.socket.peer_cred().ok()?.pid()?)
    }

    /// `None` once the process is gone, or has sent nonsense.
    pub(super) async fn receive(&self) -> Option<(Report, Option<OwnedFd>)> {
        loop {
            let report = self.socket.async_io(Interest::READABLE, || wire::receive(&self.socket));
            match report.await {
                // It died with orders unread. What it sent before that is still to come.
                Err(error) if error.kind() == io::ErrorKind::ConnectionReset => {}
                report => {
                    if let Ok(Some((Report::StdinEnded, _))) = report {
                        self.has_input_ended.store(true, Ordering::Relaxed);
                    }
                    return report.ok()?;
                }
            }
        }
    }

    /// Discards what is left of the process's stdin.
    pub(super) async fn input_ended(&self) {
        while !self.has_input_ended.load(Ordering::Relaxed) {
            if self.receive().await.is_none() {
                return;
            }
        }
    }

    pub(super) async fn closed(&self) {
        while self.receive().await.is_some() {}
    }

    pub(super) fn has_unread(&self) -> bool {
        let socket = self.socket.as_fd();
        let mut sockets = [PollFd::new(&socket, PollFlags::IN)];
        poll(&mut sockets, Some(&Timespec::default())) == Ok(1)
    }

    /// That the process is gone shows in `receive`, after the last of its reports.
    pub(super) async fn order(&self, order: Order) {
        let send = || wire::send(&self.socket, &order, None);
        let _ = self.socket.async_io(Interest::WRITABLE, send).await;
    }

    /// `stream` is `Order::Stdout` or `Order::Stderr`.
    pub(super) async fn write(&self, stream: fn(Bytes) -> Order, bytes: &[u8]) {
        for chunk in bytes.chunks(CHUNK) {
            self.order(stream(Bytes::copy_from_slice(chunk))).await;
        }
    }

    pub(super) async fn exit(&self, status: u8, stderr: &str) {
        self.write(Order::Stderr, stderr.as_bytes()).await;
        self.order(Order::Exit(status)).await;
    }

    pub(super) async fn crash(&self, crash: Crash) {
        let mut stderr = crash.stderr.unwrap_or_default();
        if !stderr.is_empty() && !stderr.ends_with('\n') {
            stderr.push('\n');
        }
        self.write(Order::Stderr, stderr.as_bytes()).await;
        let exit = Order::Exit(u8::try_from(crash.exit).unwrap_or(1));
        self.order(crash.signal.map_or(exit, Order::DieOf)).await;
    }
}
