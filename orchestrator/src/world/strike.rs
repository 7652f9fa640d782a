//! A drawn fault on one reply: turns its action into a wait or into damage to the frames.

use std::sync::Arc;
use std::time::Duration;

use backlot_netns::fault::{self, Cut};
use backlot_netns::{Break, Crash, Frames};

use super::delivery::Ticket;
use crate::faults::Drawn;
use crate::model;
use crate::model::{Effect, NetworkAction as Action};

#[derive(Clone)]
pub(super) struct Strike {
    ticket: Arc<Ticket>,
    drawn: Drawn,
}

/// Whether the matches of an action are requests, and what it strikes is their replies.
pub(super) fn acts_on_reply(action: &Action) -> bool {
    use Action::*;
    match action {
        Error(_) | Hold { .. } | Latency { .. } | Throttle { .. } | Slice { .. } => true,
        Reset { .. } | Truncate { .. } | Stall { .. } | Corrupt { .. } | Crash { .. } => true,
        Nxdomain | Servfail | DnsTimeout | Refuse | Blackhole | Offline => false,
        CertExpired | CertWrongHost | CertUntrusted | Expire | Restart => false,
    }
}

impl Strike {
    pub fn new(ticket: &Arc<Ticket>, drawn: Drawn) -> Self {
        let ticket = Arc::clone(ticket);
        Self { ticket, drawn }
    }

    pub fn action(&self) -> Option<&Action> {
        match &self.drawn.fault.effect {
            Effect::Network(fault) => Some(&fault.action),
            _ => None,
        }
    }

    pub fn is_healed(&self) -> bool {
        self.drawn.healed.is_cancelled()
    }

    pub fn record(&self) {
        self.ticket.struck_by(&self.drawn.fault);
    }

    /// Records a strike after which the reply cannot arrive whole.
    pub fn destroy(&self) {
        self.record();
        self.ticket.give_reply_back();
    }

    /// Waits for `duration`, or for good, unless the fault is healed first.
    pub async fn block(&self, duration: Option<Duration>) {
        self.record();
        let _blocked = self.ticket.blocked_by(&self.drawn.fault.name);
        self.wait(duration).await;
    }

    async fn wait(&self, duration: Option<Duration>) {
        let sleep = self.ticket.router.wiring.clock.sleep(duration.unwrap_or(Duration::MAX));
        self.drawn.healed.run_until_cancelled(sleep).await;
    }

    /// What the action does before the reply begins.
    pub async fn delay(&self) {
        match self.action() {
            Some(Action::Hold { duration }) => self.block(*duration).await,
            Some(Action::Latency { duration }) => {
                self.record();
                self.wait(Some(*duration)).await;
            }
            _ => {}
        }
    }

    /// What the action does to the reply's body. A fault whose cut is never reached, or only after
    /// its healing, has not fired.
    pub fn damage(self, frames: Frames) -> Frames {
        let healed = self.drawn.healed.clone();
        let stop = |frames, at, end| {
            let strike = self.clone();
            fault::stop(frames, cut(at), end, healed.clone(), move || strike.destroy())
        };
        match self.action().cloned() {
            Some(Action::Throttle { bytes_per_second }) => {
                self.record();
                fault::throttle(
                    frames,
                    bytes_per_second,
                    healed,
                    self.ticket.router.wiring.clock.clone(),
                )
            }
            Some(Action::Slice { size, pause }) => {
                self.record();
                fault::slice(frames, size, pause, healed, self.ticket.router.wiring.clock.clone())
            }
            Some(Action::Reset { at }) => stop(frames, at, Break::Reset),
            Some(Action::Refuse | Action::Offline) => stop(frames, None, Break::Reset),
            Some(Action::Truncate { at }) => stop(frames, at, Break::Truncate),
            Some(Action::Crash { at, exit, signal, stderr }) => {
                let signal = signal.map(|signal| signal as i32);
                stop(frames, at, Break::Crash(Crash { exit, signal, stderr }))
            }
            Some(Action::Stall { at, duration }) => {
                fault::stall(frames, cut(at), healed, async move { self.block(duration).await })
            }
            Some(Action::Blackhole) => {
                fault::stall(frames, cut(None), healed, async move { self.block(None).await })
            }
            Some(Action::Corrupt { at }) => {
                fault::corrupt(frames, cut(at), healed, move || self.destroy())
            }
            _ => frames,
        }
    }
}

fn cut(at: Option<model::Cut>) -> Cut {
    match at {
        Some(model::Cut::Events(events)) => Cut::Events(events),
        Some(model::Cut::Bytes(bytes)) => Cut::Bytes(bytes),
        None => Cut::Bytes(0),
    }
}
