//! What the protocol's schema demands of a client's messages.
#![expect(dead_code, reason = "most fields are here to be checked, not read")]

use serde::Deserialize;
use serde_json::{Map, Value};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Initialize {
    protocol_version: u16,
    pub(super) client_capabilities: Option<Capabilities>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(transparent)]
pub(super) struct Capabilities(Value);

impl Capabilities {
    /// The methods, or the prefixes of methods, that the client offers beyond the basic ones.
    pub(super) fn offered(&self) -> Vec<String> {
        let optional = [
            ("fs/read_text_file", &self.0["fs"]["readTextFile"]),
            ("fs/write_text_file", &self.0["fs"]["writeTextFile"]),
            ("terminal/", &self.0["terminal"]),
        ];
        let offered = optional.into_iter().filter(|(_, flag)| **flag == true);
        offered.map(|(prefix, _)| prefix.into()).collect()
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Authenticate {
    pub(super) method_id: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Workspace {
    pub(super) cwd: String,
    mcp_servers: Vec<Map<String, Value>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct OnSession {
    pub(super) session_id: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct SetOption {
    pub(super) session_id: String,
    pub(super) config_id: String,
    pub(super) value: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Prompt {
    pub(super) session_id: String,
    prompt: Vec<Block>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
enum Block {
    Text { text: String },
    Image { data: String, mime_type: String },
    Audio { data: String, mime_type: String },
    ResourceLink { name: String, uri: String },
    Resource { resource: Map<String, Value> },
}

#[derive(Deserialize)]
pub(super) struct Permission {
    pub(super) outcome: Outcome,
}

#[derive(Deserialize)]
#[serde(tag = "outcome", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub(super) enum Outcome {
    Cancelled,
    Selected { option_id: String },
}

#[derive(Deserialize)]
pub(super) struct FileContent {
    content: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Terminal {
    terminal_id: String,
}

#[derive(Deserialize)]
pub(super) struct TerminalOutput {
    output: String,
    truncated: bool,
}
