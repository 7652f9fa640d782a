//! Spots hex that is set out in cells, as by `xxd`, `hexdump`, `od -x`, `tcpdump -X` or a C array,
//! and scans the bytes that it shows.

use std::ops::Range;

use super::form::Encoding;
use super::layer::{Allowance, Depth, Part, Readings};
use super::secret::Secrets;

/// A row with fewer bytes can only go on with a dump.
const MIN_ROW: usize = 8;

/// A longer line is taken in pieces.
const MAX_LINE: usize = 4096;

/// The column of characters beside a row, which has to be masked with it.
const MAX_COLUMN: usize = 100;

/// A `\n` in the column of characters makes what looks like a line without cells.
const MAX_LINES_WITHOUT_CELLS: usize = 2;

pub(super) struct Dumps {
    /// A line that has not ended.
    line: Vec<u8>,
    /// Where `line` begins in the stream.
    position: u64,
    open: Option<Range<u64>>,
    lines_without_cells: usize,
    readings: Readings,
}

/// Neighbouring cells of one width.
#[derive(Default)]
struct Row {
    range: Range<usize>,
    bytes: Vec<u8>,
    /// Whether each cell has two bytes, which `hexdump` and `od` show in the other order.
    has_words: bool,
}

impl Dumps {
    pub(super) fn new(secrets: &Secrets, depth: Depth) -> Self {
        let readings = Readings::new(secrets, depth);
        Self { line: Vec::new(), position: 0, open: None, lines_without_cells: 0, readings }
    }

    pub(super) fn open_since(&self) -> Option<u64> {
        let unended = (!self.line.is_empty()).then_some(self.position);
        self.open.as_ref().map(|range| range.start).or(unended)
    }

    pub(super) fn feed(&mut self, chunk: &[u8], allowance: &mut Allowance, parts: &mut Vec<Part>) {
        let mut text = std::mem::take(&mut self.line);
        let unsearched = text.len().saturating_sub(1);
        text.extend_from_slice(chunk);
        let mut start = 0;
        for at in memchr::memchr2_iter(b'\n', b'\\', &text[unsearched..]).map(|at| unsearched + at)
        {
            let end = match text[at..] {
                [b'\n', ..] => at + 1,
                [_, b'n', ..] => at + 2,
                _ => continue,
            };
            self.read_line(&text[start..at], allowance, parts);
            self.position += (end - start) as u64;
            start = end;
        }
        if text.len() - start > MAX_LINE {
            // Between two cells, and early enough to leave a whole row for the next piece.
            let latest = text.len() - MAX_COLUMN;
            let separator = memchr::memrchr3(b' ', b':', b',', &text[latest - 8..latest]);
            let end = separator.map_or(latest, |at| latest - 8 + at);
            self.read_line(&text[start..end], allowance, parts);
            self.position += (end - start) as u64;
            start = end;
        }
        text.drain(..start);
        self.line = text;
        if let Some(range) = &self.open {
            report_whole(parts, |parts| self.readings.report(range, parts));
        }
    }

    pub(super) fn finish(&mut self, allowance: &mut Allowance, parts: &mut Vec<Part>) {
        let line = std::mem::take(&mut self.line);
        self.read_line(&line, allowance, parts);
        self.close(allowance, parts);
        self.position = 0;
    }

    fn read_line(&mut self, line: &[u8], allowance: &mut Allowance, parts: &mut Vec<Part>) {
        if self.open.is_none() && !may_hold_row(line) {
            return;
        }
        let (mut rows, short): (Vec<_>, Vec<_>) =
            rows(line).partition(|row| row.bytes.len() >= MIN_ROW);
        if rows.is_empty() && self.open.is_some() {
            rows.extend(short.into_iter().rev().max_by_key(|row| row.bytes.len()));
        }
        self.lines_without_cells = if rows.is_empty() { self.lines_without_cells + 1 } else { 0 };
        if self.lines_without_cells > MAX_LINES_WITHOUT_CELLS {
            self.close(allowance, parts);
        }
        for Row { range, mut bytes, has_words } in rows {
            let column = if line[range.end..].starts_with(b"  ") { MAX_COLUMN } else { 0 };
            let start = self.position + range.start as u64;
            let end = self.position + line.len().min(range.end + column) as u64;
            self.open.get_or_insert(start..end).end = end;
            self.readings.feed((0, Encoding::Hex), &bytes, allowance);
            if has_words {
                bytes.chunks_exact_mut(2).for_each(<[u8]>::reverse);
                self.readings.feed((1, Encoding::Hex), &bytes, allowance);
            }
        }
    }

    fn close(&mut self, allowance: &mut Allowance, parts: &mut Vec<Part>) {
        if let Some(range) = self.open.take() {
            report_whole(parts, |parts| self.readings.finish(&range, allowance, parts));
        }
    }
}

/// A search may find the cells of a dump, but never its column of characters.
fn report_whole(parts: &mut Vec<Part>, report: impl FnOnce(&mut Vec<Part>)) {
    let old = parts.len();
    report(parts);
    parts[old..].iter_mut().for_each(|part| part.is_searchable = false);
}

/// A quick test that spares most lines: three cells end at even distances.
fn may_hold_row(line: &[u8]) -> bool {
    let (mut last, mut distance) = (0, 0);
    line.len() > 2 * MIN_ROW
        && memchr::memchr3_iter(b' ', b':', b',', line).any(|at| {
            if at < 2 || !line[at - 1].is_ascii_hexdigit() || !line[at - 2].is_ascii_hexdigit() {
                return false;
            }
            let is_even = at - last == distance && distance <= 8;
            (last, distance) = (at, at - last);
            is_even
        })
}

fn rows(line: &[u8]) -> impl Iterator<Item = Row> {
    let mut at = 0;
    std::iter::from_fn(move || {
        while at < line.len() {
            if let Some(row) = row_at(line, at) {
                at = row.range.end;
                return Some(row);
            }
            at += line[at..].iter().take_while(|byte| byte.is_ascii_alphanumeric()).count().max(1);
        }
        None
    })
}

fn row_at(line: &[u8], start: usize) -> Option<Row> {
    let (first, _) = cell(&line[start..])?;
    let mut row = Row { range: start..start, bytes: Vec::new(), has_words: first.len() == 4 };
    let mut at = start;
    while let Some((digits, len)) = cell(&line[at..]).filter(|(it, _)| it.len() <= first.len()) {
        row.bytes.extend(hex::decode(digits).ok()?);
        row.range.end = at + len;
        let separator = match line[row.range.end..] {
            _ if digits.len() < first.len() => break,
            // `hexdump -C` sets the halves of a row apart.
            [b' ', b' ', ..] if !row.has_words && row.bytes.len() == 8 => 2,
            [b',', b' ', ..] => 2,
            [b' ' | b':' | b',', ..] => 1,
            _ => break,
        };
        at = row.range.end + separator;
    }
    Some(row)
}

/// The digits of the cell that `text` starts with, and its length.
fn cell(text: &[u8]) -> Option<(&[u8], usize)> {
    let len = text.iter().take(7).take_while(|byte| byte.is_ascii_alphanumeric()).count();
    let digits = text[..len].strip_prefix(b"0x").unwrap_or(&text[..len]);
    let is_cell = matches!(digits.len(), 2 | 4) && digits.iter().all(u8::is_ascii_hexdigit);
    is_cell.then_some((digits, len))
}
