//! Whether the program is at rest: every thread sleeps in a call that only another thread, backlot
//! or a known deadline can end.

use std::collections::BTreeMap;

use nix::unistd::Pid;

use crate::sandbox::clock::probe::{Look, Probe};
use crate::sandbox::init::descriptors::{self, Kind};
use crate::sandbox::init::procfs;
use crate::sandbox::init::waits::timed::{socket_option, timed_call};
use crate::sandbox::init::waits::{Waits, numbers};
use crate::sandbox::sys::Call;

/// Parts of the names of the kernel's functions that wait for a pipe, a socket or a terminal.
const WAITS_FOR_A_PEER: [&str; 7] = ["pipe", "fifo", "partner", "sock", "sk_", "unix_", "woken"];

/// Why a thread is not at rest.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unrest {
    Running,
    /// It sleeps, but for all we know until the kernel or the file layer has done some work.
    Working,
    Hidden,
}

#[derive(Clone, Copy)]
pub struct Restless {
    pub thread: Pid,
    pub process: Pid,
    pub unrest: Unrest,
}

struct Thread {
    process: Pid,
    /// Opened at the first look, which most short-lived threads never get.
    probe: Option<Probe>,
    unrest: Option<Unrest>,
}

#[derive(Default)]
pub struct Threads {
    threads: BTreeMap<Pid, Thread>,
    /// The one that was last found running, and most likely still is.
    suspect: Option<Pid>,
    /// Grows whenever a thread is found to have run.
    pub activity: u64,
}

impl Threads {
    /// Also after an `exec`, which may hide the thread or reveal it.
    pub fn add(&mut self, thread: Pid, process: Pid) {
        self.threads.insert(thread, Thread { process, probe: None, unrest: None });
    }

    pub fn remove(&mut self, thread: Pid) {
        self.activity += u64::from(self.threads.remove(&thread).is_some());
    }

    /// The first pass. Gives a thread that runs, if there is one.
    pub fn find_running(&mut self, waits: &mut Waits) -> Option<Restless> {
        let ids: Vec<Pid> = self.suspect.into_iter().chain(self.threads.keys().copied()).collect();
        let running = ids.into_iter().find_map(|id| self.look_at(id, waits));
        self.suspect = running.map(|running| running.thread);
        running
    }

    /// Looks at every thread, so that the deadlines of all that sleep are known.
    pub fn look_at_all(&mut self, waits: &mut Waits) {
        for id in self.threads.keys().copied().collect::<Vec<_>>() {
            self.look_at(id, waits);
        }
    }

    /// After the first pass: the threads that sleep, but not for a reason that lets time jump.
    pub fn working(&self) -> impl Iterator<Item = Restless> {
        self.threads.iter().filter_map(|(&thread, it)| {
            Some(Restless { thread, process: it.process, unrest: it.unrest? })
        })
    }

    /// The second pass.
    pub fn have_slept_on(&self) -> bool {
        self.threads.values().all(|it| it.probe.as_ref().is_some_and(Probe::has_slept_on))
    }

    fn look_at(&mut self, id: Pid, waits: &mut Waits) -> Option<Restless> {
        let thread = self.threads.get_mut(&id)?;
        let process = thread.process;
        if thread.probe.is_none() {
            thread.probe = Probe::open(&format!("/proc/{process}/task/{id}")).ok();
        }
        let is_hidden = thread.probe.as_ref().is_some_and(Probe::is_hidden);
        thread.unrest = match thread.probe.as_mut().map_or(Look::Awake, Probe::look) {
            Look::Unchanged => return None,
            Look::Awake => Some(Unrest::Running),
            // Unless job control has stopped it, init has an event waiting, and makes no jump.
            Look::Stopped => None,
            Look::Ended => {
                waits.found_ended(id);
                None
            }
            Look::Asleep(None) if is_hidden => Some(Unrest::Hidden),
            Look::Asleep(None) => Some(Unrest::Working),
            Look::Asleep(Some(call)) => {
                let kind = socket_option(call.number)
                    .and_then(|_| descriptors::kind(id, call.arguments[0] as i32));
                waits.found_asleep(id, process, &call, kind == Some(Kind::Socket));
                (!only_waits(id, &call, kind)).then_some(Unrest::Working)
            }
        };
        self.activity += 1;
        let unrest = thread.unrest.filter(|unrest| *unrest == Unrest::Running)?;
        Some(Restless { thread: id, process, unrest })
    }
}

/// `kind` is that of the descriptor that the call reads or writes.
fn only_waits(thread: Pid, call: &Call, kind: Option<Kind>) -> bool {
    match call.number {
        libc::SYS_restart_syscall
        | libc::SYS_wait4
        | libc::SYS_waitid
        | numbers::PAUSE
        | libc::SYS_rt_sigsuspend
        | libc::SYS_flock
        | libc::SYS_fcntl
        | libc::SYS_semop
        | libc::SYS_msgrcv
        | libc::SYS_msgsnd => true,
        numbers::OPEN
        | libc::SYS_openat
        | libc::SYS_openat2
        | libc::SYS_splice
        | libc::SYS_vmsplice
        | libc::SYS_tee
        | numbers::SENDFILE => procfs::read_text(thread, "wchan")
            .is_some_and(|function| WAITS_FOR_A_PEER.iter().any(|part| function.contains(part))),
        number => timed_call(number).is_some() || kind.is_some_and(|kind| kind != Kind::File),
    }
}
