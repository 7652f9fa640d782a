//! Reads and writes the few IPv4 packets that the raw sockets deal in.

use std::io;
use std::net::{Ipv4Addr, SocketAddrV4};

use rustix::buffer::spare_capacity;
use rustix::net::RecvFlags;
use socket2::Socket;

pub(super) const ICMP: u8 = 1;
pub(super) const TCP: u8 = 6;
pub(super) const UDP: u8 = 17;
const USUAL_TTL: u8 = 64;
/// The time to live that marks a SYN as let through by the gate.
pub(super) const ADMITTED_TTL: u8 = 251;

/// A TCP segment or UDP datagram, as a raw socket shows it.
pub(super) struct Packet<'a> {
    pub source: SocketAddrV4,
    pub destination: SocketAddrV4,
    pub payload: &'a [u8],
    whole: &'a [u8],
    /// From the TCP or UDP header on.
    segment: &'a [u8],
}

impl<'a> Packet<'a> {
    /// The next packet, or `None` if it is malformed.
    pub fn receive(socket: &Socket, buffer: &'a mut Vec<u8>) -> io::Result<Option<Self>> {
        buffer.clear();
        buffer.reserve(usize::from(u16::MAX));
        rustix::net::recv(socket, spare_capacity(buffer), RecvFlags::empty())?;
        Ok(Self::parse(buffer))
    }

    fn parse(whole: &'a [u8]) -> Option<Self> {
        let segment = whole.get(usize::from(whole.first()? & 0xf) * 4..)?;
        let header = match *whole.get(9)? {
            TCP => usize::from(segment.get(12)? >> 4).max(5) * 4,
            _ => 8,
        };
        let end = |address, port| {
            let address = Ipv4Addr::from(field::<4>(whole, address)?);
            let port = u16::from_be_bytes(field(segment, port)?);
            Some(SocketAddrV4::new(address, port))
        };
        Some(Self {
            source: end(12, 0)?,
            destination: end(16, 2)?,
            payload: segment.get(header..)?,
            whole,
            segment,
        })
    }

    /// A TCP segment's sequence number.
    pub fn sequence(&self) -> u32 {
        field(self.segment, 4).map_or(0, u32::from_be_bytes)
    }

    /// Answers a datagram. IPv4 lets its checksum be left out.
    pub fn reply(&self, socket: &Socket, payload: &[u8]) {
        let length = u16::try_from(8 + payload.len()).unwrap_or(u16::MAX);
        let header = [self.destination.port(), self.source.port(), length, 0];
        let datagram = [header.map(u16::to_be_bytes).as_flattened(), payload].concat();
        self.send_back(socket, UDP, &datagram);
    }

    /// Answers a SYN as a closed port does.
    pub fn refuse(&self, socket: &Socket) {
        const FIVE_WORDS: u8 = 5 << 4;
        const RST_ACK: u8 = 0x14;
        let mut reset = [
            &self.destination.port().to_be_bytes()[..],
            &self.source.port().to_be_bytes(),
            &[0; 4],
            &self.sequence().wrapping_add(1).to_be_bytes(),
            &[FIVE_WORDS, RST_ACK, 0, 0, 0, 0, 0, 0],
        ]
        .concat();
        self.seal(&mut reset);
        self.send_back(socket, TCP, &reset);
    }

    /// Answers as a router without a route does.
    pub fn unreachable(&self, socket: &Socket) {
        const NETWORK_UNREACHABLE: [u8; 8] = [3, 0, 0, 0, 0, 0, 0, 0];
        let quoted = self.whole.len() - self.segment.len() + 8;
        let quoted = self.whole.get(..quoted).unwrap_or(self.whole);
        let mut message = [&NETWORK_UNREACHABLE, quoted].concat();
        let sum = checksum(&message);
        message[2..4].copy_from_slice(&sum);
        self.send_back(socket, ICMP, &message);
    }

    /// Sends a SYN again, marked so that the listener's filter accepts it.
    pub fn admit(&self, socket: &Socket) {
        let mut syn = self.segment.to_vec();
        // Virtual links leave the checksum unfinished.
        self.seal(&mut syn);
        let (from, to) = (self.source.ip(), self.destination.ip());
        send(socket, from, to, TCP, ADMITTED_TTL, &syn);
    }

    /// Fills in the checksum of a TCP segment between this packet's two addresses.
    fn seal(&self, segment: &mut [u8]) {
        segment[16..18].fill(0);
        let length = u16::try_from(segment.len()).unwrap_or(u16::MAX);
        let covered = [
            &self.source.ip().octets()[..],
            &self.destination.ip().octets(),
            &[0, TCP],
            &length.to_be_bytes(),
            segment,
        ];
        let sum = checksum(&covered.concat());
        segment[16..18].copy_from_slice(&sum);
    }

    fn send_back(&self, socket: &Socket, protocol: u8, body: &[u8]) {
        let (from, to) = (self.destination.ip(), self.source.ip());
        send(socket, from, to, protocol, USUAL_TTL, body);
    }
}

/// A failure is a lost packet, which every client is prepared for.
fn send(socket: &Socket, from: &Ipv4Addr, to: &Ipv4Addr, protocol: u8, ttl: u8, body: &[u8]) {
    // The kernel fills in the length, the identifier and the checksum.
    let header = [0x45, 0, 0, 0, 0, 0, 0, 0, ttl, protocol, 0, 0];
    let packet = [&header[..], &from.octets(), &to.octets(), body].concat();
    let _ = socket.send_to(&packet, &SocketAddrV4::new(*to, 0).into());
}

/// The world's stack takes only some of these, so they are all read from the link instead.
pub(super) fn is_for_a_group(destination: Ipv4Addr) -> bool {
    destination.is_multicast() || destination.is_broadcast()
}

pub(super) fn field<const N: usize>(bytes: &[u8], at: usize) -> Option<[u8; N]> {
    bytes.get(at..)?.first_chunk().copied()
}

/// The internet checksum of RFC 1071.
pub(super) fn checksum(bytes: &[u8]) -> [u8; 2] {
    let word = |pair: &[u8]| u64::from(pair[0]) << 8 | u64::from(*pair.get(1).unwrap_or(&0));
    let mut sum: u64 = bytes.chunks(2).map(word).sum();
    while sum > 0xffff {
        sum = (sum & 0xffff) + (sum >> 16);
    }
    (!(sum as u16)).to_be_bytes()
}
