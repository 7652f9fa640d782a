//! `backlot sweep`.

mod command;
mod deep;
mod faults;
mod judge;
mod order;
mod time;

use std::collections::BTreeSet;
use std::path::PathBuf;

use crate::storage::{with_fuse_once, without_fuse};
use crate::support::{Outcome, Project, tool};

fn sweep(project: &Project, args: &[&str]) -> Outcome {
    let out = project.path("out");
    let output = project.command().arg("sweep").arg("--out").arg(&out).args(args).output();
    Outcome::new(output.unwrap(), Some(out))
}

fn sweep_text(project: &Project, scenario: &str, args: &[&str]) -> Outcome {
    project.file("test.scenario.toml", scenario);
    sweep(project, &[&["test.scenario.toml"], args].concat())
}

/// Each cell of the grid, as `point / fault / outcome`.
fn cells(outcome: &Outcome) -> BTreeSet<String> {
    let grid = &outcome.summary["sweep"];
    let rows = grid["points"].as_array().unwrap_or_else(|| panic!("{outcome}"));
    let cells = rows.iter().flat_map(|row| {
        let cells = row["cells"].as_array().unwrap().iter().zip(grid["faults"].as_array().unwrap());
        cells
            .filter(|(cell, _)| !cell.is_null())
            .map(|(cell, fault)| format!("{} / {fault} / {}", row["point"], cell["outcome"]))
    });
    cells.map(|cell| cell.replace('"', "")).collect()
}

fn tried(outcome: &Outcome) -> BTreeSet<String> {
    cells(outcome).into_iter().filter(|cell| !cell.ends_with("not tried")).collect()
}

fn reproducers(outcome: &Outcome) -> Vec<PathBuf> {
    let mut files = outcome.files();
    files.retain(|file| file.to_string_lossy().ends_with(".scenario.toml"));
    files
}

/// Sweeps an example's buggy program, and runs the one scenario that comes of it.
fn finds(example: &str, program: &str, args: &[&str], reproducer: &str, kinds: &[&str]) {
    with_fuse_once(|project| {
        let file = format!("scenarios/sweep/{example}.scenario.toml");
        let outcome =
            sweep(project.copy_examples(), &[&[file.as_str(), "--filter", program], args].concat());
        let written = reproducers(outcome.exits(1));
        assert_eq!(
            written,
            [project.path(format!("out/1-{reproducer}.scenario.toml"))],
            "{outcome}"
        );
        project.run(&[written[0].to_str().unwrap()]).fails_with(kinds);
    });
}

#[test]
fn it_finds_settings_that_are_lost_when_a_save_fails() {
    finds("save", "in-place", &["--fault", "enospc,kill"], "invariant-after-enospc", &["step"]);
}

#[test]
fn it_finds_a_rename_without_fsync() {
    finds(
        "save",
        "unsynced",
        &["--fault", "power-loss,data-loss"],
        "invariant-after-data-loss",
        &["step"],
    );
}

#[test]
fn it_finds_a_cut_stream_that_counts_as_an_answer() {
    finds("ask", "cut-stream", &["--fault", "truncate,reset"], "silent-after-truncate", &["step"]);
}

#[test]
fn it_finds_a_stream_without_a_deadline() {
    let args = ["--fault", "stall", "--max-runs", "1", "--timeout", "1m"];
    finds("ask", "no-deadline", &args, "hang-after-stall", &["timeout"]);
}

#[test]
fn it_finds_a_retry_that_stores_twice() {
    finds(
        "order",
        "duplicate",
        &["--fault", "lost-reply,error"],
        "invariant-after-lost-reply",
        &["step"],
    );
}

#[test]
fn it_finds_orphans_after_sigterm() {
    finds("runner", "orphans", &["--fault", "sigterm"], "leak-after-sigterm", &["process-leak"]);
}

/// `ci/soak.d/sweep-mended.sh` tries all their faults, ten times and with `--deep` too.
#[test]
fn it_reports_nothing_on_the_mended_programs() {
    with_fuse_once(|project| {
        let args = ["scenarios/sweep", "--filter", "mended", "--deep", "--max-runs", "30"];
        let outcome = sweep(project.copy_examples(), &args);
        let cells = tried(outcome.passes());
        assert_eq!(cells.len(), 30, "{outcome}");
        assert!(
            cells.iter().all(|cell| cell.ends_with("recovered") || cell.ends_with("loud")),
            "{outcome}"
        );
    });
}

