//! Judges how a process ended and what it printed.

use backlot_matchers::{Matcher, Mismatch};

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
        let checks = output_checks(expect, &launched.printed().await.borrow());
        for (key, _, checked) in checks {
            checked.map_err(|mismatch| Unmet::mismatch(key, mismatch)).unwrap_or_else(fail);
        }
        Ok(())
    }

    pub(super) async fn publish_facts(&self, step: usize, launched: &Launched, expect: &Expect) {
        for (name, pattern) in &expect.facts {
            if let Some(value) = find(pattern, &launched.printed().await.borrow()) {
                let value = shorten(&self.masked_value(step, &value), LONGEST_VALUE);
                self.journal.record(RunEvent::Fact { step, name: name.clone(), value });
            }
        }
    }
}

/// Each key on the output that is given, with its matcher and what that finds.
pub(super) fn output_checks<'a>(
    expect: &'a Expect,
    printed: &Printed,
) -> Vec<(&'static str, &'a Matcher, std::result::Result<(), Mismatch>)> {
    let streams = [
        ("stdout", &expect.stdout, Some(Stream::Stdout)),
        ("stderr", &expect.stderr, Some(Stream::Stderr)),
        ("output", &expect.output, None),
    ];
    let streams = streams.into_iter().filter_map(|(key, matcher, stream)| {
        matcher.as_ref().map(|matcher| (key, matcher, printed.check(matcher, stream)))
    });
    let screen = expect.screen.iter().map(|it| ("screen", it, printed.check_screen(it)));
    streams.chain(screen).collect()
}

pub(super) fn unmet(key: &'static str, matcher: &Matcher, text: &str) -> Option<Unmet> {
    matcher.check(text).err().map(|mismatch| Unmet::mismatch(key, mismatch))
}

fn find(pattern: &Pattern, printed: &Printed) -> Option<String> {
    printed.find(0..printed.end(), |text| pattern.capture(text).map(str::to_owned))
}
