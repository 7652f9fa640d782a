//! The TLS handshake, with a certificate made for whichever name the client asks for.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use parking_lot::Mutex;
use rustls::server::Acceptor;
use rustls::{AlertDescription as Alert, ServerConfig};
use socket2::SockRef;
use tokio_rustls::LazyConfigAcceptor;
use tokio_rustls::server::TlsStream;

use super::framing::{Framing, Records};
use super::tap::Tap;
use super::wire::Wire;
use super::{Connection, Shared};
use crate::trust::{Authority, Flaw};
use crate::{HandshakeFailure, Observation, Role};

const CACHED_SERVERS: usize = 256;

/// By host, flaw, whether HTTP/2 is offered, and the day of issue.
type Servers = HashMap<(String, Option<Flaw>, bool, i32), Arc<ServerConfig>>;

/// Each server has a session cache of its own, so a client cannot resume its way past a flaw.
pub(super) struct Certificates {
    authority: Authority,
    servers: Mutex<Servers>,
}

impl Certificates {
    pub fn new(authority: Authority) -> Self {
        Self { authority, servers: Mutex::default() }
    }

    fn server(&self, host: &str, flaw: Option<Flaw>, role: Role) -> io::Result<Arc<ServerConfig>> {
        let offers_http2 = role != Role::Proxy;
        let key = (host.to_owned(), flaw, offers_http2, self.authority.today());
        let mut servers = self.servers.lock();
        if let Some(server) = servers.get(&key) {
            return Ok(Arc::clone(server));
        }
        if servers.len() == CACHED_SERVERS {
            servers.clear();
        }
        let mut server = self.authority.server(host, flaw).map_err(io::Error::other)?;
        server.alpn_protocols = ["h2", "http/1.1", "http/1.0"].map(Vec::from).into();
        server.alpn_protocols.retain(|protocol| offers_http2 || protocol != b"h2");
        // A real server's tickets come a round trip after the client's first write. Ours would come
        // during it, and a client that reads OpenSSL on another thread then loses what it wrote.
        server.send_tls13_tickets = 0;
        Ok(Arc::clone(servers.entry(key).or_insert(Arc::new(server))))
    }
}

pub(super) async fn accept(
    shared: &Shared,
    connection: &Connection,
    wire: Tap<Wire, Records>,
) -> io::Result<TlsStream<Tap<Wire, Records>>> {
    let tap = wire.share();
    let report = |host: &str, flaw: Option<Flaw>, error: &io::Error| {
        shared.handler.observe(Observation::HandshakeFailed {
            connection,
            host,
            failure: failure(error),
            flawed: flaw.is_some(),
        });
    };
    let dialled = &connection.peer.host;
    let hello = LazyConfigAcceptor::new(Acceptor::default(), wire).await;
    let hello = hello.inspect_err(|error| {
        report(dialled, None, error);
        match failure(error) {
            // A hello that is only too old for us is a finding of its own.
            HandshakeFailure::Incompatible(_) => tap.with_framing(|it| it.claim_hello(None)),
            _ => tap.with_framing(Records::parser_stopped),
        }
    })?;
    let named = hello.client_hello().server_name().map(str::to_owned);
    tap.with_framing(|records| records.claim_hello(named.as_deref()));
    let host = named.unwrap_or_else(|| dialled.clone());

    let flaw = shared.handler.certificate(connection, &host);
    let role = shared.handler.role(connection, Some(&host));
    let server = shared.certificates.server(&host, flaw, role)?;
    let stream = hello.into_stream(server).await;
    let stream = stream.inspect_err(|error| report(&host, flaw, error))?;
    let _ = connection.tls_host.set(host);
    // No ticket carries the handshake's last ACK, and Nagle's algorithm holds a request back for it.
    SockRef::from(&connection.stream).set_tcp_quickack(true)?;
    Ok(stream)
}

fn failure(error: &io::Error) -> HandshakeFailure {
    match error.get_ref().and_then(|cause| cause.downcast_ref()) {
        Some(rustls::Error::AlertReceived(Alert::CloseNotify | Alert::UserCanceled)) | None => {
            HandshakeFailure::Abandoned
        }
        Some(rustls::Error::AlertReceived(alert)) => {
            HandshakeFailure::Refused(format!("{alert:?}"))
        }
        // OpenSSL sends its refusal before it has switched to the handshake's keys.
        Some(rustls::Error::DecryptError) => HandshakeFailure::Refused("unencrypted".to_owned()),
        Some(other) => HandshakeFailure::Incompatible(other.to_string()),
    }
}
