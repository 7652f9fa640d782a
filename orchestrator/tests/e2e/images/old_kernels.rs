//! What stands in for overlays before Linux 6.6. `ci/test-old-kernel` runs these on such a kernel.

use std::fs::File;

use super::{prints, roots, sh};
use crate::carriers::suite::make_large;
use crate::support::{Project, User, each_user};

const MOUNT: &str = "mounts = [{ from = 'app', to = '/workspace' }]";

/// Does to the folders `a`, `b` and `c` all that needs an opaque folder in an overlay.
const RESHAPE: &str = "set -e; rm -rf a; mkdir a; ls -A a; mv b moved; mkdir b; cat moved/deep/file
    mkdir new; echo new >new/file; rm -r c/deep; mv new c/deep; cat c/deep/file; ls -A b";

/// The file system that this kernel shows a large mount as, in the words of `/proc/mounts`.
pub fn kind_of_a_large_mount() -> &'static str {
    let on_tmpfs = tempfile::tempfile_in("/dev/shm").unwrap();
    let marked = rustix::fs::fsetxattr(on_tmpfs, "user.mark", b"", rustix::fs::XattrFlags::empty());
    if marked.is_ok() { "overlay" } else { "tmpfs" }
}

fn as_on_the_oldest_kernel(project: Project) -> Project {
    project.env("BACKLOT_TEST_OLDEST_KERNEL", "1")
}

fn reshapes_a_mount_and_an_image(project: &Project) {
    if !roots::have_tools() {
        return;
    }
    roots::one_static_program(project);
    for folder in ["app/a", "app/b", "app/c", "root/srv/a", "root/srv/b", "root/srv/c"] {
        project.file(format!("{folder}/deep/file"), "old\n");
    }
    project.file("app/b/.env", "");
    make_large(project, "app");
    sh(project, "chmod 700 app root app/b root/srv/b");
    let script = format!("{RESHAPE}; ls -A moved; cd /srv; {RESHAPE}");
    let sandbox = format!("image = 'dir:root'\n{MOUNT}");
    prints(project, &sandbox, &script, "old\nnew\ndeep\nold\nnew\n");
    assert_eq!(sh(project, "cat app/a/deep/file root/srv/c/deep/file"), "old\nold");
}

#[test]
fn on_this_kernel_folders_can_be_removed_made_again_and_moved() {
    each_user(|project| reshapes_a_mount_and_an_image(&project));
}

#[test]
fn on_the_oldest_kernel_folders_can_be_removed_made_again_and_moved() {
    each_user(|project| reshapes_a_mount_and_an_image(&as_on_the_oldest_kernel(project)));
}

#[test]
fn a_copy_keeps_modes_times_and_links_and_leaves_the_disk_free() {
    each_user(|project| {
        let project = as_on_the_oldest_kernel(project);
        project.file("app/src/main", "text\n").file("outside", "not shown");
        make_large(&project, "app");
        sh(
            &project,
            "cd app; chmod 640 src/main; ln src/main twin; ln -s $PWD/../outside link
             touch -d @1000 src/main src; chmod 750 src",
        );
        let script = "stat -c '%a %Y %h %U' src twin; stat -f -c %T .; cat link 2>/dev/null || echo dangling
            head -c 8M /dev/zero >fits && echo fits; head -c 3M /dev/zero >more || echo full; rm more";
        let expected = "750 1000 2 user\n640 1000 2 user\ntmpfs\ndangling\nfits\nfull\n";
        prints(&project, &format!("disk = '10MiB'\n{MOUNT}"), script, expected);
    });
}

#[test]
fn a_key_in_a_copied_file_is_found_though_its_size_and_times_are_unchanged() {
    let project = as_on_the_oldest_kernel(Project::default());
    project.file("app/cache", [b' '; 4096]).file(
        "app/store.py",
        "import mmap, os\n\
         key, mapped = os.environb[b'KEY'], mmap.mmap(os.open('cache', os.O_RDWR), 0)\n\
         assert mapped[0] == 32\n\
         mapped[:len(key)] = key",
    );
    make_large(&project, "app");
    let outcome = project.scenario(&format!(
        "[sandbox]\n{MOUNT}\n[credential.key]\nenv = 'KEY'\n[[step]]\nrun = ['python3', 'store.py']"
    ));
    outcome.fails_with(&["credential-leak"]).says("/workspace/cache");
}

#[test]
fn a_copied_file_that_no_step_changed_is_not_searched() {
    let project = as_on_the_oldest_kernel(Project::default());
    make_large(&project, "app");
    sh(&project, "cd app; echo >deep; for _ in $(seq 40); do gzip -n deep; mv deep.gz deep; done");
    let run = |script| {
        project.scenario(&format!(
            "[sandbox]\n{MOUNT}\n[credential.key]\nenv = 'KEY'\n[[step]]\nrun = '{script}'"
        ))
    };
    run("cksum deep").passes();
    run("cp deep written").fails_with(&["limit"]);
}

#[test]
fn a_program_is_read_only_and_is_copied_only_if_root_alone_may_read_it() {
    let project = as_on_the_oldest_kernel(Project::default());
    project.executable(
        "node_modules/tool/run",
        "#!/bin/sh\ncd ${0%/*}; stat -f -c %T .; cat data; touch new 2>&1 | grep -o Read-only",
    );
    project.file("node_modules/tool/data", "data\n");
    let sandbox = "programs = ['./node_modules/tool/run']";
    let run = project.path("node_modules/tool/run").display().to_string();
    prints(&project, sandbox, &run, "overlayfs\ndata\nRead-only\n");
    sh(&project, "chmod 600 node_modules/tool/data");
    let kind = if rustix::process::geteuid().is_root() { "tmpfs" } else { "overlayfs" };
    prints(&project, sandbox, &run, &format!("{kind}\ndata\nRead-only\n"));
}

#[test]
fn a_folder_too_large_to_copy_is_named_with_the_remedy() {
    each_user(|project| {
        let project = as_on_the_oldest_kernel(project);
        project.file("app/huge", "");
        File::create(project.path("app/huge")).unwrap().set_len(100 << 30).unwrap();
        let step = "[[step]]\nrun = 'test -e huge'";
        let outcome = project.scenario(&format!("[sandbox]\n{MOUNT}\n{step}"));
        outcome.says("/workspace").says("too large").says("raise `disk`");
        let is_root = project.user == User::Current && rustix::process::geteuid().is_root();
        outcome.exits(if is_root { 3 } else { 0 });

        let without = "mounts = [{ from = 'app', to = '.', exclude = ['huge'] }]";
        make_large(&project, "app");
        prints(&project, without, "stat -f -c %T .; ls", "tmpfs\nballast\n");
    });
}
