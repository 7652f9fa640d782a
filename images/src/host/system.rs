//! `image = "host"`: the host's installed software, and nothing that describes its owner.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::{View, children};
use crate::error::Result;
use crate::{Entry, accounts};

pub(crate) const SYSTEM_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

const FOLDERS: [&str; 6] = ["/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"];

/// Registry logins are kept in these files, and container images keep projects in `src`.
const HIDDEN_IN_USR: [&str; 7] = [
    "etc/npmrc",
    "local/etc/npmrc",
    "pip.conf",
    "local/pip.conf",
    "local/etc/pip.conf",
    "local/src",
    "src",
];

/// What installed software needs of `/etc`. `profile` is left out on purpose: it resets `PATH`,
/// which would hide declared programs from login shells.
const FROM_ETC: [&str; 18] = [
    "alternatives",
    "crypto-policies",
    "debian_version",
    "fonts",
    "ld.so.cache",
    "localtime",
    "lsb-release",
    "maven/logging/simplelogger.properties",
    "maven/m2.conf",
    "mime.types",
    "os-release",
    "pki/tls/openssl.cnf",
    "protocols",
    "R/ldpaths",
    "R/Renviron",
    "services",
    "shells",
    "ssl/openssl.cnf",
];

/// Java's management agent keeps its passwords among its settings.
const HIDDEN_IN_JAVA: [&str; 1] = ["management/jmxremote.password"];

/// Debian's launcher of Chromium fails without its folder of flags, which also holds Google's keys.
const HIDDEN_IN_CHROMIUM: [&str; 1] = ["apikeys"];

const NSSWITCH: &str = "passwd: files\ngroup: files\nhosts: files dns\n\
                        protocols: files\nservices: files\n";

/// Adds the system to `view`, and returns the files of `/etc` that are made up.
pub(crate) fn show_system(view: &mut View) -> Result<Vec<Entry>> {
    let usr = Path::new("/usr");
    let holds_something = |relative: &&str| {
        fs::read_dir(usr.join(relative)).map_or(true, |mut listing| listing.next().is_some())
    };
    let hidden: Vec<_> = HIDDEN_IN_USR.into_iter().filter(holds_something).collect();
    show_if_public(view, usr, &hidden)?;
    for folder in FOLDERS {
        show_if_public(view, Path::new(folder), &[])?;
    }

    let etc = Path::new("/etc");
    for relative in FROM_ETC {
        show_if_public(view, &etc.join(relative), &[])?;
    }
    for path in children(etc) {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if name.starts_with("java") || name.starts_with("ld-musl-") && name.ends_with(".path") {
            show_if_public(view, &path, &HIDDEN_IN_JAVA)?;
        } else if name == "chromium.d" {
            show_if_public(view, &path, &HIDDEN_IN_CHROMIUM)?;
        } else if name.starts_with("python") {
            show_if_public(view, &path.join("sitecustomize.py"), &[])?;
        }
    }

    let has_bash = Path::new("/bin/bash").exists();
    let mut entries = Vec::from(accounts::entries(has_bash, "", ""));
    entries.push(Entry::text("/etc/nsswitch.conf", 0o644, NSSWITCH));
    entries.push(Entry::Symlink { path: "/etc/mtab".into(), target: "../proc/self/mounts".into() });
    Ok(entries)
}

/// What not everyone on the host may read is not the sandbox's to read, even when root runs it.
fn show_if_public(view: &mut View, path: &Path, hidden: &[&str]) -> Result<()> {
    match fs::metadata(path) {
        Ok(metadata) if metadata.mode() & 0o004 != 0 => view.show(path, hidden, false),
        _ => Ok(()),
    }
}
