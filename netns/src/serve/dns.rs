//! The name server, over UDP and TCP. Every name exists, with one IPv4 address.

use std::io;
use std::net::IpAddr;
use std::sync::Arc;

use hickory_proto::op::{Message, MessageType, Query, ResponseCode};
use hickory_proto::rr::rdata::{A, PTR};
use hickory_proto::rr::{Name, RData, Record, RecordType};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::lookups::Asked;
use super::wire::Wire;
use super::{Connection, Shared};
use crate::{Limit, LookupFault, Observation, Peer};

/// Nothing is cached, so that a fault shows, and heals, at the next look-up.
const TTL: u32 = 0;

/// The reply to one message, if it gets one.
pub(super) fn answer(shared: &Shared, server: &Peer, from: u16, bytes: &[u8]) -> Option<Vec<u8>> {
    let request = Message::from_vec(bytes).ok();
    let queries = request.as_ref().map_or(&[][..], Message::queries);
    let names: Vec<_> = queries.iter().map(|query| text(query.name())).collect();
    shared.handler.observe(Observation::Query { server, names: &names, bytes });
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
    let asked = Asked { kind: query.query_type(), id: request.id(), from };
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
    let name = text(query.name()).to_ascii_lowercase();
    if let Some(fault) = shared.lookups.lock().fault(&name, asked, || shared.handler.look_up(&name))
    {
        return Err(fault);
    }
    // Other types get an empty answer: after NXDOMAIN for AAAA, musl drops the A record too.
    if kind != RecordType::A {
        return Ok(None);
    }
    let address = shared.names.lock().address_of(&name);
    let Some(address) = address else {
        shared.handler.observe(Observation::Limit(Limit::Names, server));
        return Err(LookupFault::ServerFailure);
    };
    Ok(Some(RData::A(A(address))))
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

pub(super) async fn serve(shared: &Shared, connection: &Arc<Connection>) -> io::Result<()> {
    let mut wire = Wire::new(connection);
    let from = connection.stream.peer_addr()?.port();
    loop {
        let mut message = vec![0; wire.read_u16().await?.into()];
        wire.read_exact(&mut message).await?;
        if let Some(reply) = answer(shared, &connection.peer, from, &message) {
            let length = u16::try_from(reply.len()).map_err(io::Error::other)?;
            let framed = [&length.to_be_bytes()[..], &reply].concat();
            wire.write_all(&framed).await?;
        }
    }
}
