//! Works out which folders need the file layer, and what can do without it.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};

use crate::model::{
    Arming, Effect, Fault, FileOp, HOME, PathGlob, StorageAction, StorageFault, Trigger,
    TriggerEvent, WORKSPACE,
};
use crate::sandbox::init::storage::{Root, SEES_SYSCALL_RESULTS, Setup};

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

/// What must be known at boot for storage faults and checks to work later.
#[derive(Clone, Debug, Default)]
pub struct Demands {
    /// The faults that will be added. Those that involve no file are passed over.
    pub faults: Vec<Fault>,
    /// Below these, the mode with which each file is created is remembered.
    pub created_modes: Vec<PathBuf>,
    /// Where every change to a file is recorded.
    pub watch: Vec<PathGlob>,
    /// Watched paths below which faults may be added that were not foreseen.
    pub open_to_faults: Vec<PathBuf>,
    /// The folders that were mounted from the host, into which a glob such as `/**` reaches.
    pub mounted_folders: Vec<PathBuf>,
}

/// How the demands are met on this machine.
#[derive(Clone)]
pub struct FileLayer {
    /// What init must mount.
    pub setup: Setup,
    pub(super) demands: Demands,
}

pub(super) fn as_storage(fault: &Fault) -> Option<&StorageFault> {
    match &fault.effect {
        Effect::Storage(storage) => Some(storage),
        Effect::Network(_) | Effect::Signal(_) | Effect::ClockOffset(_) => None,
    }
}

pub(super) fn file_trigger(fault: &Fault) -> Option<(&PathGlob, &[FileOp])> {
    match &fault.arming {
        Arming::After(Trigger { event: TriggerEvent::File { path, ops }, .. }) => Some((path, ops)),
        _ => None,
    }
}

impl Demands {
    pub(super) fn is_open(&self, path: &Path) -> bool {
        self.open_to_faults.iter().any(|open| path.starts_with(open))
    }

    pub(super) fn storage_faults(&self) -> impl Iterator<Item = (&Fault, &StorageFault)> {
        self.faults.iter().filter_map(|fault| Some((fault, as_storage(fault)?)))
    }
}

impl FileLayer {
    /// The error says why the sandbox cannot run here. `disk` is its size, if one was given.
    pub fn plan(demands: Demands, disk: Option<u64>, is_traced: bool) -> Result<Self, String> {
        Ok(Self { setup: setup(&demands, disk, is_traced)?, demands })
    }

    /// The kernel's caches are set up for the faults that were foreseen, and would hide the
    /// operations that another needs to see.
    pub fn can_carry(&self, fault: &Fault) -> bool {
        let is_foreseen = self.demands.faults.iter().any(|it| {
            let trigger = |fault| file_trigger(fault).map(|(path, ops)| (path.as_str(), ops));
            let aim = |fault| as_storage(fault).map(|it| (it.path.as_str(), &it.ops, it.action));
            (trigger(it), aim(it)) == (trigger(fault), aim(fault))
        });
        let is_open = |glob: &PathGlob| self.demands.is_open(&glob.literal_prefix());
        // A power loss needs a record of what was not synced, from the start.
        let is_possible = |it: &StorageFault| {
            is_open(&it.path) && !matches!(it.action, StorageAction::PowerLoss { .. })
        };
        is_foreseen
            || as_storage(fault).is_none_or(is_possible)
                && file_trigger(fault).is_none_or(|(path, _)| is_open(path))
    }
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

fn setup(demands: &Demands, disk: Option<u64>, is_traced: bool) -> Result<Setup, String> {
    let uses = uses(demands, is_traced);
    let problem = uses.iter().any(|it| it.need != Need::Folder).then(fuse_problem).flatten();
    let mut roots = BTreeMap::<PathBuf, bool>::new();
    let mut fillable = Vec::new();
    for Use { by, path, need } in uses {
        match (&problem, &need) {
            (Some(problem), Need::Layer) => return Err(format!("{by} needs FUSE, but {problem}")),
            (Some(_), Need::LayerOrSmallDisk) => fillable.push(path.clone()),
            _ => {}
        }
        for root in roots_of(&path, demands).map_err(|why| format!("{by} {why}"))? {
            *roots.entry(root).or_default() |= problem.is_none() && need != Need::Folder;
        }
    }
    // The one pair of roots that would nest.
    if roots.contains_key(Path::new("/home"))
        && let Some(has_file_layer) = roots.remove(Path::new(HOME))
    {
        *roots.entry("/home".into()).or_default() |= has_file_layer;
    }
    if roots.len() > MOST_ROOTS {
        return Err(format!(
            "storage faults may reach into {MOST_ROOTS} top-level folders at most"
        ));
    }
    Ok(Setup {
        roots: roots
            .into_iter()
            .map(|(path, has_file_layer)| Root { path, has_file_layer })
            .collect(),
        fillable,
        capacity: disk.unwrap_or(SMALL_DISK_CAPACITY),
    })
}

fn uses(demands: &Demands, is_traced: bool) -> Vec<Use> {
    let mut uses = Vec::new();
    let mut add = |by: &str, path: PathBuf, need| uses.push(Use { by: by.to_owned(), path, need });
    for (fault, storage) in demands.storage_faults() {
        let by = format!("the fault `{}`", fault.name);
        let need = match storage.action {
            StorageAction::Replace => Need::Folder,
            StorageAction::Full { .. } if is_traced && suits_a_small_disk(fault) => {
                Need::LayerOrSmallDisk
            }
            StorageAction::Full { .. }
            | StorageAction::ReadOnly
            | StorageAction::Errno(_)
            | StorageAction::Fill
            | StorageAction::ShortWrite { .. }
            | StorageAction::Slow(_)
            | StorageAction::Kill
            | StorageAction::PowerLoss { .. } => Need::Layer,
        };
        add(&by, storage.path.literal_prefix(), need);
        if let StorageAction::PowerLoss { .. } = storage.action {
            add(&by, HOME.into(), Need::Layer);
            add(&by, WORKSPACE.into(), Need::Layer);
        }
    }
    for fault in &demands.faults {
        if let Some((path, _)) = file_trigger(fault) {
            let by = format!("`after` in the fault `{}`", fault.name);
            add(&by, path.literal_prefix(), Need::Layer);
        }
    }
    for path in &demands.created_modes {
        add("`created_mode`", path.clone(), Need::Layer);
    }
    for glob in &demands.watch {
        add("`watch`", glob.literal_prefix(), Need::Layer);
    }
    uses
}

/// A small disk is resized only between steps, and relies on the tracer.
fn suits_a_small_disk(fault: &Fault) -> bool {
    let armed_by_steps = !matches!(fault.arming, Arming::After(_));
    armed_by_steps && SEES_SYSCALL_RESULTS
}

/// The layer covers whole top-level folders. Mounted any deeper, it would put a border, which
/// `rename` cannot cross, where a real machine has none.
fn roots_of(path: &Path, demands: &Demands) -> Result<Vec<PathBuf>, String> {
    if path == Path::new("/") {
        let usual = [HOME, WORKSPACE, "/tmp"].map(Path::new);
        let folders = usual.into_iter().chain(demands.mounted_folders.iter().map(PathBuf::as_path));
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
