//! A temporary folder in which backlot runs as a chosen user.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::fs::{PermissionsExt, lchown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;

use tempfile::TempDir;

use super::Outcome;

/// An id that no account is likely to have.
const ORDINARY_ID: u32 = 54321;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum User {
    /// Whoever runs the tests: root in CI.
    Current,
    /// A user without privileges. The same as `Current` unless that is root.
    Ordinary,
}

impl User {
    /// The uid and gid to switch to, if any.
    pub fn id(self) -> Option<u32> {
        (self == Self::Ordinary && is_root()).then_some(ORDINARY_ID)
    }
}

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// Runs `test` in a fresh project as an ordinary user, and as root too if the tests have root.
pub fn each_user(test: impl Fn(Project)) {
    let users: &[User] =
        if is_root() { &[User::Current, User::Ordinary] } else { &[User::Current] };
    for &user in users {
        println!("as {user:?}");
        test(Project::of(user));
    }
}

pub struct Project {
    /// Holds `project/`, `home/` and `results/`.
    base: TempDir,
    pub user: User,
    path_folders: Vec<PathBuf>,
    env: Vec<(OsString, OsString)>,
}

impl Default for Project {
    fn default() -> Self {
        Self::of(User::Current)
    }
}

impl Project {
    pub fn of(user: User) -> Self {
        let base = tempfile::Builder::new().prefix("backlot-test-").tempdir().unwrap();
        let system = ["/usr/local/bin", "/usr/bin", "/bin"];
        let project =
            Self { base, user, path_folders: system.map(PathBuf::from).into(), env: Vec::new() };
        project.own(project.base.path());
        for folder in ["project", "home", "results"] {
            project.make_folder(&project.base.path().join(folder));
        }
        project
    }

    /// A path in the folder that backlot starts in.
    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.base.path().join("project").join(relative)
    }

    /// The caller's `HOME`.
    pub fn home(&self) -> PathBuf {
        self.base.path().join("home")
    }

    pub fn file(&self, relative: impl AsRef<Path>, content: impl AsRef<[u8]>) -> &Self {
        let path = self.path(relative);
        self.make_folder(path.parent().unwrap());
        fs::write(&path, content).unwrap();
        self.own(&path);
        self
    }

    pub fn executable(&self, relative: impl AsRef<Path>, content: impl AsRef<[u8]>) -> &Self {
        self.file(&relative, content);
        fs::set_permissions(self.path(relative), fs::Permissions::from_mode(0o755)).unwrap();
        self
    }

    /// Puts a folder first on the caller's `PATH`, which otherwise holds only the system's.
    pub fn on_path(mut self, folder: impl Into<PathBuf>) -> Self {
        self.path_folders.insert(0, folder.into());
        self
    }

    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    /// Any program, ready to start in the project as its user.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(self.path(""))
            .env_clear()
            .env("HOME", self.home())
            .env("PATH", std::env::join_paths(&self.path_folders).unwrap())
            .envs(self.env.iter().cloned())
            .stdin(Stdio::null());
        if let Some(id) = self.user.id() {
            command.uid(id).gid(id);
        }
        command
    }

    pub fn binary(&self) -> &'static Path {
        match self.user.id() {
            Some(_) => binary_for_everyone(),
            None => Path::new(env!("CARGO_BIN_EXE_backlot")),
        }
    }

    /// backlot, for tests that signal it or talk to it.
    pub fn command(&self) -> Command {
        self.program(self.binary())
    }

    /// Runs backlot with exactly these arguments.
    pub fn backlot(&self, args: &[&str]) -> Outcome {
        Outcome::new(self.command().args(args).output().unwrap(), None)
    }

    /// `backlot run ARGS`, with its results read back.
    pub fn run(&self, args: &[&str]) -> Outcome {
        let results = self.base.path().join("results");
        let out = results.join(fs::read_dir(&results).unwrap().count().to_string());
        let output = self.command().arg("run").arg("--out").arg(&out).args(args).output().unwrap();
        Outcome::new(output, Some(out))
    }

    /// Writes `test.scenario.toml` and runs it.
    pub fn scenario(&self, text: &str) -> Outcome {
        self.file("test.scenario.toml", text).run(&["test.scenario.toml"])
    }

    /// Copies the repository's `scenarios/` in, since the user may be unable to read the checkout.
    pub fn copy_examples(&self) -> &Self {
        self.copy_in("../scenarios", "scenarios")
    }

    /// Copies in a file or folder, named from this crate's own folder.
    pub fn copy_in(&self, from: &str, to: &str) -> &Self {
        self.copy(&Path::new(env!("CARGO_MANIFEST_DIR")).join(from), &self.path(to));
        self
    }

    /// Runs a file or folder below the repository's `scenarios/`.
    pub fn examples(&self, relative: &str) -> Outcome {
        self.copy_examples().run(&[&format!("scenarios/{relative}")])
    }

    fn copy(&self, from: &Path, to: &Path) {
        if from.is_dir() {
            self.make_folder(to);
            for entry in fs::read_dir(from).unwrap() {
                let name = entry.unwrap().file_name();
                self.copy(&from.join(&name), &to.join(&name));
            }
        } else {
            fs::copy(from, to).unwrap();
            self.own(to);
        }
    }

    fn make_folder(&self, path: &Path) {
        if !path.exists() {
            self.make_folder(path.parent().unwrap());
            fs::create_dir(path).unwrap();
            self.own(path);
        }
    }

    /// Gives a path that the test made itself to the project's user.
    pub fn own(&self, path: &Path) {
        lchown(path, self.user.id(), self.user.id()).unwrap();
    }
}

/// The binary at a path that any user can execute, wherever the checkout lies.
fn binary_for_everyone() -> &'static Path {
    static PATH: OnceLock<PathBuf> = OnceLock::new();
    PATH.get_or_init(|| {
        let built = Path::new(env!("CARGO_BIN_EXE_backlot"));
        let is_open =
            |folder: &Path| fs::metadata(folder).unwrap().permissions().mode() & 0o001 != 0;
        if built.ancestors().all(is_open) {
            return built.to_owned();
        }
        let folder = tempfile::Builder::new().prefix("backlot-test-bin-").tempdir().unwrap().keep();
        fs::set_permissions(&folder, fs::Permissions::from_mode(0o755)).unwrap();
        // Copied by another process: a descriptor open for writing here could be inherited by a
        // sibling test's child, and executing the file would then fail with ETXTBSY.
        assert!(Command::new("cp").arg(built).arg(&folder).status().unwrap().success());
        folder.join("backlot")
    })
}
