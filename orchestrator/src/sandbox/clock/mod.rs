//! The virtual clock, seen from backlot.
//!
//! Sandbox time is real time plus the jumps so far. Init makes the jumps (`init::clock`), and asks
//! the `timekeeper` thread first whether backlot is at rest and when its own next deadline is.

mod own_threads;
pub(super) mod probe;
mod timekeeper;
pub(super) mod wire;

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use backlot_clock::{Claim, Claimed, TimeSource};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use rustix::time::ClockId;
use tokio::sync::{Notify, watch};

pub use wire::{Obstacle, Outlook};

use super::{Result, Sandbox};
use crate::model::{ClockSpec, OutOfTime};
use wire::{Adjustment, Jumps, Nanos, duration, nanos, real};

/// An `advance` stops at this many deadlines, and passes the rest in one leap.
const MOST_STOPS: usize = 1000;
/// How long an `advance` waits each time for the sandbox to come to rest.
const PATIENCE: Duration = Duration::from_secs(2);

/// A handle; clones tell the same time.
#[derive(Clone)]
pub struct VirtualClock(Arc<Shared>);

struct Shared {
    spec: ClockSpec,
    /// The real monotonic time at which it was made.
    origin: Nanos,
    /// How far `start` is from the real date.
    date_offset: Nanos,
    jumps: OnceLock<File>,
    state: Mutex<State>,
    /// Has every sleeper read the time again.
    moved: Notify,
    /// Ends every `pause`.
    look_again: Notify,
    /// Told each time that the sandbox is found at rest.
    rests: watch::Sender<()>,
    ran_out: watch::Sender<RanOut>,
}

#[derive(Clone, Copy, Default)]
struct RanOut {
    why: Option<OutOfTime>,
    /// How many [`Catcher`]s there are.
    catchers: usize,
}

/// While there is one, running out of time is left to its holder, and does not end the run.
pub struct Catcher(Arc<Shared>);

impl Catcher {
    /// Completes when skipping can go no further. Call [`VirtualClock::renew_limit`] before dropping this.
    pub async fn ran_out(&self) -> OutOfTime {
        self.0.runs_out(|it| it.why).await
    }
}

impl Drop for Catcher {
    fn drop(&mut self) {
        self.0.ran_out.send_modify(|it| it.catchers -= 1);
    }
}

#[derive(Default)]
struct State {
    next_id: u64,
    entries: BTreeMap<u64, Entry>,
    /// What had been skipped when the limit was last renewed.
    skipped_before: Nanos,
}

/// Times are those of the sandbox's monotonic clock.
#[derive(Clone, Copy, PartialEq)]
enum Entry {
    Sleep(Nanos),
    Pause(Nanos),
    Claim(Claim),
    /// Time may jump up to here, and that does not count towards the limit.
    Advance(Nanos),
}

/// Takes its entry out again when it is dropped.
struct Registered(Arc<Shared>, u64);

impl Drop for Registered {
    fn drop(&mut self) {
        self.0.state.lock().entries.remove(&self.1);
    }
}

