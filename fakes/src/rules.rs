//! The contract rules: which API has which, and how we know.
//!
//! Wrongly refusing a real client is worse than missing a rule. So a rule is on by default only if
//! a vendor's package, its documentation or a quoted response shows it, or if it checks something
//! that the fake itself issued.

use std::fmt;

use serde::Serialize;

use crate::Kind;

/// A request format. A vendor fake speaks one or more.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Api {
    Chat,
    Responses,
    Messages,
    Gemini,
    /// Gemini's format on Vertex AI, and Vertex's own addressing and tokens.
    Vertex,
    /// Chat Completions as Google serves it.
    GoogleChat,
    /// Converse, and Bedrock's own addressing and signatures.
    Converse,
}

impl Kind {
    pub fn apis(self) -> &'static [Api] {
        self.descriptor().apis
    }
}

/// Its id is its name in kebab case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Rule {
    RequestShape,
    KnownModel,
    ApiVersion,
    RemovedFeature,
    ToolResultMissing,
    ToolResultOrphan,
    ToolResultFirst,
    ToolResultAlone,
    ToolResultId,
    ToolCallOrder,
    ToolCallId,
    ToolConfig,
    ToolName,
    ToolSchema,
    StrictSchema,
    Signature,
    SignatureMissing,
    ReasoningModified,
    ReasoningPairing,
    ThinkingBudget,
    PreviousResponse,
    BlankText,
    FirstRole,
    Alternation,
    TokenRequest,
    Project,
    Location,
    SigningScope,
}

/// A rule as it holds for some APIs.
pub struct Clause {
    pub rule: Rule,
    pub apis: &'static [Api],
    pub is_on_by_default: bool,
    /// A package, a page, or a GitHub thread that quotes the vendor's response.
    pub source: &'static str,
}

use Api::{Chat, Converse, Gemini, GoogleChat, Messages, Responses, Vertex};

const ISSUED: &str = "the fake issued it";
const HERMES: &str = "the test fakes of hermes-agent only";
const UNCONFIRMED: &str = "unconfirmed";

