//! `memory`, `pids` and `cpus`, through cgroups.
//!
//! Only the steps are limited. Init stays outside, so that it can still report when they have used
//! everything up.

mod group;
mod layout;
mod usage;

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use cgroups_rs::fs::MaxValue;
use cgroups_rs::fs::cpu::CpuController;
use cgroups_rs::fs::memory::MemController;
use cgroups_rs::fs::pid::PidController;
use serde::{Deserialize, Serialize};

use group::Group;
use layout::{Layout, Resource};
pub use usage::{LimitHit, Usage};

/// The kernel's default period, in microseconds.
const CPU_PERIOD: u64 = 100_000;
/// The kernel refuses a smaller quota.
const MIN_CPU_QUOTA: i64 = 1000;
/// The kernel refuses a larger `pids.max`, as it cannot have more processes anyway.
const MAX_PIDS: u64 = 1 << 22;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Limits {
    /// In bytes.
    pub memory: Option<u64>,
    /// Processes and threads.
    pub pids: Option<u64>,
    pub cpus: Option<f64>,
}

impl Limits {
    fn resources(&self) -> Vec<Resource> {
        let asked = [
            self.memory.and(Some(Resource::Memory)),
            self.pids.and(Some(Resource::Pids)),
            self.cpus.and(Some(Resource::Cpu)),
        ];
        asked.into_iter().flatten().collect()
    }
}

#[derive(Debug, thiserror::Error)]
pub enum LimitError {
    #[error(
        "`{key}` cannot be enforced: {reason}. Run backlot as root, or in a cgroup of your own \
         (on cgroup v2: `systemd-run --user --scope backlot …`), or remove the limit"
    )]
    Unenforceable { key: &'static str, reason: String },
    #[error("cannot {action} {}: {source}", path.display())]
    Io { action: &'static str, path: PathBuf, source: io::Error },
}

impl LimitError {
    fn io(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        let path = path.to_owned();
        move |source| Self::Io { action, path, source }
    }
}

/// One scenario's cgroups: one on v2, and one for each controller on v1.
pub struct Cgroups {
    limits: Limits,
    groups: Vec<Group>,
    /// Counts at the last call of `new_hits`.
    reported: Usage,
}

impl Cgroups {
    /// Touches nothing if no limit is set.
    pub fn create(limits: Limits) -> Result<Self, LimitError> {
        let needed = limits.resources();
        // Under the cpu controller, a crowd of busy steps weighs as one against backlot and the
        // scenarios beside it. That is worth having, but nothing that was asked for.
        if limits.pids.is_some()
            && limits.cpus.is_none()
            && let Ok(cgroups) = Self::with(limits, &[&needed[..], &[Resource::Cpu]].concat())
        {
            return Ok(cgroups);
        }
        Self::with(limits, &needed)
    }

    fn with(limits: Limits, resources: &[Resource]) -> Result<Self, LimitError> {
        let mut cgroups = Self { limits, groups: Vec::new(), reported: Usage::default() };
        if resources.is_empty() {
            return Ok(cgroups);
        }
        for home in Layout::of_this_process().homes(resources)? {
            group::remove_stale(&home.path);
            let group = Group::create(&home)?;
            for &resource in &home.resources {
                let applied = apply(&limits, resource, &group);
                applied.map_err(|error| resource.unenforceable(error))?;
            }
            cgroups.groups.push(group);
        }
        Ok(cgroups)
    }

    /// Whether all three limits can be enforced here, and if not, why.
    pub fn probe() -> Result<(), LimitError> {
        Self::create(Limits { memory: Some(1 << 30), pids: Some(1000), cpus: Some(1.0) })?.remove()
    }

    /// Removes the cgroups that a killed backlot left.
    pub fn remove_stale() {
        Layout::of_this_process().possible_homes().for_each(|home| group::remove_stale(&home));
    }

    /// A process joins by writing `0` to each of these.
    pub fn entrances(&self) -> Result<Vec<OwnedFd>, LimitError> {
        let open = |group: &Group| {
            let path = group.leaf().join("cgroup.procs");
            let file = File::options().write(true).open(&path);
            file.map(OwnedFd::from).map_err(LimitError::io("open", &path))
        };
        self.groups.iter().map(open).collect()
    }

    pub fn usage(&self) -> Usage {
        let usage = Usage::of(&self.groups);
        Usage { cpu_throttled_ms: self.limits.cpus.and(usage.cpu_throttled_ms), ..usage }
    }

    /// The limits that were hit since the last call.
    pub fn new_hits(&mut self) -> Vec<LimitHit> {
        let now = self.usage();
        now.hits_since(&std::mem::replace(&mut self.reported, now), &self.limits)
    }

    /// Fails if a process is still inside. Dropping removes them too, but silently.
    pub fn remove(self) -> Result<(), LimitError> {
        self.groups.iter().map(Group::remove).fold(Ok(()), Result::and)
    }
}

fn apply(
    limits: &Limits,
    resource: Resource,
    group: &Group,
) -> Result<(), Box<dyn std::error::Error>> {
    let (path, base, v2) = (group.path.clone(), PathBuf::new(), group.v2);
    match (resource, *limits) {
        (Resource::Memory, Limits { memory: Some(bytes), .. }) => {
            let bytes = i64::try_from(bytes).unwrap_or(i64::MAX);
            let memory = MemController::new(path, base, v2);
            memory.set_limit(bytes)?;
            // Otherwise a program over its limit would swap instead of being stopped. v1 counts
            // memory and swap together, and a kernel may count no swap at all.
            if memory.set_memswap_limit(if v2 { 0 } else { bytes }).is_err() && !v2 {
                memory.set_swappiness(0)?;
            }
        }
        (Resource::Pids, Limits { pids: Some(pids), .. }) => {
            let most = MaxValue::Value(pids.min(MAX_PIDS) as i64);
            PidController::new(path, base, v2).set_pid_max(most)?;
        }
        (Resource::Cpu, Limits { cpus: Some(cpus), .. }) => {
            let quota = ((cpus * CPU_PERIOD as f64) as i64).max(MIN_CPU_QUOTA);
            CpuController::new(path, base, v2)
                .set_cfs_quota_and_period(Some(quota), Some(CPU_PERIOD))?;
        }
        _ => {}
    }
    Ok(())
}
