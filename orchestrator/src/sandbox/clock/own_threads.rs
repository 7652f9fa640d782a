//! Whether backlot itself is at rest.
//!
//! Nothing counts the work that is in flight. A request or a reply that is under way always has a
//! thread that runs or could, so backlot's threads are looked at just as the program's are.

use std::collections::hash_map::{Entry, HashMap};
use std::ffi::OsString;
use std::fs;

use super::probe::{Look, Probe};
use crate::model::DEDICATED_THREADS;

pub(super) const TIMEKEEPER: &str = "timekeeper";

pub(super) struct OwnThreads {
    /// The name of the threads that serve only this sandbox, if it has such.
    dedicated: Option<String>,
    /// By thread id. `None` for one that does not work for this sandbox.
    probes: HashMap<OsString, Option<Probe>>,
    /// All threads, at the first pass.
    listed: Vec<OsString>,
}

impl OwnThreads {
    /// Call it on a thread that serves the sandbox.
    pub fn like_this_one() -> Self {
        let name = std::thread::current().name().map(str::to_owned);
        let dedicated = name.filter(|name| name.starts_with(DEDICATED_THREADS));
        Self { dedicated, probes: HashMap::new(), listed: Vec::new() }
    }

    /// The first pass.
    pub fn are_asleep(&mut self) -> bool {
        self.listed = list();
        self.probes.retain(|thread, _| self.listed.contains(thread));
        for thread in &self.listed {
            let folder = || format!("/proc/self/task/{}", thread.display());
            let slot = match self.probes.entry(thread.clone()) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => match Probe::open(&folder()) {
                    Ok(probe) => new.insert(Some(probe)),
                    Err(_) => return false,
                },
            };
            let look = slot.as_mut().map_or(Look::Unchanged, Probe::look);
            // A new thread has its creator's name at first, so the name is read whenever it has run.
            if !matches!(look, Look::Unchanged) && is_foreign(&folder(), self.dedicated.as_deref())
            {
                *slot = None;
            } else if matches!(look, Look::Awake) {
                return false;
            }
        }
        !self.listed.is_empty()
    }

    /// The second pass.
    pub fn have_slept_on(&self) -> bool {
        self.probes.values().flatten().all(Probe::has_slept_on) && list() == self.listed
    }
}

fn is_foreign(folder: &str, dedicated: Option<&str>) -> bool {
    fs::read_to_string(format!("{folder}/comm")).is_ok_and(|name| match dedicated {
        Some(ours) => name.trim_end() != ours,
        None => name.starts_with(DEDICATED_THREADS) || name.trim_end() == TIMEKEEPER,
    })
}

fn list() -> Vec<OsString> {
    let entries = fs::read_dir("/proc/self/task").into_iter().flatten().flatten();
    entries.map(|entry| entry.file_name()).collect()
}