#[rustfmt::skip]
pub const CLAUSES: &[Clause] = &[
    on(Rule::RequestShape, &[Chat, Responses, GoogleChat], "the types of the openai SDK"),
    on(Rule::RequestShape, &[Messages], "the types of the anthropic SDK"),
    on(Rule::RequestShape, &[Gemini, Vertex], "Google's protocol buffers"),
    on(Rule::RequestShape, &[Converse], "botocore's service model"),
    on(Rule::KnownModel, &[Chat, Responses, Messages, Gemini, Vertex, GoogleChat, Converse], "the scenario's `models`"),
    on(Rule::ApiVersion, &[Messages], "Anthropic's page on versioning; the anthropic SDK"),
    on(Rule::RemovedFeature, &[Messages], "Anthropic's page on versioning"),
    on(Rule::ToolResultMissing, &[Chat], "BloomLabsInc/genkit-plugins#225"),
    on(Rule::ToolResultMissing, &[Responses], "bytedance/trae-agent#245"),
    on(Rule::ToolResultMissing, &[Messages], "anthropics/claude-code#8612"),
    on(Rule::ToolResultMissing, &[Gemini, Vertex, GoogleChat], "google-gemini/gemini-cli#3814"),
    on(Rule::ToolResultMissing, &[Converse], "genkit-ai/aws-bedrock-js-plugin#664"),
    on(Rule::ToolResultOrphan, &[Chat], "responses quoted in public repositories"),
    on(Rule::ToolResultOrphan, &[Responses], "continuedev/continue#10092"),
    on(Rule::ToolResultOrphan, &[Messages], "anthropics/claude-code#13460"),
    on(Rule::ToolResultOrphan, &[Gemini, Vertex, GoogleChat], "langchain-ai/langchain#27799"),
    on(Rule::ToolResultOrphan, &[Converse], "strands-agents/harness-sdk#1435"),
    on(Rule::ToolResultFirst, &[Messages], "anthropics/anthropic-sdk-typescript#653"),
    on(Rule::ToolResultAlone, &[Converse], "strands-agents/harness-sdk#1223"),
    off(Rule::ToolResultId, &[Gemini, Vertex, GoogleChat], HERMES),
    on(Rule::ToolCallOrder, &[Gemini, Vertex, GoogleChat], "google-gemini/gemini-cli#11814"),
    on(Rule::ToolCallId, &[Messages], "anthropics/claude-code#20901; HKUDS/nanobot#4356"),
    on(Rule::ToolCallId, &[Converse], "botocore's service model"),
    on(Rule::ToolConfig, &[Converse], "vxcontrol/pentagi#196"),
    on(Rule::ToolName, &[Chat, Responses], "the types of the openai SDK"),
    on(Rule::ToolName, &[Messages], "eclipse-theia/theia#16122"),
    on(Rule::ToolName, &[Gemini, Vertex], "Google's protocol buffers"),
    on(Rule::ToolName, &[Converse], "botocore's service model"),
    on(Rule::ToolSchema, &[Chat, Responses], "streamnative/streamnative-mcp-server#26"),
    on(Rule::ToolSchema, &[Messages], "anthropics/claude-code#40075"),
    on(Rule::ToolSchema, &[Gemini, Vertex], "janhq/jan#5927; cline/cline#7926; iBUHub/AIStudioToAPI#154; Google's protocol buffers"),
    off(Rule::ToolSchema, &[GoogleChat], HERMES),
    on(Rule::StrictSchema, &[Chat, Responses], "bytedance/trae-agent#173; kevinwatt/mysql-mcp#5"),
    on(Rule::Signature, &[Messages], "anthropics/claude-code#10627"),
    on(Rule::Signature, &[Responses, Gemini, Vertex, GoogleChat, Converse], ISSUED),
    on(Rule::SignatureMissing, &[Gemini, Vertex, GoogleChat], "Google's page on thought signatures"),
    on(Rule::SignatureMissing, &[Messages], "lbjlaq/Antigravity-Manager#139"),
    on(Rule::SignatureMissing, &[Responses, Converse], ISSUED),
    on(Rule::ReasoningModified, &[Messages], "anthropics/claude-code#13201"),
    on(Rule::ReasoningModified, &[Converse], ISSUED),
    on(Rule::ReasoningPairing, &[Responses], "continuedev/continue#8933 and #11994"),
    on(Rule::ThinkingBudget, &[Messages], "the types of the anthropic SDK"),
    on(Rule::PreviousResponse, &[Responses], "openclaw/openclaw#122717"),
    on(Rule::BlankText, &[Messages], "anthropics/claude-code#59812 and #23440"),
    on(Rule::BlankText, &[Converse], "earendil-works/pi#4975"),
    off(Rule::BlankText, &[Gemini, Vertex], UNCONFIRMED),
    on(Rule::FirstRole, &[Converse], "langgenius/dify#12340"),
    off(Rule::FirstRole, &[Messages], UNCONFIRMED),
    off(Rule::Alternation, &[Converse], "microsoft/semantic-kernel#10277; may depend on the model"),
    off(Rule::Alternation, &[Gemini, Vertex], HERMES),
    on(Rule::TokenRequest, &[Vertex], "google-auth"),
    on(Rule::Project, &[Vertex], ISSUED),
    on(Rule::Location, &[Vertex], "google-genai; the scenario's `location`"),
    on(Rule::Location, &[Converse], "the scenario's `region`"),
    on(Rule::SigningScope, &[Converse], "botocore"),
];

const fn on(rule: Rule, apis: &'static [Api], source: &'static str) -> Clause {
    Clause { rule, apis, is_on_by_default: true, source }
}

const fn off(rule: Rule, apis: &'static [Api], source: &'static str) -> Clause {
    Clause { is_on_by_default: false, ..on(rule, apis, source) }
}

impl Rule {
    pub(crate) fn clause(self, api: Api) -> Option<&'static Clause> {
        let mut clauses = CLAUSES.iter();
        clauses.find(|clause| clause.rule == self && clause.apis.contains(&api))
    }

    /// The ids of the rules that a fake of this kind has.
    pub(crate) fn ids_of(kind: Kind) -> Vec<String> {
        let applies = |clause: &&Clause| clause.apis.iter().any(|api| kind.apis().contains(api));
        let clauses = CLAUSES.iter().filter(applies);
        let mut ids: Vec<_> = clauses.map(|clause| clause.rule.to_string()).collect();
        ids.dedup();
        ids
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
