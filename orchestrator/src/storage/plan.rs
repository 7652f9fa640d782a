//! Works out which folders need the file layer, and what can do without it.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};

use crate::sandbox::init::storage::{Root, SEES_SYSCALL_RESULTS, Setup};
use crate::scenario::{
    Arming, Check, Effect, Fault, HOME, Plan, StorageAction, StorageFault, TriggerEvent, Verb,
    WORKSPACE,
};

const MOST_ROOTS: usize = 16;
const SMALL_DISK_CAPACITY: u64 = 1 << 30;
const SHARED_MEMORY: &str = "/dev/shm";

/// Why this machine cannot run the file layer, with the remedy.
pub fn fuse_problem() -> Option<String> {
    let error = File::options().read(true).write(true).open("/dev/fuse").err()?;
    let remedy = match error.raw_os_error() {
        Some(libc::EACCES) => "give it its usual mode with `sudo chmod 666 /dev/fuse`",
        _ => "run `sudo modprobe fuse`, or start the container with `--device /dev/fuse`",
    };
    Some(format!("/dev/fuse cannot be opened ({error}): {remedy}"))
}

pub(super) fn storage_faults(plan: &Plan) -> impl Iterator<Item = (&Fault, &StorageFault)> {
    plan.faults.iter().filter_map(|fault| match &fault.effect {
        Effect::Storage(storage) => Some((fault, storage)),
        _ => None,
    })
}

#[derive(PartialEq)]
enum Need {
    Layer,
    /// Without the layer, a small disk will do.
    LayerOrSmallDisk,
    Folder,
}

struct Use {
    /// The key that asks for it, in words.
    by: String,
    path: PathBuf,
    need: Need,
}

/// What init must mount, or why the scenario cannot run here.
pub fn plan(plan: &Plan) -> Result<Setup, String> {
    let uses = uses(plan);
    let problem = uses.iter().any(|it| it.need != Need::Folder).then(fuse_problem).flatten();
    let mut roots = BTreeMap::<PathBuf, bool>::new();
    let mut fillable = Vec::new();
    for Use { by, path, need } in uses {
        match (&problem, &need) {
            (Some(problem), Need::Layer) => return Err(format!("{by} needs FUSE, but {problem}")),
            (Some(_), Need::LayerOrSmallDisk) => fillable.push(path.clone()),
            _ => {}
        }
        for root in roots_of(&path, plan).map_err(|why| format!("{by} {why}"))? {
            *roots.entry(root).or_default() |= problem.is_none() && need != Need::Folder;
        }
    }
    // The one pair of roots that would nest.
    if roots.contains_key(Path::new("/home"))
        && let Some(veiled) = roots.remove(Path::new(HOME))
    {
        *roots.entry("/home".into()).or_default() |= veiled;
    }
    if roots.len() > MOST_ROOTS {
        return Err(format!(
            "storage faults may reach into {MOST_ROOTS} top-level folders at most"
        ));
    }
    Ok(Setup {
        roots: roots.into_iter().map(|(path, veiled)| Root { path, veiled }).collect(),
        fillable,
        capacity: plan.sandbox.disk.unwrap_or(SMALL_DISK_CAPACITY),
    })
}

fn uses(plan: &Plan) -> Vec<Use> {
    let mut uses = Vec::new();
    let mut add = |by: &str, path: PathBuf, need| uses.push(Use { by: by.to_owned(), path, need });
    for (fault, storage) in storage_faults(plan) {
        let by = format!("the fault `{}`", fault.name);
        let need = match storage.action {
            StorageAction::Replace => Need::Folder,
            StorageAction::Full { .. } if suits_a_small_disk(fault, plan) => Need::LayerOrSmallDisk,
            _ => Need::Layer,
        };
        add(&by, storage.path.literal_prefix(), need);
        if let StorageAction::PowerLoss { .. } = storage.action {
            add(&by, HOME.into(), Need::Layer);
            add(&by, WORKSPACE.into(), Need::Layer);
        }
    }
    for fault in &plan.faults {
        if let Arming::After(trigger) = &fault.arming
            && let TriggerEvent::File { path, .. } = &trigger.event
        {
            add(
                &format!("`after` in the fault `{}`", fault.name),
                path.literal_prefix(),
                Need::Layer,
            );
        }
    }
    for step in &plan.steps {
        if let Verb::Check { check: Check::File(file), .. } = &step.verb
            && file.created_mode.is_some()
        {
            let path = file.glob.as_ref().map_or(file.path.clone(), |glob| glob.literal_prefix());
            add("`created_mode`", path, Need::Layer);
        }
    }
    for glob in &plan.sandbox.watch {
        add("`watch`", glob.literal_prefix(), Need::Layer);
    }
    uses
}

/// A small disk is resized only between steps, and relies on the tracer.
fn suits_a_small_disk(fault: &Fault, plan: &Plan) -> bool {
    let armed_by_steps = !matches!(fault.arming, Arming::After(_));
    armed_by_steps && plan.sandbox.trace && SEES_SYSCALL_RESULTS
}

/// The layer covers whole top-level folders. Mounted any deeper, it would put a border, which
/// `rename` cannot cross, where a real machine has none.
fn roots_of(path: &Path, plan: &Plan) -> Result<Vec<PathBuf>, String> {
    if path == Path::new("/") {
        let usual = [HOME, WORKSPACE, "/tmp"].map(Path::new);
        let mounts = plan.sandbox.mounts.iter().filter(|mount| mount.from.is_dir());
        let folders = usual.into_iter().chain(mounts.map(|mount| mount.to.as_path()));
        return Ok(folders.map(root_of).collect());
    }
    let root = root_of(path);
    if ["/proc", "/sys", "/dev"].map(Path::new).contains(&root.as_path()) {
        return Err(format!("aims below {}, which is not on a disk", root.display()));
    }
    Ok(vec![root])
}

fn root_of(path: &Path) -> PathBuf {
    let deeper = [HOME, SHARED_MEMORY].into_iter().find(|root| path.starts_with(root));
    deeper.map_or_else(|| path.components().take(2).collect(), PathBuf::from)
}
