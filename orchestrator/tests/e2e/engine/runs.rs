//! `backlot run` as a whole.

use std::collections::HashSet;
use std::fs::{read_dir, read_to_string};
use std::io::{BufRead, BufReader, Read};
use std::process::{Output, Stdio};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::storage::with_fuse_once;
use crate::support::{Outcome, Project, User, only_child_of};

#[test]
fn nothing_to_run_is_exit_4() {
    let project = Project::default();
    project.run(&[]).exits(4).says("no *.scenario.toml");
    project
        .file("a.scenario.toml", r#"step = [{ run = "true" }]"#)
        .run(&["--filter", "other"])
        .exits(4);
}

#[test]
fn scenarios_run_side_by_side_each_in_its_own_world() {
    let project = Project::default();
    project.file(
        "same-port.scenario.toml",
        r#"
        matrix.copy = [1, 2, 3, 4]
        step = [
            { run = "mkdir /tmp/only-mine" },
            { start = "exec python3 -m http.server 8000", ready = { port = 8000 } },
            { run = "echo ${{ nonce.n }}", facts = { nonce = '(.+)' } },
        ]
    "#,
    );
    let outcome = project.run(&["-j", "8", "--repeat", "2"]);
    let nonces: HashSet<_> = outcome
        .passes()
        .scenarios()
        .iter()
        .map(|scenario| scenario["steps"][2]["facts"]["nonce"].as_str())
        .collect();
    assert_eq!(nonces.len(), 8);
}

#[test]
fn fail_fast_starts_nothing_after_a_failure() {
    let project = Project::default();
    project
        .file("a.scenario.toml", r#"step = [{ run = "false" }]"#)
        .file("b.scenario.toml", r#"step = [{ run = "true" }]"#);
    let outcome = project.run(&["-j", "1", "--fail-fast"]);
    assert_eq!(outcome.exits(1).scenarios()[1]["status"], "not_run");

    let outcome = project.run(&["a.scenario.toml", "-j", "2", "--repeat", "6", "--fail-fast"]);
    let failed = outcome.exits(1).scenarios().iter().filter(|it| it["status"] == "failed");
    assert!((1..=2).contains(&failed.count()));
}

#[test]
fn no_more_programs_run_at_once_than_there_are_jobs() {
    let project = Project::default();
    project.file(
        "a.scenario.toml",
        r#"
        [[step]]
        run = "date +from=%s%N; head -c 20000000 /dev/zero | cksum; date +to=%s%N"
        facts = { from = 'from=(\d+)', to = 'to=(\d+)' }
        "#,
    );
    let outcome = project.run(&["-j", "2", "--repeat", "12"]);
    let lives = outcome.passes().scenarios().iter().map(|scenario| {
        let time = |name| scenario["steps"][0]["facts"][name].as_str().unwrap().parse().unwrap();
        time("from")..time("to")
    });
    let lives: Vec<std::ops::Range<u64>> = lives.collect();
    assert_eq!(lives.len(), 12);
    for life in &lives {
        assert!(lives.iter().filter(|it| it.contains(&life.start)).count() <= 2, "{lives:?}");
    }
}

#[test]
fn the_timeout_flag_replaces_the_scenarios() {
    let project = Project::default();
    project.file("a.scenario.toml", r#"step = [{ run = ["sleep", "600"] }]"#);
    project.run(&["--timeout", "300ms"]).fails_with(&["timeout"]);
    project.run(&["--timeout", "300"]).exits(2).says("unit");
}

/// Runs a scenario inside a bubblewrap that takes something away.
fn run_under(project: &Project, restriction: &[&str]) -> Output {
    project.file("a.scenario.toml", r#"step = [{ run = "true" }]"#);
    let mut bwrap = project.program("bwrap");
    bwrap
        .args(["--unshare-user", "--dev-bind", "/", "/"])
        .args(restriction)
        .arg(project.binary())
        .arg("run")
        .output()
        .unwrap()
}

#[test]
fn a_kernel_that_refuses_is_exit_3_with_the_step_and_the_remedy() {
    let project = Project::of(User::Ordinary);
    let no_namespaces = Outcome::new(run_under(&project, &["--disable-userns"]), None);
    no_namespaces
        .exits(3)
        .says("cannot create the sandbox's namespaces")
        .says("user.max_user_namespaces");
    let masked_proc = Outcome::new(run_under(&project, &["--tmpfs", "/proc/irq"]), None);
    masked_proc.exits(3).says("cannot mount /proc").says("systempaths=unconfined");
}

#[test]
fn a_long_run_gives_back_every_descriptor() {
    let project = Project::default();
    project.file("a.scenario.toml", r#"
        fake.api = { kind = "http", hosts = ["api.example"], routes = [{ path = "/", times = "any" }] }
        fake.acp = {}
        credential.key.env = "KEY"
        fault.stop = { step = "server", action = "signal", signal = "TERM" }
        step = [
            { name = "server", start = ["sleep", "600"], exit = "SIGTERM" },
            { wait = "server" },
        ]
    "#);
    // One descriptor kept for each scenario would be one too many.
    let limited = project
        .program("sh")
        .args(["-c", r#"ulimit -n 80; exec "$0" run -j1 --repeat 80"#])
        .arg(project.binary())
        .output();
    Outcome::new(limited.unwrap(), None).passes().says("80 passed");
}

#[test]
fn a_long_run_gives_back_what_its_storage_layers_took() {
    const SCENARIOS: usize = 60;
    with_fuse_once(|project| {
        let copies: Vec<_> = (0..SCENARIOS).collect();
        let watched = "sandbox.watch = ['/workspace/**']\nstep = [{ run = 'echo >file' }]";
        project
            .file("a.scenario.toml", format!("matrix.copy = {copies:?}\n{watched}"))
            .file("last.scenario.toml", "step = [{ run = ['sleep', '600'] }]");
        let mut backlot = project.command();
        backlot.env("TOKIO_WORKER_THREADS", "2").args(["run", "-j8"]).stdout(Stdio::piped());
        let mut backlot = backlot.spawn().unwrap();
        let lines = BufReader::new(backlot.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
        let passed = lines.filter(|line| line.starts_with("PASS")).take(SCENARIOS).count();
        let count = |kind| read_dir(format!("/proc/{}/{kind}", backlot.id())).unwrap().count();
        let (threads, descriptors) = (count("task"), count("fd"));
        let status = read_to_string(format!("/proc/{}/status", backlot.id())).unwrap();
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
        let peak: u64 = peak.unwrap().trim().parse().unwrap();
        backlot.kill().and_then(|()| backlot.wait()).unwrap();
        assert_eq!(passed, SCENARIOS);
        assert!(threads < SCENARIOS / 2, "{threads} threads");
        assert!(descriptors < SCENARIOS, "{descriptors} descriptors");
        assert!(peak < 120_000, "{peak} kB");
    });
}

#[test]
fn a_sandbox_that_is_killed_from_outside_is_an_error_that_known_cannot_absorb() {
    let project = Project::default();
    project.file("pin.toml", r#"known = [{ kind = "step" }]"#);
    let mut backlot = project.command();
    backlot.args(["exec", "--use", "pin.toml", "--", "sh", "-c", "echo up; exec sleep 600"]);
    let mut backlot = backlot.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    backlot.stdout.as_mut().unwrap().read_exact(&mut [0; 3]).unwrap();
    kill(Pid::from_raw(only_child_of(&backlot).cast_signed()), Signal::SIGKILL).unwrap();
    Outcome::new(backlot.wait_with_output().unwrap(), None).exits(3).says("init ended");
}
