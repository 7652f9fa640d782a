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
use super::relay::{self, RawMode};
use super::{shown, survivors};
use crate::run::Stage;
use crate::sandbox::{self, Error, Spawn, StartProblem, Stdio, TerminalSize};
use crate::scenario::{Ending, Launch, Step};

const TERMINAL: TerminalSize = TerminalSize {
    rows: 24,
    columns: 80,
};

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
    stage: Arc<Stage>,
    pub step: usize,
    /// Masked.
    pub command: String,
    pid: i32,
    output: Output,
    feed: mpsc::UnboundedSender<Feed>,
    audited: Shared<BoxFuture<'static, sandbox::Result<()>>>,
    /// backlot is killing the step, so what dies of that has not leaked.
    abandoned: CancellationToken,
    _tasks: JoinSet<()>,
    _raw_mode: Option<RawMode>,
}

struct Feed {
    text: String,
    then_close: bool,
    written: oneshot::Sender<io::Result<()>>,
}

impl Launched {
    pub async fn start(
        stage: &Arc<Stage>,
        step: &Step,
        launch: &Launch,
        attachment: Attachment,
    ) -> sandbox::Result<Self> {
        let is_relayed = attachment == Attachment::Caller;
        let terminal = if is_relayed {
            relay::callers_terminal()
        } else {
            launch.tty.then_some(TERMINAL)
        };
        let env = stage.environment(launch, terminal.is_some());
        let spawn = Spawn {
            step: step.index,
            argv: launch.argv.clone(),
            env,
            cwd: launch.cwd.clone(),
            terminal,
        };
        let spawned = stage.sandbox.spawn(spawn).await?;

        let mut tasks = JoinSet::new();
        let (feed, feeds) = mpsc::unbounded_channel();
        let connect = || {
            let mut raw_mode = None;
            let (stdin, stdout, stderr) = match spawned.stdio {
                Stdio::Pipes {
                    stdin,
                    stdout,
                    stderr,
                } => (stdin, stdout, Some(stderr)),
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
            io::Result::Ok((
                Output::start(stage, step, stdout, stderr, is_relayed)?,
                raw_mode,
            ))
        };
        let (output, raw_mode) = connect()
            .map_err(|error| Error::new(format!("cannot connect the step's stdio: {error}")))?;
        // A program need not read its stdin, so nobody waits for this.
        let _ = feed.send(Feed {
            text: launch.stdin.clone(),
            then_close: attachment == Attachment::Closed,
            written: oneshot::channel().0,
        });

        let abandoned = CancellationToken::new();
        let audited = supervise(
            stage.clone(),
            step.index,
            output.printed.clone(),
            abandoned.clone(),
        )
        .boxed()
        .shared();
        // On its own, so that a background step is audited when it ends and not when it is asked for.
        tasks.spawn(audited.clone().map(drop));
        let command = shown(&launch.argv.join(" "), stage.journal.masker());
        Ok(Self {
            stage: stage.clone(),
            step: step.index,
            command,
            pid: spawned.pid,
            output,
            feed,
            audited,
            abandoned,
            _tasks: tasks,
            _raw_mode: raw_mode,
        })
    }

    pub fn has_ended(&self) -> bool {
        self.stage.processes.read(|table| {
            table
                .leaders
                .get(&self.step)
                .is_some_and(|leader| leader.ending.is_some())
        })
    }

    /// Waits for the step's own process, whoever still holds its pipes.
    pub async fn ended(&self) -> Ending {
        ended(&self.stage, self.step).await
    }

    /// Why the program never started, if it did not.
    pub fn start_problem(&self) -> sandbox::Result<Option<String>> {
        match self
            .stage
            .processes
            .read(|table| table.leaders.get(&self.step)?.problem.clone())
        {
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
        let (written, result) = oneshot::channel();
        let _ = self.feed.send(Feed {
            text,
            then_close,
            written,
        });
        result
            .await
            .unwrap_or_else(|_| Err(io::ErrorKind::BrokenPipe.into()))
    }

    pub async fn signal(&self, signal: Signal, group: bool) -> sandbox::Result<()> {
        // Its id may be another's by now, unless a group still holds it.
        if self.has_ended() && !group {
            return Ok(());
        }
        self.stage.sandbox.signal(self.pid, group, signal).await
    }

    /// Kills the step and all its descendants.
    pub async fn abandon(&self) -> sandbox::Result<()> {
        self.abandoned.cancel();
        kill_descendants(&self.stage, self.step).await
    }

    /// Keeps what dies from here on out of the audit.
    pub fn stop_auditing(&self) {
        self.abandoned.cancel();
    }

    pub async fn record_output(self) {
        self.output.finish(self.step, &self.stage.journal).await;
    }
}

async fn ended(stage: &Stage, step: usize) -> Ending {
    stage
        .processes
        .wait_for(|table| table.leaders.get(&step)?.ending)
        .await
}

async fn supervise(
    stage: Arc<Stage>,
    step: usize,
    mut printed: watch::Receiver<Printed>,
    abandoned: CancellationToken,
) -> sandbox::Result<()> {
    let audit = async {
        ended(&stage, step).await;
        survivors::audit(&stage, step).await
    };
    tokio::select! {
        biased;
        () = abandoned.cancelled() => Ok(()),
        true = printed.wait_for(|printed| printed.overflowed).map(|seen| seen.is_ok()) => kill_descendants(&stage, step).await,
        audited = audit => audited,
    }
}

async fn kill_descendants(stage: &Stage, step: usize) -> sandbox::Result<()> {
    loop {
        let mut living = survivors::living(stage).await?;
        living.retain(|process| process.step == Some(step));
        if living.is_empty() {
            return Ok(());
        }
        let kills = living
            .iter()
            .map(|process| stage.sandbox.signal(process.pid, false, Signal::SIGKILL));
        futures_util::future::try_join_all(kills).await?;
    }
}

async fn write_feeds(mut input: Input, mut feeds: mpsc::UnboundedReceiver<Feed>) {
    while let Some(Feed {
        text,
        then_close,
        written,
    }) = feeds.recv().await
    {
        let result = input.write(text.as_bytes()).await;
        if then_close {
            let _ = written.send(result.and(input.close().await));
            return;
        }
        let _ = written.send(result);
    }
}
