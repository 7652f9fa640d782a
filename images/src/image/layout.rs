//! `oci:`, a folder in the OCI image layout.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::Digest;
use super::contents::{Contents, Descriptor, Document, Reader, Store};
use super::contents::{choose, invalid, parse, read_document};

const NAME_ANNOTATIONS: [&str; 2] =
    ["org.opencontainers.image.ref.name", "io.containerd.image.name"];

struct Layout(PathBuf);

pub(super) fn open(folder: &Path, name: Option<&str>) -> io::Result<Contents> {
    let mut index: Document = parse(&read_document(open_file(&folder.join("index.json"))?)?)?;
    index.manifests = choose(index.manifests, names, name)?;
    Contents::resolve(index, Rc::new(Layout(folder.to_owned())))
}

fn names(image: &Descriptor) -> Vec<String> {
    let name = |key| Some(image.annotations.get(key)?.as_str()?.to_owned());
    NAME_ANNOTATIONS.into_iter().filter_map(name).collect()
}

impl Store for Layout {
    fn manifest(&self, digest: &Digest) -> io::Result<Reader> {
        self.blob(digest)
    }

    fn blob(&self, digest: &Digest) -> io::Result<Reader> {
        let path = self.0.join("blobs").join(digest.to_string().replace(':', "/"));
        Ok(Box::new(open_file(&path)?))
    }
}

/// Opens a regular file. Anything else could block for ever.
pub(super) fn open_file(path: &Path) -> io::Result<File> {
    let opened = path.metadata().and_then(|metadata| match metadata.is_file() {
        true => File::open(path),
        false => Err(io::Error::other("it is not a regular file")),
    });
    opened.map_err(|error| invalid(format!("cannot read {}: {error}", path.display())))
}
