//! Unpacked images on the disk.
//!
//! ```text
//! v1/roots/ID/{image.json,rootfs/}   whole or absent: it gets here by one rename
//! v1/names/HASH                      which ID a source led to, and the source's state then
//! v1/partial/ID/                     being unpacked by whoever holds locks/ID, or abandoned
//! v1/locks/ID
//! v1/built/                          files that back ends build, such as an initramfs
//! ```
//!
//! A process holds a shared lock on the `image.json` of each image that it has used, until it
//! exits. `prune` leaves those alone.

use std::collections::BTreeMap;
use std::env;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::Digest;
use crate::error::{During, Error, Result};
use crate::host::children;

/// Changes whenever the layout or the result of unpacking does.
const LAYOUT: &str = "v1";
const DESCRIPTION: &str = "image.json";
const ROOTFS: &str = "rootfs";

static IN_USE: Mutex<BTreeMap<PathBuf, File>> = Mutex::new(BTreeMap::new());

#[derive(Clone, Debug)]
pub struct Cache {
    folder: PathBuf,
}

/// An image's `image.json`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Description {
    pub id: Digest,
    pub env: Vec<String>,
    pub bytes: u64,
}

#[derive(Serialize, Deserialize)]
struct Name {
    source: String,
    state: String,
    id: Digest,
}

#[derive(Clone, Debug)]
pub struct CachedImage {
    pub id: Digest,
    /// The sources that last led to it.
    pub names: Vec<String>,
    pub bytes: u64,
    pub last_used: SystemTime,
}

#[derive(Debug, Default)]
pub struct Pruned {
    pub removed: Vec<CachedImage>,
    pub in_use: Vec<CachedImage>,
}

impl Cache {
    /// `$BACKLOT_CACHE`, or `backlot` in the user's cache folder.
    pub fn of_the_user() -> Result<Self> {
        let variable =
            |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let shared =
            || variable("XDG_CACHE_HOME").or_else(|| Some(env::home_dir()?.join(".cache")));
        let folder = variable("BACKLOT_CACHE").or_else(|| Some(shared()?.join("backlot")));
        Ok(Self::at(&folder.ok_or(Error::NoCache)?))
    }

    pub fn at(folder: &Path) -> Self {
        let folder = folder.join(LAYOUT);
        Self { folder }
    }

    /// A file that is made once from `inputs`, which must describe everything that goes into it.
    pub fn built(
        &self,
        inputs: &str,
        build: impl FnOnce(&mut File) -> io::Result<()>,
    ) -> Result<PathBuf> {
        let path = self.part("built")?.join(Digest::of(inputs.as_bytes()).hex());
        if hold(&path).is_none() {
            self.write_whole(&path, build)?;
            hold(&path).ok_or(io::ErrorKind::NotFound).during("read", &path)?;
        }
        Ok(path)
    }

    pub fn list(&self) -> Vec<CachedImage> {
        let names = children(&self.folder.join("names"));
        let names: Vec<Name> = names.iter().filter_map(|path| read_json(path)).collect();
        let describe = |root: &PathBuf| {
            let path = root.join(DESCRIPTION);
            let Description { id, bytes, .. } = read_json(&path)?;
            let ours = names.iter().filter(|name| name.id == id);
            Some(CachedImage {
                names: ours.map(|name| name.source.clone()).collect(),
                last_used: path.metadata().and_then(|file| file.modified()).ok()?,
                id,
                bytes,
            })
        };
        children(&self.folder.join("roots")).iter().filter_map(describe).collect()
    }

    /// Removes the images and built files from before `cutoff`, and whatever killed runs left.
    pub fn prune(&self, cutoff: SystemTime) -> Result<Pruned> {
        let mut pruned = Pruned::default();
        for image in self.list().into_iter().filter(|image| image.last_used <= cutoff) {
            let _turn = self.lock(image.id.hex())?;
            let root = self.root(&image.id);
            let Ok(description) = File::open(root.join(DESCRIPTION)) else {
                continue;
            };
            if description.try_lock().is_err() {
                pruned.in_use.push(image);
                continue;
            }
            // Moved first, so that being killed never leaves half an image in place.
            let partial = self.fresh_partial(&image.id)?;
            fs::rename(&root, &partial).during("remove", &root)?;
            pruned.removed.push(image);
        }
        for partial in children(&self.folder.join("partial")) {
            let lock =
                self.lock_file(&partial.file_name().unwrap_or_default().to_string_lossy())?;
            if lock.try_lock().is_ok() {
                remove_tree(&partial)?;
            }
        }
        let is_stale = |path: &PathBuf| {
            read_json(path).is_some_and(|name: Name| !self.root(&name.id).exists())
        };
        let is_old = |path: &PathBuf| {
            path.metadata().and_then(|file| file.modified()).is_ok_and(|time| time <= cutoff)
        };
        let names = children(&self.folder.join("names")).into_iter().filter(is_stale);
        let built = children(&self.folder.join("built"))
            .into_iter()
            .filter(is_old)
            .filter(|path| File::open(path).is_ok_and(|file| file.try_lock().is_ok()));
        for path in names.chain(built) {
            fs::remove_file(&path).during("remove", &path)?;
        }
        Ok(pruned)
    }

    /// The image that `source` led to when it was last in this `state`.
    pub(super) fn recall(&self, source: &str, state: &str) -> Option<Description> {
        let name: Name = read_json(&self.name_path(source))?;
        (name.state == state).then(|| self.take(&name.id))?
    }

