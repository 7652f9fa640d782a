//! Init's half: blocking, single-threaded, and free of helper programs.
//!
//! There are two network namespaces. In the *world* every address is local and no process runs:
//! its sockets are passed out to backlot. The program runs in the *guest*, whose default route
//! leads to the world and nowhere else.

mod capture;
mod netlink;

use std::collections::BTreeSet;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::OwnedFd;

use rustix::io::Errno;
use socket2::{Domain, Protocol, Socket, Type};

use netlink::Netlink;

/// The world's end of the link: the guest's router and name server.
pub const GATEWAY: Ipv4Addr = Ipv4Addr::new(10, 254, 254, 1);
/// The address of the guest's `eth0`.
pub const GUEST: Ipv4Addr = Ipv4Addr::new(10, 254, 254, 2);
/// IPv6 has link-local addresses only, so that programs still take the network to be without it.
pub(crate) const GATEWAY_V6: Ipv6Addr = Ipv6Addr::new(0xfe80, 0, 0, 0, 0, 0, 0, 1);
const GUEST_V6: Ipv6Addr = Ipv6Addr::new(0xfe80, 0, 0, 0, 0, 0, 0, 2);
pub(crate) const DNS_PORT: u16 = 53;

const USUAL_PORTS: [u16; 3] = [DNS_PORT, 80, 443];
const LINK_PREFIX: u8 = 30;
const LOOPBACK: u32 = 1;
const ETH0: u32 = 2;
/// Differs from [`ETH0`], because the kernel reports a carrier promptly only when the indices do.
const UPLINK: u32 = 3;
const BACKLOG: i32 = 4096;

/// A step of the network's set-up that the kernel refused.
#[derive(Debug, thiserror::Error)]
#[error("cannot {step}: {cause}. {}", self.remedy())]
pub struct SetupError {
    pub step: String,
    pub cause: io::Error,
}

impl SetupError {
    pub fn remedy(&self) -> &'static str {
        match Errno::from_io_error(&self.cause) {
            Some(Errno::PERM | Errno::ACCESS) => {
                "A security policy denies network set-up in user namespaces: on Ubuntu, install \
                 backlot's AppArmor profile; `backlot doctor` prints the fix for this machine"
            }
            Some(Errno::OPNOTSUPP | Errno::AFNOSUPPORT | Errno::PROTONOSUPPORT) => {
                "The kernel lacks a network feature, most often the veth driver: run \
                 `sudo modprobe -a veth af_packet`, or use `--backend vm`"
            }
            Some(Errno::NOMEM | Errno::NOBUFS | Errno::MFILE | Errno::NFILE | Errno::NOSPC) => {
                "The machine is short of memory or descriptors: run fewer scenarios at once with `-j`"
            }
            _ => "Run `backlot doctor` to see what this machine supports",
        }
    }
}

fn step<T>(step: impl Into<String>, result: io::Result<T>) -> Result<T, SetupError> {
    result.map_err(|cause| SetupError { step: step.into(), cause })
}

/// The world namespace, kept alive by its sockets when no process is left in it.
pub struct WorldSide {
    netlink: Netlink,
    sockets: Vec<Socket>,
}

/// Both namespaces and the link between them, which has no IPv4 routes yet.
pub struct Linked {
    world: Netlink,
    guest: Netlink,
    sockets: Vec<Socket>,
}

impl WorldSide {
    /// Makes the calling thread's fresh network namespace the world.
    pub fn open() -> Result<Self, SetupError> {
        let netlink = step("open a netlink socket", Netlink::open())?;
        step("bring the world's loopback up", netlink.set_up(LOOPBACK))?;
        step("make every address local to the world", netlink.claim_all_addresses(LOOPBACK))?;

        let mut sockets = vec![
            step("open a raw TCP socket", raw(Protocol::TCP))?,
            step("open a raw UDP socket", raw(Protocol::UDP))?,
            step("bind UDP port 53", occupy_dns_port())?,
            step("open a packet socket", capture::open())?,
        ];
        for port in USUAL_PORTS {
            sockets.push(step(format!("listen on TCP port {port}"), listen(port))?);
        }
        Ok(Self { netlink, sockets })
    }

