//! What the server demands of request bodies. Like the real one, it ignores unknown fields.
#![expect(dead_code, reason = "most fields are here to be checked, not read")]

use serde::Deserialize;

#[derive(Default, Deserialize)]
pub(super) struct NewSession {
    pub(super) title: Option<String>,
    #[serde(rename = "parentID")]
    pub(super) parent_id: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct Prompt {
    parts: Vec<Part>,
    #[serde(rename = "messageID")]
    pub(super) message_id: Option<String>,
    pub(super) model: Option<Model>,
    pub(super) agent: Option<String>,
    system: Option<String>,
    #[serde(rename = "noReply")]
    pub(super) no_reply: Option<bool>,
}

#[derive(Deserialize)]
pub(super) struct Model {
    #[serde(rename = "providerID")]
    pub(super) provider: String,
    #[serde(rename = "modelID")]
    pub(super) id: String,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum Part {
    Text { text: String },
    File { mime: String, url: String },
    Agent { name: String },
    Subtask { prompt: String, description: String, agent: String },
}

#[derive(Deserialize)]
pub(super) struct PermissionReply {
    reply: Verdict,
    message: Option<String>,
}

/// The body of the older route, below a session.
#[derive(Deserialize)]
pub(super) struct PermissionResponse {
    response: Verdict,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Verdict {
    Once,
    Always,
    Reject,
}

#[derive(Deserialize)]
pub(super) struct QuestionReply {
    answers: Vec<Vec<String>>,
}

#[derive(Deserialize)]
pub(super) struct AddMcp {
    pub(super) name: String,
    config: McpConfig,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum McpConfig {
    Local { command: Vec<String> },
    Remote { url: String },
}
