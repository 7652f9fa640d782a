//! One thing that went wrong, and whether the scenario accepts it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::audit::{Locate, Terms};
use crate::journal::Entry;
use crate::model::{FindingKind, Location, Rule};

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    pub kind: FindingKind,
    /// The command line, host, address or path. `matches` in `allow` and `known` reads this.
    pub subject: String,
    /// The name of the step.
    pub step: Option<String>,
    /// The key that failed, or a contract rule's id.
    pub check: Option<String>,
    /// For people, and free to change. The first line stands alone; the rest explains.
    pub message: String,
    pub disposition: Disposition,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expected: Option<String>,
    /// What was found. `actual` in `allow` and `known` reads this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub actual: Option<String>,
    /// What the terminal showed at that moment.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub screen: Option<String>,
    /// From the `allow` or `known` entry that covers it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub issue: Option<String>,
    /// The line of the scenario that it is about.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub location: Option<Location>,
    /// The journal entry that shows it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seq: Option<u64>,
    /// The fake model's tool call that led to it: the tool, then its command or arguments.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tool_call: Option<String>,
    /// The key path that becomes `location`; by default that of its step and check.
    #[serde(skip)]
    keys: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Disposition {
    Failed,
    Allowed,
    Known,
}

impl Finding {
    pub fn new(kind: FindingKind, subject: impl Into<String>, message: impl Into<String>) -> Self {
        Self {
            kind,
            subject: subject.into(),
            step: None,
            check: None,
            message: message.into(),
            disposition: Disposition::Failed,
            expected: None,
            actual: None,
            screen: None,
            reason: None,
            issue: None,
            location: None,
            seq: None,
            tool_call: None,
            keys: Vec::new(),
        }
    }

    /// Ties it to a journal entry, and to the step that caused it.
    pub fn shown_by(self, entry: &Entry, terms: &Terms) -> Self {
        Self { seq: Some(entry.seq), ..self }.in_step(entry.step(), terms)
    }

    pub fn in_step(self, index: Option<usize>, terms: &Terms) -> Self {
        Self {
            step: index.and_then(|index| terms.steps.get(index)).map(|step| step.name.clone()),
            ..self
        }
    }

    pub fn with_check(self, check: impl Into<String>) -> Self {
        Self { check: Some(check.into()), ..self }
    }

    pub fn with_actual(self, actual: impl Into<String>) -> Self {
        Self { actual: Some(actual.into()), ..self }
    }

    /// Points it at a key of the scenario, such as `["fake", "openai", "replies", "1"]`.
    pub fn at(self, keys: impl IntoIterator<Item = impl ToString>) -> Self {
        Self { keys: keys.into_iter().map(|key| key.to_string()).collect(), ..self }
    }

    /// Adds lines below the message.
    pub fn explained(mut self, lines: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        for line in lines {
            self.message.push('\n');
            self.message.push_str(line.as_ref());
        }
        self
    }

    pub(super) fn name_tool_call(&mut self, call: Option<String>) {
        if let Some(call) = call {
            self.message += &format!("\nIt followed the tool call {call}");
            self.tool_call = Some(call);
        }
    }

    pub(super) fn is_covered_by(&self, rule: &Rule) -> bool {
        let (step, check) = (self.step.as_deref(), self.check.as_deref());
        rule.covers(self.kind, step, check, &self.subject, self.actual.as_deref())
    }

    pub(super) fn is_failed_step(&self) -> bool {
        self.disposition == Disposition::Failed
            && matches!(self.kind, FindingKind::Step | FindingKind::Timeout)
    }

    pub(super) fn judged_by(self, terms: &Terms) -> Self {
        let known =
            terms.known.iter().chain(&terms.known_outside).map(|rule| (rule, Disposition::Known));
        let allowed = terms.allow.iter().map(|rule| (rule, Disposition::Allowed));
        match known.chain(allowed).find(|(rule, _)| self.is_covered_by(rule)) {
            Some((rule, disposition)) => {
                Self { disposition, reason: rule.reason.clone(), issue: rule.issue.clone(), ..self }
            }
            None => self,
        }
    }

    pub(super) fn locate(&mut self, locate: Locate, terms: &Terms) {
        let mut steps = terms.steps.iter().enumerate();
        if self.keys.is_empty()
            && let Some((index, step)) = steps.find(|(_, it)| Some(&it.name) == self.step.as_ref())
        {
            self.keys = vec!["step".into(), index.to_string(), step.verb.into()];
        }
        let keys: Vec<&str> = self.keys.iter().map(String::as_str).collect();
        self.location = if keys.is_empty() { None } else { locate(&keys) };
    }
}
