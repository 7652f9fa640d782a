//! What a run prints and writes, and the commands that read it back.

mod clean;
mod folder;
mod formats;
mod merge;
mod page;
mod stored;
mod terminal;
mod what_ran;

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Stdio};

use serde_json::Value;

use crate::support::{Outcome, Project};

const PASSES: &str = "[[step]]\nrun = 'echo fine'\n";
const FAILS: &str = "[[step]]\nrun = 'echo wrong'\nstdout = 'right'\n";
/// Fails or passes as the seed decides.
const FLAKY: &str = r#"
[fake.api]
kind = "http"
hosts = ["api.example.com"]
routes = [{ path = "/", body = "ok", times = "any" }]

[fault.sometimes]
fake = "api"
action = "error"
error = "server"
probability = 0.5

[[allow]]
kind = "unused"

[[step]]
run = "curl -fsS https://api.example.com/"
"#;
/// Has a fault, a request that is retried, and a process and a credential that leak.
const EVENTFUL: &str = r#"
description = "Asks twice, and leaves a worker behind"
evidence = ["notes.txt"]

[sandbox]
grace = "50ms"

[files]
"question.json" = '{"model": "gpt-4o", "messages": [{"role": "user", "content": "a private question"}]}'

[fake.openai]
replies = ["a private answer"]

[fault.busy]
fake = "openai"
nth = 1
action = "error"
error = "overloaded"

[[step]]
name = "ask"
run = '''
for try in 1 2; do
  printf 'Authorization: Bearer %s' "$OPENAI_API_KEY" |
    curl -sS -H @- --json @question.json 'https://api.openai.com/v1/chat/completions?note=a%20b'
done
echo "key $OPENAI_API_KEY" > notes.txt
sleep 600 &
'''
"#;

fn read(path: impl AsRef<Path>) -> String {
    let path = path.as_ref();
    fs::read_to_string(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

fn read_json(path: impl AsRef<Path>) -> Value {
    serde_json::from_str(&read(path)).unwrap()
}

/// A file of the run.
fn result(outcome: &Outcome, relative: &str) -> String {
    read(outcome.out.as_ref().unwrap().join(relative))
}

/// `backlot run` on a file into a folder of the project.
fn run_into(project: &Project, out: &str, text: &str) -> Outcome {
    project.file("test.scenario.toml", text);
    project.backlot(&["run", "test.scenario.toml", "--out", out])
}

/// A run into `out` that has finished its first scenario, and would never finish its second.
struct Unfinished(Child);

impl Unfinished {
    fn start(project: &Project, out: &str) -> Self {
        project.file("slow/a.scenario.toml", PASSES);
        project.file("slow/b.scenario.toml", "[[step]]\nrun = 'sleep 600'\n");
        project.file("slow/c.scenario.toml", PASSES);
        let mut command = project.command();
        command.args(["run", "slow", "-j", "1", "--out", out]);
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let running = Self(child);
        assert!(lines.any(|line| line.unwrap().starts_with("PASS")));
        running
    }
}

impl Drop for Unfinished {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}
