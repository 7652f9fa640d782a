//! Storage faults and the file layer.

mod actions;
mod fidelity;
mod full;
mod lifetime;
mod power;
mod watching;

use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use rustix::fs::{CWD, FileType, Mode};
use rustix::mount::{MountPropagationFlags, mount_bind, mount_change};

use crate::support::{Project, each_user, missing};

/// Runs `test` as each user, with a `/dev/fuse` that the user can open.
pub fn with_fuse(test: impl Fn(Project) + Sync) {
    if rustix::process::geteuid().is_root() && Path::new("/dev/fuse").exists() {
        with_fuse_mode(0o666, || each_user(&test));
    } else if File::options().write(true).open("/dev/fuse").is_ok() {
        each_user(test);
    } else {
        missing("/dev/fuse cannot be opened");
    }
}

/// For tests that take long, or in which the user makes no difference.
pub fn with_fuse_once(test: impl Fn(Project) + Sync) {
    with_fuse(|project| {
        if project.user.id().is_some() || !rustix::process::geteuid().is_root() {
            test(project);
        }
    });
}

/// Runs `test` as an ordinary user who cannot open `/dev/fuse`.
pub fn without_fuse(test: impl Fn(Project) + Sync) {
    let run = || test(Project::of(crate::support::User::Ordinary));
    if rustix::process::geteuid().is_root() && Path::new("/dev/fuse").exists() {
        with_fuse_mode(0o600, run);
    } else if File::options().write(true).open("/dev/fuse").is_err() {
        run();
    } else {
        missing("hiding /dev/fuse takes root");
    }
}

/// Gives one thread, and what it starts, a mount namespace in which `/dev/fuse` is a node of the
/// test's own. The machine's node is left as it is.
fn with_fuse_mode(mode: u32, test: impl FnOnce() + Send) {
    let in_own_namespace = || {
        nix::sched::unshare(nix::sched::CloneFlags::CLONE_NEWNS).unwrap();
        mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC).unwrap();
        let folder = tempfile::tempdir().unwrap();
        // The usual folder for temporary files may be mounted `nodev`.
        rustix::mount::mount(
            "tmpfs",
            folder.path(),
            "tmpfs",
            rustix::mount::MountFlags::empty(),
            None,
        )
        .unwrap();
        let node = folder.path().join("fuse");
        let device = fs::metadata("/dev/fuse").unwrap().rdev();
        rustix::fs::mknodat(CWD, &node, FileType::CharacterDevice, Mode::empty(), device).unwrap();
        fs::set_permissions(&node, fs::Permissions::from_mode(mode)).unwrap();
        mount_bind(&node, "/dev/fuse").unwrap();
        rustix::mount::unmount(folder.path(), rustix::mount::UnmountFlags::DETACH).unwrap();
        test();
    };
    if let Err(panic) = std::thread::scope(|scope| scope.spawn(in_own_namespace).join()) {
        std::panic::resume_unwind(panic);
    }
}

#[test]
fn each_example_shows_its_bug_and_passes_once_mended() {
    with_fuse(|project| {
        let outcome = project.examples("storage");
        outcome.passes();
        assert_eq!(outcome.scenarios().len(), 6, "{outcome}");
        for scenario in outcome.scenarios() {
            let has_bug = scenario["name"].as_str().unwrap().ends_with(".bug");
            assert_eq!(scenario["status"], if has_bug { "known" } else { "passed" }, "{outcome}");
        }
    });
}

#[test]
pub fn without_fuse_only_the_scenarios_that_need_it_are_not_run() {
    without_fuse(|project| {
        let outcome = project.examples("storage");
        outcome.exits(4).says("sudo chmod 666 /dev/fuse");
        for scenario in outcome.scenarios() {
            let name = scenario["name"].as_str().unwrap();
            let expected = match name {
                _ if name.contains("power-loss") => "not_run",
                _ if name.ends_with(".bug") => "known",
                _ => "passed",
            };
            assert_eq!(scenario["status"], expected, "{name}: {outcome}");
        }
    });
}
