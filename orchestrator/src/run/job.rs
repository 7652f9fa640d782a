//! A scenario together with all that it takes from the caller's machine.

use std::collections::BTreeSet;
use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use backlot_images::{Entry, MountSpec, RootPlan, RootSpec};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::Record;
use crate::audit::Status;
use crate::scenario::{FileContent, FileSpec, Plan, Scenario};

/// `[files]` are copied through memory. Mounts are the way for anything larger.
const LARGEST_FILE: u64 = 256 << 20;

/// What somebody is watching or driving has no deadline unless they ask for one.
pub const NO_TIMEOUT: Duration = Duration::from_secs(365 * 24 * 60 * 60);

/// How one scenario is to be run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Options {
    pub run_id: String,
    pub seed: u64,
    /// From 1, with `--repeat`.
    pub repetition: Option<u32>,
    /// In place of the scenario's own.
    pub timeout: Option<Duration>,
    /// As `skip = true` under `[clock]`.
    pub skip_time: bool,
    /// Copy every changed file out.
    pub keep: bool,
    /// Only where the job runs on the caller's machine.
    pub copy_out: Option<super::CopyOut>,
    /// Collect `what_ran`, which is only worth its time if results are written.
    pub describe: bool,
    /// Join the last step to the caller's stdio.
    pub attach_last_step: bool,
    pub live: super::live::Options,
    /// Cancelled when only the teardown is left, where the job runs on the caller's machine.
    #[serde(skip)]
    pub tearing_down: CancellationToken,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Job {
    pub scenario: Arc<Scenario>,
    pub options: Options,
    pub root: RootPlan,
    /// The caller's values of `forward_env`.
    pub forwarded: Vec<(String, String)>,
}

/// Blocks on the file system. A scenario that cannot begin gets its record at once.
pub fn prepare(scenario: Arc<Scenario>, options: Options) -> Result<Job, Box<Record>> {
    let give_up =
        |status, reason| Box::new(Record::without_running(&scenario, &options, status, reason));
    let plan = scenario.draft().map_err(|problem| give_up(Status::Error, problem.to_string()))?;
    if let Some(reason) = unmet_requirement(&plan) {
        return Err(give_up(Status::NotRun, reason));
    }
    let root = plan_root(&plan).map_err(|reason| give_up(Status::Error, reason))?;
    let forwarded = forwarded(&plan).map_err(|reason| give_up(Status::Error, reason))?;
    Ok(Job { scenario, options, root, forwarded })
}

fn unmet_requirement(plan: &Plan) -> Option<String> {
    let programs =
        plan.requires.programs.iter().filter(|name| backlot_images::find_program(name).is_none());
    // CI systems set a secret that they do not have to the empty string.
    let variables = plan
        .requires
        .env
        .iter()
        .filter(|name| std::env::var_os(name).is_none_or(|value| value.is_empty()));
    let missing: Vec<_> = programs
        .map(|name| format!("the program `{name}`, which is not on PATH"))
        .chain(variables.map(|name| format!("the variable {name}, which is not set")))
        .collect();
    (!missing.is_empty()).then(|| format!("it requires {}", missing.join(", and ")))
}

fn plan_root(plan: &Plan) -> Result<RootPlan, String> {
    let sandbox = &plan.sandbox;
    let mounts = sandbox.mounts.iter().map(|mount| MountSpec {
        from: mount.from.clone(),
        to: mount.to.clone(),
        exclude: mount.exclude.clone(),
    });
    let spec = RootSpec {
        image: sandbox.image.clone(),
        programs: sandbox.programs.clone(),
        mounts: mounts.collect(),
    };
    let mut root = backlot_images::plan_root(&spec).map_err(|error| error.to_string())?;
    root.uncompiled_venvs.iter().for_each(|venv| advise_compiling(venv));
    crate::standin::install(&super::lower::stand_ins(plan), &mut root)
        .map_err(|error| error.to_string())?;
    for FileSpec { path, content, mode } in &plan.files {
        // Text may hold credentials, so it is written once they have been minted.
        let FileContent::From(source) = content else {
            continue;
        };
        let unreadable = |error| format!("cannot read {}: {error}", source.display());
        let metadata = fs::metadata(source).map_err(unreadable)?;
        if metadata.len() > LARGEST_FILE {
            return Err(format!(
                "{} is over {} MiB; bring it in through `mounts`",
                source.display(),
                LARGEST_FILE >> 20
            ));
        }
        let mode = mode.unwrap_or(metadata.permissions().mode() & 0o777);
        root.entries.push(Entry::File {
            path: path.clone(),
            mode,
            content: fs::read(source).map_err(unreadable)?.into(),
            mtime: None,
        });
    }
    Ok(root)
}

fn advise_compiling(venv: &Path) {
    static ADVISED: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
    if ADVISED.lock().insert(venv.to_owned()) {
        let venv = venv.display();
        // With stderr closed, there is nobody to advise.
        let _ = writeln!(
            anstream::stderr(),
            "hint: {venv} has no bytecode, so Python compiles its packages again in every sandbox. \
             Run `{venv}/bin/python -m compileall -q {venv}/lib`, or set UV_COMPILE_BYTECODE=1"
        );
    }
}

fn forwarded(plan: &Plan) -> Result<Vec<(String, String)>, String> {
    let set =
        plan.sandbox.forward_env.iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
    set.map(|(name, value)| {
        Ok((
            name.clone(),
            value.into_string().map_err(|_| format!("cannot forward {name}: it is not UTF-8"))?,
        ))
    })
    .collect()
}
