//! From what a scenario asks for to what init builds.

use std::env;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use crate::error::Result;
use crate::host::{MountTable, SYSTEM_PATH, View, show_system};
use crate::image::Root;
use crate::programs::Importer;
use crate::{RootPlan, RootSpec, mounts};

/// The surroundings in which programs are looked for.
#[derive(Clone, Debug)]
pub(crate) struct Caller {
    pub path: Vec<PathBuf>,
    pub library_path: Vec<PathBuf>,
    pub folder: PathBuf,
    /// Canonical.
    pub home: Option<PathBuf>,
}

impl Caller {
    pub fn current() -> Self {
        let path = env::var_os("PATH").unwrap_or_else(|| SYSTEM_PATH.into());
        let libraries = env::var_os("LD_LIBRARY_PATH").unwrap_or_default();
        Self {
            library_path: env::split_paths(&libraries)
                .filter(|folder| folder.is_absolute())
                .collect(),
            path: env::split_paths(&path).collect(),
            folder: env::current_dir().unwrap_or_else(|_| "/".into()),
            home: env::home_dir().and_then(|home| home.canonicalize().ok()),
        }
    }
}

/// Plans a root file system. Blocks, for as long as a download takes if the image is not cached.
pub fn plan_root(spec: &RootSpec) -> Result<RootPlan> {
    let table = MountTable::read()?;
    let mut plan = match Root::open(&spec.image)? {
        Some(image) => plan_system(Some(&image), &spec.programs, &table)?,
        None => plan_host(&spec.programs, &table)?,
    };
    for mount in &spec.mounts {
        mounts::plan(mount, &table, &mut plan.entries)?;
    }
    // Outer paths first, so that no mount covers what was asked for below it.
    plan.entries.sort_by_cached_key(|entry| entry.path().components().count());
    Ok(plan)
}

/// Scenarios that follow one another mostly declare the same programs, so the last plan is kept.
fn plan_host(programs: &[String], table: &MountTable) -> Result<RootPlan> {
    static LAST: Mutex<Option<(Vec<String>, RootPlan)>> = Mutex::new(None);
    let last = || LAST.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, plan)) = last().as_ref().filter(|(declared, _)| declared == programs) {
        return Ok(plan.clone());
    }
    let plan = plan_system(None, programs, table)?;
    *last() = Some((programs.to_vec(), plan.clone()));
    Ok(plan)
}

/// The image, or else the host's system, with the declared programs.
fn plan_system(image: Option<&Root>, programs: &[String], table: &MountTable) -> Result<RootPlan> {
    let mut view = View::default();
    let mut plan =
        RootPlan { path: env::split_paths(SYSTEM_PATH).collect(), ..RootPlan::default() };
    match image {
        Some(image) => image.plan(table, &mut plan)?,
        None => plan.entries = show_system(&mut view)?,
    }
    Importer::new(&Caller::current(), &mut view, table, image, &mut plan).import(programs)?;
    view.plan(table, &mut plan.entries)?;
    Ok(plan)
}
