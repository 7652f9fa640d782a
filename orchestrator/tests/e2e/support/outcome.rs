//! What one run of backlot printed and wrote.

use std::fmt;
use std::fs;
use std::path::PathBuf;
use std::process::Output;

use serde_json::Value;

pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    /// The `--out` folder, if the run had one.
    pub out: Option<PathBuf>,
    /// `summary.json`, or null.
    pub summary: Value,
}

impl Outcome {
    pub fn new(output: Output, out: Option<PathBuf>) -> Self {
        let summary = out
            .as_ref()
            .and_then(|out| fs::read(out.join("summary.json")).ok())
            .map_or(Value::Null, |bytes| serde_json::from_slice(&bytes).unwrap());
        Self {
            code: output.status.code(),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
            out,
            summary,
        }
    }

    #[track_caller]
    pub fn exits(&self, code: i32) -> &Self {
        assert_eq!(self.code, Some(code), "{self}");
        self
    }

    #[track_caller]
    pub fn passes(&self) -> &Self {
        self.exits(0)
    }

    /// The run failed, and its findings that count are exactly of these kinds.
    #[track_caller]
    pub fn fails_with(&self, kinds: &[&str]) -> &Self {
        let failed =
            self.findings().into_iter().filter(|finding| finding["disposition"] == "failed");
        let mut found: Vec<_> = failed.map(|finding| finding["kind"].as_str().unwrap()).collect();
        let mut expected = kinds.to_vec();
        for list in [&mut found, &mut expected] {
            list.sort_unstable();
            list.dedup();
        }
        assert_eq!(found, expected, "{self}");
        self.exits(1)
    }

    /// The text is on stdout or stderr.
    #[track_caller]
    pub fn says(&self, text: &str) -> &Self {
        assert!(self.stdout.contains(text) || self.stderr.contains(text), "no {text:?} in {self}");
        self
    }

    #[track_caller]
    pub fn scenarios(&self) -> &[Value] {
        self.summary["scenarios"].as_array().unwrap_or_else(|| panic!("no summary from {self}"))
    }

    /// The only scenario of the run.
    #[track_caller]
    pub fn scenario(&self) -> &Value {
        assert_eq!(self.scenarios().len(), 1, "{self}");
        &self.scenarios()[0]
    }

    #[track_caller]
    pub fn findings(&self) -> Vec<&Value> {
        self.scenarios()
            .iter()
            .flat_map(|scenario| scenario["findings"].as_array().unwrap())
            .collect()
    }

    /// The first finding of a kind.
    #[track_caller]
    pub fn finding(&self, kind: &str) -> &Value {
        let found = self.findings().into_iter().find(|finding| finding["kind"] == kind);
        found.unwrap_or_else(|| panic!("no {kind} finding in {self}"))
    }

    /// Every file that the run wrote.
    pub fn files(&self) -> Vec<PathBuf> {
        let mut files = Vec::new();
        let mut pending: Vec<PathBuf> = self.out.iter().cloned().collect();
        while let Some(path) = pending.pop() {
            if path.is_dir() && !path.is_symlink() {
                pending.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
            } else {
                files.push(path);
            }
        }
        files.sort();
        files
    }

    /// The journal entries whose `event` has this name, over all scenarios.
    pub fn events(&self, name: &str) -> Vec<Value> {
        let mut entries: Vec<Value> = Vec::new();
        for path in self.files().iter().filter(|path| path.ends_with("evidence/journal.jsonl")) {
            let text = fs::read_to_string(path).unwrap();
            entries.extend(text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
        }
        entries.retain(|entry| entry["event"] == name);
        entries
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "exit {:?}\n--- stdout\n{}\n--- stderr\n{}", self.code, self.stdout, self.stderr)
    }
}
