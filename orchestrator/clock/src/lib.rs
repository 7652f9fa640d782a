//! Sandbox time: the time that the program under test lives in.
//!
//! Whatever the program can notice is measured with a [`Clock`]: pauses, latency, the life of tokens
//! and certificates, `grace` and `within`. Watchdog time is apart, and always real: backlot's
//! patience with the kernel, its polling, and a scenario's own `timeout` use `std` and `tokio`.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

/// Where a [`Clock`] gets its time.
pub trait TimeSource: Send + Sync {
    /// The time since the source was made. It never goes back.
    fn now(&self) -> Duration;

    /// The date.
    fn wall(&self) -> SystemTime;

    /// Completes once [`Self::now`] has reached `deadline`.
    fn sleep_until(&self, deadline: Duration) -> BoxFuture<'static, ()>;

    /// See [`Clock::pause`].
    fn pause(&self, length: Duration) -> BoxFuture<'static, ()> {
        tokio::time::sleep(length).boxed()
    }

    /// See [`Clock::jumped`].
    fn jumped(&self) -> Option<Duration> {
        None
    }

    /// See [`Clock::claim`].
    fn claim(&self, _claim: Claim) -> Claimed {
        Claimed::new(())
    }
}

/// What a clock that can jump must know, and cannot tell from backlot's threads being asleep.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Claim {
    /// A step is waiting for the program. Time is skipped only while one is.
    Waiting,
    /// Something outside backlot is working on an answer, so time must not jump.
    InFlight,
    /// The caller may yet send input, so a program that waits with no deadline has not hung.
    Input,
    /// A fault holds back this thread's file operation until this time.
    Delayed { thread: u32, until: Duration },
}

/// A claim lasts until this is dropped.
#[must_use]
pub struct Claimed {
    _release: Box<dyn Send + Sync>,
}

impl Claimed {
    pub fn new(release: impl Send + Sync + 'static) -> Self {
        Self { _release: Box::new(release) }
    }
}

/// A handle; clones tell the same time.
#[derive(Clone)]
pub struct Clock(Arc<dyn TimeSource>);

impl Clock {
    pub fn new(source: Arc<dyn TimeSource>) -> Self {
        Self(source)
    }

    /// The machine's own time.
    pub fn real() -> Self {
        Self(Arc::new(RealTime { began: Instant::now() }))
    }

    /// The time since the clock was made.
    pub fn now(&self) -> Duration {
        self.0.now()
    }

    pub fn wall(&self) -> SystemTime {
        self.0.wall()
    }

    pub fn sleep_until(&self, deadline: Duration) -> BoxFuture<'static, ()> {
        self.0.sleep_until(deadline)
    }

    pub fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()> {
        self.sleep_until(self.now().saturating_add(duration))
    }

    /// The pause between two looks at something whose change nothing announces. It is no deadline:
    /// time may jump past its end, but only if nothing has happened since the last look.
    pub fn pause(&self, length: Duration) -> BoxFuture<'static, ()> {
        self.0.pause(length)
    }

    /// How far it is ahead of real time. `None` for the machine's own time.
    pub fn jumped(&self) -> Option<Duration> {
        self.0.jumped()
    }

    pub fn claim(&self, claim: Claim) -> Claimed {
        self.0.claim(claim)
    }

    /// What `work` gives, or `None` if `limit` passes first.
    pub async fn within<T>(
        &self,
        limit: Option<Duration>,
        work: impl Future<Output = T>,
    ) -> Option<T> {
        let Some(limit) = limit else {
            return Some(work.await);
        };
        let time_is_up = self.sleep(limit);
        tokio::select! {
            biased;
            output = work => Some(output),
            () = time_is_up => None,
        }
    }
}

impl fmt::Debug for Clock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Clock").field(&self.now()).finish()
    }
}

struct RealTime {
    began: Instant,
}

impl TimeSource for RealTime {
    fn now(&self) -> Duration {
        self.began.elapsed()
    }

    fn wall(&self) -> SystemTime {
        SystemTime::now()
    }

    fn sleep_until(&self, deadline: Duration) -> BoxFuture<'static, ()> {
        // Not tokio's `sleep_until`, whose `Instant` cannot hold a deadline that means "never".
        tokio::time::sleep(deadline.saturating_sub(self.now())).boxed()
    }
}
