//! `backlot doctor` on this machine, and on one that is made to lack something.

use std::fs;

use super::manual::repository;
use crate::support::{Outcome, Project, User, each_user};

#[test]
fn it_tries_each_operation() {
    each_user(|project| {
        let outcome = project.backlot(&["doctor"]);
        outcome.passes().says("backlot works here");
        for what in [
            "a sandbox boots",
            "short-lived processes",
            "a client reaches",
            "a stand-in",
            "a program can start",
        ] {
            outcome.says(&format!("ok    {what}"));
        }
        let has_fuse = project
            .program("sh")
            .args(["-c", "exec 3<>/dev/fuse"])
            .output()
            .unwrap()
            .status
            .success();
        outcome.says(if has_fuse { "ok    a storage fault" } else { "no    a storage fault" });
    });
}

#[test]
fn it_prints_the_fix_where_user_namespaces_are_off() {
    let project = Project::of(User::Ordinary);
    // The setting belongs to the test's own user namespace, not to the machine.
    let script = "echo 1 > /proc/sys/user/max_user_namespaces && exec unshare --map-user=1000 --map-group=1000 \"$0\" doctor";
    let mut command = project.program("unshare");
    command.args(["--map-root-user", "sh", "-c", script]).arg(project.binary());
    let outcome = Outcome::new(command.output().unwrap(), None);
    outcome.exits(3).says("FAIL  a sandbox boots").says("max_user_namespaces");

    let script = "echo 0 > /proc/sys/user/max_user_namespaces && exec \"$0\" doctor";
    let mut command = project.program("unshare");
    command.args(["--map-root-user", "sh", "-c", script]).arg(project.binary());
    let outcome = Outcome::new(command.output().unwrap(), None);
    outcome.exits(3).says("sudo sysctl user.max_user_namespaces=");
}

#[test]
fn the_shipped_apparmor_profile_is_the_printed_one() {
    let project = Project::default();
    let executable = project.binary().canonicalize().unwrap();
    let shipped = fs::read_to_string(repository().join("ci/apparmor/backlot")).unwrap();
    let expected = shipped.replace("/usr/{,local/}bin/backlot", executable.to_str().unwrap());
    assert_eq!(project.backlot(&["doctor", "--apparmor-profile"]).passes().stdout, expected);
}
