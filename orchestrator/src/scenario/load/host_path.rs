//! Paths on the host, which start at the file that holds them.

use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use backlot_images::ImageSource;

use crate::scenario::problem::{Flaw, closest};
use crate::scenario::tree::{Node, Value};

#[derive(Clone, Copy)]
pub enum HostValue {
    Path,
    /// A path only if it has a slash.
    Program,
    Image,
}

pub const PLACES: [(&[&str], HostValue); 7] = [
    (&["files", "*", "from"], HostValue::Path),
    (&["fake", "*", "openapi"], HostValue::Path),
    (&["fake", "*", "routes", "*", "body", "from"], HostValue::Path),
    (&["sandbox", "mounts", "*", "from"], HostValue::Path),
    (&["sandbox", "programs", "*"], HostValue::Program),
    (&["requires", "programs", "*"], HostValue::Program),
    (&["sandbox", "image"], HostValue::Image),
];

/// Every value of `tree` that names something on the host.
pub fn for_each_host_value(
    tree: &mut Node,
    mut visit: impl FnMut(&mut Node, HostValue) -> Result<(), Flaw>,
) -> Result<(), Flaw> {
    PLACES.iter().try_for_each(|(path, kind)| {
        tree.select_mut(path).into_iter().try_for_each(|node| visit(node, *kind))
    })
}

/// Whether the keys and indices of `path` lead to something on the host.
pub fn is_host_value(path: &[&str]) -> bool {
    PLACES.iter().any(|(place, _)| {
        place.len() == path.len() && place.iter().zip(path).all(|(a, b)| *a == "*" || a == b)
    })
}

/// Gives each mount without a `to` its default, which depends on how `from` is written.
pub fn default_mount_targets(tree: &mut Node) {
    for mount in tree.select_mut(&["sandbox", "mounts", "*"]) {
        let to = mount.get("from").and_then(|from| {
            let word = from.word()?;
            let name = Path::new(&word).file_name().and_then(|name| name.to_str());
            Some(from.with(Value::Text(name.unwrap_or(".").to_owned())))
        });
        if let (Some(table), Some(to)) = (mount.table_mut(), to) {
            table.entry("to".to_owned()).or_insert(to);
        }
    }
}

/// Rewrites the relative host paths of a scenario that moves from one folder to another.
pub fn relocate(scenario: &mut toml::Table, from: &Path, to: &Path) {
    fn visit(value: &mut toml::Value, path: &[&str], change: &impl Fn(&mut String)) {
        match (value, path) {
            (toml::Value::String(text), []) => change(text),
            (toml::Value::Array(items), ["*", rest @ ..]) => {
                items.iter_mut().for_each(|item| visit(item, rest, change));
            }
            (toml::Value::Table(table), [key, rest @ ..]) => {
                let chosen = table.iter_mut().filter(|(name, _)| *key == "*" || name == key);
                chosen.for_each(|(_, value)| visit(value, rest, change));
            }
            _ => {}
        }
    }
    let mut whole = toml::Value::Table(std::mem::take(scenario));
    for (path, kind) in PLACES {
        visit(&mut whole, path, &|text| *text = kind.relocated(text, from, to));
    }
    if let toml::Value::Table(table) = whole {
        *scenario = table;
    }
}

impl HostValue {
    /// How a file in `to` says what one in `from` says with `text`. Both folders have no links.
    pub fn relocated(self, text: &str, from: &Path, to: &Path) -> String {
        let (scheme, path) = match (self, text.split_once(':')) {
            (Self::Image, Some((scheme @ ("dir" | "oci" | "docker-archive"), path))) => {
                (format!("{scheme}:"), path)
            }
            (Self::Image, _) => return text.to_owned(),
            (Self::Program, _) if !text.contains('/') => return text.to_owned(),
            _ => (String::new(), text),
        };
        if Path::new(path).is_absolute() || Path::new(path).starts_with("~") {
            return text.to_owned();
        }
        let path = host_path(path, from, None);
        let shared = path.components().zip(to.components()).take_while(|(a, b)| a == b).count();
        let up = to.components().skip(shared).map(|_| Component::ParentDir);
        let relative: PathBuf = up.chain(path.components().skip(shared)).collect();
        // Without a dot, a program would be looked for on the PATH.
        let start = if relative.starts_with("..") { "" } else { "./" };
        format!("{scheme}{start}{}", relative.display())
    }

    pub fn make_absolute(
        self,
        node: &mut Node,
        folder: &Path,
        home: Option<&Path>,
    ) -> Result<(), Flaw> {
        let Value::Text(text) = &node.value else {
            return Ok(());
        };
        let absolute = match self {
            _ if text.is_empty() => return Err(node.flaw("this is empty")),
            Self::Program if !text.contains('/') => return Ok(()),
            Self::Path | Self::Program => host_path(text, folder, home).display().to_string(),
            Self::Image => {
                ImageSource::parse(text, folder).map_err(|error| node.flaw(error))?.to_string()
            }
        };
        node.value = Value::Text(absolute);
        Ok(())
    }
}

/// `folder` has no links in it, so a leading `..` can be resolved without asking the file system.
pub fn host_path(text: &str, folder: &Path, home: Option<&Path>) -> PathBuf {
    if let (Ok(rest), Some(home)) = (Path::new(text).strip_prefix("~"), home) {
        return home.join(rest).components().collect();
    }
    let mut path = folder.to_owned();
    let mut parts = Path::new(text).components().peekable();
    while let Some(part) =
        parts.next_if(|part| matches!(part, Component::CurDir | Component::ParentDir))
    {
        if part == Component::ParentDir {
            path.pop();
        }
    }
    path.extend(parts);
    path
}

/// Says that `path` could not be looked at, and what may have been meant.
pub fn not_found(path: &Path, error: &io::Error) -> Flaw {
    if error.kind() != io::ErrorKind::NotFound {
        return Flaw::new(format!("cannot read {}: {error}", path.display()));
    }
    let mut flaw = Flaw::new(format!("{} does not exist", path.display()));
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let siblings = fs::read_dir(Path::new(".").join(path).with_file_name("")).into_iter().flatten();
    let siblings =
        siblings.flatten().take(10_000).filter_map(|entry| entry.file_name().into_string().ok());
    let siblings: Vec<_> = siblings.filter(|sibling| *sibling != name).collect();
    let completed =
        siblings.iter().find(|sibling| sibling.strip_suffix(super::SUFFIX) == Some(&name));
    let meant = completed
        .map(String::as_str)
        .or_else(|| closest(&name, siblings.iter().map(String::as_str)));
    flaw.help = match name.contains('\\') {
        true => Some("folders are separated by `/`, not `\\`".to_owned()),
        false => meant.map(|meant| format!("did you mean `{meant}`?")),
    };
    flaw
}
