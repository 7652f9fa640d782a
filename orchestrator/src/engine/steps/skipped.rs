//! Checks of a step that backlot cut short. If the cause is allowed, they must not pass unseen.

use super::Steps;
use super::expect::output_checks;
use crate::journal::RunEvent;
use crate::model::{Ending, Expect, ExpectedExit, Step, Verb};
use crate::process::Launched;

impl Steps {
    pub(super) fn skip(&self, step: usize, checks: Vec<&str>) {
        if !checks.is_empty() {
            let checks = checks.into_iter().map(str::to_owned).collect();
            self.journal.record(RunEvent::ChecksSkipped { step, checks });
        }
    }

    /// Records each key that what the process did before it was killed does not satisfy.
    pub(super) async fn skip_unproven(&self, step: usize, launched: &Launched, expect: &Expect) {
        let printed = launched.printed().await;
        let printed = printed.borrow();
        let exit = expect.exit.iter().filter(|exit| {
            **exit == ExpectedExit::Nonzero || !exit.accepts(Ending::Signal(libc::SIGKILL))
        });
        let output =
            output_checks(expect, &printed).into_iter().filter(|(key, matcher, checked)| {
                let needs_the_rest =
                    printed.overflowed && (*key == "screen" || !matcher.only_looks_for_text());
                needs_the_rest || checked.is_err()
            });
        self.skip(step, exit.map(|_| "exit").chain(output.map(|(key, ..)| key)).collect());
    }

    /// The scope's time ran out during `current`, and before the started steps were judged.
    pub(super) async fn skip_the_rest(&self, current: Option<&Step>) {
        let unjudged = self.unjudged.iter().filter_map(|index| Some(&**self.begun.get(index)?));
        for step in current.into_iter().chain(unjudged) {
            let is_current = current.is_some_and(|current| current.index == step.index);
            self.skip_checks_of(step, is_current).await;
        }
    }

    pub(super) async fn skip_checks_of(&self, step: &Step, is_current: bool) {
        let Some(expect) = step.verb.expect() else {
            return self.skip(step.index, vec![step.verb.key()]);
        };
        self.skip(step.index, step.elapsed.iter().map(|_| "elapsed").collect());
        let launched = match step.verb.target() {
            Some(target) => self.launched_by(target),
            None => self.launched.get(&step.index),
        };
        if is_current && matches!(step.verb, Verb::Start { ready: Some(_), .. }) {
            self.skip(step.index, vec!["ready"]);
        }
        if let Some(launched) = launched {
            self.skip_unproven(step.index, launched, expect).await;
        }
    }
}
