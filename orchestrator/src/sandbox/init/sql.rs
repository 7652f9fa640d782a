//! Runs a query on a copy of a SQLite database.
//!
//! Opening the database itself could roll back its journal or checkpoint its WAL, and a later step
//! would then not meet what the program left.

use std::ffi::CString;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rusqlite::Connection;
use rusqlite::types::ValueRef;
use rustix::mount::{MountFlags, mount};

use super::errand::Answer;
use super::files::open_regular;
use crate::sandbox::Cell;

/// Covered by a tmpfs in this errand's own mount namespace. No database lies there.
const SCRATCH: &str = "/sys";
const LARGEST_DATABASE: &str = "1g";
const SUFFIXES: [&str; 3] = ["", "-wal", "-journal"];
const MOST_ROWS: usize = 10_000;
const MOST_BYTES: usize = 16 << 20;
const COPY_ATTEMPTS: usize = 100;

pub(super) fn query(db: &Path, sql: &str, answer: &Answer) -> io::Result<()> {
    let copy = snapshot(db)
        .map_err(|error| io::Error::other(format!("cannot read {}: {error}", db.display())))?;
    let connection = Connection::open(copy).map_err(io::Error::other)?;
    let mut statement = connection.prepare(sql).map_err(io::Error::other)?;
    let columns = statement.column_count();
    if columns == 0 {
        return Err(io::Error::other("this statement never gives rows; write a `select`"));
    }
    let mut rows = statement.query([]).map_err(io::Error::other)?;
    let (mut count, mut bytes) = (0, 0);
    while let Some(row) = rows.next().map_err(io::Error::other)? {
        let cells = (0..columns).map(|column| row.get_ref(column).map(cell));
        let cells: Vec<Cell> = cells.collect::<Result<_, _>>().map_err(io::Error::other)?;
        count += 1;
        bytes += cells
            .iter()
            .map(|cell| if let Cell::Text(text) = cell { text.len() } else { 8 })
            .sum::<usize>();
        if count > MOST_ROWS || bytes > MOST_BYTES {
            return Err(io::Error::other(format!(
                "the result is over {MOST_ROWS} rows or {} MiB",
                MOST_BYTES >> 20
            )));
        }
        answer.item(cells)?;
    }
    Ok(())
}

fn cell(value: ValueRef) -> Cell {
    match value {
        ValueRef::Null => Cell::Null,
        ValueRef::Integer(number) => Cell::Integer(number),
        ValueRef::Real(number) => Cell::Real(number),
        ValueRef::Text(bytes) | ValueRef::Blob(bytes) => {
            Cell::Text(String::from_utf8_lossy(bytes).into_owned())
        }
    }
}

/// Copies the database and its side files at a moment when none of them changes.
fn snapshot(db: &Path) -> io::Result<PathBuf> {
    let db = fs::canonicalize(db)?;
    let options = CString::new(format!("size={LARGEST_DATABASE}"))?;
    mount("tmpfs", SCRATCH, "tmpfs", MountFlags::NOSUID | MountFlags::NODEV, options.as_c_str())?;
    let copy = Path::new(SCRATCH).join("db");
    let versions = || {
        SUFFIXES.map(|suffix| {
            fs::metadata(with_suffix(&db, suffix))
                .ok()
                .map(|file| (file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
        })
    };
    for _ in 0..COPY_ATTEMPTS {
        let before = versions();
        for suffix in SUFFIXES {
            let mut target = File::create(with_suffix(&copy, suffix))?;
            match open_regular(&with_suffix(&db, suffix)) {
                Ok(mut source) => drop(io::copy(&mut source, &mut target)?),
                Err(error) if error.kind() == io::ErrorKind::NotFound && !suffix.is_empty() => {}
                Err(error) => return Err(error),
            }
        }
        if before == versions() {
            return Ok(copy);
        }
    }
    Err(io::Error::other("it is written to without pause; stop the writer first"))
}

fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}
