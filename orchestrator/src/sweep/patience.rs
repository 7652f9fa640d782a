//! How long a faulted run may take.

use std::time::Duration;

use toml::Value;

use super::clean::Clean;
use super::script::Script;
use crate::model::{ClockSpec, Verb, spoken};
use crate::scenario::Plan;

/// Room for the back-off of a retry, and for a busy machine.
const LEAST_IN_REAL_TIME: Duration = Duration::from_secs(10);
/// Room for the jumps through a long wait with a fast ticker.
const LEAST_WHILE_SKIPPING: Duration = Duration::from_secs(30);
const PER_CLEAN_RUN: u32 = 5;
/// How many times as much real time a run gets that was cut short.
const SECOND_TRY: u32 = 5;
/// A program that waits for its user never runs out of deadlines, and each tick costs real time.
const FIRST_WAIT_ON_A_TERMINAL: Duration = Duration::from_secs(60);

#[derive(Clone, Copy)]
pub struct Patience {
    /// The clock's limit, if time is skipped.
    pub limit: Option<Duration>,
    /// Each run's `timeout`.
    pub real: Duration,
    /// It comes from `--timeout`, so whatever outlasts it hangs.
    pub is_given: bool,
    clean_time: Duration,
}

impl Patience {
    pub fn new(plan: &Plan, script: &Script, clean: &Clean, given: Option<Duration>) -> Self {
        let clean_ms = clean.first.verdict.duration_ms.max(clean.second.verdict.duration_ms);
        let clean_time = Duration::from_secs(clean_ms.div_ceil(1000));
        let more = Duration::from_secs((clean_ms * u64::from(PER_CLEAN_RUN)) / 1000);
        let limit = plan.clock.map_or(ClockSpec::default().limit, |clock| clock.limit);
        let skips = script.skips_time() == Some(true);
        let real = match skips {
            true if script.has("timeout") => plan.timeout,
            true => LEAST_WHILE_SKIPPING + more,
            false if script.has("timeout") => plan.timeout.min(LEAST_IN_REAL_TIME + more),
            false => LEAST_IN_REAL_TIME + more,
        };
        Self {
            limit: skips.then_some(given.unwrap_or(limit)),
            real: given.unwrap_or(real),
            is_given: given.is_some(),
            clean_time,
        }
    }

    /// Whether the clock tells a long wait from a hang.
    pub fn goes_by_the_clock(self) -> bool {
        self.limit.is_some() && !self.is_given
    }

    pub fn in_words(self) -> String {
        match self.limit {
            Some(limit) if !self.is_given => {
                format!(
                    "time is skipped; a wait with no deadline, or past {}, is a hang",
                    spoken(limit)
                )
            }
            Some(limit) => format!("time is skipped; more than {} counts as a hang", spoken(limit)),
            None => format!("in real time; more than {} counts as a hang", spoken(self.real)),
        }
    }

    /// `script` still has the steps of `plan`. With `lifts_bounds`, only the clock's limit is left.
    pub fn apply(self, script: &mut Script, plan: &Plan, lifts_bounds: bool) {
        script.set_timeout(self.real);
        let Some(limit) = self.limit else {
            return;
        };
        if self.is_given {
            return script.set_clock("limit", spoken(limit.max(Duration::from_millis(1))));
        }
        if lifts_bounds {
            script.set_timeout(self.real * SECOND_TRY);
        }
        let never = Value::from(spoken(limit * 2));
        let first_wait = spoken(FIRST_WAIT_ON_A_TERMINAL + self.clean_time * PER_CLEAN_RUN);
        for (step, planned) in script.steps().iter_mut().zip(plan.steps.iter().skip(plan.services))
        {
            let keys = &mut step.keys;
            match &planned.verb {
                // How soon a program must obey a signal does not depend on its other deadlines.
                Verb::Stop { .. } => {}
                _ if lifts_bounds => {
                    keys.remove("timeout");
                    keys.get_mut("ready")
                        .and_then(Value::as_table_mut)
                        .map(|it| it.remove("within"));
                    keys.get_mut("within").into_iter().for_each(|it| it.clone_from(&never));
                }
                Verb::Until { step, within: None, .. } => {
                    let launch = plan.step(step).and_then(|it| it.verb.launch());
                    if launch.is_some_and(|it| it.tty.is_some()) {
                        keys.insert("within".into(), first_wait.as_str().into());
                    }
                }
                _ => {}
            }
        }
    }
}
