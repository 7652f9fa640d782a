//! `report.html`: one file that works offline and holds nothing private.
//!
//! Below the first few, a scenario's details wait in a comment until it is opened, so that the
//! browser builds thousands of rows and not millions of cells. Text cannot end that comment, as
//! its `>` is escaped.

mod processes;
mod timeline;

use std::collections::HashMap;
use std::io::{self, Write};
use std::path::Path;

use askama::Template;
use base64::prelude::{BASE64_STANDARD, Engine};
use sha2::{Digest, Sha256};

use super::review as view;
use super::summary::{ScenarioResult, Summary, is_failure};
use super::{artifacts, explain, har, stored, text};
use crate::audit::{Disposition, Finding};
use crate::journal::{Entry, Event, RunEvent};
use crate::review::Review;
use processes::Tree;
use timeline::Timeline;

const STYLE: &str = include_str!("../../../templates/report.css");
const SCRIPT: &str = include_str!("../../../templates/report.js");
/// This many scenarios, worst first, can be read without scripts.
const MOST_LAID_OUT: usize = 20;
const MOST_OPEN: usize = 3;
/// Once the details come to this, the remaining scenarios are only listed.
const MOST_DETAIL_BYTES: usize = 32 << 20;
const MOST_FINDINGS: usize = 100;

#[derive(Template)]
#[template(path = "head.html")]
struct Head<'a> {
    summary: &'a Summary,
    title: String,
    /// A review, as markup.
    matrix: Option<String>,
    script_digest: String,
    /// Of each name's worst repetition.
    anchors: HashMap<&'a str, String>,
}

#[derive(Template)]
#[template(path = "review.html")]
struct Matrix<'a> {
    review: &'a Review,
}

#[derive(Template)]
#[template(path = "row.html")]
struct Row<'a> {
    result: &'a ScenarioResult,
    anchor: String,
    details: Option<String>,
    is_laid_out: bool,
    is_open: bool,
}

#[derive(Template)]
#[template(path = "details.html")]
struct Details<'a> {
    result: &'a ScenarioResult,
    findings: Vec<&'a Finding>,
    timeline: Timeline,
    tree: Tree,
    private_files: Vec<String>,
}

/// `run` is the folder that holds the scenarios' journals.
pub(super) fn write(summary: &Summary, run: &Path, out: &mut impl Write) -> io::Result<()> {
    let mut anchors = HashMap::new();
    for (position, result) in summary.worst_first().enumerate() {
        anchors.entry(result.name.as_str()).or_insert_with(|| anchor(result, position));
    }
    let script_digest = BASE64_STANDARD.encode(Sha256::digest(SCRIPT.as_bytes()));
    let matrix = summary.review.as_ref().map(|review| render(&Matrix { review })).transpose()?;
    let title = match &summary.review {
        Some(review) => format!("backlot review: {}", view::headline(review).0),
        None => format!("backlot: {}", text::plain(&explain::totals(summary.totals))),
    };
    out.write_all(render(&Head { summary, title, matrix, script_digest, anchors })?.as_bytes())?;

    let mut detail_bytes = 0;
    for (position, result) in summary.worst_first().enumerate() {
        let has_room = detail_bytes < MOST_DETAIL_BYTES;
        let details =
            has_room.then(|| Details::new(result, &stored::journal(run, result)).render());
        let details = details.transpose().map_err(io::Error::other)?;
        detail_bytes += details.as_ref().map_or(0, String::len);
        let is_open = summary.scenarios.len() == 1
            || (position < MOST_OPEN && is_failure(result.verdict.status));
        let is_open = is_open && summary.review.is_none();
        let row = Row {
            result,
            anchor: anchor(result, position),
            details,
            is_laid_out: position < MOST_LAID_OUT,
            is_open,
        };
        out.write_all(render(&row)?.as_bytes())?;
    }
    writeln!(out, "</main>\n<script>{SCRIPT}</script>\n</body>\n</html>")
}

fn render(template: &impl Template) -> io::Result<String> {
    Ok(text::visible(template.render().map_err(io::Error::other)?))
}

fn anchor(result: &ScenarioResult, position: usize) -> String {
    result.folder.as_ref().map_or_else(|| format!("n-{position}"), |folder| format!("s-{folder}"))
}

impl Head<'_> {
    fn anchor_of(&self, name: &str) -> Option<&String> {
        self.anchors.get(name)
    }
}

impl<'a> Details<'a> {
    fn new(result: &'a ScenarioResult, journal: &[Entry]) -> Self {
        let mut findings: Vec<&Finding> = result.verdict.findings.iter().collect();
        findings.sort_by_key(|finding| finding.disposition != Disposition::Failed);
        findings.truncate(MOST_FINDINGS);
        let tree = Tree::new(journal);
        let timeline = Timeline::new(&result.verdict, journal, &tree);
        Self { result, findings, timeline, tree, private_files: private_files(result, journal) }
    }

    fn findings_left_out(&self) -> usize {
        self.result.verdict.findings.len() - self.findings.len()
    }
}

fn private_files(result: &ScenarioResult, journal: &[Entry]) -> Vec<String> {
    let output = journal.iter().filter_map(|entry| match entry.event {
        Event::Run(RunEvent::Output { step, stream, omitted_bytes: 1.., .. }) => Some(
            artifacts::output_path(&result.verdict.steps, step, stream)
                .to_string_lossy()
                .into_owned(),
        ),
        Event::Run(RunEvent::Recorded { step, .. }) => {
            Some(artifacts::cast_path(&result.verdict.steps, step).to_string_lossy().into_owned())
        }
        _ => None,
    });

    output.chain(har::has_traffic(journal).then(|| artifacts::HAR.to_owned())).collect()
}

/// The line that stands alone, and the rest.
fn split_message(message: &str) -> (&str, &str) {
    message.split_once('\n').unwrap_or((message, ""))
}

/// A `javascript:` address in a scenario must not become a link.
fn is_web_address(text: &str) -> bool {
    text.starts_with("https://") || text.starts_with("http://")
}
