//! Operations that a fault holds back, kept off the serving thread.
//!
//! Once the server has read a request, not even SIGKILL ends the caller before it is answered. So
//! the callers are watched, and one that has been killed is answered at once. Other signals wait,
//! as they do for a real disk.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;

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
    since: Instant,
    until: Until,
    finish: Finish,
}

/// `None` only wakes its thread.
pub struct WaitingRoom(Sender<Option<Held>>);

impl WaitingRoom {
    pub fn open(processes: Arc<Threads>) -> io::Result<Self> {
        let (sender, arrivals) = channel();
        let thread = std::thread::Builder::new().name("file-layer-held".into());
        thread.spawn(move || attend(&arrivals, &processes))?;
        Ok(Self(sender))
    }

    pub fn hold(&self, thread: u32, until: Until, finish: Finish) {
        // Should the thread be gone, dropping the reply answers EIO.
        let _ = self.0.send(Some(Held { thread, since: Instant::now(), until, finish }));
    }

    pub fn look_again(&self) {
        let _ = self.0.send(None);
    }
}

fn attend(arrivals: &Receiver<Option<Held>>, processes: &Threads) {
    let mut waiting: Vec<Held> = Vec::new();
    loop {
        let arrival = match waiting.iter().map(Held::patience).min() {
            Some(patience) => arrivals.recv_timeout(patience),
            None => arrivals.recv().map_err(RecvTimeoutError::from),
        };
        match arrival {
            Ok(held) => waiting.extend(held),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
        waiting = waiting.into_iter().filter_map(|held| held.finish_if_due(processes)).collect();
    }
}

impl Held {
    fn patience(&self) -> Duration {
        match &self.until {
            Until::Over(delays) => {
                let unhealed = delays.iter().filter(|(_, healed)| !healed.is_cancelled());
                let total = unhealed
                    .map(|(delay, _)| *delay)
                    .fold(Duration::ZERO, Duration::saturating_add);
                total.saturating_sub(self.since.elapsed()).min(LOOK_EVERY)
            }
            Until::Killed => LOOK_EVERY,
        }
    }

    fn finish_if_due(self, processes: &Threads) -> Option<Self> {
        let lives = !processes.is_dying(self.thread);
        match self.until {
            Until::Over(_) if lives && !self.patience().is_zero() => Some(self),
            Until::Killed if lives => {
                if self.since.elapsed() > OVERLOOKED_AFTER {
                    let _ = processes.kill(self.thread);
                }
                Some(self)
            }
            _ => {
                (self.finish)(lives);
                None
            }
        }
    }
}
