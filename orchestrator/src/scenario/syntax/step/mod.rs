//! The keys of `[[step]]`, which of them go with which verb, and the verb that they make.

mod capture;
mod file;
mod lower;
mod new_output;
mod terminal;

use std::collections::BTreeMap;

use backlot_fakes::{Selector, Span as Time};
use backlot_matchers::Matcher;
use indexmap::IndexMap;
use nix::sys::signal::Signal;
use schemars::JsonSchema;
use serde::Deserialize;

pub use lower::lower_all;
pub use new_output::mark_new_output;

use capture::CaptureKeys;
use terminal::{KeyName, SizeKeys};

use super::clock::TimeRangeKeys;
use super::timeout;
use super::values::{Argument, Either, Mode, OneOrMany, SandboxPath, SignalName, Word};
use crate::model::{Expect, FileFormat, Glob, Pattern, ProcessState, Verb};
use crate::scenario::problem::Flaw;
use crate::scenario::tree::Node;

pub const COMMON: &[&str] = &["name", "always"];
const LAUNCH: &[&str] = &["stdin", "env", "cwd", "tty", "timeout"];
const EXPECT: &[&str] = &["exit", "stdout", "stderr", "output", "screen", "capture", "facts"];
const WITHIN: &[&str] = &["within"];
const ELAPSED: &[&str] = &["elapsed"];
const CAPTURE: &[&str] = &["capture"];
const SELECT: &[&str] = &["when", "during", "nth"];
const REQUESTS: &[&str] =
    &["count", "statuses", "methods", "same_body_as", "path", "headers", "body", "gaps"];

/// Each verb, and the keys that it takes besides [`COMMON`].
pub const VERBS: [(&str, &[&[&str]]); 16] = [
    ("run", &[LAUNCH, EXPECT, ELAPSED]),
    ("start", &[&["ready"], LAUNCH, EXPECT]),
    ("until", &[&["output", "screen", "capture", "new"], WITHIN, ELAPSED]),
    ("send", &[&["text", "keys", "eof"]]),
    ("resize", &[&["size"]]),
    ("wait", &[&["timeout"], EXPECT, ELAPSED]),
    ("stop", &[&["signal", "group"], WITHIN, EXPECT]),
    ("hangup", &[WITHIN, EXPECT]),
    ("inject", &[]),
    ("heal", &[]),
    ("rewind", &[]),
    ("advance", &[]),
    ("requests", &[SELECT, REQUESTS, CAPTURE, WITHIN]),
    ("processes", &[&["count", "state", "env"], WITHIN]),
    (
        "file",
        &[&["exists", "mode", "created_mode", "content", "valid", "optional"], CAPTURE, WITHIN],
    ),
    ("sql", &[&["db", "rows"], CAPTURE, WITHIN]),
];

type Command = Either<Argument, Vec<Argument>>;

