//! The value of `image`.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// Where a root file system comes from.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum ImageSource {
    /// The host's `/usr` and a curated `/etc`.
    #[default]
    Host,
    /// A folder that already is a root file system.
    Dir(PathBuf),
    /// An OCI image layout, and the name of one of its images.
    Oci { path: PathBuf, name: Option<String> },
    /// The output of `docker save`, and the name of one of its images.
    DockerArchive { path: PathBuf, name: Option<String> },
    /// An image that a Docker or Podman engine holds.
    DockerDaemon(String),
    /// An image in a registry, by tag or digest.
    Registry(String),
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum SourceError {
    #[error(
        "`{0}` does not say where the image is; write `docker://{0}` for a registry, or use \
         `host`, `dir:PATH`, `oci:PATH`, `docker-archive:PATH` or `docker-daemon:NAME`"
    )]
    NoTransport(String),
    #[error("`{0}` needs a path or a name after it")]
    Empty(String),
    #[error("`{0}` is not an image name; write NAME, NAME:TAG or NAME@sha256:DIGEST")]
    BadName(String),
}

impl ImageSource {
    /// Parses the value of `image`. Relative paths start at `base`.
    pub fn parse(text: &str, base: &Path) -> Result<Self, SourceError> {
        if text == "host" {
            return Ok(Self::Host);
        }
        let no_transport = || SourceError::NoTransport(text.to_owned());
        let (transport, rest) = text.split_once(':').ok_or_else(no_transport)?;
        if rest.is_empty() || rest == "//" {
            return Err(SourceError::Empty(text.to_owned()));
        }
        let (path, name) = match rest.split_once(':') {
            Some((path, name)) => (base.join(path), Some(name.to_owned())),
            None => (base.join(rest), None),
        };
        match (transport, rest.strip_prefix("//")) {
            ("dir", _) => Ok(Self::Dir(base.join(rest))),
            ("oci", _) => Ok(Self::Oci { path, name }),
            ("docker-archive", _) => Ok(Self::DockerArchive { path, name }),
            ("docker-daemon", _) => image_name(rest).map(Self::DockerDaemon),
            ("docker", Some(name)) => image_name(name).map(Self::Registry),
            _ => Err(no_transport()),
        }
    }

    /// The file or folder of the host that holds the image, if one does.
    pub fn host_path(&self) -> Option<&Path> {
        match self {
            Self::Dir(path) | Self::Oci { path, .. } | Self::DockerArchive { path, .. } => {
                Some(path)
            }
            Self::Host | Self::DockerDaemon(_) | Self::Registry(_) => None,
        }
    }
}

/// Names end up in URL paths, so they are held to the characters that registries allow.
fn image_name(name: &str) -> Result<String, SourceError> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "._-/:@".contains(c);
    let starts_well = |part: &str| part.starts_with(|c: char| c.is_ascii_alphanumeric());
    if name.chars().all(allowed) && name.split('/').all(starts_well) {
        Ok(name.to_owned())
    } else {
        Err(SourceError::BadName(name.to_owned()))
    }
}

impl fmt::Display for ImageSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (transport, path, name) = match self {
            Self::Host => return f.write_str("host"),
            Self::DockerDaemon(name) => return write!(f, "docker-daemon:{name}"),
            Self::Registry(name) => return write!(f, "docker://{name}"),
            Self::Dir(path) => ("dir", path, &None),
            Self::Oci { path, name } => ("oci", path, name),
            Self::DockerArchive { path, name } => ("docker-archive", path, name),
        };
        write!(f, "{transport}:{}", path.display())?;
        name.iter().try_for_each(|name| write!(f, ":{name}"))
    }
}
