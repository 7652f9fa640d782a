//! Finds the moments at which nothing can happen before the next deadline, and jumps to it.
//!
//! The program's threads are looked at twice. In between come the network and backlot, which are
//! each looked at twice as well. If none has stirred, there was a moment at which all were at rest,
//! and only time can end that.

use std::collections::HashMap;
use std::io;
use std::os::fd::AsFd;

use nix::unistd::Pid;
use rustix::net::sockopt::set_tcp_user_timeout;
use rustix::time::ClockId;

use super::rest::{Restless, Unrest};
use super::{Clock, traffic, vdso};
use crate::model::OutOfTime;
use crate::sandbox::channel::Outbox;
use crate::sandbox::clock::wire::{
    Adjustment, MILLISECOND, Nanos, Obstacle, Outlook, Permit, Report, SECOND, duration, real,
};
use crate::sandbox::init::waits::Waits;
use crate::sandbox::init::waits::time::{KernelClock, Offsets};
use crate::sandbox::init::{activity, descriptors, sockets};

/// The pause between looks starts here after each jump, and grows by half each time.
const SHORTEST_PAUSE: Nanos = 20_000;
const LONGEST_PAUSE: Nanos = 4 * MILLISECOND;
/// All must have rested for this long, with no deadline, before the run is given up. It covers the
/// little that goes by real time, such as a corked socket.
const DEAD_AFTER: Nanos = 300 * MILLISECOND;
/// A process that keeps time from jumping for this long is named in the result.
const WORTH_NAMING_AFTER: Nanos = 3 * SECOND;
/// When Linux gives up an attempt to connect, with its default `tcp_syn_retries`.
const CONNECTING_ENDS_AFTER: Nanos = 127 * SECOND;

/// Times are real, but for those of `connecting`.
#[derive(Default)]
pub struct Search {
    next_look: Nanos,
    pause: Nanos,
    /// Since when there has been no deadline, and the activity then.
    dead_since: Option<(Nanos, u64)>,
    /// The process that was last in the way, and since when it has been.
    in_the_way: Option<(Pid, Nanos)>,
    /// When each socket that is trying to connect will give up, by its inode. `None` once it does.
    connecting: HashMap<u64, Option<Nanos>>,
}

impl Clock {
    /// Sends the signals of timers. Gives the time until the clock is to be attended to again.
    pub fn attend(&mut self, waits: &Waits) -> Nanos {
        let next_look = self.search.next_look - real(ClockId::Monotonic);
        self.alarms.ring_due(waits.offsets).map_or(next_look, |next| next.min(next_look))
    }

    /// The first pass, if one is due. Says whether [`Self::try_to_jump`] should follow.
    pub fn seems_at_rest(&mut self, waits: &mut Waits) -> bool {
        let (now, search) = (real(ClockId::Monotonic), &mut self.search);
        if now < search.next_look {
            return false;
        }
        search.pause = (search.pause * 3 / 2).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        search.next_look = now + search.pause;
        let running = self.threads.find_running(waits);
        running.map(|running| self.held_up_by(running, waits)).is_none()
    }

    /// `has_work` says whether init itself has an event or a request waiting.
    pub fn try_to_jump(
        &mut self,
        waits: &mut Waits,
        has_work: impl Fn() -> bool,
    ) -> io::Result<()> {
        let dead_since = self.search.dead_since.take();
        if self.networks.values().any(traffic::Network::needs_its_tables) {
            self.report(&Report::MayBeAtRest)?;
            let (seems_so, _): (bool, _) = self.inbox.receive(self.timekeeper.as_fd())?;
            if !seems_so {
                self.search.in_the_way = None;
                return Ok(());
            }
        }
        let Some(connecting) = self.settled_traffic().filter(|_| !has_work()) else {
            return Ok(());
        };
        let activity = self.threads.activity;
        self.report(&Report::AtRest { activity })?;
        let (Some::<Permit>(permit), _) = self.inbox.receive(self.timekeeper.as_fd())? else {
            self.search.in_the_way = None;
            return Ok(());
        };
        let is_delayed = |it: &Restless| permit.delayed.contains(&it.thread.as_raw());
        let working = self.threads.working().find(|it| !is_delayed(it));
        if let Some(working) = working {
            self.held_up_by(working, waits);
            return Ok(());
        }
        self.search.in_the_way = None;
        let now = waits.offsets.now(KernelClock::MONOTONIC);
        let Some(gives_up) = self.unanswered(&connecting, permit.drops_connections, now) else {
            return Ok(());
        };
        // Taken before the last look: a timer that fires after this shows there.
        let own = self.next_deadline(waits).map(|left| now.saturating_add(left));
        let target = [own, gives_up, permit.deadline].into_iter().flatten().min();
        traffic::flush_terminals();
        let is_silent = self.networks.values().all(traffic::Network::has_been_silent);
        if !is_silent || !self.threads.have_slept_on() || has_work() {
            return Ok(());
        }

        let Some(target) = target else {
            let now = real(ClockId::Monotonic);
            let since = dead_since.filter(|(_, then)| *then == activity).map_or(now, |it| it.0);
            self.search.dead_since = (!permit.expects_input).then_some((since, activity));
            let is_dead = now - since > DEAD_AFTER;
            return if is_dead {
                self.report(&Report::RanOut(OutOfTime::NoDeadline))
            } else {
                Ok(())
            };
        };
        let gap = (target - waits.offsets.now(KernelClock::MONOTONIC)).max(0);
        let length = permit.allowance.map_or(gap, |allowance| gap.min(allowance));
        if length <= 0 && gap > 0 {
            return self.report(&Report::RanOut(OutOfTime::Limit));
        }
        self.jumps.total += length;
        self.jumps.skipped += permit.allowance.map_or(0, |_| length);
        self.publish(waits)?;
        self.report(&Report::Jumped { to_deadline: Some(target) == permit.deadline })
    }

