use std::fs;
use std::process::Stdio;

use super::{prints, roots, sh};
use crate::support::{Project, User};

const IMAGE: &str = "image = 'oci:layout'";

#[test]
fn images_are_listed_replaced_when_they_change_and_pruned() {
    if !roots::have_tools() {
        return;
    }
    let project = Project::of(User::Ordinary);
    let root = roots::one_static_program(&project);
    root.publish("oci:layout:a");
    prints(&project, IMAGE, "ls /bin", "sh\n").says("unpacking");
    assert!(!prints(&project, IMAGE, "ls /bin", "sh\n").stderr.contains("unpacking"));

    sh(&project, "mkdir -m 500 root/bin/new");
    root.publish("oci:layout:a");
    prints(&project, IMAGE, "ls /bin", "new\nsh\n");
    let count = || project.backlot(&["image", "list"]).passes().stdout.lines().count() - 1;
    project.backlot(&["image", "prune", "--keep-days", "1"]).passes();
    assert_eq!(count(), 2);
    project.backlot(&["image", "prune"]).passes().says("layout");
    assert_eq!(count(), 0);
    assert_eq!(sh(&project, "find ~/.cache -type f -size +0"), "");
}

#[test]
fn a_kill_in_mid_unpack_and_concurrent_runs_leave_one_whole_image() {
    let project = Project::default();
    let Some(root) = roots::debian(&project).filter(|_| roots::have_tools()) else {
        return;
    };
    root.publish("--dest-oci-accept-uncompressed-layers oci:layout:a");

    let mut victim = project
        .command()
        .args(["image", "pull", "oci:layout"])
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    let partial = project.home().join(".cache/backlot/v1/partial");
    let has_begun = || {
        fs::read_dir(&partial)
            .into_iter()
            .flatten()
            .any(|entry| entry.unwrap().path().join("rootfs/bin").exists())
    };
    while !has_begun() {
        assert!(victim.try_wait().unwrap().is_none(), "it ended before it could be killed");
        std::thread::yield_now();
    }
    victim.kill().unwrap();
    victim.wait().unwrap();
    assert!(has_begun());

    let scenario = format!(
        "[sandbox]\n{IMAGE}\n[[step]]\nrun = 'curl --version && test -d /var/tmp && test -d /var/spool'"
    );
    project.file("a.scenario.toml", scenario);
    let start = |_| {
        project.command().arg("run").stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap()
    };
    let runs = [0; 3].map(start).map(|run| run.wait_with_output().unwrap());
    assert!(runs.iter().all(|run| run.status.success()), "{runs:?}");
    let unpacked =
        runs.iter().filter(|run| String::from_utf8_lossy(&run.stderr).contains("unpacking"));
    assert_eq!(unpacked.count(), 1);
    assert!(!has_begun());
}
