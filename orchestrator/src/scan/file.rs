//! Scans and masks whole files, where a stream's view is not enough.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::time::Instant;

use rustix::fs::{SeekFrom, seek};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use super::sqlite::{self, Source};
use super::{Encoding, Masker, Scan, Scanner, Secrets};

const CHUNK: usize = 64 << 10;

/// One thing that a walk of the sandbox's files found.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileReport {
    /// Bytes, since serde refuses a path that is not UTF-8.
    pub path: Vec<u8>,
    pub part: FilePart,
    pub scan: Scan,
    /// For content: the state of the file that was scanned.
    pub stamp: Option<Stamp>,
}

/// Tells whether a file has changed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamp {
    pub size: u64,
    /// Its `ctime`, in seconds and nanoseconds.
    pub changed: (i64, i64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum FilePart {
    Content {
        mode: u32,
    },
    /// Of a file that was deleted and is still open.
    DeletedContent {
        mode: u32,
    },
    Name,
    LinkTarget,
    Attributes,
    /// It could not be opened or listed.
    Unread,
}

/// Scans one regular file after another, skipping holes.
pub struct FileScanner {
    secrets: Secrets,
    deadline: Instant,
    buffer: Vec<u8>,
}

impl FileScanner {
    pub fn new(secrets: &Secrets, deadline: Instant) -> Self {
        Self { secrets: secrets.clone(), deadline, buffer: vec![0; CHUNK] }
    }

    /// Moves the file's position.
    pub fn scan(&mut self, file: &File) -> Scan {
        self.scan_as(file, &[])
    }

    /// Scans one part of a file, such as what was appended to it.
    pub fn scan_part(&mut self, file: &File, part: Range<u64>) -> Scan {
        let mut scanner = Scanner::new(&self.secrets);
        let read = self.feed(&Timed { file, deadline: self.deadline }, part, &mut scanner);
        let mut scan = scanner.finish();
        scan.incomplete = read.err().map(|error| error.to_string()).or(scan.incomplete);
        scan
    }

    /// As `scan`, for a file whose name suggests brotli, which has no signature.
    pub fn scan_as_brotli(&mut self, file: &File) -> Scan {
        let mut scan = self.scan(file);
        // The name may mean something else, so it is no fault if the data is not brotli.
        scan.merge(Scan { incomplete: None, ..self.scan_as(file, &[Encoding::Brotli]) });
        scan
    }

    fn scan_as(&mut self, file: &File, compressions: &[Encoding]) -> Scan {
        let mut scan = Scan::default();
        if let Err(error) = self.scan_into(file, compressions, &mut scan) {
            scan.incomplete = Some(error.to_string());
        }
        scan
    }

    fn scan_into(
        &mut self,
        file: &File,
        compressions: &[Encoding],
        scan: &mut Scan,
    ) -> io::Result<()> {
        let source = Timed { file, deadline: self.deadline };
        let mut scanner = Scanner::new(&self.secrets);
        scanner.expect(compressions);
        // A file that is still growing is read as far as it went at first.
        let size = file.metadata()?.len();
        let read =
            extents(file, size).try_for_each(|extent| self.feed(&source, extent?, &mut scanner));
        scan.merge(scanner.finish());
        read?;
        sqlite::spread_records(&source, &mut |pieces| {
            pieces.iter().try_for_each(|piece| self.feed(&source, piece.clone(), &mut scanner))?;
            scan.merge(scanner.finish());
            Ok(())
        })
    }

    fn feed(
        &mut self,
        source: &Timed,
        mut range: Range<u64>,
        scanner: &mut Scanner,
    ) -> io::Result<()> {
        while !range.is_empty() {
            source.check_time()?;
            let wanted = (range.end - range.start).min(CHUNK as u64) as usize;
            let len = source.file.read_at(&mut self.buffer[..wanted], range.start)?;
            if len == 0 {
                break;
            }
            scanner.feed(&self.buffer[..len]);
            range.start += len as u64;
        }
        Ok(())
    }
}

fn extents(file: &File, size: u64) -> impl Iterator<Item = io::Result<Range<u64>>> {
    let mut offset = 0;
    std::iter::from_fn(move || {
        if offset >= size {
            return None;
        }
        let extent = if size <= CHUNK as u64 {
            Ok(0..size)
        } else {
            let start = seek(file, SeekFrom::Data(offset));
            start.and_then(|start| Ok(start..seek(file, SeekFrom::Hole(start))?.min(size)))
        };
        offset = extent.as_ref().map_or(size, |extent| extent.end.max(offset + 1));
        (extent != Err(Errno::NXIO)).then(|| Ok(extent?))
    })
}

struct Timed<'a> {
    file: &'a File,
    deadline: Instant,
}

impl Timed<'_> {
    fn check_time(&self) -> io::Result<()> {
        if Instant::now() > self.deadline {
            return Err(io::Error::other("the scan ran out of time"));
        }
        Ok(())
    }
}

impl Source for Timed<'_> {
    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<bool> {
        self.check_time()?;
        match self.file.read_exact_at(buffer, offset) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(false),
            read => read.map(|()| true),
        }
    }

    fn next_data(&self, offset: u64) -> u64 {
        seek(self.file, SeekFrom::Data(offset)).unwrap_or_else(|_| {
            self.file.metadata().map_or(offset, |metadata| metadata.len().max(offset))
        })
    }
}

impl Masker {
    /// Masks a whole file. Text gets the usual labels. Anything else keeps every offset, so that it
    /// still opens, and in a SQLite file a value that is spread over pages is masked too.
    pub fn file(&self, content: Vec<u8>) -> Vec<u8> {
        if self.is_empty() {
            return content;
        }
        let as_brotli = self.secrets.scan_body("br", &content);
        if as_brotli.found.iter().any(|found| found.encoding == Encoding::Brotli) {
            return super::mask::label(&as_brotli).into_bytes();
        }
        if !content.contains(&0) {
            return self.bytes(&content).into_owned();
        }
        let mut masked = self.same_length_stream().whole(&content);
        // Reading memory cannot fail.
        let _ = sqlite::spread_records(&content[..], &mut |pieces| {
            let clamp = |offset: u64| (offset as usize).min(content.len());
            let pieces = pieces.iter().map(|piece| clamp(piece.start)..clamp(piece.end));
            let record: Vec<u8> =
                pieces.clone().flat_map(|piece| &content[piece]).copied().collect();
            for (offset, byte) in pieces.flatten().zip(self.same_length_stream().whole(&record)) {
                if byte != content[offset] {
                    masked[offset] = byte;
                }
            }
            Ok(())
        });
        masked
    }
}
