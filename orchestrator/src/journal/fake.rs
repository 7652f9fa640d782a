//! What fakes noticed, as it is stored.

use std::fmt;

use serde::{Deserialize, Serialize};

/// What a call was for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Class {
    Model,
    /// Matched by the `side` list.
    Side,
    /// A token exchange.
    Token,
    Prewarm,
    /// A WebSocket handshake, accepted or not.
    Upgrade,
    Other,
}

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
    /// A secret derived from the fake's credential, masked like it.
    TokenIssued {
        token: String,
    },
}

/// A reply that was served less often than the scenario said.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Unused {
    pub reply: ReplyId,
    /// A few words of the reply, or a route's method and path.
    pub summary: String,
    pub served: u32,
    pub expected: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ReplyId {
    pub list: ReplyList,
    /// From 0.
    pub index: usize,
}

/// A list of replies in a `[fake.NAME]` table.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ReplyList {
    Replies,
    Side,
    Routes,
    /// The replies of one MCP tool.
    Tool(String),
    /// No list: the demand of `strict` that a stand-in is started.
    Strict,
}

impl ReplyId {
    /// The keys that lead to the reply, below `[fake.NAME]`.
    pub fn path(&self) -> Vec<String> {
        let list: &[&str] = match &self.list {
            ReplyList::Replies => &["replies"],
            ReplyList::Strict => return vec!["strict".to_owned()],
            ReplyList::Side => &["side"],
            ReplyList::Routes => &["routes"],
            ReplyList::Tool(name) => &["tools", name, "replies"],
        };
        list.iter().map(|&key| key.to_owned()).chain([self.index.to_string()]).collect()
    }
}

impl fmt::Display for ReplyId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let number = self.index.saturating_add(1);
        match &self.list {
            ReplyList::Replies => write!(f, "reply {number}"),
            ReplyList::Strict => write!(f, "the stand-in"),
            ReplyList::Side => write!(f, "side reply {number}"),
            ReplyList::Routes => write!(f, "route {number}"),
            ReplyList::Tool(name) => write!(f, "reply {number} of tool {name}"),
        }
    }
}
