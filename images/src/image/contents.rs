//! What every source of images boils down to, and the OCI documents that lead there.

use std::io::{self, Read};
use std::rc::Rc;

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::Digest;

/// Registries refuse manifests above 4 MiB; configurations with long histories can be larger.
pub(super) const DOCUMENT_BYTES: u64 = 16 << 20;
const NESTED_INDEXES: usize = 4;

pub(super) type Reader = Box<dyn Read>;

/// An image that has been found but not yet read.
pub(super) struct Contents {
    /// The digest of the configuration, which in turn fixes every layer's content.
    pub id: Digest,
    pub env: Vec<String>,
    pub layers: Vec<Layer>,
}

pub(super) struct Layer {
    pub blob: Blob,
    /// The digest of the uncompressed archive.
    pub diff_id: Digest,
}

pub(super) struct Blob {
    pub size: u64,
    pub open: Box<dyn FnOnce() -> io::Result<Reader>>,
}

/// A store of content by digest: an OCI layout or a registry.
pub(super) trait Store {
    fn manifest(&self, digest: &Digest) -> io::Result<Reader>;
    fn blob(&self, digest: &Digest) -> io::Result<Reader>;
}

/// An index or a manifest.
#[derive(Deserialize)]
pub(super) struct Document {
    #[serde(default)]
    pub manifests: Vec<Descriptor>,
    config: Option<Descriptor>,
    layers: Option<Vec<Descriptor>>,
}

#[derive(Deserialize)]
pub(super) struct Descriptor {
    pub digest: Digest,
    size: u64,
    platform: Option<Platform>,
    #[serde(default)]
    pub annotations: serde_json::Map<String, serde_json::Value>,
}

#[derive(Deserialize)]
struct Platform {
    #[serde(default)]
    os: String,
    #[serde(default)]
    architecture: String,
}

#[derive(Deserialize)]
struct Configuration {
    #[serde(flatten)]
    platform: Platform,
    config: Option<Settings>,
    rootfs: RootFs,
}

#[derive(Deserialize)]
struct Settings {
    #[serde(rename = "Env")]
    env: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct RootFs {
    diff_ids: Option<Vec<Digest>>,
}

/// This machine's processor, as images name it.
pub fn architecture() -> &'static str {
    match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        "x86" => "386",
        "powerpc64" => "ppc64le",
        other => other,
    }
}

impl Platform {
    fn is_ours(&self) -> bool {
        ["", "linux"].contains(&&*self.os) && ["", architecture()].contains(&&*self.architecture)
    }
}

impl Contents {
    /// Follows indexes down to the manifest for this machine.
    pub fn resolve(mut document: Document, store: Rc<dyn Store>) -> io::Result<Self> {
        for _ in 0..NESTED_INDEXES {
            if let Some(config) = &document.config {
                let config = read_document(config.digest.verifying(store.blob(&config.digest)?))?;
                let layers = document.layers.into_iter().flatten();
                return Self::new(&config, layers.map(|layer| blob(layer, &store)).collect());
            }
            let fits = |entry: &&Descriptor| entry.platform.as_ref().is_none_or(Platform::is_ours);
            let Descriptor { digest, .. } = (document.manifests.iter().find(fits))
                .ok_or_else(|| invalid(format!("it has no image for linux/{}", architecture())))?;
            document = parse(&read_document(digest.verifying(store.manifest(digest)?))?)?;
        }
        Err(invalid("its indexes nest too deeply"))
    }

    pub fn new(config: &[u8], blobs: Vec<Blob>) -> io::Result<Self> {
        let parsed: Configuration = parse(config)?;
        if !parsed.platform.is_ours() {
            let (Platform { os, architecture: theirs }, ours) = (parsed.platform, architecture());
            let theirs = format!("{os}/{theirs}");
            return Err(invalid(format!("it is for {theirs:?}, and this is linux/{ours}")));
        }
        let diff_ids = parsed.rootfs.diff_ids.unwrap_or_default();
        if diff_ids.len() != blobs.len() {
            return Err(invalid("its manifest and its configuration list different layers"));
        }
        let layers = blobs.into_iter().zip(diff_ids);
        Ok(Self {
            id: Digest::of(config),
            env: parsed.config.and_then(|settings| settings.env).unwrap_or_default(),
            layers: layers.map(|(blob, diff_id)| Layer { blob, diff_id }).collect(),
        })
    }
}

fn blob(Descriptor { digest, size, .. }: Descriptor, store: &Rc<dyn Store>) -> Blob {
    let store = Rc::clone(store);
    let open = move || Ok(Box::new(digest.verifying(store.blob(&digest)?.take(size))) as Reader);
    Blob { size, open: Box::new(open) }
}

pub(super) fn read_document(reader: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if reader.take(DOCUMENT_BYTES + 1).read_to_end(&mut bytes)? as u64 > DOCUMENT_BYTES {
        return Err(invalid("one of its documents is larger than 16 MiB"));
    }
    Ok(bytes)
}

pub(super) fn parse<T: DeserializeOwned>(bytes: &[u8]) -> io::Result<T> {
    serde_json::from_slice(bytes)
        .map_err(|error| invalid(format!("one of its documents is malformed: {error}")))
}

/// The image itself is at fault, as opposed to the way to it.
pub(super) fn invalid(reason: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, reason.into())
}

/// Picks the wanted one among the images of a layout or an archive.
pub(super) fn choose<T>(
    mut images: Vec<T>,
    names: impl Fn(&T) -> Vec<String>,
    wanted: Option<&str>,
) -> io::Result<Vec<T>> {
    let mut all: Vec<String> = images.iter().flat_map(&names).collect();
    all.dedup();
    let Some(wanted) = wanted else {
        // An image that lost its name to a newer one stays in a layout.
        images.retain(|image| all.is_empty() || !names(image).is_empty());
        return match images.windows(2).all(|pair| names(&pair[0]) == names(&pair[1])) {
            true => Ok(images),
            false => Err(invalid(format!("it holds several images; add `:NAME`, one of {all:?}"))),
        };
    };
    let is_wanted = |name: &String| short_name(name) == short_name(wanted);
    let chosen: Vec<_> =
        images.into_iter().filter(|image| names(image).iter().any(is_wanted)).collect();
    match chosen.is_empty() {
        true => Err(invalid(format!("it has no image named {wanted:?}, only {all:?}"))),
        false => Ok(chosen),
    }
}

/// Tools differ in how much of a name's defaults they write down.
fn short_name(name: &str) -> &str {
    let prefixes = ["docker.io/library/", "docker.io/", "localhost/"];
    let name = prefixes.iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(name);
    name.strip_suffix(":latest").unwrap_or(name)
}
