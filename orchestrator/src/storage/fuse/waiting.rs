//! Operations that a fault holds back, kept off the serving thread.
//!
//! Once the server has read a request, not even SIGKILL ends the caller before it is answered. So
//! the callers are watched, and one that has been killed is answered at once. Other signals wait,
//! as they do for a real disk.

use std::io;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use backlot_clock::{Claim, Claimed, Clock};
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::storage::threads::Threads;

/// How often callers are looked at, besides when the kernel says that one has had a signal.
const LOOK_EVERY: Duration = Duration::from_millis(50);
/// A process that started just as all others were being killed is killed after this long.
const OVERLOOKED_AFTER: Duration = Duration::from_secs(2);

pub enum Until {
    /// These delays have passed one after the other, but for those whose faults are healed.
    Over(Vec<(Duration, CancellationToken)>),
    /// The power has failed, and the caller is about to be killed with everything else.
    Killed,
}

/// It is told whether the caller lives.
type Finish = Box<dyn FnOnce(bool) + Send>;

struct Held {
    thread: u32,
    /// When it arrived, by the sandbox's clock.
    since: Duration,
    /// The same in real time, which is what backlot's own patience is measured in.
    really_since: Instant,
    until: Until,
    /// The time for which an alarm is set.
    alarm: Option<(Duration, AbortOnDropHandle<()>, Claimed)>,
    finish: Finish,
}

pub struct WaitingRoom {
    /// `None` only wakes its thread.
    door: Arc<Sender<Option<Held>>>,
    clock: Clock,
}

impl WaitingRoom {
    pub fn open(processes: Arc<Threads>, clock: Clock, runtime: Handle) -> io::Result<Self> {
        let (sender, arrivals) = channel();
        let door = Arc::new(sender);
        let attendant =
            Attendant { processes, clock: clock.clone(), runtime, door: Arc::downgrade(&door) };
        let thread = std::thread::Builder::new().name("file-layer-held".into());
        thread.spawn(move || attendant.attend(&arrivals))?;
        Ok(Self { door, clock })
    }

    pub fn hold(&self, thread: u32, until: Until, finish: Finish) {
        let (since, really_since) = (self.clock.now(), Instant::now());
        // Should the thread be gone, dropping the reply answers EIO.
        let _ =
            self.door.send(Some(Held { thread, since, really_since, until, alarm: None, finish }));
    }

    pub fn look_again(&self) {
        let _ = self.door.send(None);
    }
}

struct Attendant {
    processes: Arc<Threads>,
    clock: Clock,
    runtime: Handle,
    /// Weak, so that the thread ends with the room.
    door: Weak<Sender<Option<Held>>>,
}

impl Attendant {
    fn attend(&self, arrivals: &Receiver<Option<Held>>) {
        let mut waiting: Vec<Held> = Vec::new();
        loop {
            let arrival = match waiting.iter().map(|held| self.patience(held)).min() {
                Some(patience) => arrivals.recv_timeout(patience),
                None => arrivals.recv().map_err(RecvTimeoutError::from),
            };
            match arrival {
                Ok(held) => waiting.extend(held),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return,
            }
            waiting = waiting.into_iter().filter_map(|held| self.finish_if_due(held)).collect();
        }
    }

    /// An alarm rings up to a millisecond late, which a short delay would show. So the thread also
    /// looks by itself when the delay should be over.
    fn patience(&self, held: &Held) -> Duration {
        held.due().map_or(LOOK_EVERY, |due| due.saturating_sub(self.clock.now()).min(LOOK_EVERY))
    }

    fn finish_if_due(&self, mut held: Held) -> Option<Held> {
        let lives = !self.processes.is_dying(held.thread);
        match held.due() {
            Some(due) if lives && self.clock.now() < due => {
                if held.alarm.as_ref().is_none_or(|(set_for, ..)| *set_for != due) {
                    let delayed = Claim::Delayed { thread: held.thread, until: due };
                    held.alarm = Some((due, self.wake_at(due), self.clock.claim(delayed)));
                }
                Some(held)
            }
            None if lives => {
                if held.really_since.elapsed() > OVERLOOKED_AFTER {
                    let _ = self.processes.kill(held.thread);
                }
                Some(held)
            }
            _ => {
                (held.finish)(lives);
                None
            }
        }
    }

    fn wake_at(&self, due: Duration) -> AbortOnDropHandle<()> {
        let (clock, door) = (self.clock.clone(), self.door.clone());
        AbortOnDropHandle::new(self.runtime.spawn(async move {
            clock.sleep_until(due).await;
            if let Some(door) = door.upgrade() {
                let _ = door.send(None);
            }
        }))
    }
}

impl Held {
    /// When its delays are over; `None` if it waits to be killed.
    fn due(&self) -> Option<Duration> {
        let Until::Over(delays) = &self.until else {
            return None;
        };
        let unhealed = delays.iter().filter(|(_, healed)| !healed.is_cancelled());
        Some(unhealed.map(|(delay, _)| *delay).fold(self.since, Duration::saturating_add))
    }
}
