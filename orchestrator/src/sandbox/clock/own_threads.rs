//! Whether backlot itself is at rest.
//!
//! Nothing counts the work that is in flight. A request or a reply that is under way always has a
//! thread that runs or could, so backlot's threads are looked at just as the program's are.
//!
//! Other sandboxes' threads are left out, unless one of ours may be waiting for a lock that they
//! hold, such as that of a table which is built at its first use.

use std::collections::hash_map::{Entry, HashMap};
use std::ffi::{OsStr, OsString};
use std::fs;

use super::probe::{Look, Probe};
use crate::model::DEDICATED_THREADS;
use crate::sandbox::sys::Call;

pub(super) const TIMEKEEPER: &str = "timekeeper";

pub(super) struct OwnThreads {
    /// The name of the threads that serve only this sandbox, if it has such.
    dedicated: Option<String>,
    /// By thread id. `None` for one that does not work for this sandbox.
    probes: HashMap<OsString, Option<Probe>>,
    /// The other threads that may hold a lock which one of ours waits for. Each gets its probe at
    /// the first look.
    suspects: HashMap<OsString, Option<Probe>>,
    /// All threads, at the first pass.
    listed: Vec<OsString>,
}

impl OwnThreads {
    /// Call it on a thread that serves the sandbox.
    pub fn like_this_one() -> Self {
        let name = std::thread::current().name().map(str::to_owned);
        let dedicated = name.filter(|name| name.starts_with(DEDICATED_THREADS));
        Self { dedicated, probes: HashMap::new(), suspects: HashMap::new(), listed: Vec::new() }
    }

    /// The first pass.
    pub fn are_asleep(&mut self) -> bool {
        self.listed = list();
        self.probes.retain(|thread, _| self.listed.contains(thread));
        for thread in &self.listed {
            let slot = match self.probes.entry(thread.clone()) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => match Probe::open(&folder(thread)) {
                    Ok(probe) => new.insert(Some(probe)),
                    Err(_) => return false,
                },
            };
            match slot.as_mut().map_or(Look::Unchanged, Probe::look) {
                Look::Unchanged => {}
                // A new thread has its creator's name at first, so the name is read whenever it has run.
                _ if is_foreign(thread, self.dedicated.as_deref()) => *slot = None,
                Look::Awake => return false,
                Look::Asleep(call) if may_wait_for_a_lock(call) => {
                    // Listed anew, since the holder may be younger than this pass.
                    self.suspects = list().into_iter().map(|other| (other, None)).collect();
                }
                Look::Asleep(_) | Look::Stopped | Look::Ended => {}
            }
        }
        !self.listed.is_empty() && self.suspects_are_asleep()
    }

    /// A thread that sleeps for another reason than a lock holds none, and is cleared. So they need
    /// not all be asleep at once, which beside many busy sandboxes they never are.
    fn suspects_are_asleep(&mut self) -> bool {
        let mut are_asleep = true;
        let this_thread = rustix::thread::gettid().as_raw_nonzero().to_string();
        self.suspects.retain(|thread, probe| {
            if *thread == *this_thread || matches!(self.probes.get(thread), Some(Some(_))) {
                return false;
            }
            *probe = probe.take().or_else(|| Probe::open(&folder(thread)).ok());
            match probe.as_mut().map_or(Look::Awake, Probe::look) {
                Look::Asleep(call) => may_wait_for_a_lock(call),
                Look::Unchanged => true,
                Look::Awake | Look::Stopped | Look::Ended => {
                    are_asleep = false;
                    self.listed.contains(thread)
                }
            }
        });
        are_asleep
    }

    /// The second pass.
    pub fn have_slept_on(&mut self) -> bool {
        let mut probes = self.suspects.values().chain(self.probes.values()).flatten();
        let are_at_rest = probes.all(Probe::has_slept_on) && list() == self.listed;
        if are_at_rest {
            self.suspects.clear();
        }
        are_at_rest
    }
}

/// The runtime's idle threads wait in `epoll`, or for a futex with a timeout.
fn may_wait_for_a_lock(call: Option<Call>) -> bool {
    call.is_none_or(|call| call.number == libc::SYS_futex && call.arguments[3] == 0)
}

fn folder(thread: &OsStr) -> String {
    format!("/proc/self/task/{}", thread.display())
}

fn is_foreign(thread: &OsStr, dedicated: Option<&str>) -> bool {
    fs::read_to_string(format!("{}/comm", folder(thread))).is_ok_and(|name| match dedicated {
        Some(ours) => name.trim_end() != ours,
        None => name.starts_with(DEDICATED_THREADS) || name.trim_end() == TIMEKEEPER,
    })
}

fn list() -> Vec<OsString> {
    let entries = fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
    entries.map(|entry| entry.file_name()).collect()
}