#[test]
fn a_written_scenario_passes_once_the_program_is_mended() {
    let scenario = r#"
        [files]
        "save.sh" = { from = "save.sh" }
        settings = "old\n"
        [[step]]
        run = "sh save.sh"
        stdout = "saved"
        [[step]]
        run = "grep new settings"
        [[step]]
        always = true
        run = "grep -x -e old -e new settings""#;
    with_fuse_once(|project| {
        project.file("save.sh", "echo new >settings && echo saved");
        let written = reproducers(sweep_text(&project, scenario, &["--fault", "enospc"]).exits(1));
        let file = written[0].to_str().unwrap();
        assert!(!std::fs::read_to_string(file).unwrap().contains("grep new"));
        project.run(&[file]).fails_with(&["step"]);
        project.file("save.sh", "echo new 1<>settings && echo saved");
        project.run(&[file]).passes();
    });
}

const THREE_FILES: &str = r#"
[[step]]
run = "set -e; for n in 1 2 3; do file=$(mktemp part.XXXXXX.tmp); echo text >$file; done"
"#;

#[test]
fn points_recur_although_temporary_names_do_not() {
    with_fuse_once(|project| {
        let outcome = sweep_text(&project, THREE_FILES, &["--fault", "short-write"]);
        let expected =
            [1, 2, 3].map(|nth| format!("write part.*.tmp #{nth} / short-write / recovered"));
        assert_eq!(cells(outcome.passes()), expected.into());
    });
}

#[test]
fn a_point_that_does_not_recur_is_missed_and_no_pass() {
    // The file's name tells whether `watch` is on, which it is only in the clean runs.
    let scenario = r#"
        [[step]]
        run = "echo text >$(stat -f -c %T /tmp)""#;
    with_fuse_once(|project| {
        let outcome = sweep_text(&project, scenario, &["--fault", "short-write"]);
        outcome.exits(4).says("nothing was tested");
        assert!(cells(&outcome).iter().all(|cell| cell.ends_with("missed")), "{outcome}");
    });
}

#[test]
fn invariants_get_no_faults_and_request_counts_are_not_checked() {
    let scenario = r#"
        [fake.api]
        kind = "http"
        hosts = ["api.example.com"]
        routes = [{ path = "/*", body = "ok" }]
        [[step]]
        run = "curl -sf http://api.example.com/ || curl -sf http://api.example.com/"
        [[step]]
        requests = "api"
        count = 1
        [[step]]
        always = true
        run = "curl -sf http://api.example.com/invariant""#;
    let outcome = sweep_text(&Project::default(), scenario, &["--fault", "error"]);
    assert_eq!(cells(outcome.passes()), ["api request #1 / error / recovered".to_owned()].into());
}

#[test]
fn a_scenario_that_fails_or_has_no_points_is_no_pass() {
    let sweep = |command| {
        sweep_text(
            &Project::default(),
            &format!("[[step]]\nrun = ['{command}']"),
            &["--fault", "network"],
        )
    };
    sweep("false").exits(1).says("does not pass without faults");
    sweep("true").exits(4).says("no point");
}

#[test]
fn a_leak_that_only_the_layer_sees_is_named_and_is_no_defect_of_each_run() {
    let scenario = |tidy| {
        format!(
            r#"
        credential.api.env = "API_KEY"
        [[step]]
        run = 'echo "$API_KEY" >$(mktemp key.XXXXXXXX); echo text >result; {tidy}'"#
        )
    };
    with_fuse_once(|project| {
        let sweep = |tidy| sweep_text(&project, &scenario(tidy), &["--fault", "short-write"]);
        sweep("rm key.*").passes().says("even without a fault").says("2 recovered");
        sweep("true").exits(1).says("does not pass without faults");
    });
}

#[test]
fn without_fuse_it_says_that_file_faults_were_left_out() {
    without_fuse(|project| {
        let outcome = sweep_text(&project, THREE_FILES, &[]);
        outcome.exits(4).says("no file faults were tried").says("/dev/fuse");
        sweep_text(&project, THREE_FILES, &["--allow-not-run"]).passes();
    });
}

#[test]
fn what_a_sweep_found_in_a_real_sdk_still_shows() {
    let Some(sdks) = tool("sdks/bin") else { return };
    let outcome =
        Project::default().on_path(sdks).examples("sweep/found/openai-cut-stream.scenario.toml");
    assert_eq!(outcome.passes().scenario()["status"], "known", "{outcome}");
}
