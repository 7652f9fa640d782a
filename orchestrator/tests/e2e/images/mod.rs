//! What a root file system holds: the host image, programs, mounts, and images from elsewhere.

mod cache;
mod host;
mod mounts;
pub mod old_kernels;
mod programs;
#[cfg(feature = "registry")]
mod registry;
pub mod roots;
mod sources;

use crate::support::{Outcome, Project};

/// Runs `script` as the one step of a scenario with these `[sandbox]` keys. It must succeed and
/// print exactly `expected`.
#[track_caller]
fn prints(project: &Project, sandbox: &str, script: &str, expected: &str) -> Outcome {
    let [script, expected] = [script, expected].map(toml::Value::from);
    let outcome = project.scenario(&format!(
        "[sandbox]\n{sandbox}\n[[step]]\nrun = {script}\nstdout = {{ equals = {expected} }}"
    ));
    outcome.passes();
    outcome
}

/// Runs a script outside, as the project's user, to set something up.
#[track_caller]
fn sh(project: &Project, script: &str) -> String {
    crate::carriers::output_of(project.program("sh").args(["-ec", script]))
}
