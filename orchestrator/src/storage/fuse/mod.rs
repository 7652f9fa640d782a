//! The file layer: a FUSE file system that passes everything on to the backing tree, unless a
//! fault says otherwise.
//!
//! One thread serves a mount, so operations have one order. Locks, FIFOs and sockets never get
//! here: the kernel handles them itself, as it does for a local disk.

mod reply;
mod requests;
mod shared;
mod waiting;

use std::ffi::OsStr;
use std::io;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use fuser::{Config, INodeNo, Request, Session, SessionACL};
use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;
use tokio::runtime::Handle;

use super::actions::Outcome;
use super::injector::Injector;
use super::operation::Operation;
use super::volume::{Disk, Volume};
use crate::model::FileOp;
use crate::sandbox::BusyWait;
use reply::Respond;
use waiting::{Until, WaitingRoom};

/// How long the kernel may trust what it was told. It sees every change, so any time would do.
const CACHE_TIME: Duration = Duration::from_secs(3600);

struct Server {
    device: OwnedFd,
    busy_wait: Mutex<BusyWait>,
    volume: Arc<Volume>,
    injector: Arc<Injector>,
    waiting: WaitingRoom,
    cache_time: Duration,
    /// Files can bypass the page cache and still be mapped (Linux 6.6).
    can_map_uncached: bool,
}

/// Serves the mount from threads of its own, which end when the sandbox does.
pub fn serve(
    volume: &Arc<Volume>,
    injector: &Arc<Injector>,
    device: OwnedFd,
    runtime: &Handle,
) -> io::Result<()> {
    let server = Server {
        device: device.try_clone()?,
        busy_wait: Mutex::default(),
        volume: volume.clone(),
        injector: injector.clone(),
        waiting: WaitingRoom::open(
            injector.threads.clone(),
            injector.wiring.clock.clone(),
            runtime.clone(),
        )?,
        cache_time: if injector.changes_names_unseen() { Duration::ZERO } else { CACHE_TIME },
        can_map_uncached: false,
    };
    let session = Session::from_fd(server, device, SessionACL::All, Config::default())?;
    volume.kernel.get_or_init(|| session.notifier());
    let thread = std::thread::Builder::new().name("file-layer".into());
    thread.spawn(move || session.run()).map(drop)
}

impl Server {
    fn path(&self, node: INodeNo) -> PathBuf {
        self.volume.with(|disk| Ok(disk.tree.path(node.0))).unwrap_or_default()
    }

    fn on_node(
        &self,
        request: &Request,
        kind: impl Into<Option<FileOp>>,
        node: INodeNo,
    ) -> Operation {
        Operation::new(kind.into(), self.path(node), request.pid())
    }

    fn on_entry(
        &self,
        request: &Request,
        kind: FileOp,
        folder: INodeNo,
        name: &OsStr,
    ) -> Operation {
        let mut operation = self.on_node(request, kind, folder);
        operation.path.push(name);
        operation
    }

    fn on_range(&self, request: &Request, node: INodeNo, offset: u64, length: u64) -> Operation {
        let allocated = self.volume.with(|disk| Ok(disk.tree.allocated(node.0, offset, length)));
        Operation {
            length,
            allocated: allocated.unwrap_or(0),
            ..self.on_node(request, FileOp::Write, node)
        }
    }

    /// Answers a request that no fault can aim at.
    fn answer<R: Respond>(&self, reply: R, work: impl FnOnce(&mut Disk) -> io::Result<R::Value>) {
        reply.respond(self.volume.with(work), self.cache_time);
        self.expect_another();
    }

    /// Asks the faults, and then does the work now, later or never. `work` is told how many bytes
    /// it may write.
    fn perform<R: Respond>(
        &self,
        operation: Operation,
        reply: R,
        work: impl FnOnce(&mut Disk, u64) -> io::Result<R::Value> + Send + 'static,
    ) {
        let verdict = self.injector.before(&operation);
        let until = match verdict.outcome {
            Outcome::PowerOff => Some(Until::Killed),
            _ if verdict.delays.is_empty() => None,
            _ => Some(Until::Over(verdict.delays)),
        };
        let thread = operation.thread;
        let (volume, injector, cache_time) =
            (self.volume.clone(), self.injector.clone(), self.cache_time);
        let finish = move |caller_lives: bool| {
            let result = match verdict.outcome {
                Outcome::Fail(errno) => Err(errno.into()),
                Outcome::Proceed if caller_lives => {
                    volume.with(|disk| work(disk, operation.length))
                }
                Outcome::Shorten(length) if caller_lives => volume.with(|disk| work(disk, length)),
                _ => Err(Errno::IO.into()),
            };
            if result.is_ok() {
                injector.after(&operation);
            }
            reply.respond(result, cache_time);
        };
        match until {
            Some(until) => self.waiting.hold(thread, until, Box::new(finish)),
            None => finish(true),
        }
        self.expect_another();
    }

    fn expect_another(&self) {
        self.busy_wait.lock().spin(&mut [PollFd::new(&self.device, PollFlags::IN)]);
    }
}
