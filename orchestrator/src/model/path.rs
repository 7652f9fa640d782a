//! Paths inside the sandbox.

use std::path::{Component, Path, PathBuf};

/// What `~` means inside the sandbox.
pub const HOME: &str = "/home/user";
/// Where relative paths start inside the sandbox.
pub const WORKSPACE: &str = "/workspace";

/// Makes a path absolute as the sandbox sees it, with no `.` or `..` left.
pub fn sandbox_path(text: &str) -> Result<PathBuf, String> {
    if text.is_empty() {
        return Err("a path cannot be empty; `.` is the workspace".to_owned());
    }
    if text.contains('\0') {
        return Err("a path cannot hold a NUL character".to_owned());
    }
    let joined = match Path::new(text).strip_prefix("~") {
        Ok(rest) => Path::new(HOME).join(rest),
        Err(_) => Path::new(WORKSPACE).join(text),
    };
    let mut path = PathBuf::new();
    for component in joined.components() {
        match component {
            Component::ParentDir => _ = path.pop(),
            Component::CurDir => {}
            other => path.push(other),
        }
    }
    Ok(path)
}
