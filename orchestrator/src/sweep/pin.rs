//! The `[[known]]` entry that a written scenario offers for its defect.

use toml::{Table, toml};

use crate::audit::Finding;
use crate::model::FindingKind;
use crate::scenario::literal;

pub const HEADING: &str = "\n## To pin this defect, uncomment:\n";
/// A longer value makes a pin that nobody can read, and that any change of wording breaks.
const LONGEST_VALUE: usize = 200;

/// Comment lines, so that the scenario fails until its owner decides to pin the defect. What differs
/// between the findings of two runs is left out.
pub fn offer(finding: &Finding, earlier: &Finding) -> String {
    let mut rule = Table::new();
    rule.insert("kind".into(), finding.kind.as_str().into());
    for (key, value) in [("step", &finding.step), ("check", &finding.check)] {
        rule.extend(value.as_ref().map(|value| (key.to_owned(), literal(value).into())));
    }
    let is_named_by_step = matches!(finding.kind, FindingKind::Step | FindingKind::Timeout);
    if !is_named_by_step && finding.subject == earlier.subject && is_usable(&finding.subject) {
        rule.insert("matches".into(), exactly(&finding.subject).into());
    }
    let stable = finding.actual.as_ref().filter(|_| finding.actual == earlier.actual);
    if let Some(actual) = stable.filter(|actual| is_usable(actual)) {
        rule.insert("actual".into(), toml! { equals = (literal(actual)) }.into());
    }
    let entry = super::layout::text(&toml! { known = [rule] });
    let lines: String = entry.trim().lines().map(|line| format!("# {line}\n")).collect();
    format!("{HEADING}{lines}")
}

/// A regex for this subject alone.
pub fn exactly(subject: &str) -> String {
    literal(&format!("^{}$", regex::escape(subject)))
}

fn is_usable(value: &str) -> bool {
    value.len() <= LONGEST_VALUE
}
