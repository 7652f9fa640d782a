//! What a stand-in process and backlot say to each other, over a packet socket.

use std::collections::BTreeMap;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::net::SocketAddr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use bytes::Bytes;
use rustix::io::retry_on_intr;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketAddrUnix, recvmsg, sendmsg,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::model::StepId;

/// The most stdio that one packet carries.
pub const CHUNK: usize = 32 * 1024;
/// Below the kernel's default send buffer, which bounds a packet.
const PACKET: usize = 192 * 1024;

/// Abstract, so that it belongs to the sandbox's network namespace and needs no file.
pub fn address() -> io::Result<SocketAddrUnix> {
    Ok(SocketAddrUnix::new_abstract_name(b"backlot/stand-in")?)
}

/// From the process. The sandbox can forge any of these.
#[derive(Debug, Serialize, Deserialize)]
pub enum Report {
    Started {
        fake: String,
        argv: Vec<String>,
        env: BTreeMap<String, String>,
        cwd: String,
        step: Option<StepId>,
    },
    Stdin(Bytes),
    StdinEnded,
    Listening {
        port: u16,
    },
    /// Comes with the connection's descriptor.
    Accepted,
}

/// To the process.
#[derive(Debug, Serialize, Deserialize)]
pub enum Order {
    /// The first order of a process that is to stay.
    Settle {
        ignored_signals: Vec<i32>,
        child: Vec<String>,
    },
    RelayStdin,
    /// Listen on the first of these that is free.
    Listen(Vec<SocketAddr>),
    Stdout(Bytes),
    Stderr(Bytes),
    CloseStdout,
    Exit(u8),
    DieOf(i32),
}

pub fn send(
    socket: impl AsFd,
    message: &impl Serialize,
    descriptor: Option<BorrowedFd<'_>>,
) -> io::Result<()> {
    let packet = postcard::to_stdvec(message).map_err(io::Error::other)?;
    if packet.len() > PACKET {
        return Err(rustix::io::Errno::TOOBIG.into());
    }
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if descriptor.is_some() {
        control.push(SendAncillaryMessage::ScmRights(descriptor.as_slice()));
    }
    let data = [IoSlice::new(&packet)];
    retry_on_intr(|| sendmsg(&socket, &data, &mut control, SendFlags::NOSIGNAL))?;
    Ok(())
}

/// The next message, or `None` once the other side has gone.
pub fn receive<T: DeserializeOwned>(socket: impl AsFd) -> io::Result<Option<(T, Option<OwnedFd>)>> {
    let mut packet = vec![0; PACKET];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let mut data = [IoSliceMut::new(&mut packet)];
    let received =
        retry_on_intr(|| recvmsg(&socket, &mut data, &mut control, RecvFlags::CMSG_CLOEXEC))?;
    if received.bytes == 0 {
        return Ok(None);
    }
    let descriptor = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
        _ => None,
    });
    packet.truncate(received.bytes);
    let message = postcard::from_bytes(&packet).map_err(io::Error::other)?;
    Ok(Some((message, descriptor)))
}
