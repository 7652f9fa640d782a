//! What the steps used, and which limits they hit.
//!
//! Read directly, because cgroups-rs knows neither `pids.peak` nor v2's `memory.events`.

use std::fs;

use serde::{Deserialize, Serialize};

use super::Limits;
use super::group::Group;
use super::layout::Resource;

/// A figure is there if its limit was set and the kernel keeps it (peaks need 5.19 and 6.1).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    pub peak_memory_bytes: Option<u64>,
    pub out_of_memory_kills: Option<u64>,
    pub peak_pids: Option<u64>,
    pub refused_forks: Option<u64>,
    /// How long `cpus` made the steps wait. That is its purpose, and so no finding.
    pub cpu_throttled_ms: Option<u64>,
}

/// The makings of a `limit` finding.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LimitHit {
    /// The key under `[sandbox]`.
    pub subject: String,
    pub message: String,
}

impl Usage {
    pub(super) fn of(groups: &[Group]) -> Self {
        let mut usage = Self::default();
        for group in groups {
            // v1 counts an event only in the cgroup of the process that it happened to.
            let count = |file, key| {
                figure(group, file, key).max(figure(group, &format!("leaf/{file}"), key))
            };
            for resource in &group.resources {
                match (resource, group.v2) {
                    (Resource::Memory, true) => {
                        usage.peak_memory_bytes = figure(group, "memory.peak", "");
                        usage.out_of_memory_kills = count("memory.events", "oom_kill ");
                    }
                    (Resource::Memory, false) => {
                        usage.peak_memory_bytes = figure(group, "memory.max_usage_in_bytes", "");
                        usage.out_of_memory_kills = count("memory.oom_control", "oom_kill ");
                    }
                    (Resource::Pids, _) => {
                        usage.peak_pids = figure(group, "pids.peak", "");
                        usage.refused_forks = count("pids.events", "max ");
                    }
                    (Resource::Cpu, v2) => {
                        let (key, per_ms) = if v2 {
                            ("throttled_usec ", 1000)
                        } else {
                            ("throttled_time ", 1_000_000)
                        };
                        usage.cpu_throttled_ms =
                            figure(group, "cpu.stat", key).map(|time| time / per_ms);
                    }
                }
            }
        }
        usage
    }

    pub(super) fn hits_since(&self, earlier: &Self, limits: &Limits) -> Vec<LimitHit> {
        let rise = |now: Option<u64>, then: Option<u64>| {
            now?.checked_sub(then.unwrap_or(0)).filter(|&count| count > 0)
        };
        let kills = rise(self.out_of_memory_kills, earlier.out_of_memory_kills);
        let memory = limits.memory.zip(kills).map(|(bytes, kills)| LimitHit {
            subject: "memory".into(),
            message: format!(
                "the steps reached `memory` ({}, files that they wrote included); processes killed for it: {kills}",
                indicatif::BinaryBytes(bytes)
            ),
        });
        let refusals = rise(self.refused_forks, earlier.refused_forks);
        let pids = limits.pids.zip(refusals).map(|(pids, refusals)| LimitHit {
            subject: "pids".into(),
            message: format!(
                "the steps reached `pids` ({pids} processes and threads); forks refused: {refusals}"
            ),
        });
        memory.into_iter().chain(pids).collect()
    }
}

/// The number after `key` at the start of a line.
fn figure(group: &Group, file: &str, key: &str) -> Option<u64> {
    let text = fs::read_to_string(group.path.join(file)).ok()?;
    text.lines().find_map(|line| line.strip_prefix(key)?.parse().ok())
}
