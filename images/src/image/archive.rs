//! `docker-archive:`, the output of `docker save`.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::{Component, Path, PathBuf};

use serde::Deserialize;

use super::contents::{Blob, Contents, Reader, choose, invalid, parse, read_document};
use super::stream::{Budget, decompressed, is_compressed};

const MAX_MEMBERS: usize = 100_000;
const MAX_LINKS: usize = 8;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Saved {
    config: PathBuf,
    repo_tags: Option<Vec<String>>,
    layers: Option<Vec<PathBuf>>,
}

enum Member {
    Data {
        offset: u64,
        size: u64,
    },
    /// A layer that an image has twice is stored once.
    Link(PathBuf),
}

struct Archive {
    file: File,
    members: HashMap<PathBuf, Member>,
}

/// Members are read out of order, so a compressed archive is first expanded into `scratch`.
pub(super) fn open(mut file: File, name: Option<&str>, scratch: &Path) -> io::Result<Contents> {
    if is_compressed(&file)? {
        let mut expanded = tempfile::tempfile_in(scratch)?;
        let budget = Budget::for_an_image()?;
        io::copy(&mut budget.meter(decompressed(Box::new(file))?), &mut expanded)?;
        file = expanded;
    }
    let archive = Archive::index(file)
        .map_err(|_| invalid("it is not a whole tar file; make one with `docker save`"))?;
    let saved: Vec<Saved> = parse(&archive.document(Path::new("manifest.json"))?)?;
    let images = choose(saved, |image| image.repo_tags.clone().unwrap_or_default(), name)?;
    let image = images.first().ok_or_else(|| invalid("it holds no image"))?;
    let layers = image.layers.iter().flatten().map(|path| archive.blob(path));
    Contents::new(&archive.document(&image.config)?, layers.collect::<Result<_, _>>()?)
}

impl Archive {
    fn index(mut file: File) -> io::Result<Self> {
        file.rewind()?;
        let mut members = HashMap::new();
        // Raw, because the extensions for long names are read into memory whatever their size.
        let mut tar = tar::Archive::new(&file);
        for entry in tar.entries_with_seek()?.raw(true).take(MAX_MEMBERS) {
            let entry = entry?;
            let path = normal(&entry.path()?);
            let member = match entry.link_name()? {
                Some(target) if entry.header().entry_type().is_symlink() => {
                    Member::Link(normal(&path.with_file_name("").join(target)))
                }
                Some(target) => Member::Link(normal(&target)),
                None => Member::Data { offset: entry.raw_file_position(), size: entry.size() },
            };
            members.insert(path, member);
        }
        Ok(Self { file, members })
    }

    fn blob(&self, path: &Path) -> io::Result<Blob> {
        let mut member = self.members.get(&normal(path));
        for _ in 0..MAX_LINKS {
            if let Some(Member::Link(target)) = member {
                member = self.members.get(target);
            }
        }
        let Some(&Member::Data { offset, size }) = member else {
            return Err(invalid(format!("it lacks {path:?}; make it with `docker save`")));
        };
        let mut file = self.file.try_clone()?;
        let open = move || {
            file.seek(io::SeekFrom::Start(offset))?;
            Ok(Box::new(file.take(size)) as Reader)
        };
        Ok(Blob { size, open: Box::new(open) })
    }

    fn document(&self, path: &Path) -> io::Result<Vec<u8>> {
        let bytes = read_document((self.blob(path)?.open)()?)?;
        // Documents other than the list of images are named after their digest.
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        match super::Digest::try_from(format!("sha256:{stem}")) {
            Ok(digest) => read_document(digest.verifying(&*bytes)),
            Err(_) => Ok(bytes),
        }
    }
}

fn normal(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for component in path.components() {
        match component {
            Component::Normal(name) => normal.push(name),
            Component::ParentDir => drop(normal.pop()),
            _ => {}
        }
    }
    normal
}