/// One verb, and the keys that go with it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct StepKeys {
    /// What reports and other steps call it.
    name: Option<String>,
    /// Run it even after an earlier step has failed.
    always: Option<bool>,

    /// Verb: run a command to its end. A list is argv; a string goes to `sh -c`.
    run: Option<Command>,
    /// Verb: start a command in the background.
    start: Option<Command>,
    /// Verb: wait for output from this started step.
    until: Option<String>,
    /// Verb: write to the stdin of this started step.
    send: Option<String>,
    /// Verb: change the size of this started step's terminal.
    resize: Option<String>,
    /// Verb: close this started step's terminal, and wait for it to end.
    hangup: Option<String>,
    /// Verb: wait for this started step to end.
    wait: Option<String>,
    /// Verb: signal this started step, and wait for it to end.
    stop: Option<String>,
    /// Verb: arm this fault.
    inject: Option<String>,
    /// Verb: end this fault.
    heal: Option<String>,
    /// Verb: have this fake start its replies and routes over.
    rewind: Option<String>,
    /// Verb: move everyone's time on by this much.
    advance: Option<Time>,
    /// Verb: check the requests that this fake received.
    requests: Option<String>,
    /// Verb: check the processes whose command line matches this glob.
    processes: Option<Glob>,
    /// Verb: check this file, or those that match this glob.
    file: Option<SandboxPath>,
    /// Verb: check the result of this SQLite query.
    sql: Option<String>,

    /// Text for the command's stdin. Default: none.
    stdin: Option<String>,
    /// For a command: more variables. For `processes`: a matcher on their `NAME=value` lines.
    #[serde(rename = "env")]
    #[schemars(with = "Option<Either<Matcher, BTreeMap<String, Word>>>")]
    _env: Option<serde::de::IgnoredAny>,
    /// Where the command starts. Default: the workspace.
    cwd: Option<SandboxPath>,
    /// Give the command a terminal: `true`, or `{ cols, rows }`.
    tty: Option<Either<bool, SizeKeys>>,
    /// How long the command may take.
    timeout: Option<Time>,
    /// What `start` waits for.
    ready: Option<ReadyKeys>,
    /// A code, a signal's name, a list of those, "nonzero" or "any". Default: 0.
    exit: Option<OneOrMany<Word>>,
    stdout: Option<Matcher>,
    stderr: Option<Matcher>,
    /// Matched against stdout and stderr together.
    output: Option<Matcher>,
    /// Matched against what is visible on the terminal.
    screen: Option<Matcher>,
    /// For each name, what becomes `var.NAME`: group 1 of a regex, `{ json }` or `{ header }`.
    #[schemars(with = "Option<BTreeMap<String, Either<Pattern, CaptureKeys>>>")]
    capture: Option<IndexMap<String, Either<Pattern, CaptureKeys>>>,
    /// Only output since the last `send` or `until` on that step counts.
    new: Option<bool>,
    /// For each name, a regex on the output whose group 1 is published in the summary.
    #[schemars(with = "Option<BTreeMap<String, Pattern>>")]
    facts: Option<IndexMap<String, Pattern>>,
    /// How long to wait for the condition.
    within: Option<Time>,
    /// How long the step must take, in sandbox time: `{ min, max }`.
    elapsed: Option<TimeRangeKeys>,

    /// What `send` writes. No newline is added.
    text: Option<String>,
    /// What `send` presses after `text`, such as "Enter", "Up", "Esc" or "Ctrl-C".
    keys: Option<OneOrMany<KeyName>>,
    /// The size that `resize` gives the terminal.
    size: Option<SizeKeys>,
    /// Close the stdin after `text`.
    eof: Option<bool>,
    /// What `stop` sends. Default: TERM.
    signal: Option<SignalName>,
    /// Signal the step's whole process group.
    group: Option<bool>,

    /// Select these requests. Default: the model calls.
    when: Option<Selector>,
    /// Select the requests that were made while this step ran.
    during: Option<String>,
    /// Select one request: from 1, or negative from the end.
    nth: Option<i64>,
    /// How many there are: a number, or `{ min, max }`.
    count: Option<Either<usize, CountKeys>>,
    /// The status of each selected request, in order.
    statuses: Option<Vec<u16>>,
    /// The method of each selected request, in order.
    methods: Option<Vec<String>>,
    /// Each selected request has the same body as this one, counted as `nth` is.
    same_body_as: Option<i64>,
    /// The time between each two selected requests: `{ min, max }`.
    gaps: Option<TimeRangeKeys>,
    path: Option<Matcher>,
    headers: Option<Matcher>,
    body: Option<Matcher>,

    /// Select the processes in this state. Default: all that were ever started.
    state: Option<ProcessState>,

    /// Default: true.
    exists: Option<bool>,
    /// The file's mode now, in octal.
    mode: Option<Mode>,
    /// The mode that the file was created with, in octal. Needs `/dev/fuse`.
    created_mode: Option<Mode>,
    content: Option<Matcher>,
    /// The file is whole in this format, and not empty.
    valid: Option<FileFormat>,
    /// The check also holds if there is no such file.
    optional: Option<bool>,

    /// The SQLite database.
    db: Option<SandboxPath>,
    /// The whole result, as a list of rows.
    rows: Option<Vec<Vec<serde_json::Value>>>,
}

