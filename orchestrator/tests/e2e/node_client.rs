//! `clients/node`, as its npm tarball, under real vitest and Node's own test runner.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use serde_json::Value;

use crate::support::{Outcome, Project, User, tool};

const CLIENT: &str = "../clients/node";

/// Around a stub, because compressing a debug build is slow. `BACKLOT_BIN` overrides it.
fn tarball() -> &'static Path {
    static PATH: OnceLock<PathBuf> = OnceLock::new();
    PATH.get_or_init(|| {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("npm");
        let stub = Project::default();
        stub.executable("backlot", "#!/bin/sh\necho backlot 1.2.3");
        let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("../ci/package-npm");
        let output = Command::new(script).arg(stub.path("backlot")).arg(&folder).output();
        Outcome::new(output.unwrap(), None).passes();
        folder.join("backlot-1.2.3.tgz")
    })
}

/// A project that holds a folder of the client's, with the tarball and its peers installed.
fn project_as(user: User, suite: &str) -> Option<Project> {
    let tools = tool("node-client/pins")?.with_file_name("");
    let project = Project::of(user).on_path(tools.join("bin"));
    project
        .file("package.json", r#"{ "type": "module" }"#)
        .copy_in(&format!("{CLIENT}/tests/config.ts"), "vitest.config.ts")
        .copy_in(&format!("{CLIENT}/{suite}"), "")
        .file("node_modules/backlot/package.json", "");
    let mut unpack = Command::new("tar");
    unpack.args(["--strip-components=1", "--no-same-owner", "-xzf"]).arg(tarball());
    assert!(unpack.current_dir(project.path("node_modules/backlot")).status().unwrap().success());
    for package in ["vitest", "@vitest", "ai", "@ai-sdk", "@redis", "zod"] {
        let link = project.path("node_modules").join(package);
        symlink(tools.join("node_modules").join(package), link).unwrap();
    }
    let binary = project.binary();
    Some(project.env("BACKLOT_BIN", binary).env("NO_COLOR", "1"))
}

fn project(suite: &str) -> Option<Project> {
    project_as(User::Current, suite)
}

fn node(project: &Project, args: &[&str]) -> Outcome {
    Outcome::new(project.program("node").args(args).output().unwrap(), None)
}

fn vitest(project: &Project, args: &str) -> Outcome {
    let start = ["node_modules/vitest/vitest.mjs", "--reporter=default", "--reporter=json"];
    let args: Vec<_> = args.split_whitespace().collect();
    node(project, &[&start[..], &["--outputFile.json=report.json"], &args].concat())
}

struct Test {
    title: String,
    status: String,
    failures: String,
}

/// From vitest's own report, which has been copied out.
fn tests(project: &Project) -> Vec<Test> {
    let report: Value =
        serde_json::from_slice(&fs::read(project.path("report.json")).unwrap()).unwrap();
    let files = report["testResults"].as_array().unwrap().iter();
    let tests = files.flat_map(|file| file["assertionResults"].as_array().unwrap());
    tests
        .map(|test| Test {
            title: test["title"].as_str().unwrap().into(),
            status: test["status"].as_str().unwrap().into(),
            failures: test["failureMessages"].to_string(),
        })
        .collect()
}

#[test]
fn only_the_tests_that_misbehave_fail_also_in_parallel() {
    for (user, args) in
        [(User::Current, "--maxWorkers=1 --no-isolate"), (User::Ordinary, "--maxWorkers=2")]
    {
        let Some(project) = project_as(user, "tests/unaware") else { return };
        let outcome = vitest(&project, args);
        outcome.exits(1).says("3 failed | 197 passed");
        let tests = tests(&project);
        for (title, kind) in [
            ("leaks a process", "process-leak"),
            ("logs its key", "credential-leak"),
            ("calls home", "egress"),
        ] {
            outcome.says(&format!("{title}\nFailed: {kind}"));
            let test = tests.iter().find(|test| test.title == title).unwrap();
            assert!(test.failures.contains(kind), "{title}: {outcome}");
        }
        assert!(!project.path("note-1.txt").exists());
        let summary = fs::read_to_string(project.path("results/summary.json")).unwrap();
        assert!(summary.contains("first.test.ts > leaks a process"), "{summary}");
    }
}

#[test]
fn each_test_and_group_has_its_own_verdict() {
    let Some(project) = project("tests/scopes") else { return };
    let outcome = vitest(&project, "");
    outcome.exits(1).says("Failed Suites 1").says("FAIL  fixtures.test.ts > an untidy group");
    let tests = tests(&project);
    assert_eq!(tests.len(), 25, "{outcome}");
    for Test { title, status, failures } in tests {
        let parts: Vec<_> = title.split(": ").collect();
        assert_eq!(status, parts[0], "{title}: {outcome}");
        assert!(status != "failed" || failures.contains(parts[1]), "{title}: {failures}");
    }
}

#[test]
fn skips_and_pins_fail_nothing() {
    let Some(project) = project("tests/scopes") else { return };
    vitest(&project, "pinned").passes().says("2 skipped");
    let summary = fs::read(project.path("results/summary.json")).unwrap();
    let totals = &serde_json::from_slice::<Value>(&summary).unwrap()["totals"];
    assert_eq!([&totals["failed"], &totals["known"]], [0, 1], "{totals}");
}

#[test]
fn the_ai_sdk_example_passes_and_its_reports_come_out() {
    let Some(project) = project("examples/ai-sdk") else { return };
    vitest(&project, "--coverage --reporter=junit --outputFile.junit=out/junit.xml")
        .passes()
        .says("5 passed");
    let read = |path| fs::read_to_string(project.path(path)).unwrap();
    assert!(read("out/junit.xml").contains("a 429 is retried"));
    let source = project.path("assistant.ts");
    assert!(read("coverage/coverage-final.json").contains(source.to_str().unwrap()));
}

#[test]
fn a_new_snapshot_is_kept() {
    let Some(project) = project("tests/unaware") else { return };
    let test =
        "import { expect, test } from 'vitest'; test('a', () => expect('kept').toMatchSnapshot());";
    vitest(project.file("deep/snap.test.ts", test), "snap").passes();
    let snapshot = fs::read_to_string(project.path("deep/__snapshots__/snap.test.ts.snap"));
    assert!(snapshot.unwrap().contains("kept"));
}

#[test]
fn what_cannot_be_audited_is_refused() {
    let Some(project) = project("tests/unaware") else { return };
    vitest(&project, "--pool=threads").exits(1).says(r#"needs pool: "forks""#);
    vitest(&project, "--watch").exits(1).says("cannot watch");
    vitest(&project, "--outputFile.junit=../junit.xml").exits(1).says("would be lost");
    let config = |rest: &str| {
        let text =
            format!("import {{ backlot }} from 'backlot/vitest/config'; export default {rest}");
        project.file("vitest.config.ts", text)
    };
    vitest(config("{ plugins: [backlot({ servce: {} })] }"), "").exits(2).says("servce");
    let apart = "{ plugins: [backlot()], test: { projects: [{ extends: false }] } }";
    vitest(config(apart), "").exits(1).says("no project has backlot's plug-in");
}

#[test]
fn a_sandbox_is_driven_under_another_runner() {
    let Some(project) = project("tests/sandbox") else { return };
    node(&project, &["--test-reporter=tap", "sandbox.test.ts"])
        .passes()
        .says("# fail 0")
        .says("ok 7");
}
