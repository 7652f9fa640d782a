//! The folder that a run writes.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use rustix::process::{Pid, Signal, kill_process};

use super::{EVENTFUL, FAILS, PASSES, Unfinished, read, read_json, result, run_into};
use crate::support::{Project, each_user};

#[test]
fn bodies_and_output_are_private_and_a_credential_is_nowhere() {
    each_user(|project| {
        project.file("test.scenario.toml", EVENTFUL);

        let outcome = project.run(&["--keep"]);

        let out = outcome.out.as_ref().unwrap();
        let mode =
            |path: &std::path::Path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
        assert_eq!(mode(&out.join("test/private")), 0o700);
        for file in outcome.files() {
            let text = read(&file);
            assert!(!text.contains("sk-proj-"), "{}", file.display());
            if file.starts_with(out.join("test/private")) {
                assert_eq!(mode(&file), 0o600);
            } else {
                assert!(!text.contains("a private"), "{}", file.display());
            }
        }
        assert!(result(&outcome, "test/private/1-ask.stdout").contains("a private answer"));
        assert!(result(&outcome, "test/private/bodies.jsonl").contains("a private question"));
        assert!(result(&outcome, "test/evidence/files/workspace/notes.txt").starts_with("key "));
        assert!(result(&outcome, "test/private/files/workspace/notes.txt").starts_with("key "));
    });
}

#[test]
fn by_default_each_run_has_its_own_folder_which_git_ignores() {
    let project = Project::default();
    project.file("test.scenario.toml", PASSES);

    project.backlot(&["run"]).passes().says("Report: .backlot/runs/");
    project.backlot(&["run"]).passes();

    assert_eq!(fs::read_dir(project.path(".backlot/runs")).unwrap().count(), 2);
    assert_eq!(read(project.path(".backlot/.gitignore")), "*\n");
}

#[test]
fn names_that_look_alike_get_folders_of_their_own_and_a_stable_order() {
    let project = Project::default();
    let long = "long-".repeat(45);
    let names = ["A-b", "a b", "a/b", &format!("{long}/{long}"), "summary.json", "…"];
    for name in names {
        project.file(format!("{name}.scenario.toml"), PASSES);
    }

    let outcome = project.run(&["-j", "6"]);

    let all = |key| -> Vec<_> {
        outcome.passes().scenarios().iter().map(|it| it[key].as_str().unwrap().to_owned()).collect()
    };
    assert_eq!(all("name"), names);
    let folders: std::collections::HashSet<_> =
        all("folder").iter().map(|folder| folder.to_lowercase()).collect();
    assert_eq!(folders.len(), names.len());
    assert_eq!(outcome.events("torn-down").len(), names.len());
}

#[test]
fn a_second_run_replaces_the_first_and_nothing_else() {
    let project = Project::default();
    project.file("out/notes.txt", "mine");
    run_into(&project, "out", "[[step]]\nname = 'old'\nrun = 'echo old'\n").passes();

    run_into(&project, "out", FAILS).exits(1);

    assert_eq!(read_json(project.path("out/summary.json"))["scenarios"][0]["folder"], "test");
    assert!(!project.path("out/test/private/1-old.stdout").exists());
    assert_eq!(read(project.path("out/notes.txt")), "mine");
}

#[test]
fn files_that_backlot_did_not_write_are_never_replaced() {
    for name in ["junit.xml", "summary.json", "manifest.jsonl"] {
        let project = Project::default();
        project.file(format!("out/{name}"), "mine");

        run_into(&project, "out", PASSES).exits(2).says(name).says("--out");

        assert_eq!(read(project.path("out").join(name)), "mine");
        assert_eq!(fs::read_dir(project.path("out")).unwrap().count(), 1);
    }
    let project = Project::default();
    run_into(project.file("file", ""), "file/out", PASSES)
        .exits(3)
        .says("cannot write results to file/out");
}

#[test]
fn a_run_under_way_shows_no_older_verdict_and_keeps_its_folder_to_itself() {
    let project = Project::default();
    run_into(&project, "out", PASSES).passes();

    let running = Unfinished::start(&project, "out");

    assert!(!project.path("out/summary.json").exists() && !project.path("out/junit.xml").exists());
    run_into(&project, "out", PASSES).exits(2).says("another backlot is using out");
    drop(running);
    project.backlot(&["report", "out"]).exits(2).says("not a finished run");
    run_into(&project, "out", PASSES).passes();
    assert!(!project.path("out/slow-a").exists());
}

#[test]
fn an_interrupted_run_is_written_and_is_no_pass_in_any_format() {
    let project = Project::default();
    let mut running = Unfinished::start(&project, "out");

    kill_process(Pid::from_child(&running.0), Signal::TERM).unwrap();

    assert_eq!(running.0.wait().unwrap().code(), Some(143));
    let summary = read_json(project.path("out/summary.json"));
    assert_eq!(summary["interrupted"], "SIGTERM");
    assert_eq!([&summary["totals"]["passed"], &summary["totals"]["not_run"]], [1, 2]);
    assert!(read(project.path("out/junit.xml")).contains(r#"errors="1""#));
    assert!(read(project.path("out/report.html")).contains("interrupted by SIGTERM"));
    project.backlot(&["merge", "out", "--allow-not-run"]).exits(4).says("was interrupted");
}
