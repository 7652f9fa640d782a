//! Each mistake in `mistakes.txt` is refused at its line, in words that say what to do.

use std::fs;

use crate::support::Project;

/// A case is a line `=== words | more words` that the error must have, then a file in which the
/// line that it must point at ends in `# here`.
const CASES: &str = include_str!("mistakes.txt");

#[test]
fn each_is_named_at_its_line() {
    let project = Project::default();
    project.file("agent.py", "").file("data/a", "");
    project.file("loop.toml", "use = 'bad.scenario.toml' # here");
    let mut wrong = Vec::new();
    for case in CASES.split("=== ").skip(1) {
        let (phrases, text) = case.split_once('\n').unwrap();
        let outcome = project.file("bad.scenario.toml", text).backlot(&["check"]);
        let line = text.lines().position(|line| line.ends_with("# here"));
        let place = line.map(|index| format!("--> bad.scenario.toml:{}:", index + 1));
        let mut expected = phrases.split(" | ").chain(place.as_deref());
        if outcome.code != Some(2) || !expected.all(|phrase| outcome.stderr.contains(phrase)) {
            wrong.push(format!("=== {phrases}\n{outcome}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn a_diagnostic_shows_the_line_and_a_suggestion() {
    let project = Project::default();
    project.file("é.scenario.toml", "[[step]]\nrun = 'true'\n\tstdot = 'ü'\n");
    let expected = "\
error: unknown key `stdot`
 --> é.scenario.toml:3:2
  |
3 |  stdot = 'ü'
  |  ^^^^^
  |
  = help: did you mean `stdout`?
";
    assert_eq!(project.backlot(&["check"]).exits(2).stderr, expected);
}

#[test]
fn every_bad_file_is_reported_and_a_shared_one_once() {
    let project = Project::default();
    project.file("common.toml", "timeot = '1s'").file("c.scenario.toml", "tagz = []");
    for name in ["a.scenario.toml", "b.scenario.toml"] {
        project.file(name, "use = ['common.toml']\n[[step]]\nrun = 'true'");
    }
    let outcome = project.backlot(&["check"]);
    outcome.exits(2).says("--> common.toml:1:1").says("--> c.scenario.toml:1:1");
    assert_eq!(outcome.stderr.matches("error:").count(), 2, "{outcome}");
}

#[test]
fn control_codes_in_a_file_do_not_reach_the_terminal() {
    let project = Project::default().env("CLICOLOR_FORCE", "1");
    let outcome =
        project.file("a.scenario.toml", r#""\u001b]0;title\u0007" = 1"#).backlot(&["check"]);
    assert!(!outcome.exits(2).stderr.contains(['\u{7}']), "{outcome}");
}

#[test]
fn sizes_are_bounded() {
    let project = Project::default();
    let check = |text: String| project.file("a.scenario.toml", text).backlot(&["check"]);
    let axis = format!("{:?}", (0..50).collect::<Vec<_>>());
    check(format!("matrix = {{ a = {axis}, b = {axis}, c = {axis} }}"))
        .exits(2)
        .says("100000 combinations");
    check(format!("a = {}{}", "[".repeat(70), "]".repeat(70))).exits(2).says("nest 64 deep");
    check(format!("a = {}", "[".repeat(100_000))).exits(2).says("not valid TOML");
    let (value, uses) = ("x".repeat(1 << 20), "${{ matrix.a }}".repeat(65));
    check(format!("matrix.a = ['{value}']\nfiles.a = '{uses}'")).exits(2).says("64 MiB");

    let huge = fs::File::create(project.path("a.scenario.toml")).unwrap();
    huge.set_len(1 << 40).unwrap();
    project.backlot(&["check"]).exits(2).says("larger than 16 MiB");
}
