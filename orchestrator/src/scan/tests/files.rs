use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::{Duration, Instant};

use proptest::prelude::*;
use rusqlite::Connection;

use super::*;
use crate::scan::{FileScanner, Masker, Scan, Secret, Secrets};

fn secrets() -> Secrets {
    [Secret::credential("key", KEY)].into_iter().collect()
}

fn scan(file: &File) -> Scan {
    FileScanner::new(&secrets(), Instant::now() + Duration::from_secs(600)).scan(file)
}

/// A database with one long value, which has the key after `lead` bytes.
fn database(path: &Path, journal: &str, table: &str, lead: usize) -> Connection {
    let connection = Connection::open(path).unwrap();
    let setup = format!(
        "PRAGMA synchronous=OFF; PRAGMA page_size=512; PRAGMA journal_mode={journal}; CREATE TABLE {table}"
    );
    connection.execute_batch(&setup).unwrap();
    let value = format!("{}{KEY}{}", ".".repeat(lead), ".".repeat(1500 - lead));
    connection.execute("INSERT INTO t VALUES (?)", [value]).unwrap();
    connection
}

#[test]
fn a_key_that_sqlite_spreads_over_pages_is_found_and_masked() {
    let masker = Masker { secrets: secrets() };
    for (journal, name) in [("DELETE", "db"), ("WAL", "db-wal")] {
        for table in ["t(v)", "t(v PRIMARY KEY) WITHOUT ROWID"] {
            let mut hidden_from_a_plain_scan = 0;
            for lead in (0..1100).step_by(37) {
                let folder = tempfile::tempdir().unwrap();
                let _open = database(&folder.path().join("db"), journal, table, lead);
                let path = folder.path().join(name);
                assert!(
                    scan(&File::open(&path).unwrap()).holds("key"),
                    "{journal}, {table}, {lead}"
                );

                let content = fs::read(&path).unwrap();
                hidden_from_a_plain_scan += usize::from(secrets().scan(&content).is_clean());
                let masked = String::from_utf8_lossy(&masker.file(content)).into_owned();
                assert!(!masked.contains(&KEY[..8]) && !masked.contains(&KEY[KEY.len() - 8..]));
            }
            assert!(hidden_from_a_plain_scan >= 2);
        }
    }
}

#[test]
fn a_masked_database_still_opens() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("db");
    drop(database(&path, "DELETE", "t(v)", 500));
    fs::write(&path, Masker { secrets: secrets() }.file(fs::read(&path).unwrap())).unwrap();
    let value: String =
        Connection::open(path).unwrap().query_row("SELECT v FROM t", [], |row| row.get(0)).unwrap();
    assert!(value.contains(".[credential:key]**"), "{value}");
}

#[test]
fn holes_are_skipped() {
    let file = tempfile::tempfile().unwrap();
    file.write_all_at(b"SQLite format 3\0\x02\x00", 0).unwrap();
    file.write_all_at(KEY.as_bytes(), 1 << 40).unwrap();
    file.set_len(1 << 41).unwrap();
    assert_eq!(scan(&file), secrets().scan(KEY.as_bytes()));
}

#[test]
fn running_out_of_time_is_not_called_clean() {
    let file = tempfile::tempfile().unwrap();
    file.write_all_at(b"text", 0).unwrap();
    let late = Instant::now() - Duration::from_secs(1);
    assert!(FileScanner::new(&secrets(), late).scan(&file).incomplete.is_some());
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_damaged_database_is_masked_without_harm(damage in prop::collection::vec(any::<(usize, u8)>(), 0..300)) {
        let folder = tempfile::tempdir().unwrap();
        drop(database(&folder.path().join("db"), "DELETE", "t(v)", 0));
        let mut content = fs::read(folder.path().join("db")).unwrap();
        let len = content.len();
        damage.into_iter().for_each(|(at, byte)| content[16 + at % (len - 16)] = byte);
        prop_assert_eq!(Masker { secrets: secrets() }.file(content).len(), len);
    }
}
