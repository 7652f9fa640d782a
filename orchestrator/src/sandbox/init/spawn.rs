//! Starts a step's process: its stdio, its limits and its confinement.

use std::collections::HashMap;
use std::convert::Infallible;
use std::fs;
use std::io::{self, PipeReader, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use nix::sched::{CloneFlags, setns, unshare};
use nix::sys::signal::{SigSet, Signal, kill};
use nix::unistd::Pid;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::pty::OpenptFlags;
use rustix::termios::Winsize;

use super::layers::fd_path;
use super::{procfs, seccomp, session};
use crate::model::{ScopeId, StepId};
use crate::sandbox::Result;
use crate::sandbox::error::Context;
use crate::sandbox::protocol::{Pipes, Spawn, StartProblem, TerminalSize};
use crate::sandbox::sys::{self, SingleThreaded};

/// Processes and threads in one sandbox, so that a fork bomb without `pids` spares the host.
const MOST_TASKS: u64 = 4096;

pub(super) struct Confinement {
    pub users: OwnedFd,
    pub cgroups: Vec<OwnedFd>,
    pub open_files: Option<u64>,
    pub traced: bool,
    pub has_clock: bool,
}

pub(super) struct Spawner {
    process: SingleThreaded,
    confinement: Confinement,
    /// Where a step's process says why it never reached its program.
    complaints: HashMap<Pid, PipeReader>,
    /// The name of each step's stream, by what `/proc/PID/fd` shows for it.
    streams: HashMap<(StepId, PathBuf), &'static str>,
    /// The step's own process, by the leader of its terminal's session.
    jobs: HashMap<Pid, Pid>,
}

/// The step's ends of stdin, stdout and stderr, and backlot's ends.
struct Streams {
    inner: [OwnedFd; 3],
    outer: Vec<OwnedFd>,
}

impl Spawner {
    pub fn new(process: SingleThreaded, confinement: Confinement) -> Self {
        Self {
            process,
            confinement,
            complaints: HashMap::new(),
            streams: HashMap::new(),
            jobs: HashMap::new(),
        }
    }

    /// The process waits until `adopt` has returned, so that nothing it does goes untraced.
    pub fn spawn(
        &mut self,
        spawn: &Spawn,
        adopt: impl FnOnce(Pid) -> Result<()>,
    ) -> Result<(Pid, Vec<OwnedFd>)> {
        let Streams { inner, outer } = spawn
            .terminal
            .map_or_else(|| pipes(spawn.pipes), terminal)
            .cannot("make the step's stdio")?;
        let names = match spawn.terminal {
            Some(_) => ["terminal"; 3],
            None if spawn.pipes.joined => ["stdin", "stdout", "stdout"],
            None => ["stdin", "stdout", "stderr"],
        };
        for (fd, name) in inner.iter().zip(names) {
            self.streams.insert(
                (spawn.step, fs::read_link(fd_path(fd)).cannot("name the step's stdio")?),
                name,
            );
        }
        let (mut adopted, mut announce) = io::pipe().cannot("make a pipe")?;
        let (complaint, mut complain) = io::pipe().cannot("make a pipe")?;
        let child = || {
            let Err(problem) = adopted
                .read_exact(&mut [0])
                .cannot("wait for init")
                .map_err(StartProblem::Sandbox)
                .and_then(|()| {
                    self.confinement.enter(spawn, &inner).map_err(StartProblem::Sandbox)?;
                    execute(spawn).map_err(StartProblem::Program)
                });
            let _ = postcard::to_stdvec(&problem).map(|bytes| complain.write_all(&bytes));
            127
        };
        let started = match spawn.terminal {
            Some(_) => session::start(self.process, &inner[0], child).map(|session| {
                self.jobs.insert(session.leader, session.job);
                session.job
            }),
            None => self.process.fork(CloneFlags::empty(), child),
        };
        let pid = started.cannot("start the step's process")?;
        if let Err(error) =
            adopt(pid).and_then(|()| announce.write_all(&[0]).cannot("release the step's process"))
        {
            let _ = kill(pid, Signal::SIGKILL);
            return Err(error);
        }
        self.complaints.insert(pid, complaint);
        Ok((pid, outer))
    }

    /// Whether `pid` is a step's own process, as opposed to a descendant.
    pub fn is_own_process(&self, pid: Pid) -> bool {
        self.complaints.contains_key(&pid)
    }

    /// The step's own process, if `pid` leads its terminal's session. A leader is part of no step.
    pub fn job_led_by(&self, pid: Pid) -> Option<Pid> {
        self.jobs.get(&pid).copied()
    }

    pub fn forget_session(&mut self, leader: Pid) {
        self.jobs.remove(&leader);
    }

    /// Call it once `pid` has ended: the pipe then has no writer, and reading cannot block.
    pub fn start_problem(&mut self, pid: Pid) -> Option<StartProblem> {
        let mut bytes = Vec::new();
        self.complaints.remove(&pid)?.read_to_end(&mut bytes).ok()?;
        postcard::from_bytes(&bytes).ok()
    }

    pub fn forget_scope(&mut self, scope: ScopeId) {
        self.streams.retain(|(step, _), _| step.scope != scope);
    }

    pub fn stream_name(&self, step: StepId, link: &Path) -> Option<&'static str> {
        self.streams.get(&(step, link.to_owned())).copied()
    }
}

