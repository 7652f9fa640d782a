//! Asks a process's sockets what they are.
//!
//! Borrowing each with `pidfd_getfd` works alike for nested namespaces and for processes that hide
//! `/proc/PID/fd`, where the tables under `/proc/net` would not.

use std::net::SocketAddr;
use std::os::fd::OwnedFd;

use nix::unistd::Pid;
use rustix::net::{SocketAddrAny, SocketAddrUnix, SocketType, getpeername, getsockname, sockopt};
use rustix::process::{PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

use crate::sandbox::{Protocol, Socket};

/// Of each, listeners and connections, for one process.
const MOST_LISTED: usize = 32;

/// The listeners and internet connections among the descriptors `fds` of a process.
pub(super) fn of(pid: Pid, fds: &[i32]) -> Vec<Socket> {
    let Some(process) = (!fds.is_empty()).then(|| open_process(pid)).flatten() else {
        return Vec::new();
    };
    let nested = is_nested(pid);

    let (mut listeners, mut connections) = (Vec::new(), Vec::new());
    for &fd in fds {
        let borrowed = pidfd_getfd(&process, fd, PidfdGetfdFlags::empty()).ok();
        let Some(socket) = borrowed.and_then(|socket| describe(&socket, nested, false)) else {
            continue;
        };
        let list = if socket.peer.is_none() { &mut listeners } else { &mut connections };
        if list.len() < MOST_LISTED && !list.contains(&socket) {
            list.push(socket);
        }
    }
    listeners.append(&mut connections);
    listeners
}

/// The listener that a descriptor will be, once the `listen` at which its process stands is done.
pub(super) fn about_to_listen(pid: Pid, fd: i32) -> Option<Socket> {
    describe(&borrow(pid, fd)?, is_nested(pid), true)
}

pub(super) fn borrow(pid: Pid, fd: i32) -> Option<OwnedFd> {
    pidfd_getfd(open_process(pid)?, fd, PidfdGetfdFlags::empty()).ok()
}

fn open_process(pid: Pid) -> Option<OwnedFd> {
    pidfd_open(rustix::process::Pid::from_raw(pid.as_raw())?, PidfdFlags::empty()).ok()
}

fn is_nested(pid: Pid) -> bool {
    let network = |process: &str| std::fs::read_link(format!("/proc/{process}/ns/net")).ok();
    network(&pid.to_string()).is_some_and(|theirs| Some(theirs) != network("self"))
}

fn describe(socket: &OwnedFd, nested: bool, will_listen: bool) -> Option<Socket> {
    let local = getsockname(socket).ok()?;
    let peer = getpeername(socket).ok().flatten();
    let is_datagram = sockopt::socket_type(socket).ok()? == SocketType::DGRAM;
    let listens = match is_datagram {
        true => peer.is_none(),
        false => will_listen || sockopt::socket_acceptconn(socket).ok()?,
    };
    if let Some(address) = internet(local.clone()) {
        let protocol = if is_datagram { Protocol::Udp } else { Protocol::Tcp };
        let peer = if listens { None } else { Some(internet(peer?)?.to_string()) };
        return (address.port() != 0).then(|| Socket {
            protocol,
            address: address.to_string(),
            peer,
            nested,
        });
    }
    let local = SocketAddrUnix::try_from(local).ok().filter(|_| listens)?;
    let text = |name| String::from_utf8_lossy(name).into_owned();
    let address = match local.abstract_name() {
        Some(name) => format!("@{}", text(name)),
        None => text(local.path_bytes().filter(|path| !path.is_empty())?),
    };
    Some(Socket { protocol: Protocol::Unix, address, peer: None, nested })
}

fn internet(address: SocketAddrAny) -> Option<SocketAddr> {
    SocketAddr::try_from(address).ok()
}
