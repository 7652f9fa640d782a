use std::path::Path;
use std::process::Command;

use rustix::process::Signal;

use super::engine::Engine;
use super::midway::{Midway, SECRETS, soon_none};
use super::{output_of, suite};
use crate::images::roots;
use crate::support::{Project, User};

const DOCKER: [&str; 2] = ["--backend", "docker"];

fn host(engine: &Engine) -> String {
    format!("unix://{}", engine.path("engine.sock").display())
}

/// Debian's client, which speaks the API of Debian's engines.
fn client(engine: &Engine) -> Command {
    let mut command = Command::new("/usr/bin/docker");
    command.env("DOCKER_HOST", host(engine));
    command
}

fn behaves(engine: &Engine) {
    let project = Project::of(User::Ordinary).env("DOCKER_HOST", host(engine));
    let containers = || output_of(client(engine).args(["ps", "--all", "--quiet"]));
    suite::ends_as_expected(&project, "", &DOCKER);
    suite::a_sweep_finds_the_defect(&project, &DOCKER);
    output_of(crate::protocol::check(&project, "a_carrier_is_driven").arg("docker"));
    soon_none(containers);

    let run = Midway::endless(&project, &DOCKER);
    let format = "{{.HostConfig.Privileged}} {{.HostConfig.NetworkMode}} {{.HostConfig.LogConfig.Type}} {{len .Mounts}}";
    let settings = output_of(client(engine).args(["inspect", "--format", format, &containers()]));
    assert_eq!(settings, "false none none 0");
    engine.assert_never_stored(&SECRETS);
    run.signal(Signal::KILL);
    soon_none(containers);
    engine.assert_never_stored(&SECRETS);

    let interrupted = Midway::endless(&project, &DOCKER).signal(Signal::INT);
    interrupted.exits(130).finding("credential-leak");

    let run = Midway::endless(&project, &DOCKER);
    output_of(client(engine).args(["kill", &containers()]));
    assert_eq!(run.outcome().exits(3).says("was lost").scenario()["status"], "error");

    let image = roots::one_static_program(&project).archive();
    output_of(client(engine).args(["load", "--input"]).arg(image));
    let sandbox = "image = 'docker-daemon:example.test/root:1'\nprograms = ['curl']";
    suite::ends_as_expected(&project, sandbox, &DOCKER);
    project.backlot(&["image", "pull", "docker-daemon:absent"]).exits(2).says("no such image");
}

#[test]
fn dockerd_carries_scenarios() {
    let Some(engine) = Engine::start("docker", Path::new("/usr/sbin/dockerd")) else {
        return;
    };
    behaves(&engine);

    // The engine's /tmp is its own, so it shares no file with the project.
    engine.beside(|| {
        let project = Project::default().env("DOCKER_HOST", "tcp://127.0.0.1:2375");
        suite::ends_as_expected(&project, "", &DOCKER);
        project.file("limited.scenario.toml", "[sandbox]\npids = 50\n[[step]]\nrun = 'true'");
        let outcome = project.run(&["limited.scenario.toml", "--backend=docker"]);
        assert_eq!(outcome.exits(4).says("cannot enforce `pids`").scenario()["status"], "not_run");
    });
}

#[test]
fn podman_carries_scenarios() {
    let Some(engine) = Engine::start("podman", Path::new("/usr/bin/podman")) else {
        return;
    };
    behaves(&engine);
}

#[test]
fn a_missing_engine_is_exit_3_with_the_remedy() {
    let project = Project::default();
    let socket = format!("unix://{}", project.path("absent.sock").display());
    let project = project.env("DOCKER_HOST", socket);
    project.file("a.scenario.toml", "[[step]]\nrun = 'true'");
    project.run(&DOCKER).exits(3).says("absent.sock").says("Start Docker");
}
