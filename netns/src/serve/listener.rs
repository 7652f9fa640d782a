//! Accepts connections, and hands each to the protocol that it turns out to speak.

use std::io;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use socket2::{SockAddr, Socket};
use tokio::net::TcpStream;
use tokio_util::sync::CancellationToken;

use super::framing::Records;
use super::gate::Gate;
use super::leftover::Leftover;
use super::tap::Tap;
use super::wire::Wire;
use super::{Connection, Shared, dns, http, source, tcp, tls};
use crate::init::DNS_PORT;
use crate::{Conversation, Limit, Observation};

const TLS_HANDSHAKE: u8 = 0x16;

pub(super) struct Listener {
    shared: Arc<Shared>,
    tag: Option<usize>,
    stop: CancellationToken,
}

impl Listener {
    /// Serves connections that another process has accepted.
    pub fn adopt(
        shared: &Arc<Shared>,
        clients: BoxStream<'static, std::net::TcpStream>,
        tag: usize,
        stop: &CancellationToken,
    ) {
        let listener = Self::new(shared, Some(tag), stop);
        let admit_all = clients.for_each(move |client| {
            // A client that has already gone has no address any more.
            let source = client.peer_addr().unwrap_or((Ipv4Addr::LOCALHOST, 0).into());
            let _ = listener.admit(client.into(), &source.into());
            std::future::ready(())
        });
        shared.spawn(stop, admit_all);
    }

    fn new(shared: &Arc<Shared>, tag: Option<usize>, stop: &CancellationToken) -> Self {
        Self { shared: Arc::clone(shared), tag, stop: stop.clone() }
    }

    pub fn start(
        shared: &Arc<Shared>,
        socket: Socket,
        tag: Option<usize>,
        gate: Option<&Arc<Gate>>,
        stop: &CancellationToken,
    ) -> io::Result<()> {
        let port = gate.map(|gate| gate.open(&socket, tag)).transpose()?;
        let listener = Self::new(shared, tag, stop);
        source::watch(shared, socket, stop, move |socket| {
            let _kept_open = &port;
            let (client, source) = socket.accept()?;
            // This fails only for a client that has already gone, which is no reason to pause.
            let _ = listener.admit(client, &source);
            Ok(())
        })
    }

    fn admit(&self, client: Socket, source: &SockAddr) -> io::Result<()> {
        let shared = &self.shared;
        let Some(address) = client.local_addr()?.as_socket_ipv4() else {
            return Err(io::ErrorKind::Unsupported.into());
        };
        let source = source.as_socket_ipv4().ok_or(io::ErrorKind::Unsupported)?;
        let peer = shared.peer(source, address, self.tag);
        if shared.connections.is_full() {
            let limit = Observation::Limit(Limit::Connections, &peer);
            shared.handler.observe(limit);
            return client.set_linger(Some(Duration::ZERO));
        }
        client.set_nonblocking(true)?;
        client.set_tcp_nodelay(true)?;
        let stream = TcpStream::from_std(client.into())?;
        let connection = shared.connections.add(shared, (stream, peer), self.stop.clone(), None);

        let is_dns = self.tag.is_none() && address.port() == DNS_PORT;
        let handler = Arc::clone(&shared.handler);
        let conversation = (!is_dns).then(|| Arc::clone(&handler).accept(&connection)).flatten();
        let network = Arc::clone(shared);
        shared.spawn(&self.stop, async move {
            match is_dns {
                true => dns::serve(&network, &connection).await,
                false => {
                    handler.catch_up().await;
                    serve(&network, &connection, conversation).await
                }
            }
        });
        Ok(())
    }
}

pub(super) async fn serve(
    shared: &Arc<Shared>,
    connection: &Arc<Connection>,
    conversation: Option<Conversation>,
) {
    // An error here is a client that went away, which is its right.
    let _ = match conversation {
        Some(conversation) => tcp::serve(shared, connection, conversation).await,
        None => serve_web(shared, connection).await,
    };
}

async fn serve_web(shared: &Arc<Shared>, connection: &Arc<Connection>) -> io::Result<()> {
    let wire = Wire::new(connection);
    if connection.first_byte().await? != TLS_HANDSHAKE {
        return http::serve(shared, connection, wire).await;
    }
    let records = Records::new(Leftover::new(shared, connection));
    let (mut tap, lent) = Tap::pair(connection, wire, records);
    if let Ok(stream) = tls::accept(shared, connection, lent).await {
        http::serve(shared, connection, stream).await?;
    }
    tap.linger().await;
    Ok(())
}
