//! The parameters and results of the protocol's methods. Their comments go into its schema.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Error, VERSION};
use crate::audit::{Disposition, Finding, FixedBug, Status};
use crate::journal::process::Exit;
use crate::model::FindingKind;
use crate::report;
use crate::run::Record;

/// A table of a scenario file.
pub type Table = Map<String, Value>;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Hello {
    /// The version that the client speaks.
    pub protocol: u32,
}

#[derive(Serialize, JsonSchema)]
pub struct Greeting {
    pub protocol: u32,
    /// Of backlot itself.
    pub version: &'static str,
    /// Whether the client is in the sandbox.
    pub inside: bool,
    /// For a client inside: the scope of the whole sandbox.
    pub root: Option<u64>,
}

impl Hello {
    pub fn greet(self, root: Option<u64>) -> Result<Greeting, Error> {
        let version = env!("CARGO_PKG_VERSION");
        if self.protocol != VERSION {
            return Err(Error::refused(format!(
                "backlot {version} speaks protocol {VERSION}, not {}: install the client and the \
                 executable from one release",
                self.protocol
            )));
        }
        Ok(Greeting { protocol: VERSION, version, inside: root.is_some(), root })
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Boot {
    /// The top-level keys of a scenario file.
    #[serde(default)]
    pub scenario: Table,
    /// What the results call it.
    pub name: Option<String>,
    /// Where relative host paths start. Default: the server's current folder.
    pub folder: Option<PathBuf>,
    /// As `--backend`.
    pub backend: Option<String>,
    /// As `--seed`.
    pub seed: Option<u64>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Handle {
    pub scope: u64,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Open {
    /// The scope whose fakes, faults, variables and rules the new one sees.
    pub outer: u64,
    /// What the results call it.
    pub name: String,
    #[serde(default)]
    pub kind: Kind,
    /// The file that holds the test.
    #[serde(default)]
    pub file: String,
    /// Also do `scope.join`.
    #[serde(default)]
    pub join: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    #[default]
    Test,
    /// It has an entry in the results only if something was found.
    Fixture,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Add {
    pub scope: u64,
    pub fake: Option<Table>,
    pub fault: Option<Table>,
    pub credential: Option<Table>,
    pub env: Option<Table>,
    pub allow: Option<Vec<Value>>,
    pub known: Option<Vec<Value>>,
}

#[derive(Default, Serialize, JsonSchema)]
pub struct Added {
    /// Later steps get these. A client inside puts them into its own environment.
    pub variables: BTreeMap<String, String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Reset {
    pub scope: u64,
    pub part: Part,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Part {
    Fakes,
    Replies,
    Faults,
    Credentials,
    Rules,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Replies {
    pub scope: u64,
    pub fake: String,
    /// As in a file, or `{ callback, times, when }` for one that the client computes.
    pub replies: Vec<Value>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AskRequests {
    pub scope: u64,
    pub fake: String,
    /// Not only the model calls.
    #[serde(default)]
    pub all: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct Requests {
    pub requests: Vec<Request>,
}

#[derive(Serialize, JsonSchema)]
pub struct Request {
    pub method: String,
    pub host: String,
    /// With the query.
    pub path: String,
    /// Names are in lower case, and the values of a repeated one are joined by commas.
    pub headers: BTreeMap<String, String>,
    /// Decompressed, if it is UTF-8.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub body_base64: Option<String>,
    /// Null until the reply begins, and if it never does.
    pub status: Option<u16>,
}

#[derive(Serialize, JsonSchema)]
pub struct Compute {
    pub callback: Value,
    pub request: Request,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Step {
    pub scope: u64,
    /// One `[[step]]`.
    pub step: Table,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReadProcess {
    pub scope: u64,
    /// Of its `run` or `start` step.
    pub name: String,
}

/// A step, and the process that it started or acted on.
#[derive(Default, Serialize, JsonSchema)]
pub struct StepResult {
    pub name: String,
    #[serde(flatten)]
    pub exit: Exit,
    pub stdout: String,
    pub stderr: String,
    /// What is visible, if the process has a terminal.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub screen: Option<String>,
    pub captured: BTreeMap<String, String>,
    /// The step's checks that failed, and that no rule covers.
    pub findings: Vec<Finding>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReadFile {
    pub scope: u64,
    pub path: String,
}

#[derive(Serialize, JsonSchema)]
pub struct FileText {
    /// Null if there is no such file.
    pub text: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Query {
    pub scope: u64,
    pub db: String,
    pub query: String,
}

#[derive(Serialize, JsonSchema)]
pub struct Rows {
    pub rows: Vec<Vec<Value>>,
}

#[derive(Serialize, JsonSchema)]
pub struct Findings {
    pub findings: Vec<Finding>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Search {
    pub scope: u64,
    /// Of the stream that the test runner captured, such as `stdout`.
    pub name: String,
    pub text: String,
}

#[derive(Serialize, JsonSchema)]
pub struct Searched {
    /// The text with its secrets masked. Null if it has none.
    pub masked: Option<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Close {
    pub scope: u64,
    /// The test has failed by itself, so what it left unused says nothing new.
    #[serde(default)]
    pub failed: bool,
    /// It has not failed, but some of it was skipped, so what it left unused says nothing either.
    #[serde(default)]
    pub partial: bool,
    /// What the test runner captured, which is searched for credentials.
    pub output: Option<Output>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "text, or a table of texts by the names of their streams")]
pub enum Output {
    Text(String),
    Streams(BTreeMap<String, String>),
}

#[derive(Serialize, JsonSchema)]
pub struct Closed {
    pub status: Status,
    pub reason: Option<String>,
    pub findings: Vec<Finding>,
    pub fixed: Vec<FixedBug>,
    /// All that, in words.
    pub report: String,
}

impl Closed {
    /// If the test `failed` by itself, its record says so afterwards.
    pub fn of(record: &mut Record, &Close { failed, partial, .. }: &Close) -> Self {
        let verdict = &mut record.verdict;
        let was_judged = !matches!(verdict.status, Status::Error | Status::NotRun);
        if (failed || partial) && was_judged {
            verdict.findings.retain(|finding| finding.kind != FindingKind::Unused);
            verdict.fixed.clear();
            let has = |wanted| verdict.findings.iter().any(|it| it.disposition == wanted);
            verdict.status = match (has(Disposition::Failed), has(Disposition::Known)) {
                (true, _) => Status::Failed,
                (false, true) => Status::Known,
                (false, false) => Status::Passed,
            };
        }
        let closed = Self {
            status: verdict.status,
            reason: verdict.reason.clone(),
            findings: verdict.findings.clone(),
            fixed: verdict.fixed.clone(),
            report: report::in_plain_words(verdict),
        };
        if failed && was_judged && verdict.status != Status::Failed {
            verdict.status = Status::Failed;
            verdict.reason = Some("the test failed by itself".into());
        }
        closed
    }
}
