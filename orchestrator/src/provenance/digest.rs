//! SHA-256 of files and folders, remembered for as long as they look unchanged.

use std::collections::HashMap;
use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, OnceLock};

use parking_lot::Mutex;
use sha2::{Digest, Sha256};

const LARGEST_FILE: u64 = 1 << 30;
const MOST_FOLDER_ENTRIES: usize = 5000;
const MOST_FOLDER_BYTES: u64 = 64 << 20;

/// A digest, or why there is none.
pub(super) type Outcome = Result<String, String>;

/// Works each value out once, even when many scenarios ask for it at the same moment.
pub(super) struct Memo<K>(LazyLock<Mutex<HashMap<K, Arc<OnceLock<Outcome>>>>>);

impl<K: Eq + std::hash::Hash> Memo<K> {
    pub const fn new() -> Self {
        Self(LazyLock::new(Mutex::default))
    }

    pub fn get(&self, key: K, work_out: impl FnOnce() -> Outcome) -> Outcome {
        let cell = Arc::clone(self.0.lock().entry(key).or_default());
        cell.get_or_init(work_out).clone()
    }
}

/// A digest of several named parts.
pub(super) struct Listing(Sha256);

impl Listing {
    pub fn new() -> Self {
        Self(Sha256::new())
    }

    pub fn add(&mut self, name: &Path, content: impl AsRef<[u8]>) {
        for part in [name.as_os_str().as_bytes(), content.as_ref()] {
            self.0.update((part.len() as u64).to_le_bytes());
            self.0.update(part);
        }
    }

    pub fn finish(self) -> String {
        labelled(self.0)
    }
}

fn labelled(hasher: Sha256) -> String {
    format!("sha256:{}", hex::encode(hasher.finalize()))
}

pub(super) fn of_bytes(bytes: &[u8]) -> String {
    let mut hasher = Sha256::new();
    hasher.update(bytes);
    labelled(hasher)
}

pub(super) fn of_file(path: &Path) -> Outcome {
    static FILES: Memo<(u64, u64, u64, i64, i64)> = Memo::new();
    let unreadable = |error| cannot_read(path, &error);
    let found = fs::metadata(path).map_err(unreadable)?;
    if !found.is_file() || found.len() > LARGEST_FILE {
        return Err(format!("only regular files of up to {} GiB are hashed", LARGEST_FILE >> 30));
    }
    let identity = (found.dev(), found.ino(), found.len(), found.ctime(), found.ctime_nsec());
    FILES.get(identity, || hash_file(path).map_err(unreadable))
}

fn hash_file(path: &Path) -> io::Result<String> {
    let mut file =
        File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?.take(LARGEST_FILE);
    let mut hasher = Sha256::new();
    let mut buffer = vec![0; 64 << 10];
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(labelled(hasher)),
            count => hasher.update(&buffer[..count]),
        }
    }
}

/// `hidden` holds paths relative to `folder`. The folder is read once in a process.
pub(super) fn of_folder(folder: &Path, hidden: &[PathBuf]) -> Outcome {
    static FOLDERS: Memo<(PathBuf, Vec<PathBuf>)> = Memo::new();
    FOLDERS.get((folder.to_owned(), hidden.to_vec()), || {
        let mut listing = Listing::new();
        for (relative, found) in survey(folder, hidden)? {
            let path = folder.join(&relative);
            if found.is_file() {
                listing.add(&relative, of_file(&path)?);
            } else {
                listing
                    .add(&relative, fs::read_link(path).unwrap_or_default().as_os_str().as_bytes());
            }
        }
        Ok(listing.finish())
    })
}

/// Lists first, so that a folder that is too large costs no reading.
fn survey(folder: &Path, hidden: &[PathBuf]) -> Result<Vec<(PathBuf, Metadata)>, String> {
    let (mut entries, mut bytes) = (Vec::new(), 0_u64);
    let mut pending = vec![PathBuf::new()];
    while let Some(parent) = pending.pop() {
        let unreadable = |error| cannot_read(&folder.join(&parent), &error);
        for entry in fs::read_dir(folder.join(&parent)).map_err(unreadable)? {
            let entry = entry.map_err(unreadable)?;
            let relative = parent.join(entry.file_name());
            if hidden.contains(&relative) || is_bookkeeping(&relative) {
                continue;
            }
            let found = entry.metadata().map_err(unreadable)?;
            bytes = bytes.saturating_add(found.len());
            if entries.len() == MOST_FOLDER_ENTRIES || bytes > MOST_FOLDER_BYTES {
                let mebibytes = MOST_FOLDER_BYTES >> 20;
                return Err(format!(
                    "only folders of up to {MOST_FOLDER_ENTRIES} entries and {mebibytes} MiB are hashed"
                ));
            }
            if found.is_dir() {
                pending.push(relative.clone());
            }
            entries.push((relative, found));
        }
    }
    entries.sort_by(|(left, _), (right, _)| left.cmp(right));
    Ok(entries)
}

/// These differ between two checkouts of the same sources.
pub(super) fn is_bookkeeping(relative: &Path) -> bool {
    relative.iter().any(|name| name == ".git" || name == ".backlot" || name == "__pycache__")
}

fn cannot_read(path: &Path, error: &io::Error) -> String {
    format!("cannot read {}: {error}", path.display())
}
