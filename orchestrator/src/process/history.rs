//! Every process that ever ran, unmasked, for `processes` checks.

use std::collections::HashMap;
use std::sync::Arc;

use bytes::Bytes;

const MOST_BYTES: usize = 48 << 20;
const BYTES_OF_A_PROCESS: usize = 128;

#[derive(Default)]
pub struct History {
    lives: Vec<Life>,
    /// The latest life of each process id, as an index into `lives`.
    latest: HashMap<i32, usize>,
    bytes: usize,
}

pub struct Life {
    /// What it ran, in order. Until its first `exec`, that is its parent's program.
    pub programs: Vec<Program>,
    pub exited: bool,
    inherited: bool,
}

#[derive(Clone)]
pub struct Program {
    pub command: Arc<str>,
    /// As in `/proc/PID/environ`.
    pub env: Bytes,
}

impl History {
    /// `None` once there were too many to remember, so that no check passes on a part of them.
    pub fn lives(&self) -> Option<&[Life]> {
        (self.bytes <= MOST_BYTES).then_some(&self.lives)
    }

    pub fn latest_program(&self, pid: i32) -> Option<&Program> {
        self.lives.get(*self.latest.get(&pid)?)?.programs.last()
    }

    pub(super) fn forked(&mut self, pid: i32, parent: i32) {
        if self.spend(BYTES_OF_A_PROCESS) {
            let programs = self.latest_program(parent).cloned().into_iter().collect();
            self.latest.insert(pid, self.lives.len());
            self.lives.push(Life { programs, exited: false, inherited: true });
        }
    }

    pub(super) fn executed(&mut self, pid: i32, command: &str, env: &Bytes) {
        // Most programs pass their environment on as it is.
        let same_env = self
            .latest_program(pid)
            .map(|program| program.env.clone())
            .filter(|known| known == env);
        if !self.spend(command.len() + if same_env.is_some() { 0 } else { env.len() }) {
            return;
        }
        let Some(life) = self.life_mut(pid) else {
            return;
        };
        if std::mem::take(&mut life.inherited) {
            life.programs.clear();
        }
        life.programs.push(Program {
            command: command.into(),
            env: same_env.unwrap_or_else(|| env.clone()),
        });
    }

    pub(super) fn exited(&mut self, pid: i32) {
        self.life_mut(pid).into_iter().for_each(|life| life.exited = true);
    }

    fn life_mut(&mut self, pid: i32) -> Option<&mut Life> {
        self.lives.get_mut(*self.latest.get(&pid)?)
    }

    fn spend(&mut self, bytes: usize) -> bool {
        self.bytes = self.bytes.saturating_add(bytes);
        self.bytes <= MOST_BYTES
    }
}
