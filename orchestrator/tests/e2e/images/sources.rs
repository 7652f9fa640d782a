use super::{prints, roots, sh};
use crate::carriers::suite;
use crate::support::{Project, each_user};

#[test]
fn the_suite_runs_in_a_musl_image_from_a_zstd_layout() {
    if !roots::have_tools() {
        return;
    }
    each_user(|project| {
        roots::musl(&project)
            .publish("--dest-compress --dest-compress-format zstd oci:layout:musl");
        suite::ends_as_expected(&project, "image = 'oci:../layout:musl'\nprograms = ['curl']", &[]);
        let scenario = "[sandbox]\nimage = 'oci:layout'\nprograms = ['curl']\n\
                        [fake.http]\nhosts = ['files.example.com']\nroutes = [{ path = '/', body = 'from musl' }]\n\
                        [[step]]\nrun = ['client']\nstdout = 'from musl'";
        project.scenario(scenario).passes();
    });
}

#[test]
fn the_suite_runs_in_an_archive_of_one_static_program() {
    if !roots::have_tools() {
        return;
    }
    each_user(|project| {
        roots::one_static_program(&project).archive();
        let sandbox = "image = 'docker-archive:../saved.tar'\nprograms = ['curl']";
        suite::ends_as_expected(&project, sandbox, &[]);
        sh(&project, "gzip -1 saved.tar");
        let sandbox = "image = 'docker-archive:saved.tar.gz:example.test/root:1'";
        prints(&project, sandbox, "echo $MADE_IN; ls /bin", "image\nsh\n");
    });
}

#[test]
fn a_folder_is_an_image_and_is_never_changed() {
    if !roots::have_tools() {
        return;
    }
    each_user(|project| {
        roots::one_static_program(&project);
        project.file("root/etc/passwd", "root:x:0:0::/root:/bin/sh\ndaemon:x:1:1::/:/bin/false\n");
        let script = "id -un; id -u daemon; echo new >/bin/new; cat /bin/new";
        prints(&project, "image = 'dir:root'", script, "user\n1\nnew\n");
        assert!(!project.path("root/bin/new").exists());
    });
}

#[test]
fn a_bad_image_is_refused_with_the_reason() {
    if !roots::have_tools() {
        return;
    }
    let project = Project::default();
    roots::one_static_program(&project).publish("oci:layout:one");
    let pull = |image| project.backlot(&["image", "pull", image]);
    pull("debian:12").exits(2).says("docker://debian:12");
    pull("oci:layout:two").exits(2).says(r#"only ["one"]"#);
    pull("docker-archive:config.json").exits(2).says("docker save");

    let mut small = project.command();
    let small = small
        .env("BACKLOT_IMAGE_LIMIT_MIB", "1")
        .args(["image", "pull", "oci:layout"])
        .output()
        .unwrap();
    assert!(String::from_utf8_lossy(&small.stderr).contains("more than 1 MiB"));

    sh(
        &project,
        "cd layout/blobs/sha256; printf x | dd of=$(ls -S | head -n 1) bs=1 seek=4 conv=notrunc",
    );
    pull("oci:layout").exits(2).says("damaged");
}
