//! One accepted connection, and the list of them all.

use std::collections::BTreeMap;
use std::io;
use std::net::{Ipv4Addr, Shutdown, SocketAddrV4};
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use backlot_clock::Clock;
use hyper::upgrade::Upgraded;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec};
use socket2::SockRef;
use tokio::io::{AsyncBufRead, BufReader, Interest};
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::Shared;
use crate::{Limit, Observation, Peer};

/// A client that has only closed its sending side looks the same as one that has left. Its reply
/// gets this long.
const HALF_CLOSE_GRACE: Duration = Duration::from_secs(2);

/// Each tunnel within another adds to the stack that a read needs.
const DEEPEST_TUNNEL: u8 = 8;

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

    /// A connection within an `outer` one has the same socket, and so shares what is known of it.
    pub fn add(
        &self,
        shared: &Arc<Shared>,
        (stream, peer): (TcpStream, Peer),
        stop: CancellationToken,
        outer: Option<&Connection>,
    ) -> Arc<Connection> {
        let connection = Arc::new(Connection {
            id: self.last_id.fetch_add(1, Ordering::Relaxed) + 1,
            peer,
            stream,
            stop,
            tls_host: OnceLock::new(),
            write_blocked: outer.map(|it| Arc::clone(&it.write_blocked)).unwrap_or_default(),
            is_ending: outer.map(|it| Arc::clone(&it.is_ending)).unwrap_or_default(),
            answering: outer.map_or_else(|| watch::Sender::new(0), |it| it.answering.clone()),
            tunnel: OnceLock::new(),
            depth: outer.map_or(0, |it| it.depth + 1),
            shared: Arc::downgrade(shared),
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
    pub(super) write_blocked: Arc<AtomicBool>,
    /// Once this is set, the stream ends where the bytes that have arrived do.
    pub(super) is_ending: Arc<AtomicBool>,
    /// How many requests the handler has been given and not yet finished answering.
    answering: watch::Sender<usize>,
    /// Carries the bytes of a connection within another, in place of `stream`.
    pub(super) tunnel: OnceLock<Mutex<BufReader<TokioIo<Upgraded>>>>,
    /// How many connections this one lies within.
    depth: u8,
    shared: Weak<Shared>,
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

    /// The connection that a proxy makes for this one's client. `None` if a limit is reached.
    pub fn towards(&self, host: &str, port: u16) -> Option<Arc<Self>> {
        let shared = self.shared.upgrade()?;
        let source = self.peer.source;
        if let Ok(address) = host.parse::<Ipv4Addr>() {
            return self.within(shared.peer(source, SocketAddrV4::new(address, port), None));
        }
        let address = shared.names.lock().address_of(host);
        let Some(address) = address else {
            shared.handler.observe(Observation::Limit(Limit::Names, &self.peer));
            return None;
        };
        let address = SocketAddrV4::new(address, port);
        self.within(Peer { host: host.to_owned(), address, source, listener: None })
    }

    /// A connection to `peer` on this one's socket.
    pub(super) fn within(&self, peer: Peer) -> Option<Arc<Self>> {
        let shared = self.shared.upgrade().filter(|_| self.depth < DEEPEST_TUNNEL)?;
        if shared.connections.is_full() {
            shared.handler.observe(Observation::Limit(Limit::Connections, &peer));
            return None;
        }
        let socket = SockRef::from(&self.stream).try_clone().ok()?;
        let stream = TcpStream::from_std(socket.into()).ok()?;
        Some(shared.connections.add(&shared, (stream, peer), self.stop.clone(), Some(self)))
    }

    pub(super) fn read_through(&self, tunnel: Upgraded) {
        self.tunnel.get_or_init(|| Mutex::new(BufReader::new(TokioIo::new(tunnel))));
    }

    pub(super) async fn first_byte(&self) -> io::Result<u8> {
        if let Some(tunnel) = self.tunnel.get() {
            let first = std::future::poll_fn(|context| {
                Pin::new(&mut *tunnel.lock())
                    .poll_fill_buf(context)
                    .map_ok(|it| it.first().copied())
            });
            return first.await?.ok_or_else(|| io::ErrorKind::UnexpectedEof.into());
        }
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
