//! Every frame that leaves the guest and is not plain IPv4 TCP or UDP, which other sockets serve.
//!
//! A frame is unexplained unless it is on the short list of what the guest's kernel says by itself.

mod closing;
mod ip;

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use rustix::buffer::spare_capacity;
use rustix::net::{RecvFlags, SendFlags};
use socket2::Socket;

use super::packet::{ICMP, TCP, UDP, checksum, field, is_for_a_group};
use super::{Shared, gate, source};
use crate::{Observation, Unexplained};
use ip::Ip;

const ETHERNET_HEADER: usize = 14;
const IPV4: u16 = 0x0800;
const ARP: u16 = 0x0806;
const IPV6: u16 = 0x86dd;
const IGMP: u8 = 2;
const ICMPV6: u8 = 58;
const LONGEST_FRAME: usize = 1 << 17;
/// The kernel sends the fragments of a datagram one after the other, so few are ever under way.
const MOST_UNFINISHED: usize = 64;

struct Link {
    shared: Arc<Shared>,
    /// The fragments so far of each datagram, by its destination and id.
    unfinished: HashMap<(IpAddr, u32), Vec<u8>>,
}

pub(super) fn start(shared: &Arc<Shared>, socket: Socket) -> io::Result<()> {
    socket.set_recv_buffer_size(gate::QUEUE_BYTES)?;
    let mut link = Link { shared: Arc::clone(shared), unfinished: HashMap::new() };
    let mut frame = Vec::new();
    let last_copy = closing::LastCopy::of(&socket)?;
    source::watch_for_loss(shared, socket, move |socket| {
        let _dropped_after_the_socket = &last_copy;
        frame.clear();
        frame.reserve(LONGEST_FRAME);
        let (.., from) =
            rustix::net::recvfrom(socket, spare_capacity(&mut frame), RecvFlags::empty())?;
        if let (Some(answer), Some(from)) = (link.take(&frame), from) {
            // A failure is a lost packet, which every client is prepared for.
            let _ = rustix::net::sendto(socket, &answer, SendFlags::empty(), &from);
        }
        Ok(())
    })
}

impl Link {
    /// Reports a frame, and gives the frame that answers it.
    fn take(&mut self, frame: &[u8]) -> Option<Vec<u8>> {
        let (header, packet) = frame.split_at_checked(ETHERNET_HEADER)?;
        let kind = u16::from_be_bytes(field(header, 12)?);
        let ip = match kind {
            ARP => return None,
            IPV4 => Ip::version_4(packet),
            IPV6 => Ip::version_6(packet),
            _ => None,
        };
        let Some(ip) = ip else {
            let deed = format!("sent a frame of type {kind:#06x}");
            let (host, bytes) = ("eth0", packet.len());
            self.report(Unexplained { source: None, host, port: None, deed, bytes }, &[packet]);
            return None;
        };
        if is_kernel_chatter(&ip) {
            return None;
        }
        if is_served(&ip) {
            if !ip.options.is_empty() {
                self.report_packet(&ip, "sent IP options".into(), None, &[]);
            }
            return None;
        }
        let whole = self.reassemble(&ip)?;
        let ports = field::<4>(&whole, 0).filter(|_| matches!(ip.protocol, TCP | UDP));
        let ports = ports.map(|[a, b, c, d]| [[a, b], [c, d]].map(u16::from_be_bytes));
        self.report_packet(&ip, deed(&ip, ports.map(|[_, to]| to)), ports, &whole);
        // Both ends of the link have one hardware address, so the frame's header fits its answer.
        Some([header, &no_route(&ip, packet)?].concat())
    }

    /// The payload of the whole datagram, once its last fragment has come.
    fn reassemble(&mut self, ip: &Ip) -> Option<Vec<u8>> {
        let Some(fragment) = ip.fragment else {
            return Some(ip.payload.to_vec());
        };
        let key = (ip.destination, fragment.id);
        let mut so_far = self.unfinished.remove(&key).unwrap_or_default();
        so_far.extend(ip.payload);
        let has_room = self.unfinished.len() < MOST_UNFINISHED && so_far.len() < LONGEST_FRAME;
        if fragment.is_last || !has_room {
            return Some(so_far);
        }
        self.unfinished.insert(key, so_far);
        None
    }

