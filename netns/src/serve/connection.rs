//! One accepted connection, and the list of them all.

use std::collections::BTreeMap;
use std::io;
use std::net::Shutdown;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use backlot_clock::Clock;
use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec};
use socket2::SockRef;
use tokio::io::Interest;
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::{Limit, Peer};

/// A client that has only closed its sending side looks the same as one that has left. Its reply
/// gets this long.
const HALF_CLOSE_GRACE: Duration = Duration::from_secs(2);

type Open = Arc<Mutex<BTreeMap<u64, Weak<Connection>>>>;

pub(super) struct Registry {
    clock: Clock,
    open: Open,
    last_id: AtomicU64,
}

impl Registry {
    pub fn new(clock: Clock) -> Self {
        Self { clock, open: Open::default(), last_id: AtomicU64::new(0) }
    }

    pub fn is_full(&self) -> bool {
        self.open.lock().len() >= Limit::CONNECTIONS
    }

    pub fn add(&self, stream: TcpStream, peer: Peer, stop: CancellationToken) -> Arc<Connection> {
        let connection = Arc::new(Connection {
            id: self.last_id.fetch_add(1, Ordering::Relaxed) + 1,
            peer,
            stream,
            stop,
            tls_host: OnceLock::new(),
            write_blocked: AtomicBool::new(false),
            is_ending: AtomicBool::new(false),
            answering: watch::Sender::new(0),
            open: Arc::clone(&self.open),
            clock: self.clock.clone(),
        });
        let weak = Arc::downgrade(&connection);
        self.open.lock().insert(connection.id, weak);
        connection
    }

    pub fn all(&self) -> Vec<Arc<Connection>> {
        self.open.lock().values().filter_map(Weak::upgrade).collect()
    }
}

/// It closes when the last reference to it is dropped.
pub struct Connection {
    /// From 1, in the order of arrival.
    pub id: u64,
    pub peer: Peer,
    pub(super) stream: TcpStream,
    pub(super) stop: CancellationToken,
    pub(super) tls_host: OnceLock<String>,
    /// Whether the last write found the socket full.
    pub(super) write_blocked: AtomicBool,
    /// Once this is set, the stream ends where the bytes that have arrived do.
    pub(super) is_ending: AtomicBool,
    /// How many requests the handler has been given and not yet finished answering.
    answering: watch::Sender<usize>,
    open: Open,
    clock: Clock,
}

/// Counts a request as being answered, for as long as it lives.
pub(super) struct Answering(watch::Sender<usize>);

impl Connection {
    /// The host that the client checked the certificate against; `None` in cleartext.
    pub fn tls_host(&self) -> Option<&str> {
        self.tls_host.get().map(String::as_str)
    }

    /// Whether the client has closed its end. This asks the kernel, so it is never behind.
    pub fn has_hung_up(&self) -> bool {
        self.is_now(PollFlags::RDHUP)
    }

    pub(super) async fn first_byte(&self) -> io::Result<u8> {
        let mut byte = [0];
        match self.stream.peek(&mut byte).await? {
            0 => Err(io::ErrorKind::UnexpectedEof.into()),
            _ => Ok(byte[0]),
        }
    }

    /// Completes a while after the client has closed its end.
    pub(super) async fn abandoned(&self) {
        // No urgent data is ever reported, so this waits for the close alone.
        let _ = self.stream.ready(Interest::PRIORITY).await;
        self.clock.sleep(HALF_CLOSE_GRACE).await;
    }

    pub(super) fn answering(&self) -> Answering {
        self.answering.send_modify(|count| *count += 1);
        Answering(self.answering.clone())
    }

    /// Completes when the connection is gone, or only waits for a reply.
    pub(super) fn read_out(&self) -> impl Future<Output = ()> + use<> {
        let mut answering = self.answering.subscribe();
        async move {
            let _ = answering.wait_for(|count| *count > 0).await;
        }
    }

    /// Sends FIN. This fails only if the client has gone.
    pub(super) fn end_output(&self) {
        let _ = SockRef::from(&self.stream).shutdown(Shutdown::Write);
    }

    /// Sends RST, after everything that was written: a reset discards what is still queued.
    /// That goes for unread bytes too, so `read_out` is called at the last moment.
    pub(super) async fn reset(&self, read_out: impl FnOnce()) -> io::Result<()> {
        SockRef::from(&self.stream).set_tcp_notsent_lowat(1)?;
        let all_sent = || match self.is_now(PollFlags::OUT) {
            true => Ok(()),
            false => Err(io::ErrorKind::WouldBlock.into()),
        };
        self.stream.async_io(Interest::WRITABLE, all_sent).await?;
        read_out();
        Ok(rustix::net::connect_unspec(&self.stream)?)
    }

    fn is_now(&self, state: PollFlags) -> bool {
        let mut socket = [PollFd::new(&self.stream, state)];
        rustix::event::poll(&mut socket, Some(&Timespec::default())) == Ok(1)
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.open.lock().remove(&self.id);
    }
}

impl Drop for Answering {
    fn drop(&mut self) {
        self.0.send_modify(|count| *count -= 1);
    }
}
