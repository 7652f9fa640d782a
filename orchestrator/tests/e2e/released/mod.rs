//! What users stored with a release opens whole in every later one.
//!
//! Each folder was written by the release that it is named for, and is never written again.

use std::fs;

use serde_json::Value;

use crate::support::{Project, each_user};

fn stored(project: &Project) -> &Project {
    project.copy_in("tests/e2e/released/0.1.0", "")
}

fn json(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

/// A later release may add keys, and must keep each old one with its value.
#[track_caller]
fn assert_kept(old: &Value, new: &Value, place: &str) {
    match (old, new) {
        (Value::Object(old), Value::Object(_)) => {
            old.iter().for_each(|(key, old)| assert_kept(old, &new[key], &format!("{place}.{key}")))
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            old.iter().zip(new).for_each(|(old, new)| assert_kept(old, new, &format!("{place}[]")))
        }
        _ => assert_eq!(old, new, "{place}"),
    }
}

#[test]
fn the_results_of_a_run_and_of_a_sweep_open_whole() {
    let project = Project::default();
    stored(&project);
    for run in ["run", "sweep"] {
        let report = |format| project.backlot(&["report", run, "--format", format]);
        let old = json(&fs::read_to_string(project.path(run).join("summary.json")).unwrap());
        assert_kept(&old, &json(&report("json").passes().stdout), run);
        for format in ["text", "html", "junit", "markdown"] {
            report(format).passes();
        }
        project.backlot(&["diff", run, run]).passes();
    }
    let page = project.backlot(&["report", "run", "--format", "html"]);
    page.says("tracker.example").says("http.server 8000").says("drop: reset on");
}

#[test]
fn each_event_of_a_journal_is_read_and_written_again_as_it_was() {
    let project = Project::default();
    let journal = stored(&project).path("run/eventful/evidence/journal.jsonl");
    let journal = fs::read_to_string(journal).unwrap();
    assert!(journal.lines().count() > 50);
    for line in journal.lines() {
        let entry: backlot::journal::Entry = serde_json::from_str(line).unwrap();
        assert_kept(&json(line), &serde_json::to_value(entry).unwrap(), line);
    }
}

#[test]
fn a_recording_and_what_init_and_sweep_wrote_give_the_same_statuses() {
    let project = Project::default();
    for (scenario, status) in [
        ("turn.recorded.scenario.toml", "passed"),
        ("drafted/job.scenario.toml", "known"),
        ("sweep/1-silent-after-nxdomain.scenario.toml", "failed"),
    ] {
        let outcome = stored(&project).run(&[scenario]);
        assert_eq!(outcome.scenario()["status"], status, "{outcome}");
    }
}

/// The registry that the image came from is gone, so only the cache can provide it.
#[cfg(all(feature = "registry", target_arch = "x86_64"))]
#[test]
fn an_image_cache_is_used_as_it_is() {
    each_user(|project| {
        let unpack = "mkdir -p ~/.cache/backlot && tar -xzf image-cache.tar.gz -C ~/.cache/backlot";
        assert!(stored(&project).program("sh").args(["-c", unpack]).status().unwrap().success());
        project.backlot(&["image", "list"]).passes().says("tiny:1");
        let outcome = project.scenario(
            "sandbox.image = 'docker://127.0.0.1:9/tiny:1'
            step = [{ run = ['true'] }, { file = '/etc/link', content = 'from the cache' }]",
        );
        assert!(!outcome.passes().stderr.contains("unpacking"), "{outcome}");
    });
}
