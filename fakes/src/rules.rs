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
    /// Azure OpenAI's addressing.
    Azure,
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
    ParameterPair,
    MaxTokens,
    Temperature,
    JsonWord,
    JsonWithTools,
    ResponseSchema,
    ToolCount,
    ToolSchemaRoot,
    ToolSchemaKeys,
    ToolResultEmpty,
    ToolResultJson,
    ContentRole,
    ItemId,
    CacheMarks,
    CacheOrder,
    ThinkingType,
    ThinkingToolChoice,
    ThinkingTemperature,
    ThinkingPrefix,
    Prefill,
    PrefillWhitespace,
    ImageType,
    DocumentName,
    InferenceProfile,
    EmbeddingInput,
    EmbeddingDimensions,
}

/// A rule as it holds for some APIs.
pub struct Clause {
    pub rule: Rule,
    pub apis: &'static [Api],
    pub is_on_by_default: bool,
    /// By default it spares the vendors that only copy this API.
    pub is_for_own_hosts: bool,
    /// By default it holds only for these models and their snapshots. Empty: for all.
    pub models: &'static [&'static str],
    /// A package, a page, or a GitHub thread that quotes the vendor's response.
    pub source: &'static str,
}

use Api::{Azure, Chat, Converse, Gemini, GoogleChat, Messages, Responses, Vertex};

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
    on(Rule::ApiVersion, &[Azure], "the Azure client of the openai SDK"),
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
    own(Rule::ToolCallId, &[Responses], &[], "HKUDS/nanobot#1623; openai/codex#14355"),
    on(Rule::ToolConfig, &[Converse], "vxcontrol/pentagi#196"),
    on(Rule::ToolName, &[Chat, Responses], "the types of the openai SDK"),
    on(Rule::ToolName, &[Messages], "eclipse-theia/theia#16122"),
    on(Rule::ToolName, &[Gemini, Vertex], "the types of google-genai; kaitranntt/ccs#25"),
    on(Rule::ToolName, &[Converse], "botocore's service model"),
    on(Rule::ToolSchema, &[Chat, Responses], "streamnative/streamnative-mcp-server#26"),
    on(Rule::ToolSchema, &[Messages], "anthropics/claude-code#40075"),
    on(Rule::ToolSchema, &[Gemini, Vertex], "janhq/jan#5927; cline/cline#7926; iBUHub/AIStudioToAPI#154; Google's protocol buffers"),
    off(Rule::ToolSchema, &[GoogleChat], HERMES),
    on(Rule::StrictSchema, &[Chat, Responses], "bytedance/trae-agent#173; kevinwatt/mysql-mcp#5"),
    on(Rule::Signature, &[Messages], "anthropics/claude-code#10627"),
    on(Rule::Signature, &[Responses, Gemini, Vertex, GoogleChat, Converse], ISSUED),
    on(Rule::SignatureMissing, &[Gemini, Vertex, GoogleChat], "Google's page on thought signatures"),
    off(Rule::SignatureMissing, &[Messages], "lbjlaq/Antigravity-Manager#139; Anthropic now serves such a request with thinking off"),
    on(Rule::SignatureMissing, &[Responses, Converse], ISSUED),
    on(Rule::ReasoningModified, &[Messages], "anthropics/claude-code#13201"),
    on(Rule::ReasoningModified, &[Converse], ISSUED),
    on(Rule::ReasoningPairing, &[Responses], "continuedev/continue#8933 and #11994"),
    on(Rule::ThinkingBudget, &[Messages], "the types of the anthropic SDK"),
    own(Rule::ThinkingBudget, &[Gemini, Vertex], &["gemini-2.5-pro", "gemini-3.1-pro"], "snailyp/gemini-balance#206; pydantic/pydantic-ai#1967; docker/docker-agent#2051"),
    on(Rule::PreviousResponse, &[Responses], "openclaw/openclaw#122717"),
    on(Rule::BlankText, &[Messages], "anthropics/claude-code#59812 and #23440"),
    on(Rule::BlankText, &[Converse], "earendil-works/pi#4975"),
    off(Rule::BlankText, &[Gemini, Vertex], UNCONFIRMED),
    on(Rule::FirstRole, &[Converse], "langgenius/dify#12340"),
    off(Rule::FirstRole, &[Messages], UNCONFIRMED),
    off(Rule::Alternation, &[Converse], "microsoft/semantic-kernel#10277; may depend on the model"),
    off(Rule::Alternation, &[Gemini, Vertex], HERMES),
    on(Rule::TokenRequest, &[Vertex], "google-auth"),
    on(Rule::Project, &[Vertex], "the scenario's `project`"),
    on(Rule::Location, &[Vertex], "google-genai; the scenario's `location`"),
    on(Rule::Location, &[Converse], "the scenario's `region`"),
    on(Rule::SigningScope, &[Converse], "botocore; aws/aws-sdk-php#2469"),
    own(Rule::ParameterPair, &[Chat], &[], "BerriAI/litellm#5803; openai/swarm#30; dapr/dapr-agents#248; the types of the openai SDK"),
    own(Rule::ParameterPair, &[Messages, Converse], &["claude-opus-4-1", "claude-sonnet-4-5"], "ccbogel/QualCoder#1125; aws-samples/bedrock-chat#979"),
    own(Rule::MaxTokens, &[Chat], &["gpt-5", "gpt-5-mini", "gpt-5.1", "gpt-5.2", "gpt-5.4", "gpt-5.4-mini", "gpt-5.5"], "langgenius/dify#24307; langflow-ai/openrag#398; anomalyco/opencode#37964; Natively-AI-assistant/natively-cluely-ai-assistant#20; koosoli/ESPHomeDesigner#379; Netw0rkNoob/VulnClaw#6"),
    own(Rule::MaxTokens, &[Responses], &[], "vectorize-io/hindsight#58; wm94i/Work-Review#41"),
    own(Rule::Temperature, &[Chat], &["gpt-5", "gpt-5-mini", "o1-mini", "o1-preview", "o3", "o3-mini"], "tmc/langchaingo#1355; QwenLM/qwen-code#921; cline/cline#341; BeehiveInnovations/pal-mcp-server#78"),
    own(Rule::Temperature, &[Messages], &["claude-fable-5", "claude-opus-4-7", "claude-opus-4-8", "claude-opus-5", "claude-opus-5-6", "claude-sonnet-5"], "NousResearch/hermes-agent#11137; github/app#2574; The-PR-Agent/pr-agent#2456; Anthropic's migration guide for Opus 5.6"),
    own(Rule::JsonWord, &[Chat], &[], "mem0ai/mem0#3008; ultimatejimmy/xray.koplugin#33"),
    own(Rule::JsonWithTools, &[Gemini], &["gemini-2.5-flash"], "symfony/ai#1777; googleapis/python-genai#867; google/adk-python#5735"),
    own(Rule::ResponseSchema, &[Chat, Responses], &[], "dottxt-ai/outlines#1666; vercel/ai#6484; google/adk-go#1178"),
    own(Rule::ResponseSchema, &[Gemini, Vertex], &[], "QuantumNous/new-api#1037; the types of google-genai"),
    own(Rule::ToolCount, &[Chat], &[], "zed-industries/zed#32946; musistudio/claude-code-router#686"),
    own(Rule::ToolSchemaRoot, &[Chat], &[], "nspady/google-calendar-mcp#39; langchain-ai/langchainjs#9804"),
    own(Rule::ToolSchemaRoot, &[Converse], &[], "kirodotdev/Kiro#11027"),
    own(Rule::ToolSchemaKeys, &[Messages, Converse], &[], "beautyfree/appstore-connect-mcp#2; aws-solutions-library-samples/accelerated-intelligent-document-processing-on-aws#709"),
    own(Rule::ToolResultEmpty, &[Converse], &[], "aws-samples/sample-multi-agent-orchestration-chat-on-agentcore#15"),
    own(Rule::ToolResultJson, &[Converse], &["claude-sonnet-4-6"], "deepset-ai/haystack-core-integrations#3766"),
    own(Rule::ContentRole, &[Responses], &[], "jeremychone/rust-genai#119"),
    own(Rule::ItemId, &[Responses], &[], "jlcodes99/cockpit-tools#2090"),
    own(Rule::CacheMarks, &[Messages], &[], "ObservedObserver/async-code#34; continuedev/continue#6937"),
    own(Rule::CacheOrder, &[Messages], &[], "cnighswonger/claude-code-cache-fix#44; vellum-ai/vellum-assistant#22191"),
    own(Rule::ThinkingType, &[Messages, Converse], &["claude-opus-4-7", "claude-opus-4-8", "claude-opus-5-6", "claude-sonnet-5"], "anomalyco/opencode#22863; stippi/code-assistant#119; ellistarn/muse#165; aaronrussell/anthropix#20; Anthropic's migration guide for Opus 5.6"),
    own(Rule::ThinkingToolChoice, &[Messages, Converse], &[], "mastra-ai/mastra#7507; can1357/oh-my-pi#341"),
    own(Rule::ThinkingTemperature, &[Messages, Converse], &[], "MayDay-wpf/snow-app#42; theopenco/llmgateway#1726"),
    own(Rule::ThinkingPrefix, &[Messages], &["claude-fable-5-1", "claude-opus-5-6"], "Anthropic's pages on prefix checks and on Opus 5.6; anomalyco/opencode#46653 and #48637"),
    own(Rule::Prefill, &[Messages, Converse], &["claude-fable-5", "claude-opus-4-6", "claude-opus-4-7", "claude-opus-4-8", "claude-opus-5-6", "claude-sonnet-4-6", "claude-sonnet-5"], "cortexkit/magic-context#511; ericc-ch/copilot-api#261; XiaomiMiMo/MiMo-Code#1702; vybestack/llxprt-code#3695; Anthropic's migration guide for Opus 5.6"),
    own(Rule::PrefillWhitespace, &[Messages], &[], "tailcallhq/forgecode#1872"),
    own(Rule::ImageType, &[Messages], &[], "vybestack/llxprt-code#2130; anthropics/claude-code#2438"),
    own(Rule::DocumentName, &[Converse], &[], "maximhq/bifrost#7003; vercel/ai#20366"),
    own(Rule::InferenceProfile, &[Converse], &["claude-3-7-sonnet", "claude-sonnet-4", "nova-2-lite"], "anomalyco/opencode#396; Laisky/one-api#77; langchain-ai/langchain-aws#1019"),
    own(Rule::EmbeddingInput, &[Chat], &[], "the types of the openai SDK"),
    own(Rule::EmbeddingInput, &[Gemini], &[], "langchain-ai/langchainjs#4491; weaviate/weaviate#11277"),
    own(Rule::EmbeddingInput, &[Vertex], &[], "GoogleCloudPlatform/generative-ai#3040"),
    own(Rule::EmbeddingDimensions, &[Chat], &["text-embedding-ada-002"], "SciPhi-AI/R2R#768"),
];

