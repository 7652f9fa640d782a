//! A real engine, started by `ci/engines/run` for one test.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use tempfile::TempDir;

use crate::support::missing;

pub struct Engine {
    script: Child,
    network: File,
    folder: TempDir,
}

impl Engine {
    /// `None`, after saying so, if `program` is not installed or the tests do not have root.
    pub fn start(name: &str, program: &Path) -> Option<Self> {
        if !rustix::process::geteuid().is_root() || !program.exists() {
            missing(&format!("starting {name} takes root and {}; run ci/test", program.display()));
            return None;
        }
        let folder =
            tempfile::Builder::new().prefix("backlot-engine-").tempdir_in("/var/tmp").unwrap();
        fs::set_permissions(folder.path(), fs::Permissions::from_mode(0o755)).unwrap();
        let mut script = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../ci/engines/run"))
            .arg(name)
            .arg(folder.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(script.stdout.take().unwrap()).lines().map(Result::unwrap);
        let pid = lines.next().expect("no namespace").replace("namespace ", "");
        assert_eq!(lines.next().as_deref(), Some("ready"), "{name} did not start");
        let network = File::open(format!("/proc/{pid}/ns/net")).unwrap();
        Some(Self { script, network, folder })
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Runs `test`, and the programs that it starts, on the engine's own loopback.
    pub fn beside(&self, test: impl FnOnce() + Send) {
        std::thread::scope(|scope| {
            scope.spawn(|| {
                move_into_link_name_space(self.network.as_fd(), Some(LinkNameSpaceType::Network))
                    .unwrap();
                test();
            });
        });
    }

    /// Searches everything that the engine has stored: its logs, its objects and its containers.
    #[track_caller]
    pub fn assert_never_stored(&self, texts: &[&str]) {
        let mut grep = Command::new("grep");
        grep.args(["--recursive", "--files-with-matches", "--fixed-strings", "--devices=skip"]);
        let found = grep
            .args(texts.iter().flat_map(|text| ["-e", text]))
            .arg(self.folder.path())
            .output()
            .unwrap();
        assert_eq!(String::from_utf8_lossy(&found.stdout), "");
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        // This closes its stdin first, which is what stops it.
        self.script.wait().unwrap();
    }
}
