//! One suite that must end the same way on every back end and in every image.

use std::fs::{self, File};

use crate::support::{Outcome, Project};

/// Each scenario with its status, and then each of its findings.
const EXPECTED: [&str; 7] = [
    "suite/clock passed",
    "suite/leaky failed",
    "suite/leaky: credential-leak /workspace/key.txt",
    "suite/leaky: credential-leak telemetry.example.com",
    "suite/leaky: egress telemetry.example.com",
    "suite/leaky: process-leak sleep 600",
    "suite/sound passed",
];

/// Writes the suite with `sandbox` as its `[sandbox]` keys, runs it, and checks the outcome.
#[track_caller]
pub fn ends_as_expected(project: &Project, sandbox: &str, args: &[&str]) -> Outcome {
    project
        .file("suite/root.toml", format!("[sandbox]\n{sandbox}"))
        .file("suite/sound.scenario.toml", include_str!("suite/sound.scenario.toml"))
        .file("suite/leaky.scenario.toml", include_str!("suite/leaky.scenario.toml"))
        .file("suite/clock.scenario.toml", include_str!("suite/clock.scenario.toml"))
        .file("suite/api.json", include_str!("suite/api.json"))
        .file("suite/large/kept", "original\n")
        .file("suite/large/.env", "TOKEN=private\n");
    make_large(project, "suite/large");

    // A host may keep FUSE from ordinary users. A carrier always has it.
    let mut open_fuse = project.program("sh");
    let has_fuse = !args.is_empty()
        || open_fuse.args(["-c", ": <>/dev/fuse"]).output().unwrap().status.success();
    let action = if has_fuse { "'errno'\nop = 'write'\nerrno = 'ENOSPC'" } else { "'full'" };
    project
        .file("suite/disk.toml", format!("[fault.disk]\nfile = '~/state/**'\naction = {action}"));

    let outcome = project.run(&[&["suite", "-j2"], args].concat());
    let mut lines = Vec::new();
    for scenario in outcome.scenarios() {
        let text = |value: &serde_json::Value| value.as_str().unwrap().to_owned();
        let name = text(&scenario["name"]);
        lines.push(format!("{name} {}", text(&scenario["status"])));
        for finding in scenario["findings"].as_array().unwrap() {
            lines.push(format!("{name}: {} {}", text(&finding["kind"]), text(&finding["subject"])));
        }
    }
    lines.sort();
    assert_eq!(lines, EXPECTED, "{outcome}");
    assert_eq!(fs::read_to_string(project.path("suite/large/kept")).unwrap(), "original\n");
    outcome.exits(1);
    outcome
}

#[track_caller]
pub fn a_sweep_finds_the_defect(project: &Project, args: &[&str]) {
    project.file(
        "careless.scenario.toml",
        "step = [{ run = 'echo new >file; true' }, { file = 'file', content = 'new' }]",
    );
    let sweep = ["sweep", "careless.scenario.toml", "--fault=eio"];
    project.backlot(&[&sweep, args].concat()).exits(1).says("SILENT");
}

/// Adds a sparse file, `ballast`, so that a mount of the folder is an overlay and not a copy.
pub fn make_large(project: &Project, folder: &str) {
    let ballast = format!("{folder}/ballast");
    project.file(&ballast, "");
    File::create(project.path(ballast)).unwrap().set_len(9 << 20).unwrap();
}
