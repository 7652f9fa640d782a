//! The user's NSS database, in which all builds of Chromium look for further roots.

use std::collections::BTreeSet;

use backlot_images::Entry;
use backlot_netns::trust::{Authority, NssObject};
use rusqlite::{Connection, MAIN_DB, params_from_iter};

use crate::model::HOME;

pub(super) fn database(authority: &Authority) -> rusqlite::Result<Entry> {
    let content = write(&authority.nss_objects())?;
    let path = format!("{HOME}/.pki/nssdb/cert9.db");
    Ok(Entry::text(path, 0o600, content))
}

/// Each attribute is a column. NSS adds the other columns, and its other files, when it opens this.
fn write(objects: &[NssObject]) -> rusqlite::Result<Vec<u8>> {
    let column = |(attribute, _): &(u32, Vec<u8>)| format!("a{attribute:x}");
    let all = Vec::from_iter(objects.iter().flatten().map(column).collect::<BTreeSet<_>>());
    let database = Connection::open_in_memory()?;
    let key = "id PRIMARY KEY UNIQUE ON CONFLICT ABORT";
    database.execute(&format!("CREATE TABLE nssPublic ({key}, {})", all.join(", ")), [])?;
    for (id, object) in (1..).zip(objects) {
        let columns = object.iter().map(column).collect::<Vec<_>>().join(", ");
        let places = ", ?".repeat(object.len());
        let insert = format!("INSERT INTO nssPublic (id, {columns}) VALUES ({id}{places})");
        database.execute(&insert, params_from_iter(object.iter().map(|(_, value)| value)))?;
    }
    Ok(database.serialize(MAIN_DB)?.to_vec())
}