    pub fn adjust(&mut self, adjustment: &Adjustment, waits: &mut Waits) -> io::Result<()> {
        self.threads.look_at_all(waits);
        match *adjustment {
            Adjustment::LeapTo(time) => {
                self.jumps.total += (time - waits.offsets.now(KernelClock::MONOTONIC)).max(0);
            }
            Adjustment::Skew(skew) => self.skew = skew,
        }
        self.publish(waits)
    }

    pub fn outlook(&mut self, waits: &mut Waits) -> Outlook {
        self.threads.look_at_all(waits);
        let restless = self.threads.working().next();
        let in_flight = || Obstacle { pid: None, why: "TCP has data in flight".into() };
        let obstacle =
            (restless.map(obstacle)).or_else(|| self.settled_traffic().is_none().then(in_flight));
        Outlook { next_deadline: self.next_deadline(waits).map(duration), obstacle }
    }

    /// Tells backlot the time first, then every process, and then wakes what is due.
    fn publish(&mut self, waits: &mut Waits) -> io::Result<()> {
        self.jumps.store(&self.shared_jumps)?;
        let monotonic = self.jumps.total;
        let wall = monotonic.saturating_add(self.date_offset).saturating_add(self.skew);
        let before = std::mem::replace(&mut waits.offsets, Offsets { monotonic, wall });
        let table = vdso::table(waits.offsets);
        for vdso in self.processes.values().filter_map(|process| process.vdso.as_ref()) {
            // It fails only for a process that is ending, or in the middle of an `exec`.
            vdso.set(&table);
        }
        let change = Offsets { monotonic: monotonic - before.monotonic, wall: wall - before.wall };
        self.timerfds.shift(&self.pids(), change);
        self.alarms.ring_due(waits.offsets);
        waits.jumped();
        waits.end_due();
        self.search.pause = SHORTEST_PAUSE;
        self.search.next_look = real(ClockId::Monotonic) + SHORTEST_PAUSE;
        Ok(())
    }

    fn pids(&self) -> Vec<Pid> {
        self.processes.keys().copied().collect()
    }

    /// The time until the program's first deadline.
    fn next_deadline(&mut self, waits: &Waits) -> Option<Nanos> {
        let timerfds = self.timerfds.next_deadline(&self.pids());
        let all = [waits.next_deadline(), self.alarms.next_deadline(waits.offsets), timerfds];
        all.into_iter().flatten().min()
    }

    fn report(&self, report: &Report) -> io::Result<()> {
        Outbox::with(report, Vec::new())?.flush(self.timekeeper.as_fd())
    }

    /// The sockets that are trying to connect, or `None` if data is in flight.
    fn settled_traffic(&mut self) -> Option<Vec<u64>> {
        let mut connecting = Vec::new();
        for network in self.networks.values_mut() {
            let found = network.settled()?.to_vec();
            if !found.is_empty() {
                network.forget();
            }
            connecting.extend(found);
        }
        Some(connecting)
    }

    /// When the first attempt to connect will give up. `None` while one may yet be answered.
    ///
    /// TCP's timers keep real time, so init ends an attempt whose time is over.
    fn unanswered(
        &mut self,
        sockets: &[u64],
        are_dropped: bool,
        now: Nanos,
    ) -> Option<Option<Nanos>> {
        let (pids, connecting) = (self.pids(), &mut self.search.connecting);
        connecting.retain(|inode, _| sockets.contains(inode));
        for &inode in sockets {
            let end = connecting.entry(inode).or_insert(Some(now + CONNECTING_ENDS_AFTER));
            if end.take_if(|end| *end <= now).is_some() {
                give_up_connecting(&pids, inode);
            }
        }
        let ends: Option<Vec<Nanos>> = connecting.values().copied().collect();
        ends.filter(|ends| ends.is_empty() || are_dropped).map(|ends| ends.into_iter().min())
    }

    fn held_up_by(&mut self, restless: Restless, waits: &Waits) {
        self.search.dead_since = None;
        let now = real(ClockId::Monotonic);
        let same = self.search.in_the_way.filter(|(process, _)| *process == restless.process);
        let (_, since) = *self.search.in_the_way.insert(same.unwrap_or((restless.process, now)));
        let patience = if restless.unrest == Unrest::Hidden { 0 } else { WORTH_NAMING_AFTER };
        if now - since >= patience {
            self.search.in_the_way = None;
            if waits.next_deadline().is_some_and(|left| left > SECOND) {
                let why = format!("kept time from jumping while it {}", obstacle(restless).why);
                self.note(Some(restless.process), why.replacen(" is ", " was ", 1));
            }
        }
    }
}

fn obstacle(Restless { thread, process, unrest }: Restless) -> Obstacle {
    let why = match unrest {
        Unrest::Running => "is running".into(),
        Unrest::Hidden => "is hiding its calls, as a program that cannot be read does".into(),
        Unrest::Working => format!("is {}", activity::describe(thread, 'S', |_| None)),
    };
    Obstacle { pid: Some(process.as_raw()), why }
}

/// The attempt then fails with `ETIMEDOUT`, when the kernel would next repeat it.
fn give_up_connecting(processes: &[Pid], inode: u64) -> Option<()> {
    let link = format!("socket:[{inode}]");
    let borrow = |&pid| sockets::borrow(pid, *descriptors::leading_to(pid, &link).first()?);
    let socket = processes.iter().find_map(borrow)?;
    set_tcp_user_timeout(socket, 1).ok()
}
