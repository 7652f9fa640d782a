//! Waits for a started step's output.

use std::ops::Range;
use std::time::Duration;

use backlot_matchers::Matcher;

use super::Steps;
use super::capture::{Values, values};
use crate::model::Unmet;
use crate::model::{Captures, Step};
use crate::process::{Display, Launched, Printed};
use crate::sandbox;

#[derive(Clone, Copy)]
pub(super) struct Wanted<'a> {
    pub output: Option<&'a Matcher>,
    pub screen: Option<&'a Matcher>,
    pub capture: &'a Captures,
    /// The index of the step since which output counts.
    pub since: Option<usize>,
}

/// A place in a program's output, from which a later `until` may count.
pub(super) enum Mark {
    At(usize),
    /// The end of the line that met a wait. Lines after it stay new, so that a later wait does not
    /// depend on whether they came in the same read. It is searched for only if it is asked for.
    EndOfMatch {
        output: Option<Box<Matcher>>,
        capture: Captures,
        part: Range<usize>,
    },
}

impl Mark {
    pub fn end_of_match(wanted: Wanted<'_>, part: Range<usize>) -> Self {
        if wanted.screen.is_some() {
            return Self::At(part.end);
        }
        let output = wanted.output.cloned().map(Box::new);
        Self::EndOfMatch { output, capture: wanted.capture.clone(), part }
    }
}

impl Steps {
    pub(super) async fn await_output(
        &self,
        step: &Step,
        launched: &Launched,
        wanted: Wanted<'_>,
        limit: Option<Duration>,
    ) -> sandbox::Result<()> {
        let mut printed = launched.printed().await;
        let start = wanted.since.map_or(0, |since| self.marked_by(since, &printed.borrow()));
        let look = |printed: &Printed| {
            let mut found = self.look_at(wanted, printed, start..printed.end());
            if let Err(unmet) = &mut found
                && start > 0
                && unmet.check != "screen"
            {
                unmet.expected += ", in new output";
            }
            *self.awaited.lock() = found.as_ref().err().cloned();
            found
        };
        // The screen moves on, so what was seen on it is kept.
        let mut seen = None;
        let is_met = |printed: &Printed| {
            let is_half_drawn = wanted.screen.is_some() && printed.is_mid_frame();
            seen = look(printed).ok().filter(|_| !is_half_drawn);
            seen.is_some()
        };
        let waited = self.machinery.clock.within(limit, async {
            tokio::select! {
                true = async { printed.wait_for(is_met).await.is_ok() } => Ok(()),
                settled = launched.settled() => settled.map(drop),
            }
        });
        let timed_out = waited.await.transpose()?.is_none();
        let seen = seen.filter(|_| wanted.screen.is_some());
        let found = seen.map_or_else(|| look(&printed.borrow()), Ok);
        match found {
            Ok(values) => {
                self.mark(step, Mark::end_of_match(wanted, start..printed.borrow().end()));
                self.set_vars(step.index, values);
                self.judge_elapsed(step, launched);
            }
            Err(unmet) => {
                self.mark(step, Mark::At(start));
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
        if let Some(matcher) = wanted.output {
            let checked = printed.check_in(matcher, part.clone(), None);
            checked.map_err(|mismatch| Unmet::mismatch("output", mismatch))?;
        }
        let Some(matcher) = wanted.screen else {
            return self.values_in_output(wanted.capture, printed, part);
        };
        printed.check_screen(matcher).map_err(|mismatch| Unmet::mismatch("screen", mismatch))?;
        let display = printed.display();
        let picture = || display.map(Display::picture).unwrap_or_default();
        values(wanted.capture, |capture| capture.in_text(&display?.visible()), picture)
    }

    pub(super) fn mark(&self, step: &Step, mark: Mark) {
        self.output_marks.lock().entry(step.index).or_default().push(mark);
    }

    /// The furthest place that the step with this index marked.
    fn marked_by(&self, step: usize, printed: &Printed) -> usize {
        let position = |mark: &Mark| match mark {
            Mark::At(position) => *position,
            Mark::EndOfMatch { output, capture, part } => {
                let wanted =
                    Wanted { output: output.as_deref(), screen: None, capture, since: None };
                self.end_of_match(wanted, printed, part.clone())
            }
        };
        self.output_marks.lock().get(&step).into_iter().flatten().map(position).max().unwrap_or(0)
    }

    fn end_of_match(&self, wanted: Wanted<'_>, printed: &Printed, part: Range<usize>) -> usize {
        let is_met = |end| self.look_at(wanted, printed, part.start..end).is_ok();
        if is_met(part.start) {
            return part.start;
        }
        let (mut too_short, mut enough) = (part.start, part.end);
        while too_short + 1 < enough {
            let middle = too_short.midpoint(enough);
            *(if is_met(middle) { &mut enough } else { &mut too_short }) = middle;
        }
        printed.end_of_line(enough).min(part.end)
    }
}
