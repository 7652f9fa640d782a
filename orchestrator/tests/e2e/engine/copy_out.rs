//! `exec --copy-out`.

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};

use crate::support::{Outcome, Project, each_user};

fn exec(project: &Project, options: &str, script: &str) -> Outcome {
    let options: Vec<_> = options.split(' ').collect();
    project.backlot(&[&["exec"], &options[..], &["--", "sh", "-c", script]].concat())
}

fn read(project: &Project, path: &str) -> String {
    fs::read_to_string(project.path(path)).unwrap_or_else(|_| "absent".into())
}

#[test]
fn only_what_matches_and_changed_comes_back_also_after_a_failure() {
    each_user(|project| {
        project.file("old.xml", "old").file("same.xml", "same").file("gone.xml", "gone");
        let inode = || fs::metadata(project.path("same.xml")).unwrap().ino();
        let before = inode();
        let script = "printf new > old.xml; rm gone.xml; mkdir -p cov/a sub/deep; printf c > cov/a/b
            printf x > sub/no.xml; printf l > sub/deep/a.log; printf n > note; chmod +x cov/a/b; exit 7";
        exec(&project, "--copy-out *.xml --copy-out ./cov/ --copy-out **/*.log", script).exits(7);
        let paths = ["old.xml", "gone.xml", "cov/a/b", "sub/deep/a.log", "sub/no.xml", "note"];
        assert_eq!(
            paths.map(|path| read(&project, path)),
            ["new", "gone", "c", "l", "absent", "absent"]
        );
        assert_eq!(inode(), before);
        assert_ne!(fs::metadata(project.path("cov/a/b")).unwrap().mode() & 0o100, 0);
    });
}

#[test]
fn a_timeout_still_copies_and_keys_are_masked() {
    let project = Project::default();
    let options = "--credential TOKEN --timeout 2s --copy-out log";
    exec(&project, options, "echo \"key $TOKEN\" > log; exec sleep 60").says("ran out of time");
    let log = read(&project, "log");
    assert!(log.starts_with("key ") && log.contains("TOKEN") && !log.contains("blt_"), "{log}");
}

#[test]
fn no_link_is_followed_on_either_side() {
    each_user(|project| {
        let elsewhere = project.home();
        fs::write(elsewhere.join("kept"), "kept").unwrap();
        symlink(&elsewhere, project.path("folder")).unwrap();
        symlink(elsewhere.join("kept"), project.path("file")).unwrap();
        let script =
            "rm folder file; mkdir folder; echo x > folder/new; echo x > file; printf y > fine
            mkdir /tmp/t; echo x > /tmp/t/f; ln -s /tmp/t inner; ln -s /tmp/t/f link; mkfifo pipe";
        exec(&project, "--copy-out ** --copy-out inner/f", script)
            .exits(3)
            .says("cannot copy out folder/new: folder is a link")
            .says("cannot copy out file: file is a link");
        assert_eq!(read(&project, "fine"), "y");
        assert_eq!(read(&project, "file"), "kept");
        assert!(!elsewhere.join("new").exists());
        for name in ["inner", "link", "pipe"] {
            assert!(project.path(name).symlink_metadata().is_err(), "{name}");
        }
    });
}

#[test]
fn a_file_over_the_limit_is_named() {
    let project = Project::default();
    exec(&project, "--copy-out *", "truncate -s 65M big; printf s > small")
        .exits(3)
        .says("cannot copy out big")
        .says("64 MiB");
    assert_eq!([read(&project, "big"), read(&project, "small")], ["absent", "s"]);
}

#[test]
fn a_glob_that_leaves_the_folder_is_refused() {
    let project = Project::default();
    for glob in ["../x", "a/../../x", "/tmp/x"] {
        exec(&project, &format!("--copy-out {glob}"), "true").exits(2).says("within the current");
    }
    exec(&project, "--copy-out a[", "true").exits(2);
}
