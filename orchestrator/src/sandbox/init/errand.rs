//! Short-lived children of init that read the sandbox's files for backlot.
//!
//! They can read a file of mode 000, every link leads them to somewhere inside the sandbox, and
//! whatever holds one up does not hold up init. Init itself searches only a test's few small files.

use std::collections::HashSet;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;

use nix::sched::CloneFlags;
use nix::unistd::Pid;
use serde::Serialize;

use super::root::Changes;
use super::storage::Disks;
use super::{files, scan, sql};
use crate::sandbox::Result;
use crate::sandbox::channel::Outbox;
use crate::sandbox::error::Context;
use crate::sandbox::protocol::{Errand, ErrandMessage};
use crate::sandbox::sys::SingleThreaded;
use crate::scan::Secrets;

pub(super) struct Errands {
    process: SingleThreaded,
    running: HashSet<Pid>,
    changes: Changes,
    inputs: scan::Inputs,
    /// Those of the last scan. Building their search anew would be most of a test's audit.
    secrets: Secrets,
}

/// Where an errand's answer goes.
pub struct Answer(UnixStream);

impl Answer {
    pub fn item(&self, item: impl Serialize) -> io::Result<()> {
        self.send(&ErrandMessage::Item(item))
    }

    fn end(&self, outcome: io::Result<()>) -> io::Result<()> {
        self.send(&ErrandMessage::<()>::End(outcome.map_err(|error| error.to_string())))
    }

    fn send(&self, message: &ErrandMessage<impl Serialize>) -> io::Result<()> {
        Outbox::with(message, Vec::new())?.flush(self.0.as_fd())
    }
}

impl Errands {
    pub fn new(process: SingleThreaded, changes: Changes) -> Self {
        Self {
            process,
            running: HashSet::new(),
            changes,
            inputs: scan::Inputs::so_far(),
            secrets: Secrets::default(),
        }
    }

    /// Returns the socket on which the answer comes.
    pub fn start(&mut self, errand: Errand, disks: &Disks) -> Result<OwnedFd> {
        let (ours, theirs) = UnixStream::pair().cannot("make a socket")?;
        if let Errand::Scan(scan) = &errand {
            self.secrets.prepare_for(&scan.secrets);
            // The usual case after a test, where a fork would cost more than the rest of its audit.
            if scan.only.as_ref().is_some_and(|it| it.is_small(disks.has_file_layer())) {
                // Nobody reads yet. An answer that does not fit is cut off, and asked for again.
                ours.set_nonblocking(true).cannot("make a socket")?;
                let answer = Answer(ours);
                let outcome =
                    if disks.has_file_layer() { Ok(()) } else { run(errand, self, &answer) };
                let _ = answer.end(outcome);
                return Ok(theirs.into());
            }
        }
        let needs_own_mounts = disks.has_file_layer() || matches!(errand, Errand::Query { .. });
        let namespaces =
            if needs_own_mounts { CloneFlags::CLONE_NEWNS } else { CloneFlags::empty() };
        let child = || {
            let answer = Answer(ours);
            let uncovered =
                if disks.has_file_layer() { disks.unmount_file_layer() } else { Ok(()) };
            let outcome = uncovered.and_then(|()| run(errand, self, &answer));
            i32::from(answer.end(outcome).is_err())
        };
        let pid = self
            .process
            .fork(namespaces, child)
            .cannot("start a process to read the sandbox's files")?;
        self.running.insert(pid);
        Ok(theirs.into())
    }

    pub fn is_running(&self, pid: Pid) -> bool {
        self.running.contains(&pid)
    }

    pub fn are_done(&self) -> bool {
        self.running.is_empty()
    }

    pub fn forget(&mut self, pid: Pid) {
        self.running.remove(&pid);
    }
}

fn run(errand: Errand, errands: &Errands, answer: &Answer) -> io::Result<()> {
    match errand {
        Errand::Inspect { path, read_limit } => {
            files::inspect(&path, read_limit)?.map_or(Ok(()), |file| answer.item(file))
        }
        Errand::Find { glob } => files::find(&glob, answer),
        Errand::Export { paths, changed_since, limit } => {
            files::export(paths, changed_since, limit, answer)
        }
        Errand::ExportChanged { folder, globs, since, limit } => {
            super::changed::export(&folder, &globs, since, limit, answer)
        }
        Errand::Query { db, sql } => sql::query(&db, &sql, answer),
        Errand::Write { path, mode, content } => files::write(&path, mode, &content),
        Errand::Scan(request) => {
            scan::run(&request, errands.secrets.clone(), &errands.changes, errands.inputs, answer)
        }
    }
}
