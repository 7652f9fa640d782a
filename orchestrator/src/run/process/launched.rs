//! The process of one `run` or `start` step, from its launch to the audit of what it left.

use std::io;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use nix::sys::signal::Signal;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::input::Input;
use super::output::{Output, Printed};
use super::passthrough::callers_pipes;
use super::relay::{self, RawMode};
use super::shown;
use super::supervisor::Supervisor;
use crate::ask::ask;
use crate::run::Stage;
use crate::run::world::World;
use crate::sandbox::{self, Error, Spawn, StartProblem, Stdio, TerminalSize};
use crate::scenario::{Ending, Launch, Step, Verb};

const TERMINAL: TerminalSize = TerminalSize { rows: 24, columns: 80 };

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
    output: Output,
    feed: mpsc::UnboundedSender<Feed>,
    audited: Shared<BoxFuture<'static, sandbox::Result<()>>>,
    _tasks: JoinSet<()>,
    _raw_mode: Option<RawMode>,
}

struct Feed {
    text: String,
    then_close: bool,
    written: oneshot::Sender<io::Result<()>>,
}

impl std::ops::Deref for Launched {
    type Target = Supervisor;

    fn deref(&self) -> &Supervisor {
        &self.supervisor
    }
}

impl Launched {
    pub async fn start(
        stage: &Arc<Stage>,
        world: &Arc<World>,
        step: &Step,
        launch: &Launch,
        attachment: Attachment,
    ) -> sandbox::Result<Self> {
        let is_relayed = attachment == Attachment::Caller;
        let terminal =
            if is_relayed { relay::callers_terminal() } else { launch.tty.then_some(TERMINAL) };
        let env = stage.environment(launch, terminal.is_some());
        // A file needs a known writer only if it may hold a key, and another step may have written it.
        let has_company = matches!(step.verb, Verb::Start { .. }) || stage.causes.has_suspects();
        let trace_writes = has_company && stage.plan().sandbox.trace && !stage.tracer.is_idle();
        stage.causes.step_begins(step.index, trace_writes);
        let spawn = Spawn {
            step: step.index,
            argv: launch.argv.clone(),
            env,
            cwd: launch.cwd.clone(),
            terminal,
            trace_writes,
            pipes: is_relayed.then(callers_pipes).unwrap_or_default(),
        };
        let spawned = stage.sandbox.spawn(spawn).await?;

        let mut tasks = JoinSet::new();
        let (feed, feeds) = mpsc::unbounded_channel();
        let connect = || {
            let mut raw_mode = None;
            let (stdin, stdout, stderr) = match spawned.stdio {
                Stdio::Pipes { stdin, stdout, stderr } => (stdin, stdout, stderr),
                Stdio::Terminal(master) => {
                    if is_relayed {
                        raw_mode = Some(RawMode::enter()?);
                        tasks.spawn(relay::forward_resizes(master.try_clone()?));
                    }
                    (master.try_clone()?, master, None)
                }
            };
            let input = Input::new(stdin, terminal.is_some())?;
            tasks.spawn(if is_relayed {
                relay::forward_stdin(input).boxed()
            } else {
                write_feeds(input, feeds).boxed()
            });
            io::Result::Ok((Output::start(stage, step, stdout, stderr, is_relayed)?, raw_mode))
        };
        let (output, raw_mode) = connect()
            .map_err(|error| Error::new(format!("cannot connect the step's stdio: {error}")))?;
        // A program need not read its stdin, so nobody waits for this.
        let _ = feed.send(Feed {
            text: launch.stdin.clone(),
            then_close: attachment == Attachment::Closed,
            written: oneshot::channel().0,
        });

        let supervisor = Supervisor {
            stage: stage.clone(),
            world: world.clone(),
            step: step.index,
            command: shown(&launch.argv.join(" "), stage.journal.masker()),
            abandoned: CancellationToken::new(),
        };
        let audited =
            supervisor.clone().run(launch.timeout, output.printed.clone()).boxed().shared();
        // On its own, so that a background step is audited when it ends and not when it is asked for.
        tasks.spawn(audited.clone().map(drop));
        Ok(Self {
            supervisor,
            pid: spawned.pid,
            output,
            feed,
            audited,
            _tasks: tasks,
            _raw_mode: raw_mode,
        })
    }

    /// Why the program never started, if it did not.
    pub fn start_problem(&self) -> sandbox::Result<Option<String>> {
        match self.stage.processes.read(|table| table.leaders.get(&self.step)?.problem.clone()) {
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

    pub async fn send(&self, text: String, then_close: bool) -> io::Result<()> {
        let result = ask(&self.feed, |written| Feed { text, then_close, written }).await;
        result.unwrap_or_else(|| Err(io::ErrorKind::BrokenPipe.into()))
    }

    pub async fn signal(&self, signal: Signal, group: bool) -> sandbox::Result<()> {
        // Its id may be another's by now, unless a group still holds it.
        if self.has_ended() && !group {
            return Ok(());
        }
        self.stage.sandbox.signal(self.pid, group, signal).await
    }

    pub async fn record_output(self) {
        self.output.finish(self.supervisor.step, &self.supervisor.stage.journal).await;
    }
}

async fn write_feeds(mut input: Input, mut feeds: mpsc::UnboundedReceiver<Feed>) {
    while let Some(Feed { text, then_close, written }) = feeds.recv().await {
        let result = input.write(text.as_bytes()).await;
        if then_close {
            let _ = written.send(result.and(input.close().await));
            return;
        }
        let _ = written.send(result);
    }
}