impl StepKeys {
    /// The keys have been checked against [`VERBS`], so there is one verb and only its keys.
    fn verb(mut self, written: &Node, is_sent_to: bool) -> Result<Verb, Flaw> {
        let within = self.within.map(|time| time.0);
        let expect = self.expect(written)?;
        Ok(if let Some(command) = self.run.take() {
            let launch = self.launch(command, "run", written)?;
            Verb::Run { launch, expect }
        } else if let Some(command) = self.start.take() {
            let ready = self.ready.take().map(|keys| keys.lower(written.nearest(&["ready"])));
            Verb::Start {
                ready: ready.transpose()?,
                launch: self.launch(command, "start", written)?,
                expect,
                keep_stdin_open: is_sent_to,
            }
        } else if let Some(step) = self.until {
            let Expect { output, screen, capture, .. } = expect;
            let is_idle = output.is_none() && screen.is_none() && capture.is_empty();
            written.refuse(
                "until",
                is_idle,
                "`until` needs `output` or `capture`, or a `screen`",
            )?;
            let is_moot = self.new.is_some() && output.is_none() && screen.is_some();
            written.refuse(
                "new",
                is_moot,
                "`new` is for `output`; `screen` sees all that is visible",
            )?;
            Verb::Until { step, output, screen, capture, new: self.new, since: None, within }
        } else if let Some(step) = self.send {
            let (text, eof) = (self.text, self.eof.unwrap_or_default());
            let keys = self.keys.map(OneOrMany::into_vec);
            written.refuse(
                "keys",
                keys.as_ref().is_some_and(Vec::is_empty),
                "this list is empty",
            )?;
            written.refuse(
                "send",
                text.is_none() && keys.is_none() && !eof,
                "`send` needs `text` or `eof = true`, or `keys`",
            )?;
            let keys = keys.into_iter().flatten().map(|name| name.0).collect();
            Verb::Send { step, text, keys, eof }
        } else if let Some(step) = self.resize.take() {
            Verb::Resize { step, size: self.new_size(written)? }
        } else if let Some(step) = self.hangup {
            Verb::Stop { step, signal: Signal::SIGHUP, group: false, hangup: true, within, expect }
        } else if let Some(step) = self.wait {
            let timeout = timeout(self.timeout, written)?;
            Verb::Wait { step, timeout, expect }
        } else if let Some(step) = self.stop {
            let signal = self.signal.map_or(Signal::SIGTERM, |name| name.0);
            let group = self.group.unwrap_or_default();
            Verb::Stop { step, signal, group, hangup: false, within, expect }
        } else if let Some(fault) = self.inject {
            Verb::Inject { fault }
        } else if let Some(fault) = self.heal {
            Verb::Heal { fault }
        } else if let Some(fake) = self.rewind {
            Verb::Rewind { fake }
        } else if let Some(Time(by)) = self.advance {
            written.refuse("advance", by.is_zero(), "time must move on by more than zero")?;
            Verb::Advance { by }
        } else {
            let check = self.check(written, !expect.capture.is_empty())?;
            Verb::Check { check, capture: expect.capture, within }
        })
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ReadyKeys {
    /// One of the step's processes listens on this TCP port.
    port: Option<u16>,
    /// A GET succeeds: a loopback URL, or a path beside `port`.
    http: Option<String>,
    /// The output so far matches.
    output: Option<Matcher>,
    /// What is visible on the terminal matches.
    screen: Option<Matcher>,
    /// This file exists.
    file: Option<SandboxPath>,
    /// How long to wait.
    within: Option<Time>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct CountKeys {
    min: Option<usize>,
    max: Option<usize>,
}
