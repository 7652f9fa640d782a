//! The few rtnetlink requests that the two namespaces need.

use std::io::{self, Read};
use std::net::{IpAddr, Ipv4Addr};
use std::time::{Duration, Instant};

use netlink_packet_core::{
    NLM_F_ACK, NLM_F_CREATE, NLM_F_EXCL, NLM_F_REPLACE, NLM_F_REQUEST, NetlinkMessage,
    NetlinkPayload,
};
use netlink_packet_route::address::{AddressAttribute, AddressHeaderFlags, AddressMessage};
use netlink_packet_route::link::{
    InfoData, InfoKind, InfoVeth, LinkAttribute, LinkFlags, LinkInfo, LinkMessage,
};
use netlink_packet_route::route::{
    RouteAddress, RouteAttribute, RouteHeader, RouteMessage, RouteMetric, RouteProtocol,
    RouteScope, RouteType,
};
use netlink_packet_route::{AddressFamily, RouteNetlinkMessage as Message};
use rustix::net::{self, SocketFlags, SocketType};
use socket2::Socket;

const LOCAL_TABLE: u8 = 255;
/// Both ends have this address and use no ARP, so the guest sends each packet to its own address
/// and that is the world's too. No packet then waits, unseen, for a neighbour that never answers.
const HARDWARE_ADDRESS: [u8; 6] = [0x02, 0x62, 10, 254, 254, 2];
const CARRIER_DEADLINE: Duration = Duration::from_secs(30);

/// A routing socket. It stays with the namespace that it was opened in.
pub(super) struct Netlink {
    socket: Socket,
    /// On the routes that it adds, TCP acknowledges at once.
    pub acks_at_once: bool,
}

impl Netlink {
    pub fn open() -> io::Result<Self> {
        let family = net::AddressFamily::NETLINK;
        let socket = net::socket_with(family, SocketType::RAW, SocketFlags::CLOEXEC, None)?;
        Ok(Self { socket: socket.into(), acks_at_once: false })
    }

    pub fn set_up(&self, index: u32) -> io::Result<()> {
        self.change(Message::SetLink(up(link(index))), 0)
    }

    /// Creates a pair with one end here, already up, and `eth0` in the namespace of `process`.
    pub fn add_veth(&self, here: u32, there: u32, process: u32) -> io::Result<()> {
        let end = |index, name: &str| {
            let mut end = link(index);
            end.header.flags = LinkFlags::Noarp;
            end.header.change_mask = LinkFlags::Noarp;
            // The default is a queue for each processor, which makes creation slow on large hosts.
            end.attributes = vec![
                LinkAttribute::IfName(name.into()),
                LinkAttribute::Address(HARDWARE_ADDRESS.into()),
                LinkAttribute::NumTxQueues(1),
                LinkAttribute::NumRxQueues(1),
            ];
            end
        };
        let mut peer = end(there, "eth0");
        peer.attributes.push(LinkAttribute::NetNsPid(process));
        let mut pair = up(end(here, "uplink"));
        pair.attributes.push(LinkAttribute::LinkInfo(vec![
            LinkInfo::Kind(InfoKind::Veth),
            LinkInfo::Data(InfoData::Veth(InfoVeth::Peer(peer))),
        ]));
        self.create(Message::NewLink(pair))
    }

    pub fn add_address(&self, index: u32, address: IpAddr, prefix: u8) -> io::Result<()> {
        let mut message = AddressMessage::default();
        message.header.family = family(address);
        if address.is_ipv6() {
            // The address is usable at once, without a check for duplicates.
            message.header.flags = AddressHeaderFlags::Nodad;
        }
        message.header.prefix_len = prefix;
        message.header.index = index;
        message.attributes =
            vec![AddressAttribute::Local(address), AddressAttribute::Address(address)];
        self.create(Message::NewAddress(message))
    }

    /// `ip route add local 0.0.0.0/0 dev lo`
    pub fn claim_all_addresses(&self, loopback: u32) -> io::Result<()> {
        let route = route(loopback, LOCAL_TABLE, RouteType::Local, RouteScope::Host);
        self.create(Message::NewRoute(route))
    }

    /// Takes one address back out of [`Self::claim_all_addresses`], and routes it over a link.
    pub fn exempt_address(&self, index: u32, address: Ipv4Addr) -> io::Result<()> {
        let mut route = route(index, LOCAL_TABLE, RouteType::Unicast, RouteScope::Link);
        route.header.destination_prefix_length = 32;
        let destination = RouteAttribute::Destination(RouteAddress::Inet(address));
        route.attributes.push(destination);
        self.create(self.tuned(route))
    }

