//! Looks for credentials in data as it is written, so that deleting the file hides nothing.

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;

use super::tree::{Id, Tree};
use crate::credential::CredentialTracer;
use crate::scan::{Scan, Scanner};

/// With more files than this being followed, what is known is reported and they start afresh.
const MOST_FILES: usize = 256;

pub struct Written {
    tracer: CredentialTracer,
    files: HashMap<Id, Trail>,
}

/// A sighting waits here for the end of the step, because it is judged by the file's last name: a
/// temporary file may yet be renamed to a permitted one.
struct Trail {
    path: PathBuf,
    run: Option<Run>,
    /// By the mode that the file had during the write.
    seen: HashMap<u32, Scan>,
}

/// Writes that follow on from each other.
struct Run {
    scanner: Scanner,
    end: u64,
    mode: u32,
}

impl Written {
    pub fn new(tracer: CredentialTracer) -> Self {
        Self { tracer, files: HashMap::new() }
    }

    pub fn feed(&mut self, tree: &mut Tree, id: Id, offset: u64, data: &[u8]) -> io::Result<()> {
        if self.tracer.is_idle() {
            return Ok(());
        }
        if self.files.len() >= MOST_FILES && !self.files.contains_key(&id) {
            self.files.values_mut().for_each(Trail::end_run);
            self.report();
        }
        let mode = tree.stat(id)?.st_mode & 0o7777;
        let trail = self.files.entry(id).or_insert_with(|| Trail {
            path: tree.path(id),
            run: None,
            seen: HashMap::new(),
        });
        if trail.run.as_ref().is_some_and(|run| (run.end, run.mode) != (offset, mode)) {
            trail.end_run();
        }
        let run = trail.run.get_or_insert_with(|| Run {
            scanner: self.tracer.scanner(),
            end: offset,
            mode,
        });
        run.scanner.feed(data);
        run.end += data.len() as u64;
        Ok(())
    }

    pub fn closed(&mut self, id: Id) {
        if let Some(trail) = self.files.get_mut(&id) {
            trail.end_run();
            if trail.seen.is_empty() {
                self.files.remove(&id);
            }
        }
    }

    /// Call after names have changed.
    pub fn follow(&mut self, tree: &Tree) {
        for (&id, trail) in &mut self.files {
            if tree.contains(id) {
                trail.path = tree.path(id);
            }
        }
    }

    pub fn report(&mut self) {
        self.files.retain(|_, trail| {
            if let Some(run) = &trail.run {
                trail.note(run.scanner.so_far().clone(), run.mode);
            }
            for (mode, scan) in trail.seen.drain() {
                self.tracer.file(&scan, &trail.path, mode);
            }
            trail.run.is_some()
        });
    }
}

impl Trail {
    fn end_run(&mut self) {
        if let Some(mut run) = self.run.take() {
            self.note(run.scanner.finish(), run.mode);
        }
    }

    fn note(&mut self, scan: Scan, mode: u32) {
        // A run is often a mere fragment, so that it could not all be decoded says nothing.
        let scan = Scan { incomplete: None, ..scan };
        if !scan.is_clean() {
            self.seen.entry(mode).or_default().merge(scan);
        }
    }
}
