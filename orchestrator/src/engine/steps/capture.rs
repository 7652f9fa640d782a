//! Takes values from output, requests, files and rows, and makes them `var`s.

use std::ops::Range;

use super::Steps;
use crate::journal::RunEvent;
use crate::model::Unmet;
use crate::model::{Capture, Captures};
use crate::process::{Launched, Printed};

pub(super) const LONGEST_VALUE: usize = 64 << 10;
const TAIL_BYTES: usize = 2000;

/// The name of each `var`, and its value.
pub type Values = Vec<(String, String)>;

impl Steps {
    /// Captures from all that an ended process printed, or fails the step.
    pub(super) async fn capture(
        &self,
        step: usize,
        launched: &Launched,
        captures: &Captures,
    ) -> crate::sandbox::Result<()> {
        let printed = launched.printed().await;
        let found = {
            let printed = printed.borrow();
            self.values_in_output(captures, &printed, 0..printed.end())
        };
        match found {
            Ok(values) => self.set_vars(step, values),
            Err(_) if launched.was_abandoned() => self.skip(step, vec!["capture"]),
            Err(unmet) => self.fail(step, &launched.command, unmet, None),
        }
        Ok(())
    }

    pub(super) fn values_in_output(
        &self,
        captures: &Captures,
        printed: &Printed,
        part: Range<usize>,
    ) -> Result<Values, Unmet> {
        let find = |capture: &Capture| printed.find(part.clone(), |text| capture.in_text(text));
        let searched = || match printed.display() {
            Some(display) => self.tail(&self.journal.masker().rows(&display.rendered(&part)[0])),
            None => self.tail(&printed.text_in(part.clone(), None)),
        };
        values(captures, find, searched)
    }

    pub(super) fn set_vars(&self, step: usize, values: Values) {
        for (name, value) in &values {
            self.journal.record(RunEvent::Captured {
                step,
                name: name.clone(),
                value: self.masked_value(step, value),
            });
        }
        self.captured.lock().extend(values);
    }

    /// The end of a text, masked.
    pub(super) fn tail(&self, text: &str) -> String {
        let text = self.journal.masker().text(text);
        text[text.ceil_char_boundary(text.len().saturating_sub(TAIL_BYTES))..].to_owned()
    }
}

/// `searched` gives the text to show if a value is missing.
pub(super) fn values(
    captures: &Captures,
    find: impl Fn(&Capture) -> Option<String>,
    searched: impl Fn() -> String,
) -> Result<Values, Unmet> {
    let value = |(name, capture): (&String, &Capture)| {
        let found = find(capture).filter(|value| value.len() <= LONGEST_VALUE);
        found.map(|value| (name.clone(), value)).ok_or_else(|| {
            let most = LONGEST_VALUE >> 10;
            Unmet::new(
                "capture",
                format!("{capture} for `{name}`, of at most {most} KiB"),
                searched(),
            )
        })
    };
    captures.iter().map(value).collect()
}
