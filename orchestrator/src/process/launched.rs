//! The process of one `run` or `start` step, from its launch to the audit of what it left.

use std::io;
use std::sync::Arc;

use backlot_clock::Claim;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use indexmap::IndexMap;
use nix::sys::signal::Signal;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::input::Input;
use super::output::{Output, Printed};
use super::passthrough::callers_pipes;
use super::relay::{self, RawMode};
use super::supervisor::Supervisor;
use super::terminal::Keyboard;
use super::{Console, Launcher, shown};
use crate::ask::ask;
use crate::model::{Ending, Launch, Step, Verb};
use crate::sandbox::{self, Error, Spawn, StartProblem, Stdio, TerminalSize};

/// Where a step's stdio leads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Attachment {
    /// Its `stdin` is written and closed, and its output is kept.
    Closed,
    /// The same, but stdin stays open for `send`.
    Open,
    /// To the caller's own.
    Caller,
}

pub struct Launched {
    supervisor: Supervisor,
    pid: i32,
    pub(super) output: Output,
    pub(super) console: Console,
    /// Set if it has a terminal.
    pub(super) keyboard: Option<Keyboard>,
    audited: Shared<BoxFuture<'static, sandbox::Result<()>>>,
    _tasks: JoinSet<()>,
    _raw_mode: Option<RawMode>,
}

pub(super) struct Feed {
    pub text: String,
    pub then_close: bool,
    pub written: oneshot::Sender<io::Result<()>>,
}

impl std::ops::Deref for Launched {
    type Target = Supervisor;

    fn deref(&self) -> &Supervisor {
        &self.supervisor
    }
}

impl Launched {
    pub async fn start(
        launcher: &Arc<Launcher>,
        step: &Step,
        launch: &Launch,
        scope_env: Vec<(String, String)>,
        attachment: Attachment,
    ) -> sandbox::Result<Self> {
        let is_relayed = attachment == Attachment::Caller;
        let terminal = if is_relayed { relay::callers_terminal() } else { launch.tty };
        let env = environment(scope_env, launch, terminal.is_some());
        let id = launcher.journal.scope().step(step.index);
        // A file needs a known writer only if it may hold a key, and another step may have written it.
        let has_company = matches!(step.verb, Verb::Start { .. }) || launcher.causes.has_suspects();
        let needs_writers = launcher.are_joinable || has_company && !launcher.tracer.is_idle();
        // While reads are watched the step stops at each `open` anyway, and writers can be named.
        let watch_reads = launcher.tracer.watched_files();
        let needs_writers = needs_writers || !watch_reads.is_empty();
        let trace_writes = needs_writers && launcher.processes.are_traced();
        launcher.causes.step_begins(id, trace_writes);
        launcher.processes.step_begins(id, &step.name);
        let (feed, feeds) = mpsc::unbounded_channel();
        let console = Console { feed, hung_up: CancellationToken::new() };
        if terminal.is_some() && !is_relayed {
            launcher.processes.add_console(id, console.clone());
        }
        let spawn = Spawn {
            step: id,
            argv: launch.argv.clone(),
            env,
            cwd: launch.cwd.clone(),
            terminal: terminal.map(|size| TerminalSize { rows: size.rows, columns: size.cols }),
            trace_writes,
            watch_reads,
            pipes: is_relayed.then(callers_pipes).unwrap_or_default(),
        };
        let spawned = launcher.sandbox.spawn(spawn).await?;

        let mut tasks = JoinSet::new();
        let mut keyboard = None;
        let connect = || {
            let mut raw_mode = None;
            let (stdin, stdout, stderr) = match spawned.stdio {
                Stdio::Pipes { stdin, stdout, stderr } => (stdin, stdout, stderr),
                Stdio::Terminal(master) => {
                    raw_mode = is_relayed.then(RawMode::enter).transpose()?;
                    let held = Arc::new(master.try_clone()?);
                    keyboard = Some(Keyboard::new(Arc::downgrade(&held)));
                    tasks.spawn(console.hung_up.clone().cancelled_owned().map(|()| drop(held)));
                    (master.try_clone()?, master, None)
                }
            };
            let input = Input::new(stdin, terminal.is_some())?;
            let write = if is_relayed {
                let may_come = launcher.clock.claim(Claim::Input);
                relay::forward_stdin(input).map(move |()| drop(may_come)).boxed()
            } else {
                write_feeds(input, feeds).boxed()
            };
            let hung_up = console.hung_up.clone();
            tasks.spawn(hung_up.clone().run_until_cancelled_owned(write).map(drop));
            let output =
                Output::start(launcher, step, stdout, stderr, is_relayed, terminal, hung_up)?;
            io::Result::Ok((output, raw_mode))
        };
        let (output, raw_mode) = connect()
            .map_err(|error| Error::new(format!("cannot connect the step's stdio: {error}")))?;
        // A program need not read its stdin, so nobody waits for this.
        let _ = console.feed.send(Feed {
            text: launch.stdin.clone(),
            then_close: attachment == Attachment::Closed,
            written: oneshot::channel().0,
        });

        let supervisor = Supervisor {
            launcher: Arc::clone(launcher),
            step: id,
            command: shown(&launch.argv.join(" "), launcher.journal.masker()),
            abandoned: CancellationToken::new(),
        };
        if is_relayed {
            let console = terminal.map(|_| console.clone());
            tasks.spawn(relay::forward_hangup(supervisor.clone(), spawned.pid, console));
            if let Some(size) = terminal {
                tasks.spawn(relay::forward_resizes(output.resizer(), size));
            }
        }
        let audited =
            supervisor.clone().run(launch.timeout, output.printed.clone()).boxed().shared();
        // On its own, so that a background step is audited when it ends and not when it is asked for.
        tasks.spawn(audited.clone().map(drop));
        Ok(Self {
            supervisor,
            pid: spawned.pid,
            output,
            console,
            keyboard,
            audited,
            _tasks: tasks,
            _raw_mode: raw_mode,
        })
    }

