//! What the server demands of a client's messages. Like the real one, it ignores unknown fields.
#![expect(dead_code, reason = "most fields are here to be checked, not read")]

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Initialize {
    pub(super) client_info: ClientInfo,
    pub(super) capabilities: Option<Capabilities>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Capabilities {
    pub(super) experimental_api: bool,
    pub(super) opt_out_notification_methods: Option<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
#[serde(expecting = "internally tagged enum SandboxPolicyDeserialize")]
pub(super) enum SandboxPolicy {
    DangerFullAccess {},
    ReadOnly {
        #[serde(default)]
        network_access: bool,
    },
    ExternalSandbox {
        #[serde(default)]
        network_access: NetworkAccess,
    },
    WorkspaceWrite {
        #[serde(default)]
        writable_roots: Vec<String>,
        #[serde(default)]
        network_access: bool,
        #[serde(default)]
        exclude_tmpdir_env_var: bool,
        #[serde(default)]
        exclude_slash_tmp: bool,
    },
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum NetworkAccess {
    #[default]
    Restricted,
    Enabled,
}

#[derive(Deserialize)]
pub(super) struct ClientInfo {
    pub(super) name: String,
    pub(super) version: String,
}

/// What starting or resuming a thread, or starting a turn, may change.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Settings {
    pub(super) model: Option<String>,
    pub(super) cwd: Option<String>,
    pub(super) approval_policy: Option<ApprovalPolicy>,
    pub(super) sandbox: Option<Sandbox>,
    pub(super) ephemeral: Option<bool>,
    pub(super) dynamic_tools: Option<Vec<Value>>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum ApprovalPolicy {
    Untrusted,
    OnRequest,
    Granular(Map<String, Value>),
    Never,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Sandbox {
    ReadOnly,
    WorkspaceWrite,
    DangerFullAccess,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct OnThread {
    pub(super) thread_id: String,
    pub(super) include_turns: Option<bool>,
    pub(super) exclude_turns: Option<bool>,
    #[serde(flatten)]
    pub(super) settings: Settings,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct StartTurn {
    pub(super) thread_id: String,
    input: Vec<Input>,
    #[serde(flatten)]
    pub(super) settings: Settings,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Steer {
    pub(super) thread_id: String,
    input: Vec<Input>,
    pub(super) expected_turn_id: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Interrupt {
    pub(super) thread_id: String,
    pub(super) turn_id: String,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "camelCase")]
enum Input {
    Text { text: String },
    Image {},
    LocalImage { path: String },
    Audio {},
    LocalAudio { path: String },
    Skill { name: String, path: String },
    Mention { name: String, path: String },
}

#[derive(Deserialize)]
pub(super) struct Decided<T> {
    decision: T,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum CommandDecision {
    Accept,
    AcceptForSession,
    AcceptWithExecpolicyAmendment { execpolicy_amendment: Vec<String> },
    ApplyNetworkPolicyAmendment { network_policy_amendment: Map<String, Value> },
    Decline,
    Cancel,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum FileDecision {
    Accept,
    AcceptForSession,
    Decline,
    Cancel,
}

#[derive(Deserialize)]
pub(super) struct Granted {
    permissions: Map<String, Value>,
}

#[derive(Deserialize)]
pub(super) struct Elicited {
    action: Action,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Action {
    Accept,
    Decline,
    Cancel,
}

#[derive(Deserialize)]
pub(super) struct Answered {
    answers: Map<String, Value>,
}

#[derive(Deserialize)]
pub(super) struct ToolResult {
    success: bool,
}
