//! What a budget is spent on, what is left out, and sweeps in several parts.

use std::fs;

use super::{THREE_FILES, cells, reproducers, sweep_text, tried};
use crate::storage::with_fuse_once;
use crate::support::{Outcome, Project};

#[test]
fn of_many_like_points_the_first_the_last_and_a_few_are_tried() {
    let scenario = r#"step = [{ run = "for n in $(seq 9); do echo text; done >journal" }]"#;
    with_fuse_once(|project| {
        let outcome = sweep_text(&project, scenario, &["--fault", "short-write"]);
        let expected =
            [1, 3, 5, 7, 9].map(|n| format!("write journal #{n} / short-write / recovered"));
        assert_eq!(cells(outcome.passes()), expected.into());
        outcome.says("not tried: 4 of 9 (4 are like others").says("4 at write journal");
        let page = fs::read_to_string(project.path("out/report.html")).unwrap();
        assert!(page.contains("<li>4 at write journal</li>"));
        assert_eq!(
            cells(&sweep_text(&project, scenario, &["--fault", "short-write", "--all"])).len(),
            9
        );
    });
}

#[test]
fn a_small_budget_goes_to_calls_and_renames_among_many_writes() {
    let scenario = r#"
        fake.api = { kind = "http", hosts = ["api.example"], routes = [{ events = ["a", "b", "c"] }] }
        [[step]]
        run = """set -e
        for name in a b c d e f g; do for n in $(seq 30); do echo text; done >$name; done
        curl -fsm3 http://api.example/ >new; mv new answer""""#;
    with_fuse_once(|project| {
        let outcome = sweep_text(&project, scenario, &["--max-runs", "6"]);
        let tried = tried(&outcome);
        let count = |text: &str| tried.iter().filter(|cell| cell.contains(text)).count();
        assert_eq!(
            (tried.len(), count("api request"), count("/ truncate /")),
            (6, 4, 1),
            "{outcome}"
        );
        assert_eq!(count(" new #") + count("rename answer"), 2, "{outcome}");
        sweep_text(&project, scenario, &["--budget", "1ns"]).says("beyond the budget").exits(4);
    });
}

#[test]
fn merged_partitions_are_the_whole_sweep() {
    let scenario = r#"
        files."save.sh" = { from = "save.sh" }
        step = [{ run = "sh save.sh" }, { file = "[1-6]", content = "text" }]"#;
    with_fuse_once(|project| {
        project.file("test.scenario.toml", scenario);
        project.file("save.sh", "for n in 1 2 3 4 5 6; do echo text >$n; done; exit 0");
        let sweep = |out: &str, more: &[&str]| {
            let args = ["sweep", "test.scenario.toml", "--fault", "partial-write", "--out", out];
            Outcome::new(
                project.command().args(args).args(more).output().unwrap(),
                Some(project.path(out)),
            )
        };
        let parts =
            ["1/2", "2/2"].map(|share| sweep(&format!("parts/{share}"), &["--partition", share]));
        assert!(cells(parts[0].exits(1)).is_disjoint(&cells(parts[1].exits(1))));

        let merge = ["merge", "parts/1/2", "parts/2/2", "--out", "all"];
        let merged = project.command().args(merge).output().unwrap();
        let merged = Outcome::new(merged, Some(project.path("all")));
        merged.exits(1).says("1 failed, 1 passed");
        assert_eq!(cells(&merged), cells(&sweep("whole", &[])));
        let written = reproducers(&merged);
        assert_eq!(written.len(), 1, "{merged}");
        project.run(&[written[0].to_str().unwrap()]).fails_with(&["step"]);
        project.backlot(&["merge", "parts/1/2"]).exits(2).says("partition 2/2 is missing");
        project.backlot(&["merge", "parts/1/2", "parts/1/2"]).exits(2).says("again");
        project.backlot(&["merge", "parts/1/2", "whole"]).exits(2).says("a whole sweep");
    });
}

#[test]
fn diff_compares_a_sweep_with_a_sweep_unless_it_is_told_otherwise() {
    with_fuse_once(|project: Project| {
        let sweep = |scenario: &str| {
            project.file("a.scenario.toml", scenario);
            project.backlot(&["sweep", "a.scenario.toml", "--fault", "partial-write"]).passes();
        };
        sweep(THREE_FILES);
        project.backlot(&["run", "a.scenario.toml"]).passes();
        project.backlot(&["diff"]).exits(2).says("too few finished runs");
        sweep(&THREE_FILES.replace("set -e; ", ""));
        project.backlot(&["diff"]).exits(1).says("cell partial-write at write part.*.tmp #1");
    });
}