impl VirtualClock {
    /// Why this machine cannot give a program the clock, if it cannot.
    pub fn problem() -> Option<&'static str> {
        if cfg!(not(target_arch = "x86_64")) {
            return Some("the virtual clock needs an x86-64 machine");
        }
        (!probe::is_supported()).then_some(
            "the virtual clock needs a kernel with CONFIG_SCHED_INFO; try `--backend vm`",
        )
    }

    pub fn new(spec: ClockSpec) -> Self {
        let from_now =
            |start: jiff::Timestamp| start.as_nanosecond() as Nanos - real(ClockId::Realtime);
        Self(Arc::new(Shared {
            origin: real(ClockId::Monotonic),
            date_offset: spec.start.map_or(0, from_now),
            spec,
            jumps: OnceLock::new(),
            state: Mutex::default(),
            moved: Notify::new(),
            look_again: Notify::new(),
            rests: watch::Sender::new(()),
            ran_out: watch::Sender::default(),
        }))
    }

    pub fn spec(&self) -> ClockSpec {
        self.0.spec
    }

    /// For [`Boot::clock`](super::Boot::clock).
    pub fn date_offset(&self) -> i64 {
        self.0.date_offset
    }

    /// Call it right after the boot, on a thread that serves the sandbox: init waits for its answers.
    /// `drops_connections` says whether a fault leaves attempts to connect unanswered.
    pub fn connect(
        &self,
        [socket, jumps]: [OwnedFd; 2],
        drops_connections: impl Fn() -> bool + Send + 'static,
    ) -> io::Result<()> {
        self.0.jumps.get_or_init(|| jumps.into());
        timekeeper::start(Arc::clone(&self.0), socket, Box::new(drops_connections))
    }

    /// Completes when skipping can go no further, and no [`Catcher`] deals with that.
    pub async fn ran_out(&self) -> OutOfTime {
        self.0.runs_out(|it| it.why.filter(|_| it.catchers == 0)).await
    }

    pub fn has_run_out(&self) -> Option<OutOfTime> {
        self.0.ran_out.borrow().why
    }

    pub fn catcher(&self) -> Catcher {
        self.0.ran_out.send_modify(|it| it.catchers += 1);
        Catcher(Arc::clone(&self.0))
    }

    /// From now on, the whole `limit` may be skipped again.
    pub fn renew_limit(&self) {
        self.0.state.lock().skipped_before = self.0.jumps().skipped;
        self.0.ran_out.send_modify(|it| it.why = None);
    }

    /// Moves everyone's time on. What falls due on the way happens in its order, and has been dealt
    /// with on return, as far as the sandbox comes to rest.
    pub async fn advance(&self, sandbox: &Sandbox, by: Duration) -> Result<()> {
        let (shared, mut rests) = (&self.0, self.0.rests.subscribe());
        let target = shared.monotonic().saturating_add(nanos(by));
        let mut comes_to_rest = async || {
            rests.mark_unchanged();
            tokio::time::timeout(PATIENCE, rests.changed()).await.is_ok()
        };
        let advancing = shared.register(Entry::Advance(target));
        let stop_at_each = async {
            for _ in 0..MOST_STOPS {
                if !comes_to_rest().await {
                    break;
                }
            }
        };
        tokio::select! {
            () = shared.reach(target) => {}
            () = stop_at_each => {}
        }
        let _held = shared.register(Entry::Claim(Claim::InFlight));
        drop(advancing);
        sandbox.adjust_clock(Adjustment::LeapTo(target)).await?;
        shared.moved.notify_waiters();
        comes_to_rest().await;
        Ok(())
    }

    /// Puts the program's wall clock this many nanoseconds ahead of the fakes'.
    pub async fn skew(&self, sandbox: &Sandbox, by: i64) -> Result<()> {
        sandbox.adjust_clock(Adjustment::Skew(by)).await
    }
}

impl Shared {
    fn jumps(&self) -> Jumps {
        self.jumps.get().map(Jumps::load).unwrap_or_default()
    }

    fn monotonic(&self) -> Nanos {
        self.jumps().total + real(ClockId::Monotonic)
    }

    /// From the time since the clock was made.
    fn to_monotonic(&self, time: Duration) -> Nanos {
        self.origin.saturating_add(nanos(time))
    }

    fn register(self: &Arc<Self>, entry: Entry) -> Registered {
        let mut state = self.state.lock();
        state.next_id += 1;
        let id = state.next_id;
        state.entries.insert(id, entry);
        Registered(Arc::clone(self), id)
    }

    async fn runs_out(&self, reason: impl Fn(RanOut) -> Option<OutOfTime>) -> OutOfTime {
        let mut ran_out = self.ran_out.subscribe();
        loop {
            if let Some(why) = reason(*ran_out.borrow_and_update()) {
                return why;
            }
            // The sender lives as long as `self`.
            let _ = ran_out.changed().await;
        }
    }

    async fn reach(&self, deadline: Nanos) {
        loop {
            let moved = self.moved.notified();
            let left = deadline - self.monotonic();
            if left <= 0 {
                return;
            }
            let _ = tokio::time::timeout(duration(left), moved).await;
        }
    }
}

impl TimeSource for VirtualClock {
    fn now(&self) -> Duration {
        duration(self.0.monotonic() - self.0.origin)
    }

    fn wall(&self) -> SystemTime {
        let date = real(ClockId::Realtime) + self.0.date_offset + self.0.jumps().total;
        SystemTime::UNIX_EPOCH + duration(date)
    }

    fn sleep_until(&self, deadline: Duration) -> BoxFuture<'static, ()> {
        let (shared, deadline) = (Arc::clone(&self.0), self.0.to_monotonic(deadline));
        if deadline == Nanos::MAX {
            return std::future::pending().boxed();
        }
        async move {
            let _registered = shared.register(Entry::Sleep(deadline));
            shared.reach(deadline).await;
        }
        .boxed()
    }

    fn pause(&self, length: Duration) -> BoxFuture<'static, ()> {
        let shared = Arc::clone(&self.0);
        async move {
            let look_again = shared.look_again.notified();
            let _registered = shared.register(Entry::Pause(shared.monotonic() + nanos(length)));
            let _ = tokio::time::timeout(length, look_again).await;
        }
        .boxed()
    }

    fn jumped(&self) -> Option<Duration> {
        Some(duration(self.0.jumps().total))
    }

    fn claim(&self, claim: Claim) -> Claimed {
        Claimed::new(self.0.register(Entry::Claim(claim)))
    }
}
