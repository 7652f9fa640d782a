//! Waits for a started step's output.

use std::ops::Range;
use std::time::Duration;

use backlot_fakes::Matcher;

use super::capture::Values;
use super::expect::unmet;
use super::{Steps, Unmet, within};
use crate::run::process::{Launched, Printed};
use crate::sandbox;
use crate::scenario::{Captures, Step, Verb};

#[derive(Clone, Copy)]
pub(super) struct Wanted<'a> {
    pub output: Option<&'a Matcher>,
    pub capture: &'a Captures,
    /// The index of the step since which output counts.
    pub since: Option<usize>,
}

impl Steps<'_> {
    pub(super) async fn await_output(
        &self,
        step: &Step,
        launched: &Launched,
        wanted: Wanted<'_>,
        limit: Option<Duration>,
    ) -> sandbox::Result<()> {
        let mark = wanted.since.and_then(|since| self.output_marks.lock().get(&since).copied());
        let start = mark.unwrap_or(0);
        let look = |printed: &Printed| {
            let mut found = self.look_at(wanted, printed, start..printed.end());
            if let (Err(unmet), true) = (&mut found, start > 0) {
                unmet.expected += ", in new output";
            }
            *self.awaited.lock() = found.as_ref().err().cloned();
            found
        };
        let mut printed = launched.printed().await;
        let waited = within(limit, async {
            tokio::select! {
                true = async { printed.wait_for(|printed| look(printed).is_ok()).await.is_ok() } => Ok(()),
                settled = launched.settled() => settled.map(drop),
            }
        });
        let timed_out = waited.await.transpose()?.is_none();
        let found = look(&printed.borrow());
        match found {
            Ok(values) => {
                self.mark_match(step, wanted, &printed.borrow(), start);
                self.set_vars(step.index, &launched.command, values);
            }
            Err(unmet) => {
                self.output_marks.lock().insert(step.index, start);
                let stuck = if timed_out { Some(self.stuck().await?) } else { None };
                self.fail(step.index, &launched.command, unmet, stuck);
            }
        }
        Ok(())
    }

    fn look_at(
        &self,
        wanted: Wanted<'_>,
        printed: &Printed,
        part: Range<usize>,
    ) -> Result<Values, Unmet> {
        let text = || printed.text_in(part.clone(), None);
        match wanted.output.and_then(|matcher| unmet("output", matcher, &text())) {
            Some(unmet) => Err(unmet),
            None => self.values_in_output(wanted.capture, printed, part),
        }
    }

    /// Marks the end of the line that met a wait. Lines after it stay new, so that a later wait
    /// does not depend on whether they came in the same read.
    pub(super) fn mark_match(
        &self,
        step: &Step,
        wanted: Wanted<'_>,
        printed: &Printed,
        start: usize,
    ) {
        let reads_mark = |later: &Step| matches!(later.verb, Verb::Until { since: Some(since), .. } if since == step.index);
        if !self.stage.plan().steps.iter().any(reads_mark) {
            return;
        }
        let is_met = |end| self.look_at(wanted, printed, start..end).is_ok();
        let (mut too_short, mut enough) = (start, printed.end());
        if is_met(start) {
            enough = start;
        }
        while too_short + 1 < enough {
            let middle = too_short.midpoint(enough);
            *(if is_met(middle) { &mut enough } else { &mut too_short }) = middle;
        }
        let end = if enough == start { start } else { printed.end_of_line(enough) };
        let mut marks = self.output_marks.lock();
        let mark = marks.entry(step.index).or_default();
        *mark = end.max(*mark);
    }
}
