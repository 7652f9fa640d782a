//! A run that has been brought to the middle of a scenario, to be disturbed there.

use std::os::fd::OwnedFd;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use rustix::process::{Pid, PidfdFlags, Signal, kill_process, pidfd_open};

use super::suite::make_large;
use crate::support::{Outcome, Project};

pub const FORWARDED: &str = "forwarded-7c1e-secret";
/// What the scenario prints and writes: its minted key after a label, and the forwarded value.
pub const SECRETS: [&str; 2] = ["minted:sk-", FORWARDED];

/// A carrier fetches a file of a large mount when it is first read. That tells the test, outside,
/// how far the scenario has come.
pub const ENDLESS: &str = r#"
timeout = "10m"
[sandbox]
mounts = [{ from = "inputs", to = "/inputs" }]
forward_env = ["FORWARDED"]
[fake.openai]
[[step]]
run = 'echo "minted:$OPENAI_API_KEY $FORWARDED" | tee saved /dev/stderr; cat /inputs/reached; sleep 600'
"#;

pub struct Midway {
    pub backlot: Child,
    out: std::path::PathBuf,
}

impl Midway {
    /// Starts `backlot run ARGS`. The caller knows best what to wait for.
    pub fn start(project: &Project, args: &[&str]) -> Self {
        let out = project.path("midway-results");
        let _ = std::fs::remove_dir_all(&out);
        let mut command = project.command();
        command.env("FORWARDED", FORWARDED).arg("run").arg("--out").arg(&out).args(args);
        let backlot = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        Self { backlot, out }
    }

    /// Returns once [`ENDLESS`] has read `inputs/reached`.
    pub fn endless(project: &Project, args: &[&str]) -> Self {
        make_large(project, "inputs");
        project.file("inputs/reached", "reached").file("endless.scenario.toml", ENDLESS);
        let reads = inotify::init(CreateFlags::CLOEXEC).unwrap();
        inotify::add_watch(&reads, project.path("inputs/reached"), WatchFlags::ACCESS).unwrap();

        let midway = Self::start(project, &[&["endless.scenario.toml"], args].concat());
        let exit = exit_of(midway.backlot.id());
        let mut events = [&reads, &exit].map(|source| PollFd::new(source, PollFlags::IN));
        poll(&mut events, None).unwrap();
        if events[0].revents().is_empty() {
            panic!("it ended early: {}", midway.outcome());
        }
        midway
    }

    pub fn signal(self, signal: Signal) -> Outcome {
        kill_process(Pid::from_child(&self.backlot), signal).unwrap();
        self.outcome()
    }

    pub fn outcome(self) -> Outcome {
        Outcome::new(self.backlot.wait_with_output().unwrap(), Some(self.out))
    }
}

/// Becomes readable when the process has exited.
pub fn exit_of(pid: u32) -> OwnedFd {
    pidfd_open(Pid::from_raw(pid.cast_signed()).unwrap(), PidfdFlags::empty()).unwrap()
}

/// The promise is ten seconds. Engines are asked over and over, as a user would ask them.
#[track_caller]
pub fn soon_none(mut remaining: impl FnMut() -> String) {
    let deadline = Instant::now() + Duration::from_secs(10);
    while let left @ [_, ..] = remaining().as_bytes() {
        assert!(Instant::now() < deadline, "left: {}", String::from_utf8_lossy(left));
        std::thread::sleep(Duration::from_millis(100));
    }
}
