//! The virtual clock, inside the sandbox: gives it to each process, and answers their calls on it.
//!
//! `jump` decides when time moves on, and `init::waits` ends the waits that are then over.

mod alarms;
mod jump;
mod rest;
mod timerfds;
mod traffic;
mod vdso;

use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;

use libc::c_long;
use nix::unistd::Pid;
use rustix::fs::{MemfdFlags, memfd_create};

use self::alarms::Alarms;
use self::jump::Search;
use self::rest::Threads;
use self::timerfds::Timerfds;
use self::traffic::{Network, Networks};
use self::vdso::{Announcement, Image, Patched};
use super::waits::registers::Registers;
use super::waits::time::{KernelClock, Offsets, TIMESPEC, TIMEVAL};
use super::waits::timed::timed_call;
use super::waits::{Waits, numbers};
use crate::sandbox::channel::Inbox;
use crate::sandbox::clock::wire::{Jumps, Nanos, Obstacle, SECOND};
use crate::sandbox::sys::Call;
use crate::sandbox::sys::tracee::write_memory;

/// The calls at which a process always stops, besides those that wait.
pub(super) const CLOCK_CALLS: [c_long; 10] = [
    libc::SYS_gettimeofday,
    numbers::TIME,
    libc::SYS_timerfd_settime,
    numbers::ALARM,
    libc::SYS_setitimer,
    libc::SYS_getitimer,
    libc::SYS_timer_settime,
    libc::SYS_timer_gettime,
    libc::SYS_timer_getoverrun,
    libc::SYS_timer_delete,
];
/// A result names no more obstacles than this.
const MOST_OBSTACLES: usize = 20;

pub(super) struct Clock {
    timekeeper: UnixStream,
    inbox: Inbox,
    shared_jumps: File,
    jumps: Jumps,
    date_offset: Nanos,
    skew: Nanos,
    /// Made from the first program's vDSO.
    image: Option<Image>,
    processes: HashMap<Pid, Process>,
    threads: Threads,
    networks: Networks,
    own_network: u64,
    timerfds: Timerfds,
    alarms: Alarms,
    search: Search,
    /// All that have been met, and how many of them backlot has been told of.
    obstacles: (Vec<Obstacle>, usize),
}

#[derive(Default)]
struct Process {
    /// Without it, the process stops for each reading of the clock.
    vdso: Option<Patched>,
    network: Option<u64>,
    /// It has asked not to be dumpable, and believes that it is not.
    wants_to_hide: bool,
    has_executed: bool,
    jumped_before_birth: Nanos,
}

impl Clock {
    /// Also gives backlot's ends. `world` is the TCP table of the fake internet.
    pub fn new(
        date_offset: Nanos,
        world: OwnedFd,
        waits: &mut Waits,
    ) -> io::Result<(Self, [OwnedFd; 2])> {
        let (timekeeper, theirs) = UnixStream::pair()?;
        let shared_jumps = File::from(memfd_create(c"backlot-clock", MemfdFlags::CLOEXEC)?);
        let ends = [theirs.into(), shared_jumps.try_clone()?.into()];
        let own_network = fs::metadata("/proc/self/ns/net")?.ino();
        let network = Network::of("self", Some(world)).ok_or(io::ErrorKind::NotFound)?;
        waits.offsets.wall = date_offset;
        let clock = Self {
            timekeeper,
            inbox: Inbox::default(),
            shared_jumps,
            jumps: Jumps::default(),
            date_offset,
            skew: 0,
            image: None,
            processes: HashMap::new(),
            threads: Threads::default(),
            networks: Networks::from([(own_network, network)]),
            own_network,
            timerfds: Timerfds::default(),
            alarms: Alarms::default(),
            search: Search::default(),
            obstacles: Default::default(),
        };
        Ok((clock, ends))
    }

    /// A new thread, which may be the first of a new process.
    pub fn met(&mut self, thread: Pid, process: Pid, parent: Pid, offsets: Offsets) {
        self.threads.add(thread, process);
        if thread != process {
            return;
        }
        let mut new = Process { jumped_before_birth: self.jumps.total, ..Process::default() };
        if let Some(parent) = self.processes.get(&parent) {
            new.vdso = parent.vdso.as_ref().and_then(|vdso| vdso.inherited_by(process));
            (new.network, new.wants_to_hide) = (parent.network, parent.wants_to_hide);
            new.vdso.as_ref().and_then(|vdso| vdso.set(&vdso::table(offsets)));
        }
        self.processes.insert(process, new);
    }

    /// At the fork event, which names the process that the child is a copy of. Its parent may be
    /// another, with `CLONE_PARENT`.
    pub fn forked(&mut self, origin: Pid, child: Pid, offsets: Offsets) {
        let is_other = |process: &Process| !process.has_executed && origin != child;
        if self.processes.get(&child).is_some_and(is_other) {
            self.met(child, child, origin, offsets);
        }
    }

