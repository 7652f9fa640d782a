//! backlot's side of the keeper: starting it, giving it orders, and the sandboxes made ahead.

use std::collections::VecDeque;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::thread::JoinHandle;

use backlot_images::Owner;
use nix::sched::CloneFlags;
use nix::sys::wait::waitpid;
use nix::unistd::Pid;
use parking_lot::Mutex;

use super::{NAME, Order, disguise};
use crate::sandbox::channel::Outbox;
use crate::sandbox::error::Context;
use crate::sandbox::sys::SingleThreaded;
use crate::sandbox::{Result, callers_open_files};

/// Each holds two network namespaces, and the kernel limits how many a user may have.
const MOST_AHEAD: usize = 4;
const OWN_EXECUTABLE: &str = "/proc/self/exe";

static STATE: Mutex<State> = Mutex::new(State { keeper: None, ahead: VecDeque::new(), wanted: 0 });

struct State {
    keeper: Option<Running>,
    /// The control sockets of sandboxes that nobody has used.
    ahead: VecDeque<UnixStream>,
    wanted: usize,
}

struct Running {
    orders: UnixStream,
    process: Process,
}

enum Process {
    Forked(Pid),
    /// The thread that started it, and waits for it.
    Executed(JoinHandle<()>),
}

/// A sandbox that the keeper has been told to make.
pub(in crate::sandbox) struct Ordered {
    pub control: UnixStream,
    pub was_made_ahead: bool,
}

/// Dropping it ends the keeper, with any sandbox that is left, and waits for that.
pub struct Keeper(());

impl Keeper {
    /// The keeper will be started when the first sandbox is needed, if one ever is.
    pub fn on_demand() -> Self {
        Self(())
    }

    /// Forks the keeper, and has it make a sandbox. Call it first thing in `main`: loading the
    /// executable again costs more, and a later copy would hold what backlot has read by then.
    pub fn now() -> Self {
        let mut state = STATE.lock();
        state.keeper = fork();
        if state.keeper.is_some() {
            state.order_ahead(1);
        }
        Self(())
    }

    /// For a program that is not backlot's own executable, such as a test.
    pub fn from_executable(backlot: &Path) -> Result<Self> {
        STATE.lock().keeper = Some(execute(backlot)?);
        Ok(Self(()))
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        let mut state = STATE.lock();
        state.ahead.clear();
        state.keeper.take().into_iter().for_each(Running::end);
    }
}

/// From now on, keeps up to `count` sandboxes made for those that are to come.
pub fn make_sandboxes_ahead(count: usize) {
    STATE.lock().wanted = count.min(MOST_AHEAD);
}

pub(in crate::sandbox) fn take_sandbox() -> Result<Ordered> {
    let mut state = STATE.lock();
    let ordered = match state.ahead.pop_front() {
        Some(control) => Ordered { control, was_made_ahead: true },
        None => Ordered { control: state.order(&Order::Sandbox)?, was_made_ahead: false },
    };
    let wanted = state.wanted;
    state.order_ahead(wanted);
    Ok(ordered)
}

pub(in crate::sandbox) fn order_sandbox() -> Result<UnixStream> {
    STATE.lock().order(&Order::Sandbox)
}

pub(in crate::sandbox) fn order_id_map(owner: Owner) -> Result<UnixStream> {
    STATE.lock().order(&Order::IdMap(owner))
}

impl State {
    /// A failure is left to show when a sandbox is really needed.
    fn order_ahead(&mut self, count: usize) {
        while self.ahead.len() < count {
            let Ok(control) = self.order(&Order::Sandbox) else { return };
            self.ahead.push_back(control);
        }
    }

    /// Starts a keeper if there is none, or if the last one was killed.
    fn order(&mut self, order: &Order) -> Result<UnixStream> {
        match self.keeper.as_ref().map(|keeper| keeper.order(order)) {
            Some(Err(error)) if is_hang_up(&error) => {
                self.keeper.take().into_iter().for_each(Running::end)
            }
            Some(answer) => return answer.cannot("ask for a sandbox"),
            None => {}
        }
        let keeper = self.keeper.insert(execute(OWN_EXECUTABLE.as_ref())?);
        keeper.order(order).cannot("ask for a sandbox")
    }
}

fn is_hang_up(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::BrokenPipe | io::ErrorKind::ConnectionReset)
}

impl Running {
    fn order(&self, order: &Order) -> io::Result<UnixStream> {
        let (ours, theirs) = UnixStream::pair()?;
        Outbox::with(order, vec![theirs.into()])?.flush(self.orders.as_fd())?;
        Ok(ours)
    }

    fn end(self) {
        // A child that is on its way to `exec` may hold a copy, so closing is not enough.
        let _ = self.orders.shutdown(std::net::Shutdown::Both);
        match self.process {
            Process::Forked(pid) => drop(waitpid(pid, None)),
            Process::Executed(waiter) => drop(waiter.join()),
        }
    }
}

/// `None` where that cannot be done, as when a preloaded library has started a thread.
fn fork() -> Option<Running> {
    let process = SingleThreaded::check().ok().filter(|_| disguise::is_possible())?;
    // For its side effect: the keeper is to inherit the raised limit.
    callers_open_files();
    let (orders, theirs) = UnixStream::pair().ok()?;
    let keep = || match disguise::put_on(theirs.as_fd()) {
        Ok(()) => super::keep().into(),
        // Its orders fail, and the next one starts a keeper the other way.
        Err(_) => 1,
    };
    let pid = process.fork(CloneFlags::empty(), keep).ok()?;
    Some(Running { orders, process: Process::Forked(pid) })
}

fn execute(backlot: &Path) -> Result<Running> {
    callers_open_files();
    let (orders, theirs) = UnixStream::pair().cannot("make the keeper's socket")?;
    let mut command = Command::new(backlot);
    command.arg0(NAME).env_clear().process_group(0);
    command.stdin(std::os::fd::OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null());
    let (started, outcome) = mpsc::channel();
    // The keeper dies with the thread that started it, so that thread does nothing else.
    let start_and_wait = move || {
        let keeper = command.spawn();
        drop(command);
        match keeper {
            Ok(mut keeper) => drop((started.send(Ok(())), keeper.wait())),
            Err(error) => drop(started.send(Err(error))),
        }
    };
    let waiter = std::thread::Builder::new().spawn(start_and_wait);
    let waiter =
        waiter.and_then(|waiter| outcome.recv().map_err(io::Error::other)?.map(|()| waiter));
    let waiter = waiter.cannot_with_remedy(
        "start backlot's own executable again",
        "mount /proc, and check `ulimit -u`",
    )?;
    Ok(Running { orders, process: Process::Executed(waiter) })
}
