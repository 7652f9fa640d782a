//! A capture redoes only what uses it, and comes to what binding the whole file would.

use std::path::Path;
use std::sync::Arc;

use crate::scenario::{Bindings, Bound, Changed, Scenario};

const MIXED: &str = r#"
evidence = ["${{ var.file }}.log"]
[fake.api]
kind = "http"
hosts = ["api.example.test"]
routes = [{ path = "/${{ var.route }}", body = "hello" }]
[fake.other]
kind = "http"
hosts = ["other.example.test"]
routes = [{ path = "/", body = "hello" }]
[[allow]]
kind = "egress"
matches = "${{ var.rule }}"
reason = "it is made up"
[[step]]
run = "true"
capture = { file = '(.)', route = '(.)', rule = '(.)', word = '(.)', code = '(.)', idle = '(.)' }
[[step]]
name = "cat"
start = "echo ${{ var.word }}; cat"
[[step]]
until = "cat"
output = "${{ var.word }}"
[[step]]
send = "cat"
text = "again"
[[step]]
until = "cat"
output = "again"
[[step]]
run = "true"
exit = "${{ matrix.code }}"
stdout = "${{ matrix.text }}"
tty = "${{ var.code }}"
[matrix]
code = [0]
text = ["${{ var.word }}"]
"#;

fn load(text: &str) -> (Arc<Scenario>, Bindings, Bound) {
    let scenario = Arc::new(Scenario::from_text("test", text, Path::new("/")).unwrap());
    let bindings = Bindings::new("id");
    let bound = Bound::new(Arc::clone(&scenario), bindings.clone()).unwrap();
    (scenario, bindings, bound)
}

fn assert_is_as_if_bound_whole(bound: &Bound, scenario: &Scenario, bindings: &Bindings) {
    let mut plan = bound.plan().clone();
    plan.steps = (0..plan.steps.len()).map(|index| bound.step(index).unwrap()).collect();
    assert_eq!(format!("{plan:#?}"), format!("{:#?}", scenario.bind(bindings).unwrap()));
}

#[test]
fn a_capture_changes_only_what_uses_it() {
    let (scenario, mut bindings, mut bound) = load(MIXED);
    let none = Changed::default;
    for (name, value, expected) in [
        ("idle", "a", none()),
        ("file", "a", Changed { evidence: true, ..none() }),
        ("route", "a*", Changed { fakes: vec!["api".into()], ..none() }),
        ("rule", "a.", Changed { rules: true, ..none() }),
        ("word", "first", Changed { steps: vec![1, 2, 5], ..none() }),
        // The second `until` now repeats the first, so only new output counts for it.
        ("word", "again", Changed { steps: vec![1, 2, 5], ..none() }),
        ("word", "again", none()),
        ("code", "true", Changed { steps: vec![5], ..none() }),
    ] {
        assert_eq!(bound.set_var(name, value).unwrap(), expected, "{name}");
        bindings.set_var(name, value);
        assert_is_as_if_bound_whole(&bound, &scenario, &bindings);
    }
}

#[test]
fn a_value_that_does_not_fit_is_forgotten() {
    let (scenario, mut bindings, mut bound) = load(MIXED);
    let problem = bound.set_var("code", "maybe").unwrap_err();
    assert_eq!(problem.location.unwrap().text, r#"tty = "${{ var.code }}""#);
    bound.set_var("word", "a").unwrap();
    bindings.set_var("word", "a");
    assert_is_as_if_bound_whole(&bound, &scenario, &bindings);
}

#[test]
fn steps_that_the_matrix_gives_get_their_values() {
    let (scenario, mut bindings, mut bound) = load(
        "step = '${{ matrix.steps }}'\n[matrix]\n\
         steps = [[{ run = 'true', capture = { x = '(.)' } }, { run = 'echo ${{ var.x }}' }]]",
    );
    bound.set_var("x", "a").unwrap();
    bindings.set_var("x", "a");
    assert_is_as_if_bound_whole(&bound, &scenario, &bindings);
}

#[test]
fn a_chain_of_captures_lowers_each_step_once_more() {
    let step = |n: usize| {
        let word = n.checked_sub(1).map_or("a".into(), |n| format!("${{{{ var.v{n} }}}}"));
        format!("[[step]]\nrun = 'echo {word}'\ncapture = {{ v{n} = '(a)' }}\n")
    };
    let (.., mut bound) = load(&(0..=400).map(step).collect::<String>());
    let lowered = (0..400).flat_map(|n| bound.set_var(&format!("v{n}"), "a").unwrap().steps);
    assert_eq!(lowered.collect::<Vec<_>>(), (1..=400).collect::<Vec<_>>());
}
