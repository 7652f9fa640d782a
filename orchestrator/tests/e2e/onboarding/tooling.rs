//! What editors, shells and CI systems are given.

use std::fs;

use serde_json::Value;

use super::manual::{files_below, pages, repository};
use crate::support::{Outcome, Project};

fn as_json(toml: &str) -> Value {
    toml::from_str(toml).unwrap()
}

#[test]
fn the_schema_accepts_every_example_and_refuses_mistakes() {
    let printed = Project::default().backlot(&["schema"]);
    let schema =
        jsonschema::validator_for(&serde_json::from_str(&printed.passes().stdout).unwrap())
            .unwrap();

    let mut files = files_below(&repository().join("scenarios"), ".scenario.toml");
    files.extend(files_below(&repository().join("orchestrator/presets"), ".toml"));
    files.extend(files_below(&repository().join("orchestrator/src/scenario"), ".toml"));
    for file in files {
        let scenario = as_json(&fs::read_to_string(&file).unwrap());
        if let Err(error) = schema.validate(&scenario) {
            panic!("{}: {}: {error}", file.display(), error.instance_path());
        }
    }
    for mistake in [
        "timeot = '1s'",
        "step = [{ run = 'a', within = '1s' }]",
        "step = [{ name = 'a' }]",
        "step = [{ run = 'a', stdout = { contain = 'a' } }]",
        "fault.a = { host = '*', action = 'rest' }",
        "sandbox.pids = 'many'",
    ] {
        assert!(!schema.is_valid(&as_json(mistake)), "{mistake}");
    }
}

#[test]
fn bash_completes_commands_and_flags() {
    let project = Project::default();
    project.file("completion", &project.backlot(&["completions", "bash"]).passes().stdout);
    let script = r#". ./completion; COMP_WORDS=(backlot run --fail); COMP_CWORD=2; _backlot backlot --fail run; echo "${COMPREPLY[@]}""#;
    let output = project.program("bash").args(["-c", script]).output().unwrap();
    assert_eq!(Outcome::new(output, None).passes().stdout, "--fail-fast\n");
}

#[test]
fn every_command_and_flag_is_in_the_manual_and_has_a_man_page() {
    let project = Project::default();
    project.backlot(&["completions", "--man", "man"]).passes();
    let manual = pages().into_iter().map(|(_, text)| text).collect::<String>();
    let flag = regex::Regex::new(r"(?m)^ +(?:-\w, )?(--[a-z-]+)").unwrap();

    let overview = project.backlot(&["--help"]).stdout;
    let listed =
        overview.split("Commands:\n").nth(1).unwrap().lines().take_while(|line| !line.is_empty());
    let mut missing = Vec::new();
    for command in listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next()) {
        if ["", "help"].contains(&command) {
            continue;
        }
        assert!(project.path(format!("man/backlot-{command}.1")).is_file(), "{command}");
        let help = project.backlot(&[command, "--help"]).stdout;
        let flags = flag.captures_iter(&help).map(|found| found[1].to_owned());
        missing.extend(
            flags.chain([format!("backlot {command}")]).filter(|word| !manual.contains(word)),
        );
    }
    assert_eq!(missing, [""; 0]);
}

#[test]
fn the_actions_script_installs_and_runs() {
    let project = Project::default();
    project.executable(
        "ci/action/action.sh",
        fs::read(repository().join("ci/action/action.sh")).unwrap(),
    );
    // The test must not load an AppArmor profile into the machine that it runs on.
    project.executable("bin/sudo", "#!/bin/sh\ncat >/dev/null");
    project.file("my tests/a.scenario.toml", "[[step]]\nrun = 'true'");
    project.file("more/b.scenario.toml", "[[step]]\nrun = 'false'");
    let (bin, home, binary) = (project.path("bin"), project.home(), project.binary());
    let project =
        project.on_path(bin).env("RUNNER_TEMP", &home).env("GITHUB_PATH", home.join("path"));
    let step = |name: &str, inputs: &[(&str, &str)]| {
        let mut command = project.program(project.path("ci/action/action.sh"));
        Outcome::new(command.arg(name).envs(inputs.iter().copied()).output().unwrap(), None)
    };

    step("install", &[("INPUT_BINARY", binary.to_str().unwrap())]).passes();
    assert_eq!(
        fs::read_to_string(home.join("path")).unwrap(),
        format!("{}/backlot/bin\n", home.display())
    );
    let run = |out, args| {
        step(
            "run",
            &[("INPUT_PATHS", "my tests\nmore\n"), ("INPUT_OUT", out), ("INPUT_ARGS", args)],
        )
    };
    run("all", "").exits(1);
    run("some", "--filter my\n-j 1").passes();
    assert!(project.path("some/summary.json").is_file());
}
