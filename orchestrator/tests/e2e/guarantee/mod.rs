//! The promises of `docs/security.md`, against the real kernel.
//!
//! Each attempt to get out aims at a file, process or listener that the test itself has set up.

mod confinement;
mod hogs;
mod leaks;
mod lifetime;

use std::fs;
use std::time::{Duration, Instant};

use crate::support::{Outcome, Project};

/// Runs a folder of examples: each buggy program must show its bug, and each mended one pass.
#[track_caller]
pub fn assert_pairs(project: &Project, folder: &str, pairs: usize) {
    let has_fuse = project.program("test").args(["-w", "/dev/fuse"]).status().unwrap().success();
    let outcome = project.copy_examples().run(&["--allow-not-run", &format!("scenarios/{folder}")]);
    assert_eq!(outcome.passes().scenarios().len(), 2 * pairs);
    for scenario in outcome.scenarios() {
        let expected = match scenario["name"].as_str().unwrap() {
            name if name.contains("key-file") && !has_fuse => "not_run",
            name if name.ends_with("buggy") => "known",
            _ => "passed",
        };
        assert_eq!(scenario["status"], expected, "{outcome}");
    }
}

/// Runs a Python script as the only step, with `sandbox` as more keys of that table.
fn python(project: &Project, sandbox: &str, script: &str) -> Outcome {
    project.file("main.py", script).scenario(&format!(
        r#"files."main.py".from = "main.py"
        step = [{{ run = ["python3", "main.py"] }}]

        [sandbox]
        {sandbox}"#
    ))
}

/// A number of seconds to `sleep` that no other process on the machine has in its arguments.
fn unique_duration() -> String {
    format!("600.{}", fastrand::u64(..))
}

/// The host's id of the process `sleep DURATION`.
fn sleeper(duration: &str) -> Option<u32> {
    let wanted = format!("sleep\0{duration}\0");
    let mut pids = fs::read_dir("/proc")
        .unwrap()
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    pids.find(|pid| {
        fs::read(format!("/proc/{pid}/cmdline")).is_ok_and(|argv| argv == wanted.as_bytes())
    })
}

/// Polls for what the kernel gives no notice of.
#[track_caller]
fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(120);
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}
