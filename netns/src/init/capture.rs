//! The socket that sees each frame which arrives from the guest.

use std::io;

use socket2::{Domain, Protocol, SockFilter, Socket, Type};

use super::UPLINK;

const EVERY_PROTOCOL: u16 = 3;

/// The socket is left unbound, because binding waits for a grace period of the kernel's RCU.
pub(super) fn open() -> io::Result<Socket> {
    let protocol = Protocol::from(i32::from(EVERY_PROTOCOL.to_be()));
    let socket = Socket::new(Domain::PACKET, Type::RAW.nonblocking(), Some(protocol))?;
    socket.attach_filter(&all_but_plain_tcp_and_udp())?;
    Ok(socket)
}

/// Classic BPF that keeps what comes in on the uplink, except for TCP and UDP that go to one IPv4
/// address and have no IP options. So the traffic of the fakes is never copied.
fn all_but_plain_tcp_and_udp() -> [SockFilter; 16] {
    const LOAD_WORD: u16 = 0x20;
    const LOAD_HALF: u16 = 0x28;
    const LOAD_BYTE: u16 = 0x30;
    const IF_EQUAL: u16 = 0x15;
    const IF_AT_LEAST: u16 = 0x35;
    const RETURN: u16 = 0x06;
    /// `SKF_AD_PKTTYPE` and `SKF_AD_IFINDEX`.
    const DIRECTION: u32 = 0xffff_f000 + 4;
    const INTERFACE: u32 = 0xffff_f000 + 8;
    const OUTGOING: u32 = 4;
    const IP: u32 = 14;
    /// The places of the last two instructions.
    const KEEP: u8 = 14;
    const DROP: u8 = 15;
    let load = |size, at| SockFilter::new(size, 0, 0, at);
    let jump = |here: u8, test, value, then: u8, otherwise: u8| {
        SockFilter::new(test, then - here - 1, otherwise - here - 1, value)
    };
    [
        load(LOAD_WORD, DIRECTION),
        jump(1, IF_EQUAL, OUTGOING, DROP, 2),
        load(LOAD_WORD, INTERFACE),
        jump(3, IF_EQUAL, UPLINK, 4, DROP),
        // The frame holds IPv4,
        load(LOAD_HALF, 12),
        jump(5, IF_EQUAL, 0x0800, 6, KEEP),
        // whose header has five words,
        load(LOAD_BYTE, IP),
        jump(7, IF_EQUAL, 0x45, 8, KEEP),
        // whose destination lies below the multicast addresses,
        load(LOAD_BYTE, IP + 16),
        jump(9, IF_AT_LEAST, 224, KEEP, 10),
        // and whose protocol is TCP or UDP.
        load(LOAD_BYTE, IP + 9),
        jump(11, IF_EQUAL, 6, DROP, 12),
        load(LOAD_BYTE, IP + 9),
        jump(13, IF_EQUAL, 17, DROP, KEEP),
        SockFilter::new(RETURN, 0, 0, u32::MAX),
        SockFilter::new(RETURN, 0, 0, 0),
    ]
}
