//! The guest's first file system: the payload and the kernel's modules, as a cpio archive.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use backlot_images::{Cache, decompressed};

use super::kernel::Kernel;
use crate::carrier::payload::Payload;

/// The guest loads every file in here.
pub const MODULES_FOLDER: &str = "/modules";

pub fn cached(payload: &Payload, kernel: &Kernel) -> Result<PathBuf, backlot_images::Error> {
    let sources = payload.files.iter().map(|(_, source)| source).chain(&kernel.modules);
    let state = |path: &PathBuf| path.metadata().ok().map(|file| (file.len(), file.mtime()));
    let states: Vec<_> = sources.map(|path| (path, state(path))).collect();
    let inputs = format!("initramfs {} {states:?}", payload.build);
    Cache::of_the_user()?.built(&inputs, |file| write(payload, kernel, BufWriter::new(file)))
}

fn write(payload: &Payload, kernel: &Kernel, mut output: impl Write) -> io::Result<()> {
    let mut add = |path: &Path, mode, content: &[u8]| add_entry(&mut output, path, mode, content);
    for folder in payload.folders().into_iter().chain([Path::new(MODULES_FOLDER)]) {
        add(folder, libc::S_IFDIR | 0o755, &[])?;
    }
    for (path, source) in &payload.files {
        add(path, libc::S_IFREG | 0o755, &fs::read(source)?)?;
    }
    for (index, module) in kernel.modules.iter().enumerate() {
        let name = module.file_prefix().unwrap_or_default().display();
        let path = format!("{MODULES_FOLDER}/{index:02}-{name}");
        add(Path::new(&path), libc::S_IFREG | 0o644, &expanded(module)?)?;
    }
    add(Path::new("TRAILER!!!"), 0, &[])?;
    output.flush()
}

/// Most kernels leave it to `modprobe` to decompress their modules.
fn expanded(module: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if module.extension().is_none_or(|ending| ending != "xz") {
        decompressed(Box::new(File::open(module)?))?.read_to_end(&mut bytes)?;
        return Ok(bytes);
    }
    match Command::new("xz").args(["--decompress", "--stdout", "--"]).arg(module).output() {
        Ok(output) if output.status.success() => Ok(output.stdout),
        _ => Err(io::Error::other(format!("cannot expand {}; install xz", module.display()))),
    }
}

/// One entry in the "newc" format.
fn add_entry(output: &mut impl Write, path: &Path, mode: u32, content: &[u8]) -> io::Result<()> {
    let name = path.strip_prefix("/").unwrap_or(path).as_os_str().as_bytes();
    let (size, name_size) = (content.len(), name.len() + 1);
    // Inode, mode, owner, group, links, time, size, four device numbers, name's size, checksum.
    let fields = [0, mode as usize, 0, 0, 1, 0, size, 0, 0, 0, 0, name_size, 0];
    let header =
        fields.iter().fold("070701".to_owned(), |text, field| format!("{text}{field:08x}"));
    for part in [&[header.as_bytes(), name, b"\0"].concat(), content] {
        output.write_all(part)?;
        output.write_all(&[0; 3][..part.len().next_multiple_of(4) - part.len()])?;
    }
    Ok(())
}
