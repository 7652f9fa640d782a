//! `junit.xml`: a test case for each scenario. It holds no output, so it is fit to share.

use std::io::{self, Write};
use std::time::Duration;

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};

use super::summary::{ScenarioResult, Summary};
use super::{explain, text};
use crate::audit::{Disposition, Status};

pub(super) fn write(summary: &Summary, out: &mut impl Write) -> io::Result<()> {
    let took = Duration::from_millis(summary.duration_ms);
    let mut suite = TestSuite::new("backlot");
    suite.set_time(took);
    suite.extra.insert(
        "timestamp".into(),
        summary.started.strftime("%Y-%m-%dT%H:%M:%S").to_string().into(),
    );
    suite.add_property(("id", text::line(&summary.id).as_str()));
    suite.add_property(("seed", summary.seed.to_string().as_str()));
    suite.add_test_cases(summary.scenarios.iter().map(case));
    suite.add_test_cases(unfinished(summary));
    // The library writes this count only as `disabled`, which few readers know.
    suite.extra.insert("skipped".into(), suite.disabled.to_string().into());

    let mut report = Report::new("backlot");
    report.set_time(took).add_test_suite(suite);
    report.serialize(out).map_err(io::Error::other)
}

fn case(result: &ScenarioResult) -> TestCase {
    let verdict = &result.verdict;
    let mut status = match verdict.status {
        Status::Passed => TestCaseStatus::success(),
        // pytest reports an expected failure in the same way.
        Status::Known | Status::NotRun => TestCaseStatus::skipped(),
        Status::Failed | Status::Fixed => TestCaseStatus::non_success(NonSuccessKind::Failure),
        Status::Error => TestCaseStatus::non_success(NonSuccessKind::Error),
    };
    if verdict.status != Status::Passed {
        let failed =
            verdict.findings.iter().find(|finding| finding.disposition == Disposition::Failed);
        let kind =
            failed.map_or_else(|| text::word(verdict.status), |finding| finding.kind.to_string());
        status
            .set_type(kind)
            .set_message(explain::headline(result))
            .set_description(explain::plainly(result));
    }
    let mut case = TestCase::new(text::line(&result.title()), status);
    case.set_classname(text::line(if result.file.is_empty() { "backlot" } else { &result.file }));
    case.set_time(Duration::from_millis(verdict.duration_ms));
    case.extra.insert("file".into(), text::line(&result.file).into());
    case
}

/// Most viewers show skipped tests as green, and a run that was cut short is not.
fn unfinished(summary: &Summary) -> Option<TestCase> {
    let message = match (&summary.interrupted, summary.never_reached()) {
        (Some(signal), _) => format!("the run was interrupted by {}", text::line(signal)),
        (None, count @ 1..) if summary.failures().next().is_none() => {
            format!("{} never started", text::counted(count, "scenario"))
        }
        (None, _) => return None,
    };
    let mut status = TestCaseStatus::non_success(NonSuccessKind::Error);
    status.set_type("unfinished").set_message(message);
    let mut case = TestCase::new("the run finished", status);
    case.set_classname("backlot");
    Some(case)
}
