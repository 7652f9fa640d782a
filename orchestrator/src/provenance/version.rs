//! A program's version, read from what installed it. Asking the program would run it on the host.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use regex::Regex;

use super::digest::{Memo, Outcome};

const DPKG: &str = "/var/lib/dpkg";

/// `program` has every link followed.
pub(super) fn of(program: &Path) -> Outcome {
    static VERSIONS: Memo<PathBuf> = Memo::new();
    VERSIONS.get(program.to_owned(), || {
        let found = from_npm(program)
            .or_else(|| from_python_package(program))
            .or_else(|| from_dpkg(Path::new(DPKG), program))
            .or_else(|| from_path(program));
        found.ok_or_else(|| "no package names it; a step's `facts` can record it".into())
    })
}

fn from_npm(program: &Path) -> Option<String> {
    let is_installed = |folder: &&Path| folder.iter().any(|name| name == "node_modules");
    program.ancestors().skip(1).take_while(is_installed).find_map(|folder| {
        let manifest: serde_json::Value =
            serde_json::from_str(&text_of(&folder.join("package.json"))?).ok()?;
        Some(format!("{} {}", manifest.get("name")?.as_str()?, manifest.get("version")?.as_str()?))
    })
}

/// A console script is listed in the `RECORD` of its `NAME-VERSION.dist-info`.
fn from_python_package(program: &Path) -> Option<String> {
    let listed_as = format!("../../../bin/{},", program.file_name()?.to_str()?);
    let libraries =
        program.parent().filter(|folder| folder.ends_with("bin"))?.with_file_name("lib");
    let pythons = children(&libraries, |name| name.starts_with("python3"));
    let mut packages = pythons.flat_map(|python| {
        children(&python.join("site-packages"), |name| name.ends_with(".dist-info"))
    });
    let lists_it = |record: String| record.lines().any(|line| line.starts_with(&listed_as));
    let package =
        packages.find(|package| text_of(&package.join("RECORD")).is_some_and(lists_it))?;
    Some(package.file_stem()?.to_str()?.replacen('-', " ", 1))
}

/// Reads only the lists of packages that are named like the program: all of them take too long.
fn from_dpkg(database: &Path, program: &Path) -> Option<String> {
    let (name, path) = (program.file_name()?.to_str()?, program.to_str()?);
    // With a merged /usr, a package may still list the old place.
    let old_path = path.strip_prefix("/usr")?;
    let is_likely = |list: &str| {
        list.ends_with(".list") && (list.starts_with(name) || list == "coreutils.list")
    };
    let lists_it = |list: String| list.lines().any(|line| line == path || line == old_path);
    let list = children(&database.join("info"), is_likely)
        .find(|list| text_of(list).is_some_and(lists_it))?;
    let package = list.file_stem()?.to_str()?.split(':').next()?;

    let status = text_of(&database.join("status"))?;
    let heading = format!("Package: {package}\n");
    let paragraph = status.split("\n\n").find(|paragraph| paragraph.starts_with(&heading))?;
    let version = paragraph.lines().find_map(|line| line.strip_prefix("Version: "))?;
    Some(format!("{package} {version}"))
}

/// pyenv, nvm, asdf, uv and rustup install each version in a folder of its own.
fn from_path(program: &Path) -> Option<String> {
    static VERSIONED: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(r"[/-]v?([0-9]+\.[0-9]+\.[0-9]+)(?:-[^/]*)?/(?:x64/|arm64/)?bin/[^/]+$").ok()
    });
    Some(VERSIONED.as_ref()?.captures(program.to_str()?)?.get(1)?.as_str().to_owned())
}

fn children<F: Fn(&str) -> bool>(
    folder: &Path,
    is_wanted: F,
) -> impl Iterator<Item = PathBuf> + use<F> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries
        .filter(move |entry| entry.file_name().to_str().is_some_and(&is_wanted))
        .map(|entry| entry.path())
}

/// Opening a FIFO would block.
fn text_of(path: &Path) -> Option<String> {
    path.is_file().then(|| fs::read_to_string(path).ok())?
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tree(files: &[(&str, &str)]) -> tempfile::TempDir {
        let root = tempfile::tempdir().unwrap();
        for (path, text) in files {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        root
    }

    #[test]
    fn each_installer_names_its_own_programs_and_no_others() {
        let root = tree(&[
            ("package.json", r#"{"name": "project", "version": "9.9.9"}"#),
            ("node_modules/@a/cli/package.json", r#"{"name": "@a/cli", "version": "1.2.3"}"#),
            ("node_modules/@a/cli/dist/package.json", r#"{"type": "module"}"#),
            (
                "venv/lib/python3.11/site-packages/pytest-8.1.0.dist-info/RECORD",
                "../../../bin/pytest,sha256=x,1\n",
            ),
        ]);
        let version = |path: &str| of(&root.path().join(path)).ok();
        assert_eq!(version("node_modules/@a/cli/dist/main.js").unwrap(), "@a/cli 1.2.3");
        assert_eq!(version("venv/bin/pytest").unwrap(), "pytest 8.1.0");
        assert_eq!(version("versions/node/v22.3.0/bin/node").unwrap(), "22.3.0");
        assert_eq!(version("venv/bin/py"), None);
        assert_eq!(version("bin/tool"), None);
    }

    #[test]
    fn dpkg_is_believed_only_for_the_package_that_lists_the_file() {
        let database = tree(&[
            ("info/dash-doc.list", "/usr/share/doc\n"),
            ("info/dash:amd64.list", "/bin/dash\n"),
            ("status", "Package: dash-doc\nVersion: 1\n\nPackage: dash\nVersion: 0.5.12-2\n"),
        ]);
        let version = |path| from_dpkg(database.path(), Path::new(path));
        assert_eq!(version("/usr/bin/dash").unwrap(), "dash 0.5.12-2");
        assert_eq!(version("/usr/local/bin/dash"), None);
    }
}