    fn report_packet(&self, ip: &Ip, deed: String, ports: Option<[u16; 2]>, payload: &[u8]) {
        let host = match ip.destination {
            IpAddr::V4(address) => self.shared.host(address),
            IpAddr::V6(address) => address.to_string(),
        };
        let unexplained = Unexplained {
            source: ports.map(|[from, _]| SocketAddr::new(ip.source, from)),
            host: &host,
            port: ports.map(|[_, to]| to),
            deed,
            bytes: ip.options.len() + payload.len(),
        };
        self.report(unexplained, &[ip.options, payload]);
    }

    fn report(&self, unexplained: Unexplained, parts: &[&[u8]]) {
        let Unexplained { source, host, .. } = unexplained;
        for bytes in parts {
            self.shared.handler.observe(Observation::Cleartext { source, host, bytes });
        }
        self.shared.handler.observe(Observation::Unexplained(unexplained));
    }
}

/// Group memberships, neighbour discovery and error reports. Only a raw socket could put other
/// bytes into these, and no step has the right to open one on `eth0`.
fn is_kernel_chatter(ip: &Ip) -> bool {
    const UNREACHABLE: u8 = 3;
    let kind = ip.payload.first().filter(|_| ip.fragment.is_none());
    matches!(
        (ip.destination, ip.protocol, kind),
        (IpAddr::V4(_), IGMP, _)
            | (IpAddr::V4(_), ICMP, Some(&UNREACHABLE))
            | (IpAddr::V6(_), ICMPV6, Some(1..=4 | 130..=136 | 143))
    )
}

/// Whether the world's own stack takes the packet, and shows it to a listener or a raw socket.
fn is_served(ip: &Ip) -> bool {
    matches!((ip.destination, ip.protocol), (IpAddr::V4(to), TCP | UDP) if !is_for_a_group(to))
}

fn deed(ip: &Ip, port: Option<u16>) -> String {
    let deed = match (ip.protocol, port) {
        (TCP, Some(port)) => format!("tried TCP port {port}"),
        (UDP, Some(port)) => format!("sent to UDP port {port}"),
        (ICMP | ICMPV6, _) => "sent an ICMP message".to_owned(),
        (protocol, _) => format!("sent a packet of IP protocol {protocol}"),
    };
    if ip.destination.is_ipv6() { format!("{deed} over IPv6") } else { deed }
}

/// What a router without IPv6 routes answers. The world's kernel would answer only a few times a
/// second, and a client that gets no answer waits instead of falling back to IPv4.
fn no_route(ip: &Ip, packet: &[u8]) -> Option<Vec<u8>> {
    const NO_ROUTE: [u8; 8] = [1, 0, 0, 0, 0, 0, 0, 0];
    const MOST_QUOTED: usize = 512;
    const HOP_LIMIT: u8 = 64;
    let IpAddr::V6(guest) = ip.source else {
        return None;
    };
    if ip.destination.is_multicast() {
        return None;
    }
    let mut message = [&NO_ROUTE, packet.get(..MOST_QUOTED).unwrap_or(packet)].concat();
    let [high, low] = u16::try_from(message.len()).ok()?.to_be_bytes();
    let addresses = [crate::init::GATEWAY_V6.octets(), guest.octets()].concat();
    let sum = checksum(&[&addresses[..], &[high, low, 0, ICMPV6], &message].concat());
    message[2..4].copy_from_slice(&sum);
    Some([&[0x60, 0, 0, 0, high, low, ICMPV6, HOP_LIMIT][..], &addresses, &message].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// No step can send most of these, since the kernel may lack the protocol or forbid the socket.
    #[test]
    fn a_protocol_that_nobody_listed_is_neither_chatter_nor_served() {
        const ECHO: u8 = 8;
        for protocol in (0..=u8::MAX).filter(|it| ![IGMP, TCP, UDP].contains(it)) {
            let header = [0x45, 0, 0, 21, 0, 0, 0, 0, 64, protocol, 0, 0];
            let packet = [&header[..], &[10, 254, 254, 2, 192, 0, 2, 1, ECHO]].concat();
            let ip = Ip::version_4(&packet).unwrap();
            assert!(!is_kernel_chatter(&ip) && !is_served(&ip), "{protocol}");
            assert_eq!(ip.payload, [ECHO]);
        }
    }
}
