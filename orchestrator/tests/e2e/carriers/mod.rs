//! The back ends against real engines, and partitions.

#[cfg(feature = "docker")]
mod docker;
#[cfg(any(feature = "docker", feature = "kubernetes"))]
mod engine;
#[cfg(feature = "kubernetes")]
mod kubernetes;
#[cfg_attr(not(any(feature = "docker", feature = "kubernetes")), allow(dead_code))]
mod midway;
mod partitions;
pub mod suite;
mod vm;

use std::process::Command;

use crate::support::each_user;

#[test]
fn the_suite_runs_natively() {
    each_user(|project| drop(suite::ends_as_expected(&project, "", &[])));
}

/// The stdout of a command that has to succeed.
#[track_caller]
pub fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}
