//! Judges how a process ended and what it printed.

use backlot_fakes::Matcher;
use indexmap::IndexMap;

use super::{Steps, Unmet};
use crate::journal::RunEvent;
use crate::journal::run::Stream;
use crate::run::process::{Launched, Printed, shorten};
use crate::sandbox::Result;
use crate::scenario::{Expect, ExpectedExit, Pattern};

const LONGEST_VALUE: usize = 64 << 10;
const TAIL_BYTES: usize = 2000;

impl Steps<'_> {
    /// `default_exit` is `None` where another step is the judge of the exit.
    pub(super) async fn judge_end(
        &self,
        step: usize,
        launched: &Launched,
        expect: &Expect,
        default_exit: Option<ExpectedExit>,
    ) -> Result<()> {
        let ending = launched.settled().await?;
        if launched.was_abandoned() {
            return Ok(());
        }
        self.stage.journal.record(RunEvent::StepExited { step, exit: ending.into() });
        let fail = |unmet| self.fail(step, &launched.command, unmet, None);
        // Whatever `exit` accepts, a program that never ran has shown nothing.
        if let Some(problem) = launched.start_problem()? {
            if step == launched.step {
                let verb = self.stage.plan().steps.get(step).map_or("run", |step| step.verb.key());
                fail(Unmet::new(verb, "the program to start", problem));
            }
            return Ok(());
        }
        if let Some(exit) =
            expect.exit.clone().or(default_exit).filter(|exit| !exit.accepts(ending))
        {
            fail(Unmet::new("exit", exit, ending));
        }
        let printed = launched.printed().await;
        let matchers = [
            ("stdout", &expect.stdout, Some(Stream::Stdout)),
            ("stderr", &expect.stderr, Some(Stream::Stderr)),
            ("output", &expect.output, None),
        ];
        for (key, matcher, stream) in matchers {
            matcher
                .iter()
                .filter_map(|matcher| unmet(key, matcher, &printed.borrow().text(stream)))
                .for_each(fail);
        }
        Ok(())
    }

    /// Sets `var.NAME` for each pattern, or fails the step.
    pub(super) async fn capture(
        &self,
        step: usize,
        launched: &Launched,
        patterns: &IndexMap<String, Pattern>,
    ) -> Result<()> {
        if launched.was_abandoned() {
            return Ok(());
        }
        let printed = launched.printed().await;
        for (name, pattern) in patterns {
            let found =
                find(pattern, &printed.borrow()).filter(|value| value.len() <= LONGEST_VALUE);
            let Some(value) = found else {
                self.fail(
                    step,
                    &launched.command,
                    self.uncaptured(name, pattern, &printed.borrow()),
                    None,
                );
                continue;
            };
            self.stage.journal.record(RunEvent::Captured {
                step,
                name: name.clone(),
                value: value.clone(),
            });
            match self.stage.set_var(name, &value) {
                Ok(()) => self.world.rebind(&self.stage.plan()),
                Err(problem) => self.fail(
                    step,
                    &launched.command,
                    Unmet::new(
                        "capture",
                        format!("a value that fits where `var.{name}` is used"),
                        problem,
                    ),
                    None,
                ),
            }
        }
        Ok(())
    }

    pub(super) fn uncaptured(&self, name: &str, pattern: &Pattern, printed: &Printed) -> Unmet {
        Unmet::new(
            "capture",
            format!("a match of `{pattern}` for `{name}`, of at most {} KiB", LONGEST_VALUE >> 10),
            self.tail(printed),
        )
    }

    pub(super) async fn publish_facts(&self, step: usize, launched: &Launched, expect: &Expect) {
        for (name, pattern) in &expect.facts {
            if let Some(value) = find(pattern, &launched.printed().await.borrow()) {
                let value = shorten(&self.stage.journal.masker().text(&value), LONGEST_VALUE);
                self.stage.journal.record(RunEvent::Fact { step, name: name.clone(), value });
            }
        }
    }

    /// The end of the output, masked.
    pub(super) fn tail(&self, printed: &Printed) -> String {
        let text = printed.text(None);
        let text = self.stage.journal.masker().text(&text);
        text[text.ceil_char_boundary(text.len().saturating_sub(TAIL_BYTES))..].to_owned()
    }
}

pub(super) fn unmet(key: &'static str, matcher: &Matcher, text: &str) -> Option<Unmet> {
    matcher.check(text).err().map(|mismatch| Unmet::new(key, mismatch.expected, mismatch.actual))
}

/// Each stream apart, since the order between the two is a matter of chance.
pub(super) fn find(pattern: &Pattern, printed: &Printed) -> Option<String> {
    [Stream::Stdout, Stream::Stderr]
        .into_iter()
        .find_map(|stream| pattern.capture(&printed.text(Some(stream))).map(str::to_owned))
}
