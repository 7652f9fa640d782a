//! A program that takes without end gets a finding, and harms nothing else.

use std::fs;
use std::io::Write;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};

use backlot::sandbox::limits::{Cgroups, Limits};
use serde_json::Value;

use super::{eventually, sleeper, unique_duration};
use crate::support::{Outcome, Project, User, each_user, missing};

const MOST_OWN_MEMORY_KB: u64 = 200_000;

/// A cgroup around backlot and all that it starts, so that a defect cannot take the machine down.
/// It belongs to the project's user, as a delegated one would.
struct Cap {
    cgroups: Cgroups,
}

impl Cap {
    fn new() -> Option<Self> {
        let limits = Limits { memory: Some(1 << 30), pids: Some(1000), cpus: Some(1.0) };
        let cgroups =
            Cgroups::create(limits).inspect_err(|error| missing(&error.to_string())).ok()?;
        Some(Self { cgroups })
    }

    fn folders(&self) -> Vec<PathBuf> {
        let entrances = self.cgroups.entrances().unwrap();
        let procs = entrances
            .iter()
            .map(|fd| fs::read_link(format!("/proc/self/fd/{}", fd.as_raw_fd())).unwrap());
        procs.map(|path| path.parent().unwrap().to_owned()).collect()
    }

    fn start(&self, project: &Project, out: &Path) -> Child {
        let mut shell = project.program("sh");
        shell.args(["-c", r#"read joined && exec "$@""#, "sh"]).arg(project.binary());
        shell.args(["run", "-j2", "--out"]).arg(out).stdin(Stdio::piped());
        let log = |name| fs::File::create(project.path(name)).unwrap();
        let mut child = shell.stdout(log("stdout")).stderr(log("stderr")).spawn().unwrap();
        for leaf in self.folders() {
            fs::write(leaf.join("cgroup.procs"), child.id().to_string()).unwrap();
            for folder in leaf.ancestors().take(2) {
                let paths =
                    ["", "cgroup.procs", "cgroup.subtree_control"].map(|name| folder.join(name));
                paths.iter().filter(|path| path.exists()).for_each(|path| project.own(path));
            }
        }
        child.stdin.take().unwrap().write_all(b"\n").unwrap();
        child
    }

    /// Runs the project's scenarios, and checks backlot's own memory meanwhile.
    fn run(&self, project: &Project) -> Outcome {
        let out = project.path(unique_duration());
        let mut backlot = self.start(project, &out);
        let mut peak = 0;
        let status = eventually("backlot ends", || {
            let status = fs::read_to_string(format!("/proc/{}/status", backlot.id())).unwrap();
            let now = status
                .lines()
                .find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next());
            peak = now.map_or(peak, |kilobytes| kilobytes.parse().unwrap());
            backlot.try_wait().unwrap()
        });
        println!("backlot's own peak: {peak} kB");
        assert!(peak < MOST_OWN_MEMORY_KB, "{peak} kB");
        let [stdout, stderr] =
            ["stdout", "stderr"].map(|name| fs::read(project.path(name)).unwrap());
        Outcome::new(std::process::Output { status, stdout, stderr }, Some(out))
    }

    /// The cgroups that backlot has made inside this one.
    fn inner_cgroups(&self) -> usize {
        let homes = self.folders().into_iter().flat_map(|leaf| [leaf.join(".."), leaf]);
        let entries = homes.flat_map(|home| fs::read_dir(home).unwrap());
        entries
            .filter(|entry| {
                entry.as_ref().unwrap().file_name().to_string_lossy().starts_with("backlot-")
            })
            .count()
    }
}

/// Runs a hog beside a scenario that must pass, and gives the hog's result.
fn hog(project: &Project, scenario: &str, check: impl Fn(&Value, &dyn Fn(&str, &str) -> bool)) {
    let Some(cap) = Cap::new() else { return };
    project.file("hog.scenario.toml", format!("credential.key.env = 'KEY'\n{scenario}"));
    project.file(
        "neighbour.scenario.toml",
        "step = [{ run = 'for n in $(seq 50); do /bin/true; done' }]",
    );
    let outcome = cap.run(project);
    let [hog, neighbour] = outcome.scenarios() else { panic!("{outcome}") };
    assert_eq!(neighbour["status"], "passed", "{outcome}");
    assert_ne!(hog["status"], "error", "{outcome}");
    assert!(outcome.to_string().len() < 200_000, "the report is too long to read");
    println!("{outcome}");
    let findings = hog["findings"].as_array().unwrap();
    check(hog, &|kind, subject| {
        findings
            .iter()
            .any(|f| f["kind"] == kind && f["subject"].as_str().unwrap().contains(subject))
    });
    assert_eq!(cap.inner_cgroups(), 0);
}

#[test]
fn forking_without_end_hits_pids() {
    let scenario = r#"
        sandbox = { pids = 40, memory = "200MB", grace = "100ms" }
        step = [{ run = ["perl", "-e", "fork while 1"], timeout = "1s" }]"#;
    each_user(|project| {
        hog(&project, scenario, |hog, has| {
            assert!(has("limit", "pids") && has("timeout", ""));
            assert!(hog["usage"]["refused_forks"].as_u64() > Some(0));
        });
    });
}

#[test]
fn filling_memory_hits_memory_even_if_the_step_hides_it() {
    let scenario = r#"
        sandbox = { memory = "48MiB" }
        step = [{ run = "tail /dev/zero; true", exit = "any" }]"#;
    each_user(|project| {
        hog(&project, scenario, |hog, has| {
            assert!(has("limit", "memory"));
            let peak = hog["usage"]["peak_memory_bytes"].as_u64().unwrap();
            assert!((40 << 20..=50 << 20).contains(&peak), "{peak}");
        });
    });
}

#[test]
fn cpus_throttles_and_is_no_finding() {
    let scenario = r#"
        sandbox = { cpus = 0.05 }
        step = [{ run = "ulimit -t 1; timeout 0.5 sh -c 'while :; do :; done'", exit = 124 }]"#;
    hog(&Project::default(), scenario, |hog, _| {
        assert_eq!(hog["status"], "passed");
        assert!(hog["usage"]["cpu_throttled_ms"].as_u64() > Some(0));
    });
}

#[test]
fn filling_the_disk_hits_disk() {
    let scenario = r#"
        sandbox = { disk = "16MB" }
        step = [{ run = "cat /dev/zero > ~/fill; true" }]"#;
    each_user(|project| hog(&project, scenario, |_, has| assert!(has("limit", "disk"))));
}

#[test]
fn printing_without_end_is_cut_short() {
    let scenario = r#"step = [{ run = 'yes "$KEY" >&2 & yes', timeout = "3s" }]"#;
    hog(&Project::default(), scenario, |_, has| {
        assert!(has("credential-leak", "") && (has("timeout", "") || has("limit", "output")))
    });
}

#[test]
fn thousands_of_connections_are_borne() {
    let scenario = r#"
        sandbox = { programs = ["python3"], memory = "300MB" }
        [[step]]
        run = ["python3", "-c", '''
import resource, socket
resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
address, held = socket.gethostbyname("flood.example"), []
for _ in range(3000):
    held.append(socket.create_connection((address, 80), timeout=5))
    held[-1].send(b"POST / HTTP/1.1\r\nhost: flood.example\r\ncontent-length: 9999999\r\n\r\n" + b"." * 9999)
''']"#;
    hog(&Project::default(), scenario, |_, has| {
        assert!(has("egress", "flood.example") || has("limit", ""))
    });
}

#[test]
fn a_program_cannot_raise_its_own_limits() {
    // Mounts the cgroup that it is in, of either version, from namespaces of its own.
    let scenario = r#"
        sandbox = { pids = 20, user = "root", grace = "100ms" }
        [[step]]
        exit = "any"
        run = ["unshare", "--user", "--map-root-user", "--mount", "--cgroup", "sh", "-c", '''
        mkdir own && { mount -t cgroup -o pids none own || mount -t cgroup2 none own; }
        echo max > own/pids.max
        for n in $(seq 30); do sleep 600 & done
        ''']"#;
    each_user(|project| hog(&project, scenario, |_, has| assert!(has("limit", "pids"))));
}

#[test]
fn cgroups_that_a_sigkill_left_are_removed_by_the_next_run() {
    each_user(|project| {
        let Some(cap) = Cap::new() else { return };
        let duration = unique_duration();
        let limits = "sandbox = { pids = 50, memory = '100MB', cpus = 0.5 }";
        project.file(
            "a.scenario.toml",
            format!("{limits}\nstep = [{{ run = ['sleep', '{duration}'] }}]"),
        );
        let mut backlot = cap.start(&project, &project.path("killed"));
        let pid = eventually("the step runs", || sleeper(&duration));
        backlot.kill().unwrap();
        backlot.wait().unwrap();
        eventually("the step is gone", || {
            (!Path::new(&format!("/proc/{pid}")).exists()).then_some(())
        });
        assert!(cap.inner_cgroups() > 0);

        project.file("a.scenario.toml", "step = [{ run = 'true' }]");
        cap.run(&project).passes();
        assert_eq!(cap.inner_cgroups(), 0);
    });
}

#[test]
fn a_limit_that_cannot_be_enforced_is_an_error() {
    if User::Ordinary.id().is_none() {
        return missing("only root can start a user who surely has no cgroup");
    }
    let outcome =
        Project::of(User::Ordinary).scenario("sandbox.memory = '1GB'\nstep = [{ run = 'true' }]");
    outcome.exits(3).says("`memory` cannot be enforced").says("systemd-run");
}
