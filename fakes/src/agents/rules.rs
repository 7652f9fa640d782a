//! The contract rules of each stand-in, and what they rest on.

use crate::ProtocolRule as Rule;

pub(super) const UNKNOWN_MEMBER: &str = "strict.member";
pub(super) const INITIALIZED: &str = "strict.initialized";

const REAL_CODEX: &str = "the real `codex app-server`";
const BOTH_SDKS: &str = "the servers of both SDKs";
const PYTHON_SDK: &str = "the Python SDK's server";

pub(super) const RPC: &[Rule] = &[
    Rule::on("rpc.json", "JSON-RPC 2.0"),
    Rule::on("rpc.message", "JSON-RPC 2.0"),
    Rule::on("ask.shape", "the protocol's schema"),
];

pub(super) const STRICT: &[Rule] =
    &[Rule::strict(UNKNOWN_MEMBER, "the protocol's schema; real programs ignore such members")];

pub(super) const STRICT_HANDSHAKE: &[Rule] =
    &[Rule::strict(INITIALIZED, "the protocol's handshake; real programs do without it")];

pub(super) const CODEX: &[Rule] = &[
    Rule::on("codex.handshake", REAL_CODEX),
    Rule::on("codex.params", REAL_CODEX),
    Rule::on("codex.thread", REAL_CODEX),
    Rule::on("codex.experimental", REAL_CODEX),
    Rule::on("codex.sandbox-policy", REAL_CODEX),
];

pub(super) const ACP: &[Rule] = &[
    Rule::on("acp.handshake", "the protocol's handshake"),
    Rule::on("acp.params", "the ACP SDK's schema"),
    Rule::on("acp.session", "the fake issued it"),
    Rule::on("acp.option", "the fake offered it"),
];

pub(super) const MCP: &[Rule] = &[
    Rule::on("mcp.handshake", PYTHON_SDK),
    Rule::on("mcp.params", "the protocol's schema"),
    Rule::on("mcp.tool", "the scenario's `tools`"),
    Rule::on("mcp.arguments", "the tool's `schema`"),
    Rule::on("mcp.prompt", "the scenario's `prompts`"),
    Rule::on("mcp.session", BOTH_SDKS),
    Rule::on("mcp.accept", BOTH_SDKS),
    Rule::on("mcp.content-type", BOTH_SDKS),
    Rule::on("mcp.origin", BOTH_SDKS),
    Rule::on("mcp.headers", PYTHON_SDK),
    Rule::on("mcp.param-headers", PYTHON_SDK),
    Rule::on("mcp.envelope", PYTHON_SDK),
    Rule::on("mcp.audience", "RFC 8707; the provider issued it"),
];

pub(super) const OPENCODE: &[Rule] = &[Rule::on("opencode.payload", "the real `opencode serve`")];
