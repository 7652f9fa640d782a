//! What a scenario file means. `run::lower` turns it into the engine's capabilities and commands.
//!
//! Defaults are applied, every path is absolute, and every name that refers to a step, fault, fake
//! or credential has been checked to exist.

use std::path::PathBuf;
use std::time::Duration;

use backlot_fakes::FakeSpec;
use backlot_images::ImageSource;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::{
    ClockSpec, CredentialSpec, Effect, Fault, PathGlob, Rule, Step, Subnet, User, Verb,
};

#[derive(Clone, Debug)]
pub struct Plan {
    pub description: Option<String>,
    pub tags: Vec<String>,
    pub timeout: Duration,
    /// Files to copy out of the sandbox.
    pub evidence: Vec<PathBuf>,
    pub requires: Requires,
    pub sandbox: SandboxSpec,
    /// The `[clock]` table, if there is one.
    pub clock: Option<ClockSpec>,
    pub env: IndexMap<String, String>,
    pub files: Vec<FileSpec>,
    /// Only the `[credential.NAME]` tables that were written; fakes mint theirs without one.
    pub credentials: IndexMap<String, CredentialSpec>,
    pub fakes: IndexMap<String, FakeSpec>,
    pub faults: Vec<Fault>,
    /// The services, as `start` steps, and then those of `[[step]]`.
    pub steps: Vec<Step>,
    /// How many of `steps` are services.
    pub services: usize,
    pub allow: Vec<Rule>,
    pub known: Vec<Rule>,
}

impl Plan {
    pub fn step(&self, name: &str) -> Option<&Step> {
        self.steps.iter().find(|step| step.name == name)
    }

    /// Whether it runs on the virtual clock.
    pub fn needs_clock(&self) -> bool {
        self.clock.is_some()
            || self.steps.iter().any(|step| matches!(step.verb, Verb::Advance { .. }))
            || self.faults.iter().any(|fault| matches!(fault.effect, Effect::ClockOffset(_)))
    }

    pub fn fault(&self, name: &str) -> Option<&Fault> {
        self.faults.iter().find(|fault| fault.name == name)
    }
}

/// What the caller's machine must have; otherwise the scenario is `not_run`.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Requires {
    /// Programs on the caller's PATH, or paths.
    pub programs: Vec<String>,
    /// Variables that the caller must have set.
    pub env: Vec<String>,
    /// Abilities of the machine.
    pub features: Vec<Feature>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Feature {
    /// `/dev/fuse` can be opened.
    Fuse,
    /// `memory`, `pids` and `cpus` can be enforced.
    Cgroups,
}

#[derive(Clone, Debug)]
pub struct SandboxSpec {
    pub image: ImageSource,
    /// Bare names for the caller's PATH, or absolute paths.
    pub programs: Vec<String>,
    pub mounts: Vec<Mount>,
    pub forward_env: Vec<String>,
    pub user: User,
    /// In bytes.
    pub memory: Option<u64>,
    pub pids: Option<u64>,
    pub cpus: Option<f64>,
    /// In bytes.
    pub disk: Option<u64>,
    pub grace: Duration,
    pub trace: bool,
    pub subnet: Option<Subnet>,
    pub nss: bool,
    /// Where every change to a file is recorded.
    pub watch: Vec<PathGlob>,
}

#[derive(Clone, Debug)]
pub struct Mount {
    /// On the host.
    pub from: PathBuf,
    pub to: PathBuf,
    /// Patterns as in `.gitignore`.
    pub exclude: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct FileSpec {
    pub path: PathBuf,
    pub content: FileContent,
    /// `None` means 0644 for text, and the host file's own mode for `from`.
    pub mode: Option<u32>,
}

#[derive(Clone, Debug)]
pub enum FileContent {
    Text(String),
    /// A regular file on the host.
    From(PathBuf),
}