    /// `ip route add default via GATEWAY`
    pub fn route_all_via(&self, index: u32, gateway: IpAddr) -> io::Result<()> {
        let table = RouteHeader::RT_TABLE_MAIN;
        let mut route = route(index, table, RouteType::Unicast, RouteScope::Universe);
        route.header.address_family = family(gateway);
        let gateway = RouteAttribute::Gateway(gateway.into());
        route.attributes.push(gateway);
        self.create(self.tuned(route))
    }

    /// Replaces the kernel's own route to 127.0.0.1, if TCP is to acknowledge at once.
    pub fn tune_loopback(&self, loopback: u32) -> io::Result<()> {
        if !self.acks_at_once {
            return Ok(());
        }
        let address = RouteAddress::Inet(Ipv4Addr::LOCALHOST);
        let mut route = route(loopback, LOCAL_TABLE, RouteType::Local, RouteScope::Host);
        route.header.protocol = RouteProtocol::Kernel;
        route.header.destination_prefix_length = 32;
        route.attributes.push(RouteAttribute::Destination(address.clone()));
        route.attributes.push(RouteAttribute::PrefSource(address));
        self.change(self.tuned(route), NLM_F_CREATE | NLM_F_REPLACE)
    }

    fn tuned(&self, mut route: RouteMessage) -> Message {
        let metrics = || RouteAttribute::Metrics(vec![RouteMetric::QuickAck(1)]);
        route.attributes.extend(self.acks_at_once.then(metrics));
        Message::NewRoute(route)
    }

    /// The end of a veth pair that came up first drops packets until a kernel worker has seen the
    /// carrier, and a lost first packet costs the program a second. Recent kernels finish that
    /// work when they are asked for the link's state, so there the first answer is final.
    pub fn await_carrier(&self, index: u32) -> io::Result<()> {
        let started = Instant::now();
        while !self.is_operational(index)? {
            if started.elapsed() > CARRIER_DEADLINE {
                return Err(io::ErrorKind::TimedOut.into());
            }
            std::thread::sleep(Duration::from_micros(100));
        }
        Ok(())
    }

    /// Reads one attribute by hand: decoding the whole reply would fail on any attribute that a
    /// newer kernel has lengthened.
    fn is_operational(&self, index: u32) -> io::Result<bool> {
        const HEADERS: usize = 16 + 16;
        const IFLA_OPERSTATE: u16 = 16;
        const IF_OPER_UP: u8 = 6;
        let reply = self.ask(Message::GetLink(link(index)), 0)?;
        let attributes = reply.get(HEADERS..).unwrap_or_default();
        Ok(netlink_packet_core::NlasIterator::new(attributes)
            .map_while(Result::ok)
            .any(|nla| nla.kind() == IFLA_OPERSTATE && nla.value() == [IF_OPER_UP]))
    }

    fn create(&self, message: Message) -> io::Result<()> {
        self.change(message, NLM_F_CREATE | NLM_F_EXCL)
    }

    fn change(&self, message: Message, flags: u16) -> io::Result<()> {
        let reply = self.ask(message, flags | NLM_F_ACK)?;
        let reply = NetlinkMessage::<Message>::deserialize(&reply).map_err(io::Error::other)?;
        match reply.payload {
            NetlinkPayload::Error(error) if error.code.is_some() => Err(error.to_io()),
            _ => Ok(()),
        }
    }

    fn ask(&self, message: Message, flags: u16) -> io::Result<Vec<u8>> {
        let mut request = NetlinkMessage::from(message);
        request.header.flags = NLM_F_REQUEST | flags;
        request.finalize();
        let mut buffer = vec![0; request.buffer_len()];
        request.serialize(&mut buffer);
        self.socket.send(&buffer)?;

        buffer.resize(8192, 0);
        let length = (&self.socket).read(&mut buffer)?;
        buffer.truncate(length);
        Ok(buffer)
    }
}

fn family(address: IpAddr) -> AddressFamily {
    if address.is_ipv4() { AddressFamily::Inet } else { AddressFamily::Inet6 }
}

fn link(index: u32) -> LinkMessage {
    let mut link = LinkMessage::default();
    link.header.index = index;
    link
}

fn up(mut link: LinkMessage) -> LinkMessage {
    link.header.flags |= LinkFlags::Up;
    link.header.change_mask |= LinkFlags::Up;
    link
}

fn route(index: u32, table: u8, kind: RouteType, scope: RouteScope) -> RouteMessage {
    let mut route = RouteMessage::default();
    route.header.address_family = AddressFamily::Inet;
    route.header.protocol = RouteProtocol::Boot;
    route.header.table = table;
    route.header.kind = kind;
    route.header.scope = scope;
    route.attributes.push(RouteAttribute::Oif(index));
    route
}
