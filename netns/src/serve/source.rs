//! Sockets that queue things up: listeners and raw sockets.
//!
//! A task takes from each as it becomes ready. Any thread can also empty them all at once, which
//! is how a datagram that a program sends just before it exits is never missed.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use socket2::Socket;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio_util::sync::CancellationToken;

use super::Shared;

/// More than any of these sockets can queue, so only a flood that is still going on reaches it.
const LONGEST_DRAIN: usize = 16_384;
/// Out of descriptors or memory, the socket stays ready and the next try would fail at once.
const BACK_OFF: Duration = Duration::from_millis(20);

/// Takes one thing off the socket and deals with it, or fails with `WouldBlock`.
type Take = Box<dyn FnMut(&Socket) -> io::Result<()> + Send>;

struct Source {
    socket: AsyncFd<Socket>,
    /// Locked from taking a thing until the handler has heard of it.
    take: Mutex<Take>,
    /// The drops that have been reported, for a socket whose packets nobody sends again.
    drops: Option<AtomicU32>,
}

#[derive(Default)]
pub(super) struct Sources(Mutex<Vec<Weak<Source>>>);

impl Sources {
    pub fn drain(&self) {
        for source in self.all() {
            let mut take = source.take.lock();
            let _ = (0..LONGEST_DRAIN).try_for_each(|_| take(source.socket.get_ref()));
        }
    }

    /// Whether a queue has overflowed since the last call.
    pub fn have_lost_more(&self, count_drops: fn(BorrowedFd<'_>) -> io::Result<u32>) -> bool {
        let has_lost_more = |source: &&Arc<Source>| {
            source.drops.as_ref().is_some_and(|reported| {
                count_drops(source.socket.as_fd())
                    .is_ok_and(|drops| reported.swap(drops, Ordering::Relaxed) != drops)
            })
        };
        self.all().iter().filter(has_lost_more).count() > 0
    }

    fn all(&self) -> Vec<Arc<Source>> {
        self.0.lock().iter().filter_map(Weak::upgrade).collect()
    }
}

pub(super) fn watch(
    shared: &Shared,
    socket: Socket,
    stop: &CancellationToken,
    take: impl FnMut(&Socket) -> io::Result<()> + Send + 'static,
) -> io::Result<()> {
    start(shared, socket, stop, Box::new(take), None)
}

/// As [`watch`], for a socket on which a packet that is dropped has left unseen.
pub(super) fn watch_for_loss(
    shared: &Shared,
    socket: Socket,
    take: impl FnMut(&Socket) -> io::Result<()> + Send + 'static,
) -> io::Result<()> {
    start(shared, socket, &shared.stop, Box::new(take), Some(AtomicU32::new(0)))
}

fn start(
    shared: &Shared,
    socket: Socket,
    stop: &CancellationToken,
    take: Take,
    drops: Option<AtomicU32>,
) -> io::Result<()> {
    #[allow(deprecated, reason = "sound for a socket that owns its descriptor")]
    let socket = AsyncFd::with_interest(socket, Interest::READABLE)?;
    let source = Arc::new(Source { socket, take: Mutex::new(take), drops });
    let mut sources = shared.sources.0.lock();
    sources.retain(|source| source.strong_count() > 0);
    sources.push(Arc::downgrade(&source));
    shared.spawn(stop, async move {
        loop {
            let take = |socket: &Socket| source.take.lock()(socket);
            match source.socket.async_io(Interest::READABLE, take).await {
                Ok(()) => tokio::task::consume_budget().await,
                Err(_) => tokio::time::sleep(BACK_OFF).await,
            }
        }
    });
    Ok(())
}
