//! What a fake notices and the wire does not show.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::ReplyId;

/// Text in an observation comes from the sandbox, and may hold credentials.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Observation {
    /// The vendor would have refused this request. `subject` is its host and path.
    Violation {
        rule: String,
        subject: String,
        message: String,
    },
    /// A call that no reply was left for.
    Unscripted {
        subject: String,
        message: String,
    },
    Served {
        reply: ReplyId,
    },
    /// A `shell` reply went out, so this command should run.
    ShellIssued {
        reply: ReplyId,
        tool: String,
        command: String,
    },
    /// A tool call other than a `shell` reply went out.
    ToolCalled {
        reply: ReplyId,
        tool: String,
        arguments: String,
    },
    /// A reply called a tool that the request did not declare.
    UndeclaredTool {
        reply: ReplyId,
        tool: String,
        declared: Vec<String>,
    },
    Model {
        requested: String,
        served: String,
    },
    /// A secret derived from the fake's credential. It is to be masked and traced like it.
    TokenIssued {
        token: String,
    },
}

/// Called with no lock of the fake held, before the answer that it concerns is returned.
pub type Observer = Arc<dyn Fn(Observation) + Send + Sync>;
