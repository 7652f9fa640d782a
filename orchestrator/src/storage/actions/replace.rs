//! `replace`: an empty file where a folder was or should be, or an empty folder where a file was.
//!
//! The original is renamed, so programs that have it open keep it, and `heal` brings it back.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::{FileType, RenameFlags};

use crate::model::PathGlob;
use crate::storage::tree::{Id, New, ROOT, Tree};

/// Replaces what the glob matches in this tree, and returns the paths.
pub fn strike(tree: &mut Tree, glob: &PathGlob) -> io::Result<Vec<PathBuf>> {
    let paths = match glob.literal() {
        Some(path) => vec![path],
        None => matches(tree, glob)?,
    };
    for path in &paths {
        let (folder, name, aside) = place(tree, path)?;
        let was_file = match tree.lookup(folder, &name) {
            Ok(original) => {
                let was_file = tree.kind(original)? != FileType::Directory;
                move_aside(tree, (folder, &name), (folder, &aside))?;
                was_file
            }
            Err(_) => false,
        };
        let opposite =
            if was_file { New::Folder(0o755) } else { New::File(FileType::RegularFile, 0o644) };
        tree.create(folder, &name, &opposite)?;
    }
    Ok(paths)
}

/// A large mount is an overlay, which can rename its files but not its folders.
fn move_aside(tree: &mut Tree, from: (Id, &OsStr), to: (Id, &OsStr)) -> io::Result<()> {
    match tree.rename(from, to, RenameFlags::NOREPLACE) {
        Err(error) if error.kind() == io::ErrorKind::CrossesDevices => {}
        result => return result,
    }
    let old = tree.lookup(from.0, from.1)?;
    let mode = tree.stat(old)?.st_mode;
    let new = tree.create(to.0, to.1, &New::Folder(mode))?;
    for (name, _) in tree.children(old)? {
        move_aside(tree, (old, &name), (new, &name))?;
    }
    tree.remove(from.0, from.1)
}

/// Removes whatever is at the path now, and puts the original back if there was one.
pub fn heal(tree: &mut Tree, path: &Path) -> io::Result<()> {
    let (folder, name, aside) = place(tree, path)?;
    if tree.lookup(folder, &name).is_ok() {
        tree.remove_all(folder, &name)?;
    }
    if tree.lookup(folder, &aside).is_ok() {
        tree.rename((folder, &aside), (folder, &name), RenameFlags::NOREPLACE)?;
    }
    Ok(())
}

/// The folder that holds `path`, made if need be; the name in it; and the name for the original.
fn place(tree: &mut Tree, path: &Path) -> io::Result<(Id, OsString, OsString)> {
    let below = path.strip_prefix(tree.path(ROOT)).unwrap_or(Path::new(""));
    let (Some(parent), Some(name)) = (below.parent(), below.file_name()) else {
        return Err(io::Error::other(
            "a top-level folder cannot be replaced; name something in it",
        ));
    };
    let folder = parent.iter().try_fold(ROOT, |folder, name| {
        tree.lookup(folder, name).or_else(|_| tree.create(folder, name, &New::Folder(0o755)))
    })?;
    let aside = [".".as_ref(), name, ".backlot-replaced".as_ref()].into_iter().collect();
    Ok((folder, name.to_owned(), aside))
}

/// What is below a match is not looked at: it goes with its folder.
fn matches(tree: &mut Tree, glob: &PathGlob) -> io::Result<Vec<PathBuf>> {
    let prefix = glob.literal_prefix();
    let top = if tree.path(ROOT).starts_with(&prefix) { Ok(ROOT) } else { tree.find(&prefix) };
    let mut found = Vec::new();
    let mut pending: Vec<Id> = top.into_iter().collect();
    while let Some(folder) = pending.pop() {
        if tree.kind(folder)? != FileType::Directory {
            continue;
        }
        for (name, id) in tree.children(folder)? {
            let path = tree.path(folder).join(name);
            if glob.is_match(&path) {
                found.push(path);
            } else {
                pending.push(id);
            }
        }
    }
    Ok(found)
}
