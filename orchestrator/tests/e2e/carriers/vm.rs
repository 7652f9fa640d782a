use std::fs;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::Signal;

use super::midway::{Midway, exit_of};
use super::suite;
use crate::support::{Project, User, only_child_of, tool};

const VM: [&str; 2] = ["--backend", "vm"];

/// A project of an ordinary user whose QEMU and kernel are the unpacked packages.
fn project() -> Option<Project> {
    let (qemu, boot) = (tool("qemu/usr")?, tool("kernel/boot")?);
    let mut files = fs::read_dir(boot).unwrap().map(|entry| entry.unwrap().path());
    let kernel = files.find(|path| path.to_string_lossy().contains("vmlinuz")).unwrap();
    let project = Project::of(User::Ordinary).env("BACKLOT_VM_KERNEL", kernel);
    let launcher = concat!(env!("CARGO_MANIFEST_DIR"), "/../ci/engines/qemu");
    project.file("qemu", "");
    // By another process, so that no child of a sibling test holds the file open for writing.
    super::output_of(std::process::Command::new("install").arg(launcher).arg(project.path("qemu")));
    let tools = qemu.ancestors().nth(2).unwrap().to_owned();
    Some(project.env("BACKLOT_QEMU", "./qemu").env("BACKLOT_TEST_TOOLS", tools))
}

#[test]
fn qemu_carries_the_suite_with_limits() {
    let Some(project) = project() else { return };
    suite::ends_as_expected(&project, "memory = '256MiB'\npids = 100", &VM);
}

#[test]
fn qemu_carries_a_sweep() {
    let Some(project) = project() else { return };
    // Each run is an emulated boot, and either of the two points shows the defect.
    suite::a_sweep_finds_the_defect(&project, &[VM.as_slice(), &["--max-runs=1"]].concat());
}

#[test]
fn a_client_drives_a_sandbox_in_qemu() {
    let Some(project) = project() else { return };
    super::output_of(crate::protocol::check(&project, "a_carrier_is_driven").arg("vm"));
}

#[test]
fn a_killed_backlot_leaves_no_vm() {
    let Some(project) = project() else { return };
    let run = Midway::endless(&project, &VM);
    let qemu = only_child_of(&run.backlot);
    let command_line = fs::read_to_string(format!("/proc/{qemu}/cmdline")).unwrap();
    assert!(command_line.contains("\0-nic\0none\0"), "{command_line}");

    let exit = exit_of(qemu);
    run.signal(Signal::KILL);
    let promised = Timespec { tv_sec: 10, tv_nsec: 0 };
    assert_eq!(poll(&mut [PollFd::new(&exit, PollFlags::IN)], Some(&promised)), Ok(1));
}

#[test]
fn a_missing_emulator_or_kernel_is_exit_3_with_the_remedy() {
    let Some(project) = project() else { return };
    project.file("a.scenario.toml", "[[step]]\nrun = 'true'").file("not-a-kernel", "text");
    project.run(&["--backend=vm", "--qemu=absent"]).exits(3).says("Install QEMU");
    project.run(&["--backend=vm", "--vm-kernel=absent"]).exits(3).says("--vm-kernel");
    project
        .run(&["--backend=vm", "--vm-kernel=not-a-kernel"])
        .exits(3)
        .says("did not start")
        .says("qemu");
}
