//! `backlot clean`.

use std::fs;
use std::os::unix::fs::symlink;

use super::{FAILS, PASSES, Unfinished, read, run_into};
use crate::support::{Project, each_user};

const OUTPUT: &str = "test/private/1-step.stdout";

#[test]
fn it_removes_private_files_and_those_of_failed_runs_only_on_request() {
    each_user(|project| {
        run_into(&project, ".backlot/runs/good", PASSES).passes();
        run_into(&project, ".backlot/runs/bad", FAILS).exits(1);
        project.file(".backlot/runs/bad/test/private/notes.txt", "mine");
        let has =
            |run: &str, file: &str| project.path(".backlot/runs").join(run).join(file).exists();

        project.backlot(&["clean", "--dry-run"]).passes().says("good: would remove 1 private file");
        assert!(has("good", OUTPUT));

        project.backlot(&["clean"]).passes().says("bad: kept, as it failed");
        assert!(!has("good", "test/private") && has("bad", OUTPUT));

        project.backlot(&["clean", "--failed"]).passes();
        assert!(!has("bad", OUTPUT) && has("bad", "test/private/notes.txt"));
        for file in ["summary.json", "junit.xml", "report.html", "test/evidence/journal.jsonl"] {
            assert!(has("good", file) && has("bad", file), "{file}");
        }
        project.backlot(&["report", "bad"]).passes().says("FAIL");
    });
}

#[test]
fn it_leaves_a_running_run_alone_and_takes_a_killed_one_for_failed() {
    let project = Project::default();
    let running = Unfinished::start(&project, "out");
    let private = project.path("out/slow-a/private");

    project.backlot(&["clean", "--failed", "out"]).passes().says("still running");
    drop(running);
    project.backlot(&["clean", "out"]).passes().says("never finished");
    assert!(private.exists());

    project.backlot(&["clean", "--failed", "out"]).passes();
    assert!(!private.exists());
}

#[test]
fn it_follows_no_link_and_no_path_out_of_the_run() {
    let project = Project::default();
    run_into(&project, "elsewhere", PASSES).passes();
    for (run, linked) in [("folder", "test/private"), ("file", OUTPUT), ("scenario", "test")] {
        run_into(&project, &format!("runs/{run}"), PASSES).passes();
        let link = project.path("runs").join(run).join(linked);
        fs::rename(&link, project.path(run)).unwrap();
        symlink(project.path("elsewhere").join(linked), link).unwrap();
    }
    symlink(project.path("elsewhere"), project.path("runs/whole")).unwrap();
    run_into(&project, "runs/listed", PASSES).passes();
    let manifest = "runs/listed/manifest.jsonl";
    let outside = format!("\"test/private/../../../../elsewhere/{OUTPUT}\"\n");
    project.file(manifest, read(project.path("elsewhere/manifest.jsonl")) + &outside);
    project.file("runs/listed/test/private/keeps-the-folder", "");

    project.backlot(&["clean", "--failed", "runs"]).passes().says("listed: removed 1 private file");

    assert_eq!(read(project.path("elsewhere").join(OUTPUT)), "fine\n");
}

#[test]
fn a_folder_without_a_run_is_an_error() {
    let project = Project::default();
    project.file("notes/test/private/diary.txt", "mine");

    project.backlot(&["clean", "--failed", "notes"]).exits(2).says("notes holds no run");
    project.backlot(&["clean"]).passes().says("no private files");
}
