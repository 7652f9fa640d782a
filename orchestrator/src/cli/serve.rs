//! `backlot serve`: the protocol on stdio, for the clients.

use std::os::fd::OwnedFd;
use std::path::PathBuf;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;
use rustix::process::{PidfdFlags, getppid, pidfd_open};
use tokio::sync::mpsc;

use super::Interrupt;
use crate::control::rpc::Wire;
use crate::exit::{Exit, Failure};
use crate::report::{self, Mode, Reporter, RunInfo};
use crate::run::Options;
use crate::runtime::block_on;
use crate::serve::Server;

#[derive(clap::Args)]
pub struct Args {
    /// Write results to DIR when the client has gone, replacing an earlier run there
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

pub fn run(Args { out }: Args) -> Result<Exit, Failure> {
    let options =
        Options { run_id: report::new_run_id(), describe: out.is_some(), ..Options::default() };
    let info = RunInfo { id: options.run_id.clone(), mode: Mode::Exec, ..RunInfo::default() };
    let results = report::Options { out, ..report::Options::default() };
    let mut reporter =
        results.out.is_some().then(|| Reporter::begin(&results, info)).transpose()?;
    crate::sandbox::make_sandboxes_ahead(1);
    let signal = block_on(async {
        let interrupt = Interrupt::watch()?;
        let stop = interrupt.token.child_token();
        // A parent in another PID namespace cannot be watched.
        if let Some(parent) = getppid().and_then(|it| pidfd_open(it, PidfdFlags::empty()).ok()) {
            let guard = stop.clone().drop_guard();
            std::thread::spawn(move || wait_for_the_parent(&parent, guard));
        }
        let (ours, theirs) = Wire::pair();
        let stdio = tokio::spawn(theirs.carry(tokio::io::stdin(), tokio::io::stdout()));
        let (records, mut finished) = mpsc::unbounded_channel();
        tokio::spawn(Server::serve(ours, options, stop, move |record| drop(records.send(record))));
        while let Some(record) = finished.recv().await {
            reporter.as_mut().map_or(Ok(()), |reporter| reporter.store(record))?;
        }
        // The last answers are written, unless nobody reads them.
        let _ = tokio::time::timeout(std::time::Duration::from_secs(2), stdio).await;
        Ok::<_, Failure>(interrupt.signal())
    })??;
    reporter.map(|reporter| reporter.end(signal)).transpose()?;
    Ok(signal.map_or(Exit::Passed, Exit::Signal))
}

/// Drops `guard` then. The end of stdin is not enough, since a fork of the client may hold the pipe.
fn wait_for_the_parent<T>(parent: &OwnedFd, guard: T) {
    let _ = retry_on_intr(|| poll(&mut [PollFd::new(parent, PollFlags::IN)], None));
    drop(guard);
}
