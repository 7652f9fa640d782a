//! The `[sandbox]` and `[files]` tables.

use std::path::{Path, PathBuf};

use backlot_fakes::Span as Time;
use backlot_images::ImageSource;
use schemars::JsonSchema;
use serde::Deserialize;

use super::values::{Cidr, Either, Mode, SandboxPath, Size, Variable};
use crate::model::{HOME, PathGlob, User, WORKSPACE, sandbox_path};
use crate::scenario::problem::Flaw;
use crate::scenario::tree::Node;
use crate::scenario::{FileContent, FileSpec, Mount, SandboxSpec};

/// What the sandbox holds, and its limits.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SandboxKeys {
    /// `host` (the default), `dir:PATH`, `oci:PATH`, `docker-archive:PATH`, `docker-daemon:NAME` or `docker://NAME`.
    image: Option<String>,
    /// Programs to bring in with their venv, `node_modules` or interpreter: names on the caller's PATH, or paths.
    programs: Vec<String>,
    /// Host folders and files to show inside. Writes never reach the host.
    mounts: Vec<MountKeys>,
    /// Variables of the caller to pass in. Their values are masked in results.
    forward_env: Vec<Variable>,
    /// Who the steps run as.
    user: User,
    /// The most memory for all processes together, such as "512MiB".
    memory: Option<Size>,
    /// The most processes and threads at once.
    pids: Option<u64>,
    /// The most processor time, in cores.
    cpus: Option<f64>,
    /// The room for files, such as "1GiB". Default: 2GiB.
    disk: Option<Size>,
    /// How long a descendant may outlive its step before it is a leak. Default: 1s.
    grace: Option<Time>,
    /// Whether processes are traced. Debuggers and LeakSanitizer need `false`. Default: true.
    trace: Option<bool>,
    /// The range that host names resolve into. Default: 198.18.0.0/15.
    subnet: Option<Cidr>,
    /// Whether `~/.pki/nssdb` trusts the CA. Default: if `programs` has a browser of Chromium's family.
    nss: Option<bool>,
    /// Globs for where every change to a file is recorded. Needs `/dev/fuse`.
    watch: Vec<PathGlob>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct MountKeys {
    /// On the host, from the folder of this file.
    from: PathBuf,
    /// In the sandbox. Default: the last name of `from` in the workspace, or the workspace itself for `.`.
    #[schemars(with = "Option<String>")]
    to: SandboxPath,
    /// Patterns as in `.gitignore`. `.env` files are left out unless this has `!.env`.
    #[serde(default)]
    exclude: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FileKeys {
    /// A file on the host, from the folder of this file.
    from: Option<PathBuf>,
    text: Option<String>,
    /// In octal, such as "0755". Default: "0644", or the host file's own.
    mode: Option<Mode>,
}

impl SandboxKeys {
    pub fn lower(self, written: &Node) -> Result<SandboxSpec, Flaw> {
        let (memory, disk) = (self.memory.map(|size| size.0), self.disk.map(|size| size.0));
        for (key, limit) in [("memory", memory), ("disk", disk), ("pids", self.pids)] {
            written.refuse(key, limit == Some(0), "a limit must be above zero")?;
        }
        let is_odd = self.cpus.is_some_and(|cpus| !(0.01..=4096.0).contains(&cpus));
        written.refuse("cpus", is_odd, "`cpus` is from 0.01 to 4096")?;
        let image = ImageSource::parse(self.image.as_deref().unwrap_or("host"), Path::new("/"));
        let mounts = self.mounts.into_iter().zip(written.nearest(&["mounts"]).items());
        Ok(SandboxSpec {
            image: image.map_err(|error| written.nearest(&["image"]).flaw(error))?,
            nss: self.nss.unwrap_or_else(|| self.programs.iter().any(|it| is_chromium(it))),
            programs: self.programs,
            mounts: mounts.map(|(keys, written)| keys.lower(written)).collect::<Result<_, _>>()?,
            forward_env: super::variables(self.forward_env),
            user: self.user,
            memory,
            pids: self.pids,
            cpus: self.cpus,
            disk,
            grace: self.grace.map_or(crate::model::DEFAULT_GRACE, |time| time.0),
            trace: self.trace.unwrap_or(true),
            subnet: self.subnet.map(|cidr| cidr.0),
            watch: self.watch,
        })
    }
}

fn is_chromium(program: &str) -> bool {
    let name = program.rsplit('/').next().unwrap_or_default();
    ["chrome", "chromium", "headless_shell", "msedge", "microsoft-edge"]
        .iter()
        .any(|it| name.contains(it))
}

impl MountKeys {
    fn lower(self, written: &Node) -> Result<Mount, Flaw> {
        let is_root = self.to.0 == Path::new("/");
        written.refuse("to", is_root, "to replace the root, write `image = \"dir:PATH\"`")?;
        written.refuse("to", is_kernels(&self.to.0), KERNELS)?;
        Ok(Mount { from: self.from, to: self.to.0, exclude: self.exclude })
    }
}

pub fn lower_file(
    path: &str,
    keys: Either<String, FileKeys>,
    written: &Node,
) -> Result<FileSpec, Flaw> {
    let flaw = |message: &str| Flaw::new(message).at(written.key);
    let absolute = sandbox_path(path).map_err(|message| flaw(&message))?;
    let is_folder = |folder: &&str| Path::new(folder).starts_with(&absolute);
    if path.ends_with('/') || [HOME, WORKSPACE, "/tmp"].iter().any(is_folder) {
        return Err(
            flaw("this names a folder").help("give a file in it; its folders are made for it")
        );
    }
    if is_kernels(&absolute) {
        return Err(flaw(KERNELS));
    }
    let (content, mode) = match keys {
        Either::Scalar(text) => (FileContent::Text(text), None),
        Either::Compound(keys) => {
            written.only_one_of(&["from", "text"], "a file")?;
            let text = || FileContent::Text(keys.text.unwrap_or_default());
            (keys.from.map_or_else(text, FileContent::From), keys.mode)
        }
    };
    Ok(FileSpec { path: absolute, content, mode: mode.map(|mode| mode.0) })
}

const KERNELS: &str = "nothing can be put in /proc, /sys or /dev";

fn is_kernels(path: &Path) -> bool {
    ["/proc", "/sys", "/dev"].iter().any(|folder| path.starts_with(folder))
}
