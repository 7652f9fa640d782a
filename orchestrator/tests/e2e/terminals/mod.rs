//! Steps on a terminal: the screen, typing, secrets on the screen, and `exec` in a real one.

use std::fs;

use regex::Regex;
use serde_json::Value;

use crate::support::{Outcome, Project, each_user};
use crate::verdicts::assert_cases_are_right;

fn with_subjects(project: Project) -> Project {
    project.copy_in("tests/e2e/terminals/subjects", "");
    project
}

fn stored(outcome: &Outcome, suffix: &str) -> String {
    let path = outcome.files().into_iter().find(|path| path.to_str().unwrap().ends_with(suffix));
    fs::read_to_string(path.unwrap_or_else(|| panic!("no {suffix} in {outcome}"))).unwrap()
}

/// The header and the events of the only asciicast.
fn cast(outcome: &Outcome) -> Vec<Value> {
    stored(outcome, ".cast").lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn each_case_gives_its_right_result() {
    assert_cases_are_right(&Project::default(), "tests/e2e/terminals/cases");
}

#[test]
fn typing_waits_for_a_slow_reader_as_any_user() {
    each_user(|project| {
        with_subjects(project).run(&["slow-reader.toml"]).passes();
    });
}

#[test]
fn a_failure_shows_the_screen_as_text_and_keeps_a_recording() {
    let project = Project::default();
    let outcome = project.scenario(
        r#"[[step]]
           name = "tui"
           start = '''printf 'gone\r\033[K<b>one\033[2;5H\033]0;title\007::two \342\200\256'; exec cat'''
           tty = { cols = 30, rows = 5 }
           ready = { screen = "two" }
           [[step]]
           resize = "tui"
           size = { cols = 40, rows = 6 }
           [[step]]
           file = "absent""#,
    );
    outcome.fails_with(&["step"]).says("screen:").says("| <b>one");
    assert_eq!(outcome.finding("step")["screen"], "<b>one\n    ::two");
    let page = stored(&outcome, "report.html");
    assert!(page.contains("class=\"screen\"") && page.contains("1-tui.cast"));
    for text in [&page, &outcome.stdout, &stored(&outcome, "junit.xml")] {
        assert!(text.contains(":two") && !text.contains(['\x1b', '\x07', '\u{202e}']), "{text}");
    }
    assert!(!page.contains("<b>one") && !stored(&outcome, "journal.jsonl").contains("\"width\""));
    let cast = cast(&outcome);
    assert_eq!([&cast[0]["version"], &cast[0]["width"], &cast[0]["height"]], [2, 30, 5]);
    assert!(cast[1][2].as_str().unwrap().starts_with("gone\r\x1b[K"));
    assert!(cast.iter().any(|event| event[1] == "r" && event[2] == "40x6"));
}

#[test]
fn a_key_is_found_however_it_is_drawn_and_no_replay_shows_it() {
    let project = with_subjects(Project::default());
    let outcome = project.run(&["draw-key.toml", "--show-output"]);
    outcome.fails_with(&["credential-leak", "step"]);
    assert!(outcome.scenarios().len() > 5);
    for scenario in outcome.scenarios() {
        let findings = scenario["findings"].as_array().unwrap();
        assert!(findings.iter().any(|it| it["kind"] == "credential-leak"), "{scenario}");
    }
    // Each step also publishes its key backwards, which nothing recognises.
    let escapes = Regex::new(r"(\x1b|\\u001b|\\u\{1b\})\[[0-9;?]*[a-zA-Z]").unwrap();
    let files = outcome.files().into_iter().map(|path| fs::read_to_string(path).unwrap());
    let everything: String = files.chain([outcome.stdout.clone()]).collect();
    let drawn = escapes.replace_all(&everything, "");
    for scenario in outcome.scenarios() {
        let backwards = scenario["steps"][0]["facts"]["backwards"].as_str().unwrap();
        let key: String = backwards.chars().rev().collect();
        for piece in key.as_bytes().windows(10).map(|it| str::from_utf8(it).unwrap()) {
            assert!(!drawn.contains(piece), "{} shows {piece}", scenario["name"]);
        }
    }
    // Drawn from right to left, the key is in the output backwards, and in order only on a replay.
    let reversed =
        outcome.scenarios().iter().find(|it| it["name"].to_string().contains("leftward"));
    let folder = reversed.unwrap()["folder"].as_str().unwrap();
    for file in ["2-step.cast", "2-step.stdout"] {
        let text = stored(&outcome, &format!("{folder}/private/{file}"));
        assert!(escapes.replace_all(&text, "").contains("***]k:laitnederc["), "{text}");
    }
}

#[test]
fn a_flood_with_broken_sequences_leaves_a_bounded_recording() {
    let project = with_subjects(Project::default());
    let outcome = project.run(&["flood.toml"]);
    let cast = cast(outcome.passes());
    assert!(cast.last().unwrap()[2].as_str().unwrap().ends_with("the end"));
    let events = cast.iter().filter_map(|event| event[2].as_str());
    assert!(events.map(|text| text.chars().count()).sum::<usize>() < 5 << 20);
}

#[test]
fn exec_passes_on_sizes_and_ctrl_c_and_audits_after_its_terminal_is_closed() {
    let project = with_subjects(Project::default());
    let mut window = project.program("timeout");
    window.args(["100", "python3", "window.py"]).arg(project.binary()).arg("exec");
    let outcome = Outcome::new(window.output().unwrap(), Some(project.path("out")));
    assert_eq!(outcome.passes().stdout, "129\n");
    assert_eq!(outcome.finding("process-leak")["subject"], "sleep 600");
    outcome.finding("credential-leak");
    assert_eq!(outcome.scenario()["status"], "failed");
    assert!(cast(&outcome).iter().any(|event| event[2] == "100x30"));
}

#[test]
fn sweep_finds_what_ctrl_c_and_a_closed_terminal_leave() {
    let project = with_subjects(Project::default());
    for fault in ["ctrl-c", "hangup"] {
        let outcome = project.backlot(&["sweep", "swept.toml", "--fault", fault, "--out", fault]);
        let written = format!("{fault}/1-leak-after-{fault}.scenario.toml");
        outcome.exits(1).says(&written);
        project.run(&[&written]).fails_with(&["process-leak"]);
    }
}
