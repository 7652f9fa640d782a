//! What a carrier starts with: this very executable, its loader and its libraries.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use backlot_images::{Digest, architecture, own_runtime};
use serde_json::{Value, json};

pub const EXECUTABLE: &str = "/backlot";
/// Marks the images, containers, Jobs and pods that backlot makes.
pub const LABEL: &str = "backlot.carrier";

/// Still this build if the file has been replaced since backlot started.
const RUNNING_EXECUTABLE: &str = "/proc/self/exe";
const LOADER_CACHE: &str = "/etc/ld.so.cache";

pub struct Payload {
    /// Absolute paths in the carrier, and the host files that go there.
    pub files: Vec<(PathBuf, PathBuf)>,
    pub build: String,
}

/// Tells this executable from every other. Both ends of a channel must be the same one.
pub fn build_id() -> io::Result<String> {
    // The end of the header of the linker's note: its type and owner. The id follows.
    const NOTE: &[u8] = b"\x03\0\0\0GNU\0";
    let (mut file, mut bytes) = (File::open(RUNNING_EXECUTABLE)?, Vec::new());
    Read::by_ref(&mut file).take(4096).read_to_end(&mut bytes)?;
    if memchr::memmem::find(&bytes, NOTE).is_none() {
        file.read_to_end(&mut bytes)?;
    }
    Ok(Digest::of(&bytes).short().to_owned())
}

impl Payload {
    pub fn of_this_build() -> io::Result<Self> {
        let runtime = own_runtime().map_err(io::Error::other)?;
        let cache = runtime.loader.as_ref().map(|_| PathBuf::from(LOADER_CACHE));
        let libraries = runtime.libraries.into_iter().map(|library| library.path);
        let shared = libraries.chain(runtime.loader).chain(cache.filter(|path| path.exists()));
        let mut files = vec![(EXECUTABLE.into(), RUNNING_EXECUTABLE.into())];
        files.extend(shared.map(|path| (path.clone(), path)));
        Ok(Self { files, build: build_id()? })
    }

    /// The host in the name is reserved, so no engine can ever pull this from anywhere.
    pub fn image_name(&self) -> String {
        format!("backlot.invalid/carrier:{}", self.build)
    }

    /// The folders that the files lie in and those that a carrier mounts over, parents first.
    pub fn folders(&self) -> BTreeSet<&Path> {
        let parents = self.files.iter().flat_map(|(path, _)| path.ancestors().skip(1));
        let mount_points = ["/dev", "/proc", "/sys", "/tmp"].map(Path::new);
        parents.chain(mount_points).filter(|path| path.parent().is_some()).collect()
    }

    /// Writes the carrier image as one tar file that is both `docker save`'s and an OCI layout.
    pub fn write_image(&self, output: impl Write) -> io::Result<()> {
        let name = self.image_name();
        let mut tar = tar::Builder::new(output);
        let layer = add_blob(&mut tar, "layer.v1.tar", &self.layer()?)?;
        let config = json!({
            "architecture": architecture(),
            "os": "linux",
            "config": { "Entrypoint": [EXECUTABLE], "Labels": { LABEL: self.build } },
            "rootfs": { "type": "layers", "diff_ids": [layer["digest"]] },
        });
        let config = add_blob(&mut tar, "config.v1+json", config.to_string().as_bytes())?;
        let saved = json!([{ "Config": path_of(&config), "RepoTags": [name], "Layers": [path_of(&layer)] }]);
        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": "application/vnd.oci.image.manifest.v1+json",
            "config": config,
            "layers": [layer],
        });
        let mut manifest = add_blob(&mut tar, "manifest.v1+json", manifest.to_string().as_bytes())?;
        manifest["annotations"] =
            json!({ "io.containerd.image.name": name, "org.opencontainers.image.ref.name": name });
        for (path, document) in [
            ("manifest.json", saved),
            ("index.json", json!({ "schemaVersion": 2, "manifests": [manifest] })),
            ("oci-layout", json!({ "imageLayoutVersion": "1.0.0" })),
        ] {
            add(&mut tar, Path::new(path), 0o644, Some(document.to_string().as_bytes()))?;
        }
        tar.into_inner()?.flush()
    }

    fn layer(&self) -> io::Result<Vec<u8>> {
        let mut tar = tar::Builder::new(Vec::new());
        for folder in self.folders() {
            add(&mut tar, folder, if folder == Path::new("/tmp") { 0o1777 } else { 0o755 }, None)?;
        }
        for (path, source) in &self.files {
            add(&mut tar, path, 0o755, Some(&fs::read(source)?))?;
        }
        tar.into_inner()
    }
}

/// Returns the blob's descriptor.
fn add_blob(tar: &mut tar::Builder<impl Write>, kind: &str, bytes: &[u8]) -> io::Result<Value> {
    let media_type = format!("application/vnd.oci.image.{kind}");
    let descriptor =
        json!({ "mediaType": media_type, "digest": Digest::of(bytes), "size": bytes.len() });
    add(tar, Path::new(&path_of(&descriptor)), 0o644, Some(bytes))?;
    Ok(descriptor)
}

fn path_of(descriptor: &Value) -> String {
    format!("blobs/{}", descriptor["digest"].as_str().unwrap_or_default().replace(':', "/"))
}

/// Adds a file, or a folder if there is no content.
fn add(
    tar: &mut tar::Builder<impl Write>,
    path: &Path,
    mode: u32,
    content: Option<&[u8]>,
) -> io::Result<()> {
    let mut header = tar::Header::new_gnu();
    header.set_entry_type(content.map_or(tar::EntryType::Directory, |_| tar::EntryType::Regular));
    let content = content.unwrap_or_default();
    header.set_size(content.len() as u64);
    header.set_mode(mode);
    header.set_uid(0);
    header.set_gid(0);
    tar.append_data(&mut header, path.strip_prefix("/").unwrap_or(path), content)
}
