//! The `capture` and `facts` tables of a step.

use backlot_matchers::Query;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::model::{Capture, Captures, Pattern};
use crate::scenario::problem::Flaw;
use crate::scenario::syntax::values::Either;
use crate::scenario::template::{NAME_HELP, is_name};
use crate::scenario::tree::Node;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CaptureKeys {
    /// A JSONPath. A string is taken as its text, and any other value as JSON.
    json: Option<Query>,
    /// The name of a request's header.
    header: Option<String>,
}

pub fn captures(
    table: Option<IndexMap<String, Either<Pattern, CaptureKeys>>>,
    step: &Node,
) -> Result<Captures, Flaw> {
    let written = step.nearest(&["capture"]);
    let lower = |(name, source): (String, Either<Pattern, CaptureKeys>)| {
        written.refuse(&name, !is_name(&name), NAME_HELP)?;
        let capture = match source {
            Either::Scalar(pattern) => {
                needs_group(&name, &pattern, written)?;
                Capture::Regex(pattern)
            }
            Either::Compound(keys) => keys.lower(written.nearest(&[&name]), step)?,
        };
        Ok((name, capture))
    };
    table.into_iter().flatten().map(lower).collect()
}

impl CaptureKeys {
    fn lower(self, written: &Node, step: &Node) -> Result<Capture, Flaw> {
        written.only_one_of(&["json", "header"], "a capture")?;
        let Some(header) = self.header else {
            return written.needed(self.json, "json", "capture").map(Capture::Json);
        };
        let message = "only `requests` has headers; use a regex or `json`";
        written.refuse("header", step.get("requests").is_none(), message)?;
        Ok(Capture::Header(header))
    }
}

pub fn facts(
    table: Option<IndexMap<String, Pattern>>,
    step: &Node,
) -> Result<IndexMap<String, Pattern>, Flaw> {
    let (table, written) = (table.unwrap_or_default(), step.nearest(&["facts"]));
    for (name, pattern) in &table {
        written.refuse(name, !is_name(name), NAME_HELP)?;
        needs_group(name, pattern, written)?;
    }
    Ok(table)
}

fn needs_group(name: &str, pattern: &Pattern, written: &Node) -> Result<(), Flaw> {
    let message = "this regex has no group: put the part to keep in parentheses";
    written.refuse(name, !pattern.has_group(), message)
}
