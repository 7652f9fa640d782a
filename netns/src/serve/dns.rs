//! The name server, over UDP and TCP. Every name exists, with one IPv4 address.

use std::net::IpAddr;
use std::sync::Arc;

use hickory_proto::op::{Message, MessageType, Query, ResponseCode};
use hickory_proto::rr::rdata::{A, PTR};
use hickory_proto::rr::{Name, RData, Record, RecordType};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::framing::Dns;
use super::leftover::Leftover;
use super::lookups::Asked;
use super::tap::Tap;
use super::wire::Wire;
use super::{Connection, Shared, query};
use crate::init::GATEWAY;
use crate::{Limit, LookupFault, Observation, Peer, Unexplained};

/// Nothing is cached, so that a fault shows, and heals, at the next look-up.
const TTL: u32 = 0;

/// The reply to one message, if it gets one.
pub(super) fn answer(shared: &Shared, server: &Peer, bytes: &[u8]) -> Option<Vec<u8>> {
    let request = Message::from_vec(bytes).ok();
    let queries = request.as_ref().map_or(&[][..], Message::queries);
    let names: Vec<_> = queries.iter().map(|query| text(query.name())).collect();
    let is_plain = !names.is_empty() && query::is_plain(bytes);
    shared.handler.observe(Observation::Query { server, names: &names, is_plain, bytes });
    let request = request.as_ref()?;

    let mut reply = Message::new();
    reply
        .set_id(request.id())
        .set_message_type(MessageType::Response)
        .set_recursion_desired(request.recursion_desired())
        .set_recursion_available(true);
    let [query] = queries else {
        return reply.set_response_code(ResponseCode::FormErr).to_vec().ok();
    };
    reply.add_query(query.clone());
    let asked = Asked { kind: query.query_type(), id: request.id(), from: server.source.port() };
    match resolve(shared, server, query, asked) {
        Ok(data) => {
            let record = |data| Record::from_rdata(query.name().clone(), TTL, data);
            reply.add_answers(data.map(record))
        }
        Err(LookupFault::NoSuchName) => reply.set_response_code(ResponseCode::NXDomain),
        Err(LookupFault::ServerFailure) => reply.set_response_code(ResponseCode::ServFail),
        Err(LookupFault::Silence) => return None,
    };
    reply.to_vec().ok()
}

fn resolve(
    shared: &Shared,
    server: &Peer,
    query: &Query,
    asked: Asked,
) -> Result<Option<RData>, LookupFault> {
    let kind = asked.kind;
    if let (RecordType::PTR, Ok(network)) = (kind, query.name().parse_arpa_name()) {
        return reverse(shared, network.addr()).map(Some).ok_or(LookupFault::NoSuchName);
    }
    let spelled = text(query.name()).to_ascii_lowercase();
    let name = host_behind(&spelled, kind).unwrap_or(&spelled);
    if let Some(fault) = shared
        .lookups
        .lock()
        .fault(name, asked, shared.clock.now(), || shared.handler.look_up(server, name))
    {
        return Err(fault);
    }
    // Other types get an empty answer: after NXDOMAIN for AAAA, musl drops the A record too.
    if kind != RecordType::A {
        return Ok(None);
    }
    let address = shared.names.lock().address_of(name);
    let Some(address) = address else {
        shared.handler.observe(Observation::Limit(Limit::Names, server));
        return Err(LookupFault::ServerFailure);
    };
    Ok(Some(RData::A(A(address))))
}

/// Before they dial a host, some clients ask for its settings under a fixed prefix: browsers for a
/// port other than 443 (RFC 9460), and gRPC for its service config and load balancers.
fn host_behind(name: &str, kind: RecordType) -> Option<&str> {
    match kind {
        RecordType::HTTPS => {
            let (port, host) = name.strip_prefix('_')?.split_once("._https.")?;
            port.parse::<u16>().is_ok_and(|number| number.to_string() == port).then_some(host)
        }
        RecordType::TXT => name.strip_prefix("_grpc_config."),
        RecordType::SRV => name.strip_prefix("_grpclb._tcp."),
        _ => None,
    }
}

fn reverse(shared: &Shared, address: IpAddr) -> Option<RData> {
    let IpAddr::V4(address) = address else {
        return None;
    };
    let name = format!("{}.", shared.names.lock().name_of(address)?);
    Some(RData::PTR(PTR(Name::from_ascii(name).ok()?)))
}

/// The name as it was spelled, without the final dot.
fn text(name: &Name) -> String {
    let labels: Vec<_> = name.iter().map(String::from_utf8_lossy).collect();
    labels.join(".")
}

pub(super) async fn serve(shared: &Arc<Shared>, connection: &Arc<Connection>) {
    let (peer, framing) = (&connection.peer, Dns::new(Leftover::new(shared, connection)));
    let (mut tap, mut stream) = Tap::pair(connection, Wire::new(connection), framing);
    let mut probe = Probe { shared, peer, has_spoken: false };
    while let Ok(length) = stream.read_u16().await {
        probe.has_spoken = true;
        let mut message = vec![0; length.into()];
        if stream.read_exact(&mut message).await.is_err() || Message::from_vec(&message).is_err() {
            break;
        }
        tap.with_framing(Dns::claim);
        if let Some(reply) = answer(shared, peer, &message)
            && let Ok(length) = u16::try_from(reply.len())
        {
            // If the client has left, the queries that it sent before that still count.
            let _ = stream.write_all(&[&length.to_be_bytes()[..], &reply].concat()).await;
        }
    }
    drop((probe, stream));
    tap.linger().await;
}

/// Reports a connection that asks nothing, which is how programs test whether they are online.
struct Probe<'a> {
    shared: &'a Shared,
    peer: &'a Peer,
    has_spoken: bool,
}

impl Drop for Probe<'_> {
    fn drop(&mut self) {
        if !self.has_spoken && *self.peer.address.ip() != GATEWAY {
            let probe = Unexplained::sent(self.peer, "a connection without a query", 0);
            self.shared.handler.observe(Observation::Unexplained(probe));
        }
    }
}
