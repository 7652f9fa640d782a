//! Judges how a process ended and what it printed.

use backlot_matchers::Matcher;

use super::Steps;
use super::capture::LONGEST_VALUE;
use crate::journal::RunEvent;
use crate::journal::run::Stream;
use crate::model::Unmet;
use crate::model::{Expect, ExpectedExit, Pattern};
use crate::process::{Launched, Printed, shorten};
use crate::sandbox::Result;

impl Steps {
    /// `default_exit` is `None` where another step is the judge of the exit.
    pub(super) async fn judge_end(
        &self,
        step: usize,
        launched: &Launched,
        expect: &Expect,
        default_exit: Option<ExpectedExit>,
    ) -> Result<()> {
        let ending = launched.settled().await?;
        let has_overflowed = launched.printed().await.borrow().overflowed;
        if launched.was_abandoned() || has_overflowed {
            self.skip_unproven(step, launched, expect).await;
            return Ok(());
        }
        self.journal.record(RunEvent::StepExited { step, exit: ending.into() });
        let fail = |unmet| self.fail(step, &launched.command, unmet, None);
        // Whatever `exit` accepts, a program that never ran has shown nothing.
        if let Some(problem) = launched.start_problem()? {
            if step == launched.step.index {
                let verb = self.begun.get(&step).map_or("run", |step| step.verb.key());
                fail(Unmet::new(verb, "the program to start", problem));
            }
            self.skip_unproven(step, launched, expect).await;
            return Ok(());
        }
        if let Some(exit) =
            expect.exit.clone().or(default_exit).filter(|exit| !exit.accepts(ending))
        {
            fail(Unmet::new("exit", exit, ending));
        }
        let printed = launched.printed().await;
        for (key, matcher, stream) in output_matchers(expect) {
            unmet(key, matcher, &printed.borrow().text(stream)).into_iter().for_each(fail);
        }
        Ok(())
    }

    pub(super) async fn publish_facts(&self, step: usize, launched: &Launched, expect: &Expect) {
        for (name, pattern) in &expect.facts {
            if let Some(value) = find(pattern, &launched.printed().await.borrow()) {
                let value = shorten(&self.journal.masker().text(&value), LONGEST_VALUE);
                self.journal.record(RunEvent::Fact { step, name: name.clone(), value });
            }
        }
    }
}

/// Each key on the output that is given, with its matcher and its stream.
pub(super) fn output_matchers(
    expect: &Expect,
) -> impl Iterator<Item = (&'static str, &Matcher, Option<Stream>)> {
    let all = [
        ("stdout", &expect.stdout, Some(Stream::Stdout)),
        ("stderr", &expect.stderr, Some(Stream::Stderr)),
        ("output", &expect.output, None),
    ];
    all.into_iter().filter_map(|(key, matcher, stream)| Some((key, matcher.as_ref()?, stream)))
}

pub(super) fn unmet(key: &'static str, matcher: &Matcher, text: &str) -> Option<Unmet> {
    matcher.check(text).err().map(|mismatch| Unmet::mismatch(key, mismatch))
}

/// Each stream apart, since the order between the two is a matter of chance.
fn find(pattern: &Pattern, printed: &Printed) -> Option<String> {
    [Stream::Stdout, Stream::Stderr]
        .into_iter()
        .find_map(|stream| pattern.capture(&printed.text(Some(stream))).map(str::to_owned))
}
