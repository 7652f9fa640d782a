use std::fmt;
use std::sync::Arc;

use backlot_matchers::excerpt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::shorthand::{or_text, text_or_table};
use super::{ErrorReply, Span, Times};
use crate::{Matcher, RequestView, Selector};

/// One answer, in no vendor's format. A string is its text.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(remote = "Self", default, deny_unknown_fields)]
#[schemars(!remote, transform = or_text)]
pub struct Reply {
    pub text: Option<String>,
    /// Text that is JSON, written as a value.
    pub json: Option<Value>,
    /// Signed where the vendor signs it.
    pub reasoning: Option<String>,
    /// The name of a tool to call.
    pub tool: Option<String>,
    /// The arguments of `tool`. A string is sent as it is, where the vendor sends text.
    pub args: Option<Value>,
    /// Parallel tool calls.
    pub tools: Vec<ToolCall>,
    /// A command, sent through whichever shell tool the client declared.
    pub shell: Option<String>,
    /// Stand-ins: what the command of `shell` printed.
    pub output: Option<String>,
    /// Stand-ins: the exit status of `shell`. Default: 0.
    pub exit: Option<u8>,
    /// A path, asked for through whichever tool the client declared for reading files.
    pub read: Option<String>,
    pub error: Option<ErrorReply>,
    pub finish: Option<Finish>,
    pub usage: Option<Usage>,
    /// The id of the tool call, or of the response if it calls no tool.
    pub id: Option<String>,
    /// The signature of the reasoning.
    pub signature: Option<String>,
    /// The model that claims to have answered. Default: the one that was asked for.
    pub model: Option<String>,
    /// Full control of what is sent, in order.
    pub events: Vec<Event>,
    /// Takes the reply out of the order: it answers the first call that matches.
    pub when: Option<Selector>,
    /// Default: 1.
    pub times: Option<Times>,
    /// Gives the reply that is served in this one's place.
    #[serde(skip)]
    pub computed: Option<Computed>,
}

/// A client's function from a request to its reply. It may block.
#[derive(Clone)]
pub struct Computed(pub Arc<Compute>);

type Compute = dyn Fn(&RequestView) -> Result<Reply, String> + Send + Sync;

impl fmt::Debug for Computed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Computed")
    }
}

text_or_table!(Reply, "text, or a table", |text| Ok(Reply {
    text: Some(text.into()),
    ..Reply::default()
}));

impl Reply {
    /// `text`, or `json` as text.
    pub fn content(&self) -> Option<String> {
        let json = || self.json.as_ref().map(Value::to_string);
        self.text.clone().or_else(json)
    }

    /// `tool`, `shell`, `read` and `tools`, as one list.
    pub fn calls(&self) -> Vec<ToolCall> {
        let calls_one = self.tool.is_some() || self.shell.is_some() || self.read.is_some();
        let single = calls_one.then(|| ToolCall {
            tool: self.tool.clone(),
            args: self.args.clone(),
            shell: self.shell.clone(),
            read: self.read.clone(),
            id: self.id.clone(),
        });
        single.into_iter().chain(self.tools.clone()).collect()
    }

    /// A few words by which the author knows the reply.
    pub fn summary(&self) -> String {
        let call = self.calls().into_iter().next();
        let error = self.error.as_ref().map(|_| "an error".into());
        let words = call.and_then(|call| call.shell.or(call.read).or(call.tool));
        let words = words.or_else(|| self.content()).or(error);
        let words = words.or_else(|| self.events.iter().find_map(|event| event.text.clone()));
        excerpt(words.as_deref().unwrap_or("a reply without text"), 80)
    }
}

/// One of several parallel calls: `tool` with `args`, `shell`, or `read`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ToolCall {
    #[serde(alias = "name")]
    pub tool: Option<String>,
    pub args: Option<Value>,
    pub shell: Option<String>,
    pub read: Option<String>,
    pub id: Option<String>,
}

/// One thing that happens during a reply.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Event {
    /// One delta of text.
    pub text: Option<String>,
    /// One delta of reasoning.
    pub reasoning: Option<String>,
    /// A call of this tool, with `args`.
    pub tool: Option<String>,
    pub args: Option<Value>,
    pub shell: Option<String>,
    /// Stand-ins: what the command of `shell` printed.
    pub output: Option<String>,
    /// Stand-ins: the exit status of `shell`. Default: 0.
    pub exit: Option<u8>,
    pub pause: Option<Span>,
    /// An error in mid-stream.
    pub error: Option<ErrorReply>,
    pub finish: Option<Finish>,
    /// Stand-ins: the method of a notification, with `params`.
    pub notify: Option<String>,
    /// Stand-ins: the method of a request to the client, with `params`.
    pub request: Option<String>,
    pub params: Option<Value>,
    /// What the client must answer to `request`.
    pub result: Option<Matcher>,
    /// The JSON-RPC error with which the client must answer `request`.
    pub result_error: Option<Matcher>,
    /// How long the client may take to answer `request`.
    pub within: Option<Span>,
    /// Whether the next event waits for the answer to `request`. Default: true.
    pub wait: Option<bool>,
}

/// Why the model stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Finish {
    Stop,
    ToolUse,
    MaxTokens,
    ContextWindow,
    Safety,
    Refusal,
    Recitation,
    PromptBlocked,
    MalformedCall,
    /// Stand-ins only.
    Cancelled,
    /// Stand-ins only.
    MaxTurnRequests,
}

/// Token counts. One that is left out is estimated from the length of the text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Usage {
    pub input: Option<u32>,
    pub output: Option<u32>,
}
