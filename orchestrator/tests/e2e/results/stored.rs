//! `backlot report`, and the promise that every release opens the runs of earlier ones.

use std::path::{Path, PathBuf};

use super::{FAILS, read_json, result};
use crate::support::Project;

/// Written by backlot 0.1.0. It is never written again: a new format gets a folder of its own.
pub(super) fn first_release() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/e2e/results/stored/v1")
}

#[test]
fn a_run_of_the_first_release_still_opens() {
    let project = Project::default();
    let run = first_release();
    let run = run.to_str().unwrap();
    let report = |format| {
        project.backlot(&["report", run, "--format", format, "--show-output", "--show-credentials"])
    };

    let text = report("text");
    text.passes().says("5 scenarios in ").says("1 failed, 1 fixed, 1 not run, 1 known, 1 passed");
    text.says("`sleep 600` was still alive").says("a private answer").says("LEAKED");
    let page = report("html");
    page.passes()
        .says("busy: error on")
        .says("POST https://api.openai.com/v1/chat")
        .says("survived: ");
    report("junit").passes().says(r#"failures="2""#);
    report("markdown").passes().says("### backlot: 1 failed");
    project.backlot(&["diff", run, run]).passes();
    project.backlot(&["merge", run, "--out", "merged"]).exits(1);
}

#[test]
fn a_stored_run_reads_as_it_did_when_it_ran() {
    let project = Project::default();
    let ran = project.scenario(&FAILS.replace("wrong", "wrong; echo why >&2"));
    let report = |format| {
        project
            .backlot(&["report", ran.out.as_ref().unwrap().to_str().unwrap(), "--format", format])
            .stdout
    };

    assert_eq!(report("text"), ran.says("| why").stdout.split_once('\n').unwrap().1);
    for (format, file) in
        [("html", "report.html"), ("junit", "junit.xml"), ("json", "summary.json")]
    {
        assert_eq!(report(format), result(&ran, file));
    }
}

#[test]
fn unknown_keys_are_ignored_and_anything_else_that_is_wrong_is_named() {
    let project = Project::default();
    let mut summary = read_json(first_release().join("summary.json"));
    let report = |text: String| {
        project.file("run/summary.json", text).backlot(&["report", "run", "--filter", "passes"])
    };

    summary["added_later"] = true.into();
    summary["scenarios"][0]["added_later"] = true.into();
    report(summary.to_string()).passes().says("1 scenario in ");

    report(summary.to_string()[..200].into()).exits(2).says("run/summary.json is not a summary");
    summary["schema"] = "backlot.run.v2".into();
    report(summary.to_string()).exits(2).says("a newer backlot");
    project.backlot(&["report", "nowhere"]).exits(2).says("there is no run at nowhere");
    project.backlot(&["report"]).exits(2).says("no finished run");
}