const fn on(rule: Rule, apis: &'static [Api], source: &'static str) -> Clause {
    Clause { rule, apis, is_on_by_default: true, is_for_own_hosts: false, models: &[], source }
}

/// On at the vendor's own hosts, for the `models` that the source shows.
const fn own(
    rule: Rule,
    apis: &'static [Api],
    models: &'static [&'static str],
    source: &'static str,
) -> Clause {
    Clause { is_for_own_hosts: true, models, ..on(rule, apis, source) }
}

const fn off(rule: Rule, apis: &'static [Api], source: &'static str) -> Clause {
    Clause { is_on_by_default: false, ..on(rule, apis, source) }
}

impl Clause {
    /// A cloud's prefix and a snapshot's suffix do not make another model, but `-mini` does.
    pub(crate) fn covers(&self, model: &str) -> bool {
        let is_snapshot = |suffix: &str| {
            let marks = ["-20", "-v1", "-v2", "-latest", "-preview", "@", ":"];
            suffix.is_empty() || marks.iter().any(|mark| suffix.starts_with(mark))
        };
        let is_named = |name: &&str| {
            model.split_once(*name).is_some_and(|(prefix, suffix)| {
                (prefix.is_empty() || prefix.ends_with(['.', '/'])) && is_snapshot(suffix)
            })
        };
        self.models.is_empty() || self.models.iter().any(is_named)
    }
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
