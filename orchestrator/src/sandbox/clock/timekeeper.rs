//! The thread that answers init's question whether time may jump.
//!
//! It is none of the runtime's, so that it can see all of those asleep.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use backlot_clock::Claim;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::own_threads::{OwnThreads, TIMEKEEPER};
use super::wire::{MILLISECOND, Nanos, Permit, Report, nanos};
use super::{Entry, Shared};
use crate::sandbox::channel::{Inbox, Outbox};

/// Each sleeper has a real timer too, for when the sandbox is busy, and a jump leaves that timer
/// late. They are set again once the jumps have paused for this long.
const RESET_TIMERS_AFTER: Timespec = Timespec { tv_sec: 0, tv_nsec: 3 * MILLISECOND };

struct Timekeeper {
    shared: Arc<Shared>,
    threads: OwnThreads,
    drops_connections: Box<dyn Fn() -> bool + Send>,
    /// The program's activity when the pausers last looked, unless backlot has acted since.
    looked_at: Option<u64>,
    /// The deadline in the last permit.
    deadline: Option<Nanos>,
    /// The jumps that the sleepers' real timers allow for.
    timers_set_at: Nanos,
}

pub(super) fn start(
    shared: Arc<Shared>,
    socket: OwnedFd,
    drops_connections: Box<dyn Fn() -> bool + Send>,
) -> io::Result<()> {
    let mut timekeeper = Timekeeper {
        shared,
        threads: OwnThreads::like_this_one(),
        drops_connections,
        looked_at: None,
        deadline: None,
        timers_set_at: 0,
    };
    let thread = std::thread::Builder::new().name(TIMEKEEPER.into());
    thread.spawn(move || timekeeper.serve(&socket)).map(drop)
}

impl Timekeeper {
    /// Ends with the sandbox.
    fn serve(&mut self, socket: &OwnedFd) -> io::Result<()> {
        let (mut inbox, mut is_jumping) = (Inbox::default(), false);
        loop {
            let mut sources = [PollFd::new(socket, PollFlags::IN)];
            if is_jumping && poll(&mut sources, Some(&RESET_TIMERS_AFTER)) == Ok(0) {
                self.wake_sleepers();
            }
            inbox.fill(socket.as_fd())?;
            while let Some((report, _)) = inbox.take()? {
                match report {
                    Report::AtRest { activity } => {
                        let permit = self.permit(activity);
                        Outbox::with(&permit, Vec::new())?.flush(socket.as_fd())?;
                    }
                    Report::MayBeAtRest => {
                        let seems_so = self.is_rest_wanted()
                            && self.threads.are_asleep()
                            && self.threads.have_slept_on();
                        Outbox::with(&seems_so, Vec::new())?.flush(socket.as_fd())?;
                    }
                    Report::Jumped { to_deadline: true } => self.wake_sleepers(),
                    Report::Jumped { to_deadline: false } => {}
                    Report::RanOut(why) => self.shared.ran_out.send_modify(|it| it.why = Some(why)),
                }
            }
            is_jumping = self.shared.jumps().total != self.timers_set_at;
        }
    }

    fn wake_sleepers(&mut self) {
        self.timers_set_at = self.shared.jumps().total;
        self.shared.moved.notify_waiters();
    }

    fn permit(&mut self, activity: u64) -> Option<Permit> {
        // Between the two passes, so that it is the state in which the threads went to sleep.
        let entries =
            (self.is_rest_wanted() && self.threads.are_asleep()).then(|| self.entries())?;
        self.threads.have_slept_on().then_some(())?;

        let now = self.shared.monotonic();
        let deadline = entries.iter().filter_map(|entry| self.deadline_of(entry)).min();
        if deadline.is_some_and(|deadline| deadline <= now) {
            // A sleeper whose owner waits for something else, such as a reader, would stay due.
            let is_over = |entry: &Entry| matches!(entry, Entry::Sleep(end) if *end <= now);
            self.shared.state.lock().entries.retain(|_, entry| !is_over(entry));
            self.wake_sleepers();
            return None;
        }
        // Whatever was due has been done, and may have changed what the pausers look at.
        if std::mem::replace(&mut self.deadline, deadline).is_some_and(|last| last <= now) {
            self.looked_at = None;
        }
        let pauses = entries.iter().filter_map(|entry| match entry {
            Entry::Pause(end) if self.looked_at != Some(activity) => Some(*end),
            _ => None,
        });
        let next_look = pauses.min();
        if next_look.is_some_and(|end| end <= now) {
            self.looked_at = Some(activity);
            self.shared.look_again.notify_waiters();
            return None;
        }
        self.shared.rests.send_replace(());

        let skipped = self.shared.jumps().skipped - self.shared.state.lock().skipped_before;
        let delayed = entries.iter().filter_map(|entry| match entry {
            Entry::Claim(Claim::Delayed { thread, .. }) => Some(*thread as i32),
            _ => None,
        });
        self.may_jump(&entries).then(|| Permit {
            deadline: deadline.into_iter().chain(next_look).min(),
            allowance: (!is_advancing(&entries)).then(|| nanos(self.shared.spec.limit) - skipped),
            delayed: delayed.collect(),
            drops_connections: (self.drops_connections)(),
            expects_input: entries.contains(&Entry::Claim(Claim::Input)),
        })
    }

    fn is_rest_wanted(&self) -> bool {
        self.may_jump(&self.entries()) || self.shared.rests.receiver_count() > 0
    }

    fn entries(&self) -> Vec<Entry> {
        self.shared.state.lock().entries.values().copied().collect()
    }

    fn may_jump(&self, entries: &[Entry]) -> bool {
        let skips = self.shared.spec.skip
            && entries.contains(&Entry::Claim(Claim::Waiting))
            && self.shared.ran_out.borrow().why.is_none();
        (skips || is_advancing(entries)) && !entries.contains(&Entry::Claim(Claim::InFlight))
    }

    fn deadline_of(&self, entry: &Entry) -> Option<Nanos> {
        match entry {
            Entry::Sleep(deadline) | Entry::Advance(deadline) => Some(*deadline),
            Entry::Claim(Claim::Delayed { until, .. }) => Some(self.shared.to_monotonic(*until)),
            Entry::Claim(_) | Entry::Pause(_) => None,
        }
    }
}

fn is_advancing(entries: &[Entry]) -> bool {
    entries.iter().any(|entry| matches!(entry, Entry::Advance(_)))
}
