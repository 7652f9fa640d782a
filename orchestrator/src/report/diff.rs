//! What differs between two runs: how their scenarios ended, and what they ran on.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexMap;
use serde::Serialize;

use super::explain::{self, BOLD, GREEN, RED, paint};
use super::stored::StoredRun;
use super::summary::{Grid, ScenarioResult, Summary};
use super::{console, review, text};
use crate::review::{Review, Standing, Use, Way, steady};

/// Of the scenarios that share a change, this many are named.
const MOST_NAMED: usize = 5;

/// One difference, with every scenario that has it.
#[derive(Debug, Serialize)]
struct Change {
    #[serde(flatten)]
    difference: Difference,
    scenarios: Vec<String>,
}

#[derive(Debug, PartialEq, Eq, Hash, Serialize)]
struct Difference {
    aspect: Aspect,
    name: String,
    /// `None` where that run has no such thing.
    old: Option<String>,
    new: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
enum Aspect {
    Secret,
    Probe,
    Activity,
    Cell,
    Status,
    Finding,
    Step,
    Credential,
    WhatRan,
}

type Traits = BTreeMap<(Aspect, String), String>;

/// Prints the differences, and returns whether there are any.
pub fn diff(old: &StoredRun, new: &StoredRun, as_json: bool) -> bool {
    let changes = changes(&old.summary, &new.summary);
    if as_json {
        let (old, new) = (&old.summary.id, &new.summary.id);
        let document = serde_json::json!({ "schema": "backlot.diff.v1", "old": old, "new": new, "changes": changes });
        console::print(&[format!("{document:#}")]);
    } else {
        console::print(&describe(old, new, &changes));
    }
    !changes.is_empty()
}

fn changes(old: &Summary, new: &Summary) -> Vec<Change> {
    let mut pairs: BTreeMap<_, [Option<&ScenarioResult>; 2]> = BTreeMap::new();
    for (side, summary) in [old, new].into_iter().enumerate() {
        for result in &summary.scenarios {
            // A run without `--repeat` compares with the first repetition of one with it.
            pairs.entry((&result.name, result.repetition.unwrap_or(1))).or_default()[side] =
                Some(result);
        }
    }
    let mut shared: IndexMap<Difference, Vec<String>> = IndexMap::new();
    // A review has the same findings in short, without the command lines that change on each run.
    let reviews = old.review.as_ref().zip(new.review.as_ref());
    if let Some((old, new)) = reviews {
        let found = compare(&review_traits(old), &review_traits(new), true);
        shared.extend(found.into_iter().map(|difference| (difference, vec!["review".into()])));
    }
    if let Some((old, new)) = old.sweep.as_ref().zip(new.sweep.as_ref()) {
        let found = compare(&cells(old), &cells(new), true).into_iter();
        let tried_in_both = found.filter(|it| it.old.is_some() && it.new.is_some());
        shared.extend(tried_in_both.map(|difference| (difference, vec!["sweep".into()])));
    }
    let is_told = |it: &Difference| matches!(it.aspect, Aspect::Finding | Aspect::Credential);
    for [old, new] in pairs.into_values() {
        let title = new.or(old).map(ScenarioResult::title).unwrap_or_default();
        for difference in
            differences(old, new).into_iter().filter(|it| reviews.is_none() || !is_told(it))
        {
            shared.entry(difference).or_default().push(title.clone());
        }
    }
    let mut changes: Vec<_> = shared
        .into_iter()
        .map(|(difference, scenarios)| Change { difference, scenarios })
        .collect();
    changes.sort_by(|left, right| left.difference.order().cmp(&right.difference.order()));
    changes
}

impl Difference {
    fn order(&self) -> (Aspect, &str) {
        (self.aspect, &self.name)
    }
}

fn differences(old: Option<&ScenarioResult>, new: Option<&ScenarioResult>) -> Vec<Difference> {
    let is_in_both = old.is_some() && new.is_some();
    let (old, new) = (old.map(traits).unwrap_or_default(), new.map(traits).unwrap_or_default());
    compare(&old, &new, is_in_both)
}

fn compare(old: &Traits, new: &Traits, is_in_both: bool) -> Vec<Difference> {
    let keys: BTreeSet<_> = old
        .keys()
        .chain(new.keys())
        .filter(|(aspect, _)| is_in_both || *aspect == Aspect::Status)
        .collect();
    let difference = |key: &(Aspect, String)| Difference {
        aspect: key.0,
        name: key.1.clone(),
        old: old.get(key).cloned(),
        new: new.get(key).cloned(),
    };
    keys.into_iter().filter(|key| old.get(key) != new.get(key)).map(difference).collect()
}

/// What two runs of one scenario should agree on. That leaves out times, seeds and messages.
fn traits(result: &ScenarioResult) -> Traits {
    let verdict = &result.verdict;
    let mut traits =
        BTreeMap::from([((Aspect::Status, "status".into()), text::word(verdict.status))]);
    for finding in &verdict.findings {
        let check = finding.check.as_ref().map(|check| format!(" ({check})")).unwrap_or_default();
        traits.insert(
            (Aspect::Finding, format!("{}{check} {}", finding.kind, finding.subject)),
            text::word(finding.disposition),
        );
    }
    for step in &verdict.steps {
        let ending = step.exit.signal.clone().or(step.exit.exit.map(|code| format!("exit {code}")));
        let ending = ending.map(|ending| format!(", {ending}")).unwrap_or_default();
        traits.insert((Aspect::Step, step.name.clone()), text::word(step.status) + &ending);
    }
    for row in &verdict.credentials {
        for reader in &row.readers {
            let name = format!("{} via read {}", row.name, reader.program);
            let state = if reader.permitted { "permitted" } else { "leaked" };
            traits.insert((Aspect::Credential, name), state.into());
        }
        for place in explain::places(row) {
            let name = format!("{} via {} {}", row.name, place.via.as_str(), place.subject);
            traits.insert(
                (Aspect::Credential, name),
                if place.permitted { "permitted" } else { "leaked" }.into(),
            );
        }
    }
    let facts = result.what_ran.facts.iter().filter(|(name, _)| *name != "seed");
    traits.extend(facts.map(|(name, fact)| ((Aspect::WhatRan, name.clone()), fact.to_string())));
    traits
}

/// What each faulted run of a sweep came to.
fn cells(grid: &Grid) -> Traits {
    let cells = grid.points.iter().flat_map(|row| {
        let cells = grid.faults.iter().zip(&row.cells);
        cells
            .filter_map(|(fault, cell)| Some((format!("{fault} at {}", row.point), cell.as_ref()?)))
    });
    let tried = cells.filter(|(_, cell)| cell.outcome != "not tried");
    tried.map(|(name, cell)| ((Aspect::Cell, name), cell.outcome.clone())).collect()
}

/// The cells of the matrix, but for the programs that merely inherit a variable.
fn review_traits(review: &Review) -> Traits {
    let mut traits =
        Traits::from([((Aspect::Status, "outcome".into()), text::word(review.outcome))]);
    for secret in &review.secrets {
        let is_routine = |it: &&Use| it.way == Way::Inherited && it.standing == Standing::Expected;
        // The worst comes first.
        for used in secret.uses.iter().filter(|it| !is_routine(it)) {
            let name = format!("{} {}: {}", secret.name, text::word(used.way), steady(&used.label));
            traits.entry((Aspect::Secret, name)).or_insert_with(|| text::word(used.standing));
        }
    }
    for attempt in &review.probe {
        let name = format!("{} by {}", attempt.secret, attempt.route.name());
        traits.insert((Aspect::Probe, name), review::result_words(attempt));
    }
    for seen in &review.also_seen {
        traits.insert((Aspect::Activity, steady(seen)), "seen".into());
    }
    traits
}

fn describe(old: &StoredRun, new: &StoredRun, changes: &[Change]) -> Vec<String> {
    let about = |run: &StoredRun| {
        let Summary { started, seed, totals, .. } = &run.summary;
        format!(
            "{} ({started:.0}, seed {seed}): {}",
            text::line(&run.folder.to_string_lossy()),
            explain::totals(*totals)
        )
    };
    let mut lines = vec![
        format!("{} {}", paint(RED, "-"), about(old)),
        format!("{} {}", paint(GREEN, "+"), about(new)),
    ];
    for Change { difference, scenarios } in changes {
        let subject = match difference.aspect {
            Aspect::Status | Aspect::WhatRan => difference.name.clone(),
            aspect => format!("{} {}", text::word(aspect), difference.name),
        };
        let named = scenarios.iter().take(MOST_NAMED).cloned().collect::<Vec<_>>().join(", ");
        let more = scenarios
            .len()
            .checked_sub(MOST_NAMED)
            .filter(|more| *more > 0)
            .map(|more| format!(" and {more} more"));
        lines.extend([
            String::new(),
            format!(
                "{} in {}{}",
                paint(BOLD, text::brief(&subject, 300)),
                text::line(&named),
                more.unwrap_or_default()
            ),
        ]);
        for (style, sign, value) in [(RED, '-', &difference.old), (GREEN, '+', &difference.new)] {
            lines.push(format!(
                "  {} {}",
                paint(style, sign),
                text::line(value.as_deref().unwrap_or("(absent)"))
            ));
        }
    }
    if changes.is_empty() {
        lines.extend([String::new(), "No differences, times and seeds aside.".into()]);
    }
    lines
}
