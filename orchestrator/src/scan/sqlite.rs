//! Finds the SQLite records that are spread over several pages.
//!
//! Page headers cut a value in such a record in two, which hides it from a plain scan. SQLite itself
//! is not asked: opening a database changes it, and needs locks that the program may hold.

use std::collections::{HashMap, HashSet};
use std::io;
use std::ops::Range;

const DATABASE_MAGIC: &[u8] = b"SQLite format 3\0";
const WAL_MAGIC: &[u8] = b"\x37\x7f\x06";
const FILE_HEADER: usize = 100;
const WAL_HEADER: u64 = 32;
const FRAME_HEADER: usize = 24;

const INDEX_INTERIOR: u8 = 2;
const INDEX_LEAF: u8 = 10;
const TABLE_LEAF: u8 = 13;

/// A file that can be read at any offset.
pub(super) trait Source {
    /// Fills `buffer`, or returns false if the file ends first.
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<bool>;

    /// The first offset from this one on that is not in a hole.
    fn next_data(&self, offset: u64) -> u64 {
        offset
    }
}

impl Source for [u8] {
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<bool> {
        let data = self.get(offset as usize..).and_then(|rest| rest.get(..buffer.len()));
        Ok(data.map(|data| buffer.copy_from_slice(data)).is_some())
    }
}

/// Takes the pieces of one record, in order.
pub(super) type Visit<'a> = dyn FnMut(&[Range<u64>]) -> io::Result<()> + 'a;

/// Does nothing unless `file` is a database or a write-ahead log.
pub(super) fn spread_records(file: &(impl Source + ?Sized), visit: &mut Visit) -> io::Result<()> {
    let mut header = [0; 24];
    if !file.read_at(0, &mut header)? {
        return Ok(());
    }
    let is_wal = header.starts_with(WAL_MAGIC);
    let (page_size, reserved) = match u16::from_be_bytes([header[16], header[17]]) {
        _ if is_wal => (number(&header[8..]) as usize, 0),
        _ if !header.starts_with(DATABASE_MAGIC) => return Ok(()),
        1 => (1 << 16, header[20]),
        size => (size.into(), header[20]),
    };
    if !(512..=1 << 16).contains(&page_size) {
        return Ok(());
    }
    let usable = page_size - usize::from(reserved);
    let mut pages =
        Pages { file, page_size, usable, wal: is_wal.then(HashMap::new), followed: HashSet::new() };
    if is_wal { pages.read_wal(visit) } else { pages.read_database(visit) }
}

struct Pages<'a, S: ?Sized> {
    file: &'a S,
    page_size: usize,
    usable: usize,
    /// In a log, where the latest copy of each page is.
    wal: Option<HashMap<u32, u64>>,
    /// Overflow pages that were passed, which keeps the work linear whatever points where.
    followed: HashSet<u64>,
}

impl<S: Source + ?Sized> Pages<'_, S> {
    fn read_database(&mut self, visit: &mut Visit) -> io::Result<()> {
        let (size, mut offset) = (self.page_size as u64, 0);
        while self.read_page(offset, offset == 0, visit)? {
            offset = self.file.next_data(offset + size) / size * size;
        }
        Ok(())
    }

    /// A transaction's pages are read when all of them are known.
    fn read_wal(&mut self, visit: &mut Visit) -> io::Result<()> {
        let (mut offset, mut header) = (WAL_HEADER, [0; FRAME_HEADER]);
        let mut transaction = Vec::new();
        loop {
            let more = self.file.read_at(offset, &mut header)? && number(&header) != 0;
            if more {
                let (page, start) = (number(&header), offset + FRAME_HEADER as u64);
                self.wal.get_or_insert_default().insert(page, start);
                transaction.push((start, page == 1));
                offset = start + self.page_size as u64;
            }
            if !more || number(&header[4..]) != 0 {
                for (start, is_first) in transaction.drain(..) {
                    self.read_page(start, is_first, visit)?;
                }
            }
            if !more {
                return Ok(());
            }
        }
    }

    /// Returns whether the page exists.
    fn read_page(&mut self, offset: u64, is_first: bool, visit: &mut Visit) -> io::Result<bool> {
        let mut page = vec![0; self.page_size];
        if !self.file.read_at(offset, &mut page)? {
            return Ok(false);
        }
        let header = &page[if is_first { FILE_HEADER } else { 0 }..];
        let pointers = match header[0] {
            INDEX_LEAF | TABLE_LEAF => &header[8..],
            INDEX_INTERIOR => &header[12..],
            _ => return Ok(true),
        };
        let count = u16::from_be_bytes([header[3], header[4]]);
        for &pointer in pointers.as_chunks().0.iter().take(count.into()) {
            let cell = u16::from_be_bytes(pointer).into();
            if let Some((local, rest)) = self.split(&page, header[0], cell) {
                let mut pieces = vec![];
                pieces.push(offset + local.start as u64..offset + local.end as u64);
                self.follow(number(&page[local.end..]), rest, &mut pieces)?;
                visit(&pieces)?;
            }
        }
        Ok(true)
    }

    /// For a cell that overflows: the part that is on this page, and the size of the rest.
    fn split(&self, page: &[u8], kind: u8, cell: usize) -> Option<(Range<usize>, u64)> {
        let mut at = cell + if kind == INDEX_INTERIOR { 4 } else { 0 };
        let size = varint(page, &mut at)?;
        let share = |of_255: usize| ((self.usable - 12) * of_255 / 255 - 23) as u64;
        let most = if kind == TABLE_LEAF {
            varint(page, &mut at)?;
            self.usable as u64 - 35
        } else {
            share(64)
        };
        if size <= most {
            return None;
        }
        let filling = share(32) + (size - share(32)) % (self.usable as u64 - 4);
        let local = if filling <= most { filling } else { share(32) };
        let end = at + local as usize;
        (end + 4 <= page.len()).then_some((at..end, size - local))
    }

    fn follow(
        &mut self,
        mut page: u32,
        mut rest: u64,
        pieces: &mut Vec<Range<u64>>,
    ) -> io::Result<()> {
        let mut next = [0; 4];
        while rest > 0
            && let Some(offset) = self.offset_of(page)
            && self.file.read_at(offset, &mut next)?
        {
            let len = rest.min(self.usable as u64 - 4);
            pieces.push(offset + 4..offset + 4 + len);
            (page, rest) = (u32::from_be_bytes(next), rest - len);
            if !self.followed.insert(offset) {
                break;
            }
        }
        Ok(())
    }

    fn offset_of(&self, page: u32) -> Option<u64> {
        match &self.wal {
            Some(latest) => latest.get(&page).copied(),
            None => Some(u64::from(page.checked_sub(1)?) * self.page_size as u64),
        }
    }
}

fn number(data: &[u8]) -> u32 {
    data.first_chunk().map_or(0, |&bytes| u32::from_be_bytes(bytes))
}

fn varint(page: &[u8], at: &mut usize) -> Option<u64> {
    let mut value = 0;
    for index in 0..9 {
        let byte = *page.get(*at)?;
        *at += 1;
        if index == 8 {
            return Some(value << 8 | u64::from(byte));
        }
        value = value << 7 | u64::from(byte & 0x7f);
        if byte < 0x80 {
            break;
        }
    }
    Some(value)
}
