//! What a result says about the virtual clock.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::run_events;
use crate::journal::run::StuckTime;
use crate::journal::{Entry, RunEvent};
use crate::model::{OutOfTime, spoken};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ClockResult {
    /// The sandbox's date at the start, in RFC 3339 form.
    #[schemars(with = "String")]
    pub started: jiff::Timestamp,
    /// How long the scenario took in sandbox time. `duration_ms` is real time.
    pub sandbox_ms: u64,
    /// Why skipping ended the run, if it did.
    pub ran_out: Option<OutOfTime>,
    /// What kept time from jumping, or could not be given the clock in full.
    pub hindrances: Vec<String>,
}

pub(super) fn result(journal: &[Entry]) -> Option<ClockResult> {
    let (mut started, mut ran_out, mut hindrances) = (None, None, Vec::new());
    for (_, event) in run_events(journal) {
        match event {
            RunEvent::ClockStarted { date } => started = Some(*date),
            RunEvent::TimedOut(timeout) => ran_out = ran_out.or(timeout.ran_out),
            RunEvent::ClockHindered { message } if !hindrances.contains(message) => {
                hindrances.push(message.clone());
            }
            _ => {}
        }
    }
    let sandbox_ms = journal.last()?.sandbox_us() / 1000;
    Some(ClockResult { started: started?, sandbox_ms, ran_out, hindrances })
}

pub(super) fn ran_out(whose: &str, why: OutOfTime, limit: Duration) -> String {
    match why {
        OutOfTime::Limit => {
            format!("the {whose} went past the clock's limit of {}", spoken(limit))
        }
        OutOfTime::NoDeadline => format!("the {whose} hangs: everything waits with no deadline"),
    }
}

pub(super) fn describe(time: &StuckTime) -> String {
    match (&time.obstacle, time.next_deadline_ms.map(Duration::from_millis)) {
        (Some(obstacle), _) => format!("time cannot jump, since {obstacle}"),
        (None, Some(left)) => format!("the next deadline of any process is in {}", spoken(left)),
        (None, None) => "no process has a deadline, so waiting longer would not help".into(),
    }
}