    /// Why the program never started, if it did not.
    pub fn start_problem(&self) -> sandbox::Result<Option<String>> {
        match self.launcher.processes.read(|table| table.leaders.get(&self.step)?.problem.clone()) {
            Some(StartProblem::Sandbox(error)) => Err(error),
            Some(StartProblem::Program(problem)) => Ok(Some(problem)),
            None => Ok(None),
        }
    }

    /// Waits for its end, then for its descendants or `grace`, and reads all that they printed.
    pub async fn settled(&self) -> sandbox::Result<Ending> {
        self.audited.clone().await?;
        self.output.drain().await;
        Ok(self.ended().await)
    }

    /// All that has been printed up to now; the receiver also tells of more.
    pub async fn printed(&self) -> watch::Receiver<Printed> {
        self.output.drain().await;
        self.output.printed.clone()
    }

    pub(super) async fn send(&self, text: String, then_close: bool) -> io::Result<()> {
        let result = ask(&self.console.feed, |written| Feed { text, then_close, written }).await;
        result.unwrap_or_else(|| Err(io::ErrorKind::BrokenPipe.into()))
    }

    pub async fn signal(&self, signal: Signal, group: bool) -> sandbox::Result<()> {
        // Its id may be another's by now, unless a group still holds it.
        if self.has_ended() && !group {
            return Ok(());
        }
        self.launcher.sandbox.signal(self.pid, group, signal).await
    }

    pub async fn record_output_so_far(&self) {
        self.output.drain().await;
        self.output.record(self.step.index, &self.launcher.journal);
    }

    pub async fn record_output(self) {
        self.output.finish(self.supervisor.step.index, &self.supervisor.launcher.journal).await;
    }
}

/// Later sources win.
fn environment(
    scope_env: Vec<(String, String)>,
    launch: &Launch,
    has_terminal: bool,
) -> Vec<(String, String)> {
    let terminal = has_terminal.then(|| ("TERM".to_owned(), "xterm-256color".to_owned()));
    let merged: IndexMap<_, _> =
        terminal.into_iter().chain(scope_env).chain(launch.env.clone()).collect();
    merged.into_iter().collect()
}

async fn write_feeds(mut input: Input, mut feeds: mpsc::UnboundedReceiver<Feed>) {
    while let Some(Feed { text, then_close, written }) = feeds.recv().await {
        let mut result = input.write(text.as_bytes()).await;
        if then_close {
            result = result.and(input.close().await);
        }
        // After Ctrl-D a terminal can still get a fault's Ctrl-C.
        if then_close && !input.is_terminal {
            drop(input);
            let _ = written.send(result);
            return;
        }
        let _ = written.send(result);
    }
}