fn pipes(Pipes { joined, broken }: Pipes) -> io::Result<Streams> {
    let (stdin, feed) = io::pipe()?;
    let mut outer = vec![feed.into()];
    let mut output = |is_broken: bool| {
        let (reader, writer) = io::pipe()?;
        outer.push(reader.into());
        // The step then gets a pipe without a reader, and backlot one without a writer.
        io::Result::Ok(if is_broken { io::pipe()?.1 } else { writer })
    };
    let stdout = output(broken[0])?;
    let stderr = if joined { stdout.try_clone()? } else { output(broken[1])? };
    Ok(Streams { inner: [stdin.into(), stdout.into(), stderr.into()], outer })
}

fn terminal(size: TerminalSize) -> io::Result<Streams> {
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    // Not by way of the link /dev/ptmx, which a step could have replaced.
    let master = rustix::fs::open("/dev/pts/ptmx", flags.into(), rustix::fs::Mode::empty())?;
    rustix::pty::unlockpt(&master)?;
    rustix::termios::tcsetwinsize(
        &master,
        Winsize { ws_row: size.rows, ws_col: size.columns, ws_xpixel: 0, ws_ypixel: 0 },
    )?;
    let slave = rustix::pty::ioctl_tiocgptpeer(&master, flags)?;
    Ok(Streams { inner: [slave.try_clone()?, slave.try_clone()?, slave], outer: vec![master] })
}

impl Confinement {
    fn enter(&self, spawn: &Spawn, [stdin, stdout, stderr]: &[OwnedFd; 3]) -> Result<()> {
        // Until `exec` this process has init's memory and descriptors. No step may look into it.
        nix::sys::prctl::set_dumpable(false).cannot("hide from other steps")?;
        if spawn.terminal.is_none() {
            nix::unistd::setsid().cannot("start a session")?;
        }
        rustix::stdio::dup2_stdin(stdin)
            .and_then(|()| rustix::stdio::dup2_stdout(stdout))
            .and_then(|()| rustix::stdio::dup2_stderr(stderr))
            .cannot("connect stdio")?;
        sys::close_others_on_exec().cannot("close init's descriptors")?;
        SigSet::empty().thread_set_mask().cannot("unblock signals")?;

        for cgroup in &self.cgroups {
            rustix::io::write(cgroup, b"0").cannot("join the sandbox's cgroup")?;
        }
        if !self.cgroups.is_empty() {
            unshare(CloneFlags::CLONE_NEWCGROUP).cannot("hide the host's cgroups")?;
        }
        setns(&self.users, CloneFlags::CLONE_NEWUSER).cannot("enter the steps' user namespace")?;
        self.set_limits(spawn.step).cannot("set resource limits")?;
        // It fails without keyring support or over the key quota. The filter refuses key calls too.
        let _ = sys::leave_session_keyring();
        let stops = seccomp::Stops {
            writes: spawn.trace_writes,
            reads: !spawn.watch_reads.is_empty(),
            time: self.has_clock,
        };
        seccomp::confine(self.traced, stops).cannot("install the seccomp filter")
    }

    fn set_limits(&self, step: StepId) -> rustix::io::Result<()> {
        let both = |limit| Rlimit { current: Some(limit), maximum: Some(limit) };
        setrlimit(Resource::Locks, both(procfs::step_mark(step)))?;
        let tasks =
            getrlimit(Resource::Nproc).maximum.map_or(MOST_TASKS, |most| most.min(MOST_TASKS));
        setrlimit(Resource::Nproc, both(tasks))?;
        setrlimit(
            Resource::Nofile,
            Rlimit { current: self.open_files, ..getrlimit(Resource::Nofile) },
        )
    }
}

fn execute(spawn: &Spawn) -> std::result::Result<Infallible, String> {
    let (program, arguments) = spawn.argv.split_first().ok_or("the command is empty")?;
    std::env::set_current_dir(&spawn.cwd)
        .map_err(|error| format!("cannot enter {}: {error}", spawn.cwd.display()))?;
    let error =
        Command::new(program).args(arguments).env_clear().envs(spawn.env.iter().cloned()).exec();
    let remedy = match error.kind() {
        io::ErrorKind::NotFound => {
            ". If it or its interpreter is not part of the image, add it to `programs` under [sandbox]"
        }
        io::ErrorKind::PermissionDenied => ". A script under [files] needs `mode = \"755\"`",
        _ => "",
    };
    Err(format!("cannot start `{program}`: {error}{remedy}"))
}
