//! Each case of `spellings.txt` does what its writer meant, or is refused with a remedy.

use std::collections::BTreeMap;

use super::{WORLD, result_of, table};
use crate::support::{Project, each_user};

/// A case is a line `=== NAME | result | words that its findings or its error must have`, and a
/// scenario. One that starts with `WORLD` has that world ahead of it.
fn cases(is_refused: bool) -> BTreeMap<String, (Vec<String>, String)> {
    let text = table("spellings.txt");
    let cases = text.split("=== ").skip(1).map(|case| {
        let (heading, scenario) = case.split_once('\n').unwrap();
        let mut columns: Vec<_> = heading.split(" | ").map(str::to_owned).collect();
        (columns.remove(0), (columns, scenario.replacen("WORLD", WORLD, 1)))
    });
    cases.filter(|(_, (columns, _))| (columns[0] == "refused") == is_refused).collect()
}

#[test]
fn a_check_does_what_its_writer_meant() {
    let cases = cases(false);
    each_user(|project| {
        for (name, (_, scenario)) in &cases {
            project.file(format!("{name}.scenario.toml"), scenario);
        }
        let outcome = project.run(&["."]);
        assert_eq!(outcome.scenarios().len(), cases.len());
        let wrong = outcome.scenarios().iter().filter_map(|scenario| {
            let (name, result) = (scenario["name"].as_str().unwrap(), result_of(scenario));
            let (expected, phrases) = cases[name].0.split_first().unwrap();
            let findings = scenario["findings"].to_string();
            let is_right = result == *expected && phrases.iter().all(|it| findings.contains(it));
            (!is_right).then(|| format!("{name}: {result}\n{findings}\n"))
        });
        let wrong: String = wrong.collect();
        assert!(wrong.is_empty(), "{wrong}");
    });
}

#[test]
fn what_can_never_match_is_refused() {
    let project = Project::default();
    let wrong = cases(true).into_iter().filter_map(|(name, (columns, scenario))| {
        let outcome = project.file("a.scenario.toml", scenario).backlot(&["check"]);
        let says_why = columns[1..].iter().all(|phrase| outcome.stderr.contains(phrase));
        (outcome.code != Some(2) || !says_why).then(|| format!("{name}: {outcome}\n"))
    });
    let wrong: String = wrong.collect();
    assert!(wrong.is_empty(), "{wrong}");
}
