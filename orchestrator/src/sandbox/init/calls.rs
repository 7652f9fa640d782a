//! The system calls at which a traced process stops, so that what it does is put down to its step.

use std::ffi::OsString;
use std::fs;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::unix::ffi::OsStringExt;
use std::path::{Component, PathBuf};

use libc::c_long;
use nix::sys::ptrace;
use nix::unistd::Pid;
use rustix::net::{SocketType, bind, getsockname, sockopt};

use super::sockets;
use crate::model::StepId;
use crate::sandbox::protocol::Notice;
use crate::sandbox::sys::Call;
use crate::sandbox::{PortOwners, Protocol, Sender};

/// The flags with which `open` may change a file.
pub(super) const WRITING: u32 = (libc::O_WRONLY | libc::O_RDWR | libc::O_CREAT) as u32;

/// A call that makes or changes a file, and where its arguments are.
pub(super) struct PathCall {
    pub number: c_long,
    /// The descriptor of the folder at which a relative path starts.
    folder: Option<usize>,
    path: usize,
    /// The call writes only if this argument has one of [`WRITING`].
    pub flags: Option<u32>,
}

const fn path_call(number: c_long, folder: Option<usize>, path: usize) -> PathCall {
    PathCall { number, folder, path, flags: None }
}

pub(super) const PATH_CALLS: &[PathCall] = &[
    PathCall { flags: Some(2), ..path_call(libc::SYS_openat, Some(0), 1) },
    path_call(libc::SYS_renameat2, Some(2), 3),
    path_call(libc::SYS_linkat, Some(2), 3),
    path_call(libc::SYS_symlinkat, Some(1), 2),
    path_call(libc::SYS_fchmodat, Some(0), 1),
    #[cfg(target_arch = "x86_64")]
    PathCall { flags: Some(1), ..path_call(libc::SYS_open, None, 0) },
    #[cfg(target_arch = "x86_64")]
    path_call(libc::SYS_creat, None, 0),
    #[cfg(target_arch = "x86_64")]
    path_call(libc::SYS_rename, None, 1),
    #[cfg(target_arch = "x86_64")]
    path_call(libc::SYS_renameat, Some(2), 3),
    #[cfg(target_arch = "x86_64")]
    path_call(libc::SYS_link, None, 1),
    #[cfg(target_arch = "x86_64")]
    path_call(libc::SYS_symlink, None, 1),
    #[cfg(target_arch = "x86_64")]
    path_call(libc::SYS_chmod, None, 0),
];

/// A thread that is stopped before a call.
pub(super) struct Caller {
    pub thread: Pid,
    pub process: Pid,
    pub step: StepId,
}

impl Caller {
    /// A process may be killed at any moment, so whatever cannot be found out is left unknown.
    pub fn before(&self, call: &Call, ports: &PortOwners) -> Option<Notice> {
        let descriptor = call.arguments[0] as i32;
        match call.number {
            libc::SYS_connect => self.claim_port(descriptor, call.arguments[1], ports).and(None),
            libc::SYS_sendto => self.claim_port(descriptor, call.arguments[4], ports).and(None),
            libc::SYS_listen => {
                let socket = sockets::about_to_listen(self.process, descriptor)?;
                Some(Notice::Listening { pid: self.process.as_raw(), socket })
            }
            number => {
                let form = PATH_CALLS.iter().find(|form| form.number == number)?;
                // The watch on reads stops a process at other opens too.
                if form.flags.is_some_and(|at| call.arguments[at as usize] as u32 & WRITING == 0) {
                    return None;
                }
                let path = self.path(call, form)?.into_os_string().into_vec();
                Some(Notice::Writing { step: self.step, pid: self.process.as_raw(), path })
            }
        }
    }

    /// The kernel would choose the port only as it sends, so the socket is given one now.
    fn claim_port(&self, descriptor: i32, destination: u64, ports: &PortOwners) -> Option<()> {
        let destination = self.address(destination)?;
        let address = destination.ip().to_canonical();
        // Between the program's own sockets, a port that is not bound can be used again sooner.
        if (address.is_loopback() || address.is_unspecified())
            && !ports.is_served(destination.port())
        {
            return None;
        }
        let any: IpAddr = match destination {
            SocketAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
            SocketAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
        };
        let socket = sockets::borrow(self.process, descriptor)?;
        let protocol = match sockopt::socket_type(&socket).ok()? {
            SocketType::STREAM => Protocol::Tcp,
            SocketType::DGRAM => Protocol::Udp,
            _ => return None,
        };
        let own = || SocketAddr::try_from(getsockname(&socket).ok()?).ok();
        if own()? == SocketAddr::new(any, 0) {
            bind(&socket, &SocketAddr::new(any, 0)).ok()?;
        }
        ports
            .set(protocol, own()?.port(), Sender { step: self.step, pid: self.process.as_raw() })
            .ok()
    }

    /// The `sockaddr_in` or `sockaddr_in6` at an address.
    fn address(&self, at: u64) -> Option<SocketAddr> {
        let [family_0, family_1, port_0, port_1, version_4 @ ..] = self.word(at)?;
        let address: IpAddr = match u16::from_ne_bytes([family_0, family_1]).into() {
            libc::AF_INET => version_4.into(),
            libc::AF_INET6 => {
                let halves = [self.word(at + 8)?, self.word(at + 16)?];
                <[u8; 16]>::try_from(halves.as_flattened()).ok()?.into()
            }
            _ => return None,
        };
        Some(SocketAddr::new(address, u16::from_be_bytes([port_0, port_1])))
    }

    fn path(&self, call: &Call, form: &PathCall) -> Option<PathBuf> {
        // `O_TMPFILE` names a folder, and changes none of the files in it.
        let flags = form.flags.map_or(0, |index| call.arguments[index as usize] as i32);
        if flags & libc::O_TMPFILE == libc::O_TMPFILE {
            return None;
        }
        let mut path = PathBuf::from(self.text(call.arguments[form.path])?);
        if path.is_relative() {
            let link = match form.folder.map(|index| call.arguments[index] as i32) {
                None | Some(libc::AT_FDCWD) => "cwd".to_owned(),
                Some(folder) => format!("fd/{folder}"),
            };
            path = fs::read_link(format!("/proc/{}/{link}", self.thread)).ok()?.join(path);
        }
        // By its spelling alone: looking a name up could make init wait for the file layer.
        let mut plain = PathBuf::new();
        for component in path.components() {
            match component {
                Component::ParentDir => drop(plain.pop()),
                other => plain.push(other),
            }
        }
        Some(plain)
    }

    /// The string at an address. Words are read aligned, so that none reaches past its last page.
    fn text(&self, address: u64) -> Option<OsString> {
        let skipped = address % 8;
        let words = (address - skipped..).step_by(8).map_while(|at| self.word(at));
        let bytes = words.flatten().skip(skipped as usize).take(libc::PATH_MAX as usize);
        let text: Vec<u8> = bytes.take_while(|&byte| byte != 0).collect();
        (!text.is_empty()).then(|| OsString::from_vec(text))
    }

    fn word(&self, address: u64) -> Option<[u8; 8]> {
        ptrace::read(self.thread, address as _).ok().map(c_long::to_ne_bytes)
    }
}
