//! Finishes a blocked write that was cut short, or a `recv` with `MSG_WAITALL`.
//!
//! The thread is sent back to its `syscall` instruction for each buffer that is left, and then gets
//! its registers back with the sum as the result.

use std::collections::VecDeque;

use libc::c_long;
use nix::unistd::Pid;
use rustix::fs::OFlags;
use rustix::net::{SocketType, sockopt};

use super::registers::Registers;
use super::time::read_words;
use crate::sandbox::init::descriptors::{self, Kind};
use crate::sandbox::init::sockets;
use crate::sandbox::sys::Call;

/// The kernel's `MAX_RW_COUNT`, at which a call ends by itself.
const MOST_BYTES: u64 = 0x7fff_f000;

pub struct Transfer {
    /// As they were after the program's own call.
    original: Registers,
    number: c_long,
    descriptor: u64,
    flags: u64,
    /// The address and length of each buffer that is left.
    buffers: VecDeque<[u64; 2]>,
    done: i64,
}

impl Transfer {
    /// `None` unless the call would have gone on. `registers` hold how much it has moved.
    pub fn cut_short(process: Pid, call: &Call, registers: &Registers) -> Option<Self> {
        let (thread, [descriptor, address, length, fourth, ..]) =
            (registers.thread, call.arguments);
        let one = || Some(VecDeque::from([[address, length]]));
        let of_message = || {
            let [_, _, vector, count] = read_words(thread, address)?;
            buffers(thread, vector, count)
        };
        let waits_for_all =
            |flags: u64| flags as i32 & (libc::MSG_WAITALL | libc::MSG_PEEK) == libc::MSG_WAITALL;
        let (number, flags, buffers) = match call.number {
            libc::SYS_write => (libc::SYS_write, 0, one()?),
            libc::SYS_writev => (libc::SYS_write, 0, buffers(thread, address, length)?),
            libc::SYS_sendto => (libc::SYS_sendto, fourth, one()?),
            libc::SYS_sendmsg => (libc::SYS_sendto, length, of_message()?),
            libc::SYS_recvfrom if waits_for_all(fourth) => (libc::SYS_recvfrom, fourth, one()?),
            libc::SYS_recvmsg if waits_for_all(length) => {
                (libc::SYS_recvfrom, length, of_message()?)
            }
            _ => return None,
        };
        let mut transfer =
            Self { original: *registers, number, descriptor, flags, buffers, done: 0 };
        transfer.count(registers.result());
        let goes_on = !transfer.buffers.is_empty()
            && (transfer.done as u64) < MOST_BYTES
            && flags as i32 & libc::MSG_DONTWAIT == 0
            && is_blocking_stream(process, descriptor as i32) == Some(true);
        goes_on.then_some(transfer)
    }

    /// The registers with which the thread moves the next buffer.
    pub fn next(&self) -> Option<Registers> {
        let (mut registers, [address, length]) = (self.original, *self.buffers.front()?);
        let arguments = [self.descriptor, address, length, self.flags, 0, 0];
        registers.rewind(&Call { number: self.number, arguments });
        Some(registers)
    }

    /// Takes the result of moving a buffer, and says whether all of that was moved.
    pub fn count(&mut self, result: i64) -> bool {
        let mut moved = result.max(0) as u64;
        self.done += moved as i64;
        let was_whole = self.buffers.front().is_some_and(|[_, length]| *length == moved);
        while let Some([address, length]) = self.buffers.front_mut() {
            if *length > moved {
                (*address, *length) = (address.wrapping_add(moved), *length - moved);
                break;
            }
            moved -= *length;
            self.buffers.pop_front();
        }
        was_whole
    }

    /// The registers with which the program's own call returns.
    pub fn end(mut self) -> Registers {
        self.original.set_result(self.done);
        self.original
    }
}

fn buffers(thread: Pid, vector: u64, count: u64) -> Option<VecDeque<[u64; 2]>> {
    let entries = 0..count.min(libc::UIO_MAXIOV as u64);
    entries.map(|index| read_words(thread, vector.wrapping_add(index * 16))).collect()
}

fn is_blocking_stream(process: Pid, descriptor: i32) -> Option<bool> {
    let kind = descriptors::kind(process, descriptor).filter(|kind| *kind != Kind::File)?;
    let borrowed = sockets::borrow(process, descriptor)?;
    let is_stream =
        kind != Kind::Socket || sockopt::socket_type(&borrowed).ok()? == SocketType::STREAM;
    Some(is_stream && !rustix::fs::fcntl_getfl(&borrowed).ok()?.contains(OFlags::NONBLOCK))
}