    pub(super) fn note(&self, source: &str, state: &str, id: &Digest) -> Result<()> {
        self.part("names")?;
        let (path, id) = (self.name_path(source), id.clone());
        let name = Name { source: source.into(), state: state.into(), id };
        self.write_whole(&path, |file| file.write_all(&serde_json::to_vec(&name)?))
    }

    /// Has `unpack` fill a folder with the image, unless it is here or somebody else is at it.
    pub(super) fn insert(
        &self,
        id: &Digest,
        env: Vec<String>,
        unpack: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<Description> {
        let _turn = self.lock(id.hex())?;
        if let Some(description) = self.take(id) {
            return Ok(description);
        }
        let partial = self.fresh_partial(id)?;
        let filled = fill(&partial, id, env, unpack);
        if filled.is_err() {
            // The first error is the one to report, and `prune` gets another chance at this.
            let _ = remove_tree(&partial);
        }
        filled?;
        let root = self.part("roots")?.join(id.hex());
        remove_tree(&root)?;
        fs::rename(&partial, &root).during("write", &root)?;
        self.take(id).ok_or(io::ErrorKind::NotFound).during("read", &root)
    }

    pub(super) fn rootfs(&self, id: &Digest) -> PathBuf {
        self.root(id).join(ROOTFS)
    }

    /// Marks an image as in use, if it is here.
    fn take(&self, id: &Digest) -> Option<Description> {
        let path = self.root(id).join(DESCRIPTION);
        hold(&path).and_then(|()| read_json(&path))
    }

    /// Waits for the turn to work on `key`. It ends with the file, or with the process.
    pub(super) fn lock(&self, key: &str) -> Result<File> {
        let file = self.lock_file(key)?;
        file.lock().during("lock", &self.folder)?;
        Ok(file)
    }

    fn lock_file(&self, key: &str) -> Result<File> {
        let path = self.part("locks")?.join(key);
        File::create(&path).during("write", &path)
    }

    fn fresh_partial(&self, id: &Digest) -> Result<PathBuf> {
        let path = self.part("partial")?.join(id.hex());
        remove_tree(&path)?;
        fs::create_dir(&path).during("write", &path)?;
        Ok(path)
    }

    /// Private, since images may be.
    pub(super) fn part(&self, name: &str) -> Result<PathBuf> {
        let path = self.folder.join(name);
        DirBuilder::new().recursive(true).mode(0o700).create(&path).during("write", &path)?;
        Ok(path)
    }

    fn write_whole(
        &self,
        path: &Path,
        write: impl FnOnce(&mut File) -> io::Result<()>,
    ) -> Result<()> {
        let mut file =
            tempfile::NamedTempFile::new_in(self.part("built")?).during("write", path)?;
        (file.as_file().lock_shared())
            .and_then(|()| write(file.as_file_mut()))
            .and_then(|()| file.as_file().sync_all())
            .during("write", path)?;
        file.persist(path).map(drop).during("write", path)
    }

    fn root(&self, id: &Digest) -> PathBuf {
        self.folder.join("roots").join(id.hex())
    }

    fn name_path(&self, source: &str) -> PathBuf {
        self.folder.join("names").join(Digest::of(source.as_bytes()).hex())
    }
}

/// Keeps `prune` away from a file for as long as this process lives, and notes the use.
fn hold(path: &Path) -> Option<()> {
    let file = File::open(path).ok()?;
    file.lock_shared().ok()?;
    // `prune` may have moved it away while this waited for the lock.
    if path.metadata().ok()?.ino() != file.metadata().ok()?.ino() {
        return None;
    }
    // A cache that is shared read-only is still a cache.
    let _ = file.set_modified(SystemTime::now());
    let mut in_use = IN_USE.lock().unwrap_or_else(PoisonError::into_inner);
    in_use.insert(path.to_owned(), file);
    Some(())
}

fn fill(
    folder: &Path,
    id: &Digest,
    env: Vec<String>,
    unpack: impl FnOnce(&Path) -> Result<()>,
) -> Result<()> {
    let rootfs = folder.join(ROOTFS);
    let open_to_all = fs::Permissions::from_mode(0o755);
    fs::create_dir(&rootfs)
        .and_then(|()| fs::set_permissions(&rootfs, open_to_all))
        .during("write", &rootfs)?;
    unpack(&rootfs)?;
    let (id, bytes) = (id.clone(), size_of_tree(&rootfs));
    let write = || {
        let file = File::create(folder.join(DESCRIPTION))?;
        serde_json::to_writer(&file, &Description { id, env, bytes })?;
        // After a power cut, the rename must not have reached the disk before the files.
        Ok::<_, io::Error>(rustix::fs::syncfs(&file)?)
    };
    write().during("write", folder)
}

fn size_of_tree(root: &Path) -> u64 {
    let (mut bytes, mut pending) = (0, vec![root.to_owned()]);
    while let Some(path) = pending.pop() {
        match path.symlink_metadata() {
            Ok(found) if found.is_dir() => pending.extend(children(&path)),
            Ok(found) => bytes += found.len() / found.nlink().max(1),
            Err(_) => {}
        }
    }
    bytes
}

fn remove_tree(path: &Path) -> Result<()> {
    match fs::remove_dir_all(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        other => other.during("remove", path),
    }
}

fn read_json<T: serde::de::DeserializeOwned>(path: &Path) -> Option<T> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}
