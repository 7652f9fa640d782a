//! Every datagram for one IPv4 address: a DNS query, or an attempt on a closed port.

use std::io;
use std::sync::Arc;

use socket2::Socket;

use super::packet::{Packet, is_for_a_group};
use super::{Shared, dns, gate, source};
use crate::init::DNS_PORT;
use crate::{Observation, Transport};

pub(super) fn start(shared: &Arc<Shared>, raw: Socket, dns_port: Socket) -> io::Result<()> {
    raw.set_recv_buffer_size(gate::QUEUE_BYTES)?;
    let network = Arc::clone(shared);
    let mut buffer = Vec::new();
    source::watch_for_loss(shared, raw, move |raw| {
        let _kept_open = &dns_port;
        let Some(datagram) = Packet::receive(raw, &mut buffer)? else {
            return Ok(());
        };
        if is_for_a_group(*datagram.destination.ip()) {
            return Ok(());
        }
        let peer = network.peer(datagram.source, datagram.destination, None);
        if peer.address.port() != DNS_PORT {
            network.handler.observe(Observation::Attempt {
                peer: &peer,
                transport: Transport::Udp,
                payload: datagram.payload,
            });
        } else if let Some(answer) = dns::answer(&network, &peer, datagram.payload) {
            datagram.reply(raw, &answer);
        }
        Ok(())
    })
}
