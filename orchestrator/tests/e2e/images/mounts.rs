use std::fs;
use std::os::unix::net::UnixListener;

use super::{prints, sh};
use crate::carriers::suite::make_large;
use crate::support::{Outcome, Project, each_user, missing};

const LIST: &str = "find . -mindepth 1 ! -name ballast | LC_ALL=C sort | tr '\\n' ' '";

fn mount(keys: &str) -> String {
    format!("mounts = [{{ from = 'app', to = '/workspace', {keys} }}]")
}

/// Runs `test` with `app` small enough to be copied, and again large enough for an overlay.
fn each_size(test: impl Fn(&Project)) {
    each_user(|project| {
        project.file("app/main", "original\n").executable("app/src/run", "#!/bin/sh\necho ran");
        test(&project);
        println!("as an overlay");
        make_large(&project, "app");
        test(&project);
    });
}

#[test]
fn writes_succeed_and_never_reach_the_host() {
    each_size(|project| {
        sh(
            project,
            "chmod 700 app app/src; chmod 600 app/main; touch -d @1000 app/main; ln -sf main app/link",
        );
        let script = "stat -c '%a %Y %U' main; src/run; echo new >>link; cat main; rm -r src; echo x >added; ls src 2>/dev/null || echo gone";
        prints(project, &mount(""), script, "600 1000 user\nran\noriginal\nnew\ngone\n");
        assert_eq!(fs::read_to_string(project.path("app/main")).unwrap(), "original\n");
        assert!(project.path("app/src/run").exists() && !project.path("app/added").exists());
    });
}

#[test]
fn env_files_sockets_and_excluded_paths_are_left_out() {
    each_size(|project| {
        for path in [".env", ".env.example", "src/.env.local", "src/a.log", "build/out"] {
            project.file(format!("app/{path}"), "");
        }
        sh(project, "rm -f app/fifo app/socket; mkfifo app/fifo");
        let _listener = UnixListener::bind(project.path("app/socket")).unwrap();
        prints(
            project,
            &mount("exclude = ['*.log', '/build']"),
            LIST,
            "./.env.example ./main ./src ./src/run ",
        );
        prints(
            project,
            &mount("exclude = ['!.env', 'src', 'build/']"),
            LIST,
            "./.env ./.env.example ./main ",
        );
        prints(project, "mounts = [{ from = 'app/.env', to = 'named' }]", LIST, "./named ");
    });
}

#[test]
fn a_mount_may_lie_in_another_whatever_their_order() {
    each_size(|project| {
        project.file("inner/file", "inner\n");
        let mounts = "mounts = [{ from = 'inner', to = 'src/deep' }, { from = 'app', to = '.' }]";
        prints(project, mounts, "cat src/deep/file main", "inner\noriginal\n");
    });
}

#[test]
fn names_need_not_be_utf8() {
    each_size(|project| {
        sh(project, r#"d=$(printf 'app/\377'); mkdir -p $d; echo odd >$d/file; touch $d/.env"#);
        prints(project, &mount(""), "cat */file; ls -A $(printf '\\377')", "odd\nfile\n");
    });
}

#[test]
fn a_large_folder_may_have_mounts_below_it() {
    each_user(|project| {
        project.file("app/main", "outer\n").file("app/a/disk/covered", "").file("app/.env", "");
        make_large(&project, "app");
        let scenario = "[[step]]\nrun = 'cat main a/disk/file; echo x >>main; ls -A . a/disk'\n\
                        stdout = { equals = \"outer\\nmounted\\n.:\\na\\nballast\\nmain\\n\\na/disk:\\nfile\\n\" }";
        project.file("a.scenario.toml", format!("[sandbox]\n{}\n{scenario}", mount("")));
        if project
            .program("unshare")
            .args(["-Urm", "true"])
            .status()
            .is_ok_and(|status| !status.success())
        {
            return missing("unshare cannot make a mount namespace");
        }
        let script = "mount -t tmpfs none app/a/disk; echo mounted >app/a/disk/file; touch app/a/disk/.env; exec \"$0\" run";
        let mut command = project.program("unshare");
        let is_root = project.user.id().is_none() && rustix::process::geteuid().is_root();
        command
            .arg(if is_root { "-m" } else { "-Urm" })
            .args(["sh", "-ec", script])
            .arg(project.binary());
        Outcome::new(command.output().unwrap(), None).passes();
    });
}
