//! What a sweep makes of each way in which a faulted run can go.

use std::fs;

use super::{cells, reproducers, sweep_text};
use crate::support::{Outcome, Project};

const FAKE: &str = r#"
files.ask = { text = "exec curl -fs https://a.example/", mode = "755" }
fake.a = { kind = "http", hosts = ["a.example"], routes = [{ body = "the answer" }] }
"#;

/// Sweeps the steps with one fault, an error in reply to `./ask`, and checks the one cell.
#[track_caller]
fn judged_in(project: &Project, word: &str, steps: &str) -> Outcome {
    let args = ["--fault", "error", "--timeout", "40s"];
    let outcome = sweep_text(project, &format!("{FAKE}{steps}"), &args);
    assert_eq!(cells(&outcome), [format!("a request #1 / error / {word}")].into(), "{outcome}");
    outcome
}

#[track_caller]
fn judged(word: &str, steps: &str) -> Outcome {
    judged_in(&Project::default(), word, steps)
}

/// The written scenario fails, and is `known` once its pin is uncommented. Returns the pin.
#[track_caller]
fn is_defect(word: &str, steps: &str) -> String {
    let project = Project::default();
    let written = reproducers(judged_in(&project, word, steps).exits(1));
    let text = fs::read_to_string(&written[0]).unwrap();
    project.scenario(&text).exits(1);
    let (scenario, pin) = text.split_once("uncomment:").unwrap();
    let pin = pin.replace("\n# ", "\n");
    let pinned = project.scenario(&format!("{scenario}{pin}"));
    assert_eq!(pinned.scenario()["status"], "known", "{pinned}");
    pin
}

#[track_caller]
fn is_not_judged(reason: &str, steps: &str) {
    judged("not judged", steps).says("NOT JUDGED").says(reason).exits(4);
}

#[test]
fn a_loop_that_prints_for_ever_is_a_defect() {
    is_defect("runaway", r#"step = [{ run = "./ask || yes again", stdout = "the answer" }]"#);
}

#[test]
fn an_exit_that_is_nonzero_by_design_excuses_no_later_step() {
    for exit in ["1", "'any'", "'nonzero'"] {
        let steps = format!(
            r#"step = [
                {{ requests = "a", count = 0 }},
                {{ run = "false", exit = {exit} }},
                {{ run = "./ask; exit 0", stdout = "the answer" }},
            ]"#
        );
        judged("silent", &steps).exits(1);
    }
}

#[test]
fn a_wait_that_runs_out_on_a_living_process_is_a_hang() {
    let start = r#"name = "agent", start = "./ask; exec sleep infinity""#;
    let wait = r#"output = "the answer", within = "3s""#;
    is_defect("hang", &format!(r#"step = [{{ {start} }}, {{ until = "agent", {wait} }}]"#));
    judged("hang", &format!("step = [{{ {start}, ready = {{ {wait} }} }}]")).exits(1);
}

#[test]
fn a_wait_on_a_process_that_ends_is_judged_by_its_exit() {
    for (command, word) in [("./ask", "loud"), ("./ask; exit 0", "silent")] {
        let start = format!(r#"name = "agent", start = "{command}""#);
        let wait = r#"output = "the answer""#;
        judged(word, &format!(r#"step = [{{ {start} }}, {{ until = "agent", {wait} }}]"#));
        judged(word, &format!("step = [{{ {start}, ready = {{ {wait} }} }}]"));
        judged(word, &format!(r#"step = [{{ {start} }}, {{ wait = "agent", {wait} }}]"#));
    }
}

#[test]
fn a_step_that_fails_by_its_own_exit_is_loud() {
    judged("loud", r#"step = [{ run = "./ask" }, { run = "true" }]"#).passes();
    judged("loud", r#"step = [{ run = "./ask", exit = "any", stdout = "the answer" }]"#).passes();
    judged("loud", r#"step = [{ run = "./ask && exit 1", exit = 1 }]"#).passes();
    judged("silent", r#"step = [{ run = "./ask && exit 1; exit 0", exit = 1 }]"#).exits(1);
}

#[test]
fn a_fallback_to_an_undeclared_host_is_a_defect() {
    judged("egress", r#"step = [{ run = "./ask || curl -s https://b.example/" }]"#).exits(1);
}

#[test]
fn an_invariant_on_requests_is_checked() {
    let steps = r#"step = [{ run = "./ask || ./ask" }, { requests = "a", count = { max = 1 }, always = true }]"#;
    is_defect("invariant", steps);
}

#[test]
fn a_run_that_shows_nothing_either_way_is_named() {
    is_not_judged(
        "nonzero without the fault too",
        r#"step = [{ run = "./ask; exit 1", exit = 1, stdout = "the answer" }]"#,
    );
    is_not_judged(
        "only step `ask` ended badly",
        r#"step = [{ name = "ask", run = "./ask >out", exit = "any" }, { file = "out", content = "the answer" }]"#,
    );
    is_not_judged(
        "a retry may rightly change",
        r#"step = [{ run = "./ask || ./ask" }, { processes = "curl *", count = 1 }]"#,
    );
    is_not_judged(
        "an `allow` entry covers",
        r#"step = [{ run = "./ask; exit 0", stdout = "the answer" }]
        allow = [{ kind = "step" }]"#,
    );
    is_not_judged(
        "a `known` entry covers",
        r#"step = [{ run = "./ask; exit 0", stdout = { equals = "a better answer" } }]
        known = [{ kind = "step" }]"#,
    );
}

#[test]
fn a_known_bug_that_the_fault_leaves_as_it_was_is_no_new_finding() {
    let steps = r#"step = [{ run = "./ask || ./ask", stdout = { equals = "a better answer" } }]
        known = [{ kind = "step" }]"#;
    judged("recovered", steps).passes();
}

#[test]
fn a_pin_has_the_actual_value_only_if_it_is_stable() {
    let pin = |otherwise: &str| {
        is_defect(
            "silent",
            &format!(r#"step = [{{ run = '''./ask || {otherwise}''', stdout = "the answer" }}]"#),
        )
    };
    assert!(pin("echo sorry").contains("actual = { equals = "));
    assert!(pin(r#"printf ' "a"\n\033[1m$%s\n\n' '{{ b }}'"#).contains("actual"));
    assert!(pin("true").contains("actual"));
    assert!(!pin("date +%N").contains("actual"));
}
