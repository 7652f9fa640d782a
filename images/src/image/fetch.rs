//! Brings an image from its source into the cache.

use std::io::{self, IsTerminal, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use indicatif::{HumanBytes, ProgressBar, ProgressFinish, ProgressStyle};

use super::cache::Description;
use super::contents::{Contents, Layer, invalid};
use super::root::Confined;
use super::stream::{Budget, decompressed};
use super::{Cache, Digest, archive, layout, unpack};
use crate::ImageSource;
use crate::error::{Error, Result};

/// Whether a source is asked again when the cache already knows its name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Refresh {
    IfChanged,
    Always,
}

impl Cache {
    /// Asks the source for its current image, and unpacks that unless it is here already.
    pub fn pull(&self, source: &ImageSource) -> Result<Digest> {
        Ok(self.fetch(source, Refresh::Always)?.id)
    }

    pub(super) fn fetch(&self, source: &ImageSource, refresh: Refresh) -> Result<Description> {
        // Clients of engines and registries need a runtime of their own, which cannot be entered
        // from a thread that belongs to the caller's.
        std::thread::scope(|scope| scope.spawn(|| self.fetch_here(source, refresh)).join())
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    fn fetch_here(&self, source: &ImageSource, refresh: Refresh) -> Result<Description> {
        let name = source.to_string();
        let blame = |error| blame(&name, &error);
        let state = state(source).map_err(blame)?;
        let recall = || self.recall(&name, &state).filter(|_| refresh == Refresh::IfChanged);
        if let Some(description) = recall() {
            return Ok(description);
        }
        // Of many scenarios that start together, one fetches and the others wait for it.
        let _turn = self.lock(&format!("name-{}", Digest::of(name.as_bytes()).hex()))?;
        if let Some(description) = recall() {
            return Ok(description);
        }
        let Contents { id, env, layers } = open(source, &self.part("partial")?).map_err(blame)?;
        let description =
            self.insert(&id, env, |folder| apply(&name, layers, folder).map_err(blame))?;
        self.note(&name, &state, &id)?;
        Ok(description)
    }
}

fn blame(image: &str, error: &io::Error) -> Error {
    // The text may quote a layer or a registry, and is shown on a terminal.
    let reason = error.to_string().replace(char::is_control, " ");
    let image = image.to_owned();
    match error.kind() {
        io::ErrorKind::InvalidData | io::ErrorKind::InvalidInput => {
            Error::BadImage { image, reason }
        }
        _ => Error::Fetch { image, reason },
    }
}

/// Something cheap that changes when the source does. A registry is not asked: as with
/// `docker run`, a tag stays what it was until the next pull.
fn state(source: &ImageSource) -> io::Result<String> {
    let of_file = |path: &Path| {
        let file = layout::open_file(path)?.metadata()?;
        Ok(format!("{:?}", (file.ino(), file.len(), file.ctime(), file.ctime_nsec())))
    };
    match source {
        ImageSource::Oci { path, .. } => of_file(&path.join("index.json")),
        ImageSource::DockerArchive { path, .. } => of_file(path),
        #[cfg(feature = "docker")]
        ImageSource::DockerDaemon(name) => super::daemon::id(name),
        _ => Ok(String::new()),
    }
}

fn open(source: &ImageSource, scratch: &Path) -> io::Result<Contents> {
    match source {
        ImageSource::Host | ImageSource::Dir(_) => Err(invalid("it is used in place, not cached")),
        ImageSource::Oci { path, name } => layout::open(path, name.as_deref()),
        ImageSource::DockerArchive { path, name } => {
            archive::open(layout::open_file(path)?, name.as_deref(), scratch)
        }
        #[cfg(feature = "docker")]
        ImageSource::DockerDaemon(name) => super::daemon::open(name, scratch),
        #[cfg(not(feature = "docker"))]
        ImageSource::DockerDaemon(_) => {
            Err(io::Error::other("this build lacks the `docker` feature"))
        }
        #[cfg(feature = "registry")]
        ImageSource::Registry(name) => super::registry::open(name),
        #[cfg(not(feature = "registry"))]
        ImageSource::Registry(_) => {
            Err(io::Error::other("this build lacks the `registry` feature"))
        }
    }
}

fn apply(name: &str, layers: Vec<Layer>, folder: &Path) -> io::Result<()> {
    let (root, budget) = (Confined::to(folder)?, Budget::for_an_image()?);
    let count = layers.len();
    for (number, Layer { blob, diff_id }) in (1..).zip(layers) {
        let bar = progress(format!("{name}: layer {number} of {count}"), blob.size);
        let expanded = decompressed(Box::new(bar.wrap_read((blob.open)()?)))?;
        let named =
            |error: io::Error| io::Error::new(error.kind(), format!("layer {number}: {error}"));
        unpack::apply(diff_id.verifying(expanded), &root, &budget).map_err(named)?;
    }
    Ok(())
}

/// A bar on a terminal, and one line in a log.
fn progress(label: String, bytes: u64) -> ProgressBar {
    if !io::stderr().is_terminal() {
        let _ = writeln!(io::stderr(), "unpacking {label} ({})", HumanBytes(bytes));
    }
    let style = ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes}");
    ProgressBar::new(bytes)
        .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
        .with_message(label)
        .with_finish(ProgressFinish::AndClear)
}
