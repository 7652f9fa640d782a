//! Small scenarios whose verdict is easy to get wrong.

mod causes;

use std::fs;
use std::path::Path;

use crate::support::{Outcome, Project};

/// The first line of a case gives its right result: a status with the kinds of finding that it must
/// have, or `not passed`, which a refusal of the file meets too.
fn is_right(case: &str, outcome: &Outcome) -> bool {
    let right = case.lines().next().unwrap().strip_prefix("# right: ").unwrap();
    if right == "not passed" {
        return matches!(outcome.code, Some(1 | 2));
    }
    let mut words = right.split(' ');
    let scenario = &outcome.summary["scenarios"][0];
    let fails_with = |kind: &str| {
        let mut findings = scenario["findings"].as_array().into_iter().flatten();
        findings.any(|finding| finding["kind"] == kind && finding["disposition"] == "failed")
    };
    scenario["status"] == words.next().unwrap() && words.all(fails_with)
}

/// Runs each case of a folder, named from this crate's own folder.
pub fn assert_cases_are_right(project: &Project, folder: &str) {
    project.copy_in(folder, "cases");
    let entries = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(folder)).unwrap();
    let mut names: Vec<_> =
        entries.map(|it| it.unwrap().file_name().into_string().unwrap()).collect();
    names.retain(|name| name.ends_with(".scenario.toml"));
    assert!(!names.is_empty());
    let wrong = names.iter().filter_map(|name| {
        let case = format!("cases/{name}");
        let (text, outcome) =
            (fs::read_to_string(project.path(&case)).unwrap(), project.run(&[&case]));
        (!is_right(&text, &outcome)).then(|| format!("\n=== {name}\n{outcome}"))
    });
    let wrong: String = wrong.collect();
    assert!(wrong.is_empty(), "{wrong}");
}

#[test]
fn each_case_gives_its_right_result() {
    assert_cases_are_right(&Project::default(), "tests/e2e/verdicts/cases");
}
