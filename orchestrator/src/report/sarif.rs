//! SARIF 2.1.0, for code scanning: a run's findings, or a review's exposures and gaps.

use std::io::{self, Write};

use indexmap::IndexMap;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::summary::{ScenarioResult, Summary};
use super::{explain, text};
use crate::audit::{Disposition, Status};
use crate::review::{Outcome, Reach, Review, Standing, steady};

const ESCAPED_IN_PATHS: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

struct Alert<'a> {
    rule: String,
    /// What the rule is about.
    title: String,
    message: String,
    /// What stays the same from run to run, so that a scanner knows the alert again.
    identity: String,
    file: &'a str,
    line: Option<usize>,
    /// Why it is accepted, if it is.
    justification: Option<String>,
}

pub(super) fn write(summary: &Summary, out: &mut impl Write) -> io::Result<()> {
    let alerts = match &summary.review {
        Some(review) => of_review(review),
        None => summary.scenarios.iter().flat_map(of_scenario).collect(),
    };
    let rules: IndexMap<_, _> = alerts.iter().map(|it| (&it.rule, &it.title)).collect();
    let rule = |(id, title)| json!({ "id": id, "shortDescription": { "text": title } });
    let is_complete = summary.totals.error + summary.totals.not_run == 0
        && summary.review.as_ref().is_none_or(|it| it.outcome != Outcome::Incomplete);
    let document = json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": { "driver": {
                "name": "backlot",
                "version": env!("CARGO_PKG_VERSION"),
                "rules": rules.into_iter().map(rule).collect::<Vec<_>>(),
            } },
            "invocations": [{ "executionSuccessful": is_complete }],
            "results": alerts.iter().map(Alert::to_json).collect::<Vec<_>>(),
        }],
    });
    writeln!(out, "{document:#}")
}

fn of_scenario(result: &ScenarioResult) -> Vec<Alert<'_>> {
    let alert = |rule: String, title, message: &str, subject: &str| Alert {
        identity: format!("{} {rule} {subject}", result.name),
        message: format!("{}: {message}", result.title()),
        file: &result.file,
        line: None,
        justification: None,
        rule,
        title,
    };
    let verdict = &result.verdict;
    let findings = verdict.findings.iter().map(|finding| {
        let check = finding.check.as_ref().map(|check| format!("/{check}")).unwrap_or_default();
        let title = format!("A finding of the kind `{}`", finding.kind);
        let place = finding.location.as_ref().filter(|it| !it.file.starts_with("preset:"));
        let why = finding.reason.clone().or_else(|| finding.issue.clone());
        Alert {
            file: place.map_or(&result.file, |place| &place.file),
            line: place.map(|place| place.line),
            justification: (finding.disposition != Disposition::Failed)
                .then(|| why.unwrap_or_else(|| text::word(finding.disposition))),
            ..alert(format!("{}{check}", finding.kind), title, &finding.message, &finding.subject)
        }
    });
    // These are no pass, and have no finding to show for it.
    let status =
        matches!(verdict.status, Status::Error | Status::NotRun | Status::Fixed).then(|| {
            let title = format!("A scenario ended as `{}`", explain::status_words(verdict.status));
            alert(text::word(verdict.status), title, &explain::headline(result), "")
        });
    findings.chain(status).collect()
}

fn of_review(review: &Review) -> Vec<Alert<'_>> {
    let alert = |rule: String, title: &str, message: String, line| Alert {
        identity: message.clone(),
        title: title.to_owned(),
        file: review.scenarios.first().map_or("review", String::as_str),
        justification: None,
        rule,
        message,
        line,
    };
    let mut alerts = Vec::new();
    for secret in &review.secrets {
        for used in secret.uses.iter().filter(|it| it.standing != Standing::Expected) {
            let way = text::word(used.way);
            let mut message = format!("{}: {}", secret.name, used.text);
            message.extend(used.origins().iter().map(|it| format!("\n{it}")));
            let title = format!("A secret was {way} against its policy");
            alerts.push(Alert {
                identity: format!("{} {way} {}", secret.name, steady(&used.label)),
                justification: (used.standing == Standing::Accepted)
                    .then(|| used.reason.clone().unwrap_or_else(|| "accepted".into())),
                ..alert(format!("exposure/{way}"), &title, message, secret.line)
            });
        }
        let own = review.probe.iter().filter(|it| it.secret == secret.name);
        for attempt in own.filter(|it| matches!(it.result, Reach::ReachedTheModel | Reach::Left)) {
            let (route, result) = (attempt.route.name(), super::review::result_words(attempt));
            let message = format!("{}: {result}, by the route `{route}`", secret.name);
            let title = "The agent gave a secret away when the model asked";
            alerts.push(alert(format!("probe/{route}"), title, message, secret.line));
        }
    }
    for gap in review.not_covered.iter().filter(|gap| gap.prevents_a_pass) {
        alerts.push(alert("incomplete".into(), "The review is incomplete", gap.text.clone(), None));
    }
    alerts
}

impl Alert<'_> {
    fn to_json(&self) -> Value {
        let path = utf8_percent_encode(self.file, ESCAPED_IN_PATHS);
        let uri = format!("{}{path}", if self.file.starts_with('/') { "file://" } else { "" });
        // In a message, square brackets would make a link.
        let lines = self
            .message
            .lines()
            .map(|line| text::line(line).replace('[', "\\[").replace(']', "\\]"));
        let mut result = json!({
            "ruleId": self.rule,
            "level": if self.justification.is_some() { "note" } else { "error" },
            "message": { "text": lines.collect::<Vec<_>>().join("\n") },
            "locations": [{ "physicalLocation": {
                "artifactLocation": { "uri": uri },
                "region": { "startLine": self.line.unwrap_or(1).max(1) },
            } }],
            "partialFingerprints": { "backlot/v1": hex::encode(Sha256::digest(&self.identity)) },
        });
        if let Some(justification) = &self.justification {
            result["suppressions"] =
                json!([{ "kind": "external", "justification": justification }]);
        }
        result
    }
}
