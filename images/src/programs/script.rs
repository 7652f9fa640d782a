//! The `#!` line.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

/// The kernel reads no more of the line than this.
const LINE_BYTES: u64 = 256;

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Interpreter {
    pub path: PathBuf,
    /// What `env` is told to find on `PATH`, if `path` is `env`.
    pub looked_up: Option<String>,
}

impl Interpreter {
    pub fn name(&self) -> String {
        let path = self.looked_up.as_deref().map_or(&*self.path, Path::new);
        path.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }
}

pub(super) fn interpreter(file: &Path) -> Option<Interpreter> {
    parse(&head(file, LINE_BYTES)?)
}

/// The start of a file, as text.
pub(super) fn head(file: &Path, bytes: u64) -> Option<String> {
    let mut start = Vec::new();
    File::open(file).ok()?.take(bytes).read_to_end(&mut start).ok()?;
    Some(String::from_utf8_lossy(&start).into_owned())
}

fn parse(start: &str) -> Option<Interpreter> {
    // A carriage return is part of the name to the kernel, so it is not a separator here either.
    let line = start.strip_prefix("#!")?.split('\n').next()?;
    let mut words = line.split([' ', '\t']).filter(|word| !word.is_empty());
    let path = PathBuf::from(words.next()?);
    let mut looked_up = None;
    while let Some(word) = words.next().filter(|_| path.ends_with("env")) {
        let word = word.strip_prefix("-S").unwrap_or(word);
        if matches!(word, "-u" | "-C") {
            words.next();
        } else if !word.is_empty() && !word.starts_with('-') && !word.contains('=') {
            looked_up = Some(word.to_owned());
            break;
        }
    }
    Some(Interpreter { path, looked_up })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interpreter_is_found_behind_env() {
        for (line, name) in [
            ("#!/bin/sh -e\nnode", "sh"),
            ("#! /usr/bin/env  node\n", "node"),
            ("#!/usr/bin/env -S A=1 -u B node --no-warnings\n", "node"),
            ("#!/usr/bin/env -Spython3 -u", "python3"),
        ] {
            assert_eq!(parse(line).unwrap().name(), name);
        }
        assert_eq!(parse("\x7fELF"), None);
    }
}
