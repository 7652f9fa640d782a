//! Turns a scenario's plan into the engine's capabilities and commands.

use std::path::Path;
use std::sync::Arc;

use backlot_fakes::MintError;
use backlot_images::{Entry, RootPlan};
use indexmap::IndexSet;

use crate::audit::{StepLabel, Terms};
use crate::credential::Credential;
use crate::engine::{Capabilities, Command};
use crate::model::{Check, Verb};
use crate::sandbox::limits::Limits;
use crate::scenario::{FileContent, Plan};
use crate::world::KeptRequests;

const DEFAULT_MODE: u32 = 0o644;

/// One for each fake that asks for one, and for each `[credential.NAME]`.
pub(super) fn mint_credentials(plan: &Plan) -> Result<Vec<Credential>, MintError> {
    let asked_for = plan.fakes.iter().filter_map(|(name, fake)| fake.credential_of(name));
    let names: IndexSet<_> = asked_for.chain(plan.credentials.keys().map(String::as_str)).collect();
    let spec = |name| plan.credentials.get(name).cloned().unwrap_or_default();
    names.into_iter().map(|name| Credential::mint(name, spec(name), &plan.fakes)).collect()
}

/// The name of each fake that is an executable, and the name of that executable.
pub(super) fn stand_ins(plan: &Plan) -> Vec<(&str, &str)> {
    plan.fakes.iter().filter_map(|(name, spec)| Some((&**name, spec.program_of(name)?))).collect()
}

/// No more than the plan needs, since most of them cost time or memory.
pub(super) fn capabilities(
    plan: &Plan,
    mut root: RootPlan,
    credentials: &[Credential],
) -> Capabilities {
    let sandbox = &plan.sandbox;
    let mut capabilities = Capabilities {
        files: files(plan, &mut root, credentials),
        stand_ins: stand_ins(plan).into_iter().map(|(fake, _)| fake.to_owned()).collect(),
        user: sandbox.user,
        nss: sandbox.nss,
        limits: Limits { memory: sandbox.memory, pids: sandbox.pids, cpus: sandbox.cpus },
        disk: sandbox.disk,
        trace: sandbox.trace,
        grace: sandbox.grace,
        clock: plan.needs_clock().then(|| plan.clock.unwrap_or_default()),
        process_history: false,
        ..Capabilities::new(root)
    };
    plan.fakes.values().for_each(|fake| capabilities.foresee_fake(fake));
    plan.faults.iter().for_each(|fault| capabilities.foresee_fault(fault));

    let mut checked_fakes = Vec::new();
    for step in &plan.steps {
        let Verb::Check { check, .. } = &step.verb else { continue };
        match check {
            Check::Requests(check) => checked_fakes.push(check.fake.clone()),
            Check::Processes(_) => capabilities.process_history = true,
            Check::File(file) if file.created_mode.is_some() => {
                let path = file.glob.as_ref().map_or(file.path.clone(), |it| it.literal_prefix());
                capabilities.file_layer.created_modes.push(path);
            }
            Check::File(_) | Check::Sql(_) => {}
        }
    }
    capabilities.network.subnet = sandbox.subnet;
    capabilities.network.kept_requests = KeptRequests::To(checked_fakes);
    capabilities.file_layer.watch.clone_from(&sandbox.watch);
    let mounted_folders = sandbox.mounts.iter().filter(|mount| mount.from.is_dir());
    capabilities.file_layer.mounted_folders = mounted_folders.map(|it| it.to.clone()).collect();
    capabilities
}

/// The credentials' files, and then the scenario's own. Those that were copied from the host are
/// taken out of `root`.
fn files(plan: &Plan, root: &mut RootPlan, credentials: &[Credential]) -> Vec<Entry> {
    let text_file = |path: &Path, mode, text: &str| Entry::text(path, mode, text.to_owned());
    let minted = credentials.iter().flat_map(|credential| &credential.minted.files);
    let minted = minted.map(|file| text_file(file.path.as_ref(), 0o600, &file.content));
    let is_declared = |entry: &mut Entry| matches!(entry, Entry::File { path, .. } if plan.files.iter().any(|it| it.path == *path));
    let copied = root.entries.extract_if(.., is_declared);
    let written = plan.files.iter().filter_map(|file| match &file.content {
        FileContent::Text(text) => {
            Some(text_file(&file.path, file.mode.unwrap_or(DEFAULT_MODE), text))
        }
        FileContent::From(_) => None,
    });
    minted.chain(copied).chain(written).collect()
}

/// All that comes before the first step. `forwarded` has the caller's values of `forward_env`.
pub(super) fn setup(
    plan: &Plan,
    credentials: Vec<Credential>,
    forwarded: &[(String, String)],
) -> Vec<Command> {
    let credentials = credentials.into_iter().map(|mut credential| {
        // Its hosts and paths may hold runtime values, which did not exist when it was minted.
        credential.spec = plan.credentials.get(&credential.name).cloned().unwrap_or_default();
        credential.note_files(plan.files.iter().map(|file| {
            let text = if let FileContent::Text(text) = &file.content { text } else { "" };
            (&*file.path, file.mode.unwrap_or(DEFAULT_MODE), text.as_bytes())
        }));
        Command::AddCredential(credential)
    });
    let variables = forwarded.iter().cloned().chain(plan.env.clone()).collect();
    let steps = Command::AnnounceSteps(plan.steps.iter().map(StepLabel::from).collect());
    let fakes = plan.fakes.clone().into_iter().map(|(name, spec)| Command::AddFake { name, spec });
    let faults = plan.faults.iter().cloned().map(Command::AddFault);
    let terms = [steps, rules(plan), Command::AddVariables(variables)];
    terms.into_iter().chain(credentials).chain(fakes).chain(faults).collect()
}

pub(super) fn rules(plan: &Plan) -> Command {
    Command::AddRules { allow: plan.allow.clone(), known: plan.known.clone() }
}

/// What a scenario is judged by, for when its engine is gone or never booted.
pub fn terms(plan: &Plan) -> Terms {
    Terms {
        steps: plan.steps.iter().map(StepLabel::from).collect(),
        faults: plan.faults.iter().cloned().map(Arc::new).collect(),
        allow: plan.allow.clone(),
        known: plan.known.clone(),
        known_outside: Vec::new(),
        grace: plan.sandbox.grace,
        is_traced: plan.sandbox.trace,
    }
}
