//! Sees every SYN: reports those to closed ports, and decides on the rest when faults need it.
//!
//! The kernel finishes a handshake before `accept`, too late to refuse or ignore it. So a guarded
//! listener drops every SYN, and the gate sends those that it admits again, with a mark.

use std::collections::{HashMap, VecDeque};
use std::io;
use std::net::SocketAddrV4;
use std::sync::Arc;

use parking_lot::Mutex;
use socket2::{SockFilter, Socket};

use super::packet::{ADMITTED_TTL, Packet};
use super::{Shared, source};
use crate::init::DNS_PORT;
use crate::{DialFault, Limit, Observation, Peer, Transport};

/// Room for a burst of SYNs, as far as the machine's `rmem_max` allows.
pub(super) const QUEUE_BYTES: usize = 4 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Side {
    World,
    /// Here the other ports are the program's own, and none of our business.
    Guest,
}

pub(super) struct Gate {
    gated: bool,
    /// The open ports, each with the tag of its listener.
    ports: Mutex<HashMap<u16, Option<usize>>>,
}

/// Keeps a port known to the gate.
pub(super) struct OpenPort {
    gate: Arc<Gate>,
    port: u16,
    tag: Option<usize>,
}

/// The verdicts on recent SYNs, so that one which is sent again is not a new attempt.
#[derive(Default)]
struct Attempts(VecDeque<((SocketAddrV4, u32), Option<DialFault>)>);

impl Gate {
    pub fn start(
        shared: &Arc<Shared>,
        raw: Socket,
        side: Side,
        gated: bool,
    ) -> io::Result<Arc<Self>> {
        raw.attach_filter(&unmarked_syns())?;
        raw.set_recv_buffer_size(QUEUE_BYTES)?;
        let gate = Arc::new(Self { gated, ports: Mutex::default() });
        let (this, network) = (Arc::clone(&gate), Arc::clone(shared));
        let (mut buffer, mut attempts) = (Vec::new(), Attempts::default());
        source::watch(shared, raw, &shared.stop, move |raw| {
            let Some(syn) = Packet::receive(raw, &mut buffer)? else {
                return Ok(());
            };
            let tag = this.ports.lock().get(&syn.destination.port()).copied();
            // The kernel drops what a SYN carries, and a client that is refused never repeats it.
            if side == Side::World && tag.is_some() && !syn.payload.is_empty() {
                network.handler.observe(Observation::Cleartext {
                    source: Some(syn.source.into()),
                    host: &network.host(*syn.destination.ip()),
                    bytes: syn.payload,
                });
            }
            match tag {
                Some(tag) if this.guards(syn.destination.port()) => {
                    let peer = network.peer(syn.source, syn.destination, tag);
                    answer(raw, &syn, attempts.verdict(&network, &syn, &peer));
                }
                None if side == Side::World => network.handler.observe(Observation::Attempt {
                    peer: &network.peer(syn.source, syn.destination, None),
                    transport: Transport::Tcp,
                    payload: syn.payload,
                }),
                _ => {}
            }
            Ok(())
        })?;
        Ok(gate)
    }

    pub fn open(self: &Arc<Self>, listener: &Socket, tag: Option<usize>) -> io::Result<OpenPort> {
        let address = listener.local_addr()?.as_socket();
        let port = address.map_or(0, |address| address.port());
        self.ports.lock().insert(port, tag);
        if self.guards(port) {
            listener.attach_filter(&all_but_unmarked_syns())?;
        }
        let gate = Arc::clone(self);
        Ok(OpenPort { gate, port, tag })
    }

    fn guards(&self, port: u16) -> bool {
        self.gated && port != DNS_PORT
    }
}

impl Drop for OpenPort {
    fn drop(&mut self) {
        let mut ports = self.gate.ports.lock();
        if ports.get(&self.port) == Some(&self.tag) {
            ports.remove(&self.port);
        }
    }
}

impl Attempts {
    fn verdict(&mut self, shared: &Shared, syn: &Packet, peer: &Peer) -> Option<DialFault> {
        let key = (syn.source, syn.sequence());
        if let Some((_, verdict)) = self.0.iter().rev().find(|(known, _)| *known == key) {
            return verdict.clone();
        }
        if self.0.len() == Limit::CONNECTIONS {
            self.0.pop_front();
        }
        let verdict = shared.handler.dial(peer);
        self.0.push_back((key, verdict.clone()));
        verdict
    }
}

fn answer(raw: &Socket, syn: &Packet, verdict: Option<DialFault>) {
    match verdict {
        Some(DialFault::Refuse) => syn.refuse(raw),
        Some(DialFault::Unreachable) => syn.unreachable(raw),
        Some(DialFault::Blackhole { healed }) if !healed.is_cancelled() => {}
        Some(DialFault::Blackhole { .. }) | None => syn.admit(raw),
    }
}

const KEEP: u32 = u32::MAX;
const DROP: u32 = 0;
const TCP_FLAGS: u32 = 13;

/// For a raw socket, whose packets start at the IP header.
fn unmarked_syns() -> Vec<SockFilter> {
    const INDEX_IS_HEADER_LENGTH: u16 = 0xb1;
    const LOAD_BYTE_AFTER_INDEX: u16 = 0x50;
    let load_flags = [
        SockFilter::new(INDEX_IS_HEADER_LENGTH, 0, 0, 0),
        SockFilter::new(LOAD_BYTE_AFTER_INDEX, 0, 0, TCP_FLAGS),
    ];
    load_flags.into_iter().chain(on_unmarked_syn(KEEP, DROP)).collect()
}

/// For a listener, whose packets start at the TCP header.
fn all_but_unmarked_syns() -> Vec<SockFilter> {
    let load_flags = [SockFilter::new(LOAD_BYTE, 0, 0, TCP_FLAGS)];
    load_flags.into_iter().chain(on_unmarked_syn(DROP, KEEP)).collect()
}

const LOAD_BYTE: u16 = 0x30;

/// Classic BPF that starts with the TCP flags loaded.
fn on_unmarked_syn(then: u32, otherwise: u32) -> [SockFilter; 6] {
    const AND: u16 = 0x54;
    const JUMP_IF_EQUAL: u16 = 0x15;
    const RETURN: u16 = 0x06;
    const SYN: u32 = 0x02;
    const ACK: u32 = 0x10;
    /// `SKF_NET_OFF`, which addresses the IP header, plus the field's offset.
    const TTL: u32 = 0xfff0_0000 + 8;
    [
        SockFilter::new(AND, 0, 0, SYN | ACK),
        SockFilter::new(JUMP_IF_EQUAL, 0, 3, SYN),
        SockFilter::new(LOAD_BYTE, 0, 0, TTL),
        SockFilter::new(JUMP_IF_EQUAL, 1, 0, ADMITTED_TTL.into()),
        SockFilter::new(RETURN, 0, 0, then),
        SockFilter::new(RETURN, 0, 0, otherwise),
    ]
}
