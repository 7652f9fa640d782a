//! The state of one fault.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::{Declared, Drawn, is_steady};
use crate::model::{Arming, TriggerEvent};

pub(super) struct Switch {
    pub fault: Arc<Declared>,
    /// Present while the fault is armed, and cancelled when it is healed.
    pub healed: Option<CancellationToken>,
    /// Since it was last armed.
    matches: u64,
    triggers: u64,
    firings: u64,
    dice: fastrand::Rng,
}

impl Switch {
    pub fn new(fault: Declared, seed: u64) -> Self {
        // Each fault has dice of its own, so that adding one to a scenario changes no other.
        let mix = |seed: u64, byte: u8| fastrand::Rng::with_seed(seed ^ u64::from(byte)).u64(..);
        Self {
            healed: matches!(fault.arming, Arming::FromStart).then(CancellationToken::new),
            matches: 0,
            triggers: 0,
            firings: 0,
            dice: fastrand::Rng::with_seed(fault.name.bytes().fold(seed, mix)),
            fault: Arc::new(fault),
        }
    }

    pub fn is_armed(&self) -> bool {
        self.healed.is_some()
    }

    pub fn arm(&mut self) {
        self.healed.get_or_insert_default();
        self.matches = 0;
    }

    pub fn heal(&mut self) {
        if let Some(healed) = self.healed.take() {
            healed.cancel();
        }
    }

    /// Counts an event if it is the one that this fault waits for. True if that armed it.
    pub fn trigger(&mut self, matches: impl Fn(&TriggerEvent) -> bool) -> bool {
        let Arming::After(trigger) = &self.fault.arming else {
            return false;
        };
        if self.triggers >= trigger.nth || !matches(&trigger.event) {
            return false;
        }
        self.triggers += 1;
        let is_due = self.triggers == trigger.nth;
        if is_due {
            self.arm();
        }
        is_due
    }

    pub fn draw(&mut self) -> Option<Drawn> {
        let healed = self.healed.clone()?;
        self.matches += 1;
        let fault = &self.fault;
        let is_chosen = fault.nth.is_empty() || fault.nth.contains(&self.matches);
        let fires = is_chosen && fault.probability.is_none_or(|odds| self.dice.f64() < odds);
        fires.then(|| Drawn { fault: Arc::clone(fault), healed })
    }

    pub fn draw_once(&mut self) -> Option<Drawn> {
        let drawn = self.draw();
        drawn.filter(|_| self.matches == 1 || !is_steady(&self.fault))
    }

    /// Gives the number of firings so far.
    pub fn count_firing(&mut self) -> u64 {
        self.firings += 1;
        self.firings
    }
}