    pub fn executed(&mut self, pid: Pid, offsets: Offsets) {
        self.threads.add(pid, pid);
        self.alarms.executed(pid);
        let announced = Announcement::find(pid);
        if self.image.is_none() {
            self.image = announced.as_ref().and_then(Image::from_first);
        }
        let parts = self.image.as_ref().zip(announced.as_ref());
        let vdso = parts.and_then(|(image, announced)| image.install(announced, offsets));
        if vdso.is_none() {
            let why = match announced.and_then(|announced| announced.withdraw()) {
                Some(()) => "reads the clock slowly, since its vDSO cannot be patched",
                None => "may read the real time, since its vDSO was not found",
            };
            self.note(Some(pid), why.into());
        }
        let network = fs::metadata(format!("/proc/{pid}/ns/net")).ok().map(|it| it.ino());
        if let Some(inode) = network.filter(|inode| !self.networks.contains_key(inode)) {
            self.networks.extend(Network::of(&pid.to_string(), None).map(|it| (inode, it)));
        }
        let process = self.processes.entry(pid).or_default();
        (process.vdso, process.network) = (vdso, network);
        (process.wants_to_hide, process.has_executed) = (false, true);
    }

    pub fn forget(&mut self, thread: Pid) {
        self.threads.remove(thread);
        if self.processes.remove(&thread).is_some() {
            self.alarms.forget(thread);
            let is_used = |inode| self.processes.values().any(|it| it.network == Some(inode));
            self.networks.retain(|&inode, _| inode == self.own_network || is_used(inode));
        }
    }

    /// How much older the process is than the kernel says.
    pub fn jumped_in_life_of(&self, pid: Pid) -> Nanos {
        self.processes.get(&pid).map_or(0, |it| self.jumps.total - it.jumped_before_birth)
    }

    /// At a filter's stop. Says whether the call was one that concerns only the clock.
    pub fn before_call(&mut self, thread: Pid, pid: Pid, call: Call, waits: &mut Waits) -> bool {
        if timed_call(call.number).is_some() {
            let vdso = self.processes.get(&pid).and_then(|process| process.vdso.as_ref());
            waits.before_timed_call(thread, call, vdso.map(Patched::far_deadline));
            return true;
        }
        if !CLOCK_CALLS.contains(&call.number)
            && ![libc::SYS_clock_gettime, libc::SYS_prctl].contains(&call.number)
        {
            return false;
        }
        let (Some(mut registers), offsets) = (Registers::of(thread), waits.offsets) else {
            return true;
        };
        let result = match call.number {
            libc::SYS_clock_gettime | libc::SYS_gettimeofday | numbers::TIME => {
                let vdso = self.processes.get(&pid).and_then(|process| process.vdso.as_ref());
                let is_wrapped = vdso.is_some_and(|vdso| vdso.holds(registers.instruction()));
                if is_wrapped { None } else { tell_the_time(thread, &call, offsets) }
            }
            libc::SYS_prctl => self.stay_dumpable(pid, &call),
            libc::SYS_timerfd_settime => self.timerfds.set(thread, pid, &call, offsets),
            _ => self.alarms.answer(thread, pid, &call, offsets),
        };
        if call.number == libc::SYS_timer_settime
            && !fs::exists("/proc/self/timers").unwrap_or(true)
        {
            let why = "has a POSIX timer, which keeps real time without CONFIG_CHECKPOINT_RESTORE";
            self.note(Some(pid), why.into());
        }
        if let Some(result) = result {
            registers.answer(result);
            registers.store();
        }
        true
    }

    /// A process that is not dumpable hides its memory and its calls even from init.
    fn stay_dumpable(&mut self, pid: Pid, call: &Call) -> Option<i64> {
        let process = self.processes.get_mut(&pid)?;
        match (call.arguments[0] as i32, call.arguments[1]) {
            (libc::PR_GET_DUMPABLE, _) => process.wants_to_hide.then_some(0),
            (libc::PR_SET_DUMPABLE, wanted @ (0 | 1)) => {
                process.wants_to_hide = wanted == 0;
                process.wants_to_hide.then_some(0)
            }
            _ => None,
        }
    }

    fn note(&mut self, pid: Option<Pid>, why: String) {
        let (known, obstacle) =
            (&mut self.obstacles.0, Obstacle { pid: pid.map(Pid::as_raw), why });
        if known.len() < MOST_OBSTACLES && !known.contains(&obstacle) {
            known.push(obstacle);
        }
    }

    /// Those that have been met since the last call.
    pub fn new_obstacles(&mut self) -> Vec<Obstacle> {
        let (known, told) = &mut self.obstacles;
        known[std::mem::replace(told, known.len())..].to_vec()
    }
}

fn tell_the_time(thread: Pid, call: &Call, offsets: Offsets) -> Option<i64> {
    let [first, second, ..] = call.arguments;
    let date = offsets.now(KernelClock::WALL);
    let write_word = |address, word: i64| match address {
        0 => Some(()),
        _ => write_memory(thread, address, &word.to_ne_bytes()),
    };
    // The kernel is left to refuse a bad address.
    match call.number {
        numbers::TIME => write_word(first, date / SECOND).map(|()| date / SECOND),
        libc::SYS_gettimeofday => {
            TIMEVAL.write(thread, first, &[date]).and(write_word(second, 0)).map(|()| 0)
        }
        _ => {
            let now = offsets.now(KernelClock::numbered(first).filter(|_| second != 0)?);
            TIMESPEC.write(thread, second, &[now]).map(|()| 0)
        }
    }
}
