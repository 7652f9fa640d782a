//! Which files are found, and what their scenarios are called.

use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use crate::support::Project;

const STEP: &str = "\n[[step]]\nrun = 'true'\n";

fn names(project: &Project, args: &[&str]) -> Vec<String> {
    let outcome = project.backlot(&[&["list"], args].concat());
    outcome.passes().stdout.lines().map(str::to_owned).collect()
}

#[test]
fn folders_are_searched_in_order_and_generated_ones_passed_over() {
    let project = Project::default();
    for name in
        ["b", "a/b", "my tests/naïve", ".git/a", "._b", "node_modules/a", "venv/a", "target/a"]
    {
        project.file(format!("{name}.scenario.toml"), STEP);
    }
    project.file("venv/pyvenv.cfg", "").file("target/CACHEDIR.TAG", "").file("common.toml", "");
    symlink(".", project.path("a/again")).unwrap();
    assert_eq!(names(&project, &[]), ["a/b", "b", "my tests/naïve"]);
    assert_eq!(names(&project, &["target"]), ["target/a"]);
    project.backlot(&["check"]).passes().says("ok: 3 scenarios in 3 files");
}

#[test]
fn a_name_does_not_depend_on_how_the_file_was_given() {
    let project = Project::default();
    let absolute = project.file("a/b.scenario.toml", STEP).path("a/b.scenario.toml");
    let spellings = ["a", "./a/", "a/../a/b.scenario.toml", absolute.to_str().unwrap()];
    assert_eq!(names(&project, &spellings), ["a/b"]);
}

#[test]
fn a_matrix_gives_each_combination_a_name_of_its_own() {
    let project = Project::default();
    let matrix = "matrix = { python = [3.10, 3.1], argv = [['a'], ['b']], same = ['x', 'x'] }";
    let listed = names(project.file("m.scenario.toml", format!("{matrix}{STEP}")), &[]);
    assert_eq!(listed.len(), 8);
    assert_eq!(listed[0], "m[python=3.10,argv=1,same=1]");
    assert_eq!(listed[7], "m[python=3.1,argv=2,same=2]");
}

#[test]
fn list_selects_by_name_and_tag() {
    let project = Project::default();
    project.file("one.scenario.toml", format!("description = 'The first'\ntags = ['slow']{STEP}"));
    project.file("two.scenario.toml", STEP);
    assert_eq!(names(&project, &["--tag", "slow"]), ["one\tThe first"]);
    assert_eq!(names(&project, &["--skip-tag", "slow"]), ["two"]);
    let listed: Value =
        serde_json::from_str(&names(&project, &["--json", "--filter", "tw"]).concat()).unwrap();
    assert_eq!(
        listed,
        json!([{ "name": "two", "file": "two.scenario.toml", "description": null, "tags": [] }])
    );
    project.backlot(&["list", "--filter", "three"]).exits(4);
}

#[test]
fn finding_nothing_is_not_a_pass() {
    let project = Project::default();
    project.backlot(&["check"]).exits(4).says("backlot init");
    project.file("retry.scenario.toml", STEP);
    project.backlot(&["check", "retry"]).exits(2).says("did you mean `retry.scenario.toml`?");
    symlink("gone", project.path("link.scenario.toml")).unwrap();
    project.backlot(&["check"]).exits(2).says("cannot read link.scenario.toml");
}

#[test]
fn a_required_program_may_be_missing() {
    let lists =
        "sandbox.programs = ['nonesuch', './venv/python']\nrequires.programs = ['./venv/python']";
    let project = Project::default();
    project.file("a.scenario.toml", format!("{lists}{STEP}")).backlot(&["check"]).passes();
    project.run(&[]).exits(4);
}

#[test]
fn the_examples_are_valid() {
    Project::default().copy_examples().backlot(&["list", "scenarios"]).passes();
}