    /// Makes the calling thread's fresh network namespace, in which the process `resident` is too,
    /// the guest.
    pub fn link(self, resident: u32) -> Result<Linked, SetupError> {
        let (world, guest) = (self.netlink, step("open a netlink socket", Netlink::open())?);
        step("bring the loopback up", guest.set_up(LOOPBACK))?;
        let loopback = step("open a raw TCP socket", raw(Protocol::TCP))?;
        step("create a veth pair", world.add_veth(UPLINK, ETH0, resident))?;
        step("bring eth0 up", guest.set_up(ETH0))?;
        step("give eth0 its address", guest.add_address(ETH0, GUEST.into(), LINK_PREFIX))?;
        step("route IPv6 to the gateway", route_ipv6(&guest))?;
        step("give the gateway its address", world.add_address(UPLINK, GATEWAY.into(), 32))?;
        step("get a carrier on the veth pair", world.await_carrier(UPLINK))?;
        let sockets = std::iter::once(loopback).chain(self.sockets).collect();
        Ok(Linked { world, guest, sockets })
    }
}

impl Linked {
    /// Call it from the world, which then also listens on `ports`, at every address. The
    /// descriptors go to the outside half, all of them and in this order.
    ///
    /// `acks_at_once` is for a clock that jumps, which must wait for every acknowledgement.
    pub fn finish(self, ports: &[u16], acks_at_once: bool) -> Result<Vec<OwnedFd>, SetupError> {
        let Self { mut world, mut guest, mut sockets } = self;
        (world.acks_at_once, guest.acks_at_once) = (acks_at_once, acks_at_once);
        step("tune the loopback's route", guest.tune_loopback(LOOPBACK))?;
        step("add the default route", guest.route_all_via(ETH0, GATEWAY.into()))?;
        step("route to the guest", world.exempt_address(UPLINK, GUEST))?;
        let others = ports.iter().filter(|port| !USUAL_PORTS.contains(port));
        for &port in others.collect::<BTreeSet<_>>() {
            sockets.push(step(format!("listen on TCP port {port}"), listen(port))?);
        }
        Ok(sockets.into_iter().map(OwnedFd::from).collect())
    }
}

/// Without a route, an attempt at IPv6 would fail inside the guest, where nobody sees it.
fn route_ipv6(guest: &Netlink) -> io::Result<()> {
    match guest.add_address(ETH0, GUEST_V6.into(), 64) {
        Ok(()) => guest.route_all_via(ETH0, GATEWAY_V6.into()),
        Err(error) => match Errno::from_io_error(&error) {
            // The kernel has no IPv6, or has it switched off, so none can leave.
            Some(Errno::OPNOTSUPP | Errno::AFNOSUPPORT | Errno::ACCESS) => Ok(()),
            _ => Err(error),
        },
    }
}

fn raw(protocol: Protocol) -> io::Result<Socket> {
    let socket = Socket::new(Domain::IPV4, Type::RAW.nonblocking(), Some(protocol))?;
    socket.set_header_included_v4(true)?;
    Ok(socket)
}

/// Queries are read from the raw socket, which shows the server that each was meant for. This
/// socket is never read: it only keeps the kernel from answering "port unreachable".
fn occupy_dns_port() -> io::Result<Socket> {
    let socket = Socket::new(Domain::IPV4, Type::DGRAM, None)?;
    socket.set_recv_buffer_size(0)?;
    socket.bind(&SocketAddr::from((Ipv4Addr::UNSPECIFIED, DNS_PORT)).into())?;
    Ok(socket)
}

fn listen(port: u16) -> io::Result<Socket> {
    let socket = Socket::new(Domain::IPV4, Type::STREAM.nonblocking(), None)?;
    // Otherwise the kernel takes urgent bytes out of the stream, and nobody reads them.
    socket.set_out_of_band_inline(true)?;
    socket.bind(&SocketAddr::from((Ipv4Addr::UNSPECIFIED, port)).into())?;
    socket.listen(BACKLOG)?;
    Ok(socket)
}
