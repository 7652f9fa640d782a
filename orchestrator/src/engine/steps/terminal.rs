//! What steps need to know about terminals.

use backlot_terminal::Size;

use super::Steps;
use crate::model::{Step, Unmet};
use crate::process::Launched;

impl Steps {
    pub(super) async fn resize(&self, step: &Step, target: &str, size: Size) {
        if let Some(launched) = self.started(step, target) {
            launched.resize(size).await;
        }
    }

    /// Fails a step that needs a terminal of its target. A scenario file is refused before this.
    pub(super) fn lacks_terminal(&self, step: &Step) -> bool {
        let target = step.verb.target().and_then(|name| self.launched_by(name));
        let lacking = step.verb.terminal_key().zip(target.filter(|it| !it.has_terminal()));
        if let Some((key, target)) = lacking {
            let unmet = Unmet::new(key, "a terminal", "a step without `tty`");
            self.fail(step.index, &target.command, unmet, None);
        }
        lacking.is_some()
    }

    /// The screen that may explain a step's failure: that of its own process, or for a step without
    /// one, that of the latest program that still runs on a terminal.
    pub(super) fn screen_for(&self, step: Option<usize>) -> Option<String> {
        let mut running = self.unjudged.iter().rev().filter_map(|index| self.launched.get(index));
        match step.and_then(|index| self.process_of(index)) {
            Some(own) => own.screen(),
            None => running.find_map(Launched::screen),
        }
    }

    /// Masks a value that a step took from its process's output.
    pub(super) fn masked_value(&self, step: usize, value: &str) -> String {
        let masker = self.journal.masker();
        match self.process_of(step) {
            Some(launched) if launched.has_terminal() => masker.rows(value),
            _ => masker.text(value).into_owned(),
        }
    }

    /// The process that a step started, or acts on.
    fn process_of(&self, step: usize) -> Option<&Launched> {
        let target = || self.launched_by(self.begun.get(&step)?.verb.target()?);
        self.launched.get(&step).or_else(target)
    }
}
