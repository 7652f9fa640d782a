use crate::support::{Outcome, Project};

fn names(outcome: &Outcome) -> Vec<String> {
    let mut names: Vec<_> =
        outcome.scenarios().iter().map(|scenario| scenario["name"].to_string()).collect();
    names.sort();
    names
}

fn merge(project: &Project, parts: &[Outcome], name: &str) -> Outcome {
    let (mut command, out) = (project.command(), project.path(name));
    command.arg("merge").arg("--out").arg(&out).args(parts.iter().flat_map(|part| &part.out));
    Outcome::new(command.output().unwrap(), Some(out))
}

#[test]
fn merged_partitions_are_the_whole_run() {
    let project = Project::default();
    let scenario =
        "[matrix]\nn = [1, 2, 3, 4, 5, 6, 7, 8, 9]\n[[step]]\nrun = 'test ${{ matrix.n }} != 5'";
    let whole = project.scenario(scenario);
    let parts = ["1/3", "2/3", "3/3"].map(|partition| project.run(&["--partition", partition]));
    assert!(parts.iter().all(|part| names(part).len() < 9));

    let merged = merge(&project, &parts, "all");
    assert_eq!(names(merged.fails_with(&["step"])), names(&whole));
    merge(&project, &parts[..2], "some").exits(2).says("3/3 is missing");
    project.run(&["--partition", "4/3"]).exits(2).says("M from 1 to N");
}

#[test]
fn a_partition_may_be_empty() {
    let project = Project::default();
    project.file("only.scenario.toml", "[[step]]\nrun = 'true'");
    let parts = ["1/2", "2/2"].map(|partition| project.run(&["--partition", partition]));
    assert_eq!(parts.each_ref().map(|part| part.code), [Some(0); 2]);
    assert_eq!(merge(&project, &parts, "all").passes().scenario()["name"], "only");
}
