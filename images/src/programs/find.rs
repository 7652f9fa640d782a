//! Finds the program that the caller's shell would end up running.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Mutex, PoisonError};

use rustix::fs::{Access, access};

use super::script::head;
use crate::Caller;
use crate::error::{Error, Result};

/// Version managers whose shims are links to one binary, and the command that answers `which`.
const PROXIES: [(&str, &str); 3] =
    [("mise", "mise"), ("rustup", "rustup"), ("volta-shim", "volta")];

/// Finds a name on the caller's `PATH`, or checks a path. A shim gives the program behind it.
pub fn find_program(text: &str) -> Option<PathBuf> {
    find(text, &Caller::current()).ok()
}

pub(super) fn find(text: &str, caller: &Caller) -> Result<PathBuf> {
    let usable = |path: PathBuf| is_executable(&path).then(|| behind_shim(path, caller))?;
    if text.contains('/') {
        let path: PathBuf = caller.folder.join(text).components().collect();
        return usable(path.clone()).ok_or(Error::NotExecutable(path));
    }
    let mut candidates = caller.path.iter().map(|folder| caller.folder.join(folder).join(text));
    candidates.find_map(usable).ok_or_else(|| Error::ProgramNotFound(text.to_owned()))
}

fn is_executable(path: &Path) -> bool {
    path.is_file() && access(path, Access::EXEC_OK).is_ok()
}

/// A shim picks a version by the caller's folder and home, neither of which exists inside. So its
/// manager is asked now. `None` if the chosen version lacks the program.
fn behind_shim(path: PathBuf, caller: &Caller) -> Option<PathBuf> {
    // Managers take up to a tenth of a second to answer, and a run asks once for each scenario.
    type Question = (PathBuf, PathBuf);
    static ANSWERS: Mutex<BTreeMap<Question, Option<PathBuf>>> = Mutex::new(BTreeMap::new());

    // This runs a program on the host, which a path in a scenario must not be able to choose.
    if !caller.path.iter().any(|folder| path.parent() == Some(folder)) {
        return Some(path);
    }
    let Some(mut manager) = script_manager(&path).or_else(|| proxy_manager(&path)) else {
        return Some(path);
    };
    manager
        .env("RUSTUP_AUTO_INSTALL", "0")
        .arg("which")
        .arg(path.file_name()?)
        .current_dir(&caller.folder);
    let ask = || {
        let output = manager.stdin(Stdio::null()).output().ok()?;
        let answer = PathBuf::from(String::from_utf8(output.stdout).ok()?.trim_end());
        (answer.is_absolute() && is_executable(&answer)).then_some(answer)
    };
    let mut answers = ANSWERS.lock().unwrap_or_else(PoisonError::into_inner);
    answers.entry((path, caller.folder.clone())).or_insert_with(ask).clone()
}

/// pyenv, rbenv, nodenv and asdf write scripts that end in `exec MANAGER exec NAME`.
fn script_manager(path: &Path) -> Option<Command> {
    let text = head(path.parent()?.ends_with("shims").then_some(path)?, 4096)?;
    let manager = text.lines().find_map(|line| line.strip_prefix("exec ")?.split_once(" exec "))?;
    let mut command = Command::new(manager.0.trim_matches('"'));
    let exports = text.lines().filter_map(|line| line.strip_prefix("export ")?.split_once('='));
    command.envs(exports.map(|(name, value)| (name, value.trim_matches('"'))));
    Some(command)
}

fn proxy_manager(path: &Path) -> Option<Command> {
    let real = path.canonicalize().ok()?;
    let identity = |path: &Path| fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
    let (_, manager) = PROXIES.iter().find(|(proxy, _)| {
        !path.ends_with(proxy) && identity(&real.with_file_name(proxy)) == identity(&real)
    })?;
    Some(Command::new(real.with_file_name(manager)))
}
