//! The `file` check, of one path or of all that match a glob.

use std::path::{Path, PathBuf};

use super::Steps;
use super::capture::{Values, values};
use super::checks::{Look, MOST_NAMED};
use super::expect::unmet;
use crate::model::Unmet;
use crate::model::{Captures, FileCheck};
use crate::sandbox::{Errand, FileState, Result};

pub const LARGEST_FILE: u64 = 32 << 20;

fn unreadable(problem: impl ToString) -> Vec<Unmet> {
    vec![Unmet::new("file", "a path that can be read", problem)]
}

impl Steps {
    pub(super) async fn file(&self, check: &FileCheck, captures: &Captures) -> Result<Look> {
        let is_read = check.content.is_some() || check.valid.is_some() || !captures.is_empty();
        let read_limit = if is_read { LARGEST_FILE } else { 0 };
        let inspect = |path: PathBuf| {
            self.machinery.sandbox.errand::<FileState>(Errand::Inspect { path, read_limit })
        };
        let named = match inspect(check.path.clone()).await? {
            Ok(mut found) => found.pop(),
            Err(problem) => return Ok(Err(unreadable(problem))),
        };
        let Some(glob) = check.glob.as_ref().filter(|_| named.is_none()) else {
            return self.judge_file(check, captures, named).await;
        };
        let find = Errand::Find { glob: glob.as_str().to_owned() };
        let mut paths = match self.machinery.sandbox.errand::<String>(find).await? {
            Ok(paths) if paths.is_empty() => return self.judge_file(check, captures, None).await,
            Ok(paths) => paths,
            Err(problem) => return Ok(Err(unreadable(problem))),
        };
        paths.sort();
        if !check.exists {
            let named = paths[..paths.len().min(MOST_NAMED)].join("\n");
            return Ok(Err(vec![Unmet::new("exists", "nothing that matches", named)]));
        }
        if read_limit == 0 && check.mode.is_none() && check.created_mode.is_none() {
            return Ok(Ok(Values::new()));
        }
        // Each match must satisfy the check, and the first one is captured from.
        let (mut captured, none) = (None, Captures::new());
        for path in paths {
            let captures = if captured.is_none() { captures } else { &none };
            let look = match inspect(path.clone().into()).await? {
                Ok(mut found) => self.judge_file(check, captures, found.pop()).await?,
                Err(problem) => Err(unreadable(problem)),
            };
            match look {
                Ok(values) => _ = captured.get_or_insert(values),
                Err(unmets) => {
                    let name = |unmet: Unmet| unmet.noting(format!("The file is {path}."));
                    return Ok(Err(unmets.into_iter().map(name).collect()));
                }
            }
        }
        Ok(Ok(captured.unwrap_or_default()))
    }

    async fn judge_file(
        &self,
        check: &FileCheck,
        captures: &Captures,
        file: Option<FileState>,
    ) -> Result<Look> {
        if let (Some(file), Some(format)) = (&file, check.valid)
            && let Some(unmet) = self.invalid(file, format).await?
        {
            return Ok(Err(vec![unmet]));
        }
        Ok(self.judge_state(check, captures, file))
    }

    fn judge_state(&self, check: &FileCheck, captures: &Captures, file: Option<FileState>) -> Look {
        let file = match (file, check.exists) {
            (Some(file), true) => file,
            (None, false) => return Ok(Values::new()),
            (None, true) if check.optional => return Ok(Values::new()),
            (Some(_), false) => {
                return Err(vec![Unmet::new("exists", "nothing at this path", "something there")]);
            }
            (None, true) => {
                return Err(vec![Unmet::new("exists", "a file", "nothing at this path")]);
            }
        };
        let created_mode = self.machinery.storage.created_mode(Path::new(&file.path));
        let content = check.content.as_ref().and_then(|matcher| {
            text_of(&file, "content").map_or_else(Some, |text| unmet("content", matcher, &text))
        });
        let unmets = [
            other_mode("mode", check.mode, Some(file.mode)),
            other_mode("created_mode", check.created_mode, created_mode),
            content,
        ];
        let unmets: Vec<_> = unmets.into_iter().flatten().collect();
        if !unmets.is_empty() {
            return Err(unmets);
        }
        if captures.is_empty() {
            return Ok(Values::new());
        }
        let captured = text_of(&file, "capture")
            .and_then(|text| values(captures, |capture| capture.in_text(&text), || text.clone()));
        captured.map_err(|unmet| vec![unmet])
    }
}

fn other_mode(key: &'static str, expected: Option<u32>, actual: Option<u32>) -> Option<Unmet> {
    let expected = expected.filter(|&expected| Some(expected) != actual)?;
    let actual = actual
        .map_or_else(|| "a file that no step created".into(), |actual| format!("{actual:04o}"));
    Some(Unmet::new(key, format!("{expected:04o}"), actual))
}

pub fn text_of(file: &FileState, key: &'static str) -> std::result::Result<String, Unmet> {
    match &file.content {
        Some(content) => Ok(String::from_utf8_lossy(content).into_owned()),
        None if file.is_regular => {
            let most = format!("at most {} MiB", LARGEST_FILE >> 20);
            Err(Unmet::new(key, most, format!("{} bytes", file.size)))
        }
        None => Err(Unmet::new(key, "a regular file", "a folder, a special file or a broken link")),
    }
}
