//! `--save`: a copy of each written scenario, in a folder that gets committed.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use super::layout::moved;
use super::reproducer::Cause;
use crate::exit::Failure;

/// `text` was written for the folder `from`. A file that is there already is never replaced, since
/// its owner may have pinned it.
pub fn copy(
    cause: &Cause,
    suffix: &str,
    text: &str,
    from: &Path,
    folder: &Path,
) -> Result<PathBuf, Failure> {
    let scenario = cause.first.subject.scenario.name();
    let own_name = scenario.split('[').next().and_then(|name| name.rsplit('/').next());
    let stem = format!("{}-{}", own_name.unwrap_or_default(), cause.stem());
    let write = || -> io::Result<PathBuf> {
        fs::create_dir_all(folder)?;
        let text = moved(text, from, &folder.canonicalize()?);
        let mut path = folder.join(format!("{stem}{suffix}"));
        for number in 2.. {
            match File::create_new(&path) {
                Ok(mut file) => return file.write_all(text.as_bytes()).map(|()| path),
                Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
                Err(_) if fs::read(&path).is_ok_and(|there| there == text.as_bytes()) => break,
                Err(_) => path = folder.join(format!("{stem}-{number}{suffix}")),
            }
        }
        Ok(path)
    };
    write()
        .map_err(|error| Failure::engine(format!("cannot write to {}: {error}", folder.display())))
}
