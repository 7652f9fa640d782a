//! Each rule refuses, in the vendor's words, and stops when it is switched off.

use backlot_fakes::Api::{self, *};
use backlot_fakes::{CLAUSES, Rule};
use serde_json::{Value, json};

use crate::harness::{Bench, Reply, request, with};
use crate::requests::{ALL, continuation, edit, opened, opening, url};

/// Edits that make the valid continuation break one rule, and words of the refusal.
type Breach = (Rule, &'static [Api], Value, &'static str);

const CHATS: &[Api] = &[Chat, GoogleChat];
const GOOGLE: &[Api] = &[Gemini, Vertex];

#[rustfmt::skip]
fn breaches() -> Vec<Breach> {
    let list = json!({ "type": "array" });
    let hi = json!({ "role": "user", "content": "Hi" });
    vec![
        (Rule::RequestShape, &[Chat, Responses], json!({ "/model": null }), "Missing required parameter: 'model'."),
        (Rule::RequestShape, &[Chat], json!({ "/messages/2/content": 2 }), "Invalid type for 'messages[2].content'"),
        (Rule::RequestShape, &[Chat], json!({ "/messages/0/role": "human" }), "Invalid value: 'human'."),
        (Rule::RequestShape, CHATS, json!({ "/messages/1/tool_calls/0/function/arguments": {} }), "expected a string"),
        (Rule::RequestShape, &[Responses], json!({ "/input/0/content/0/type": "text" }), "Supported values are: 'input_text'"),
        (Rule::RequestShape, &[Messages], json!({ "/max_tokens": null }), "max_tokens: Field required"),
        (Rule::RequestShape, &[Messages], json!({ "/messages/1/content/1/input": "{}" }), "messages.1.content.1.input: Input should be"),
        (Rule::RequestShape, GOOGLE, json!({ "/contents/0/role": "assistant" }), "Please use a valid role: user, model."),
        (Rule::RequestShape, GOOGLE, json!({ "/contents/2/parts/0/functionResponse/response": "2" }), "function_response.response"),
        (Rule::RequestShape, &[Converse], json!({ "/messages/0/content/0/image": {} }), "set exactly one key"),

        (Rule::ToolResultMissing, &[Chat], json!({ "/messages/2": null }), "did not have response messages: call_1"),
        (Rule::ToolResultMissing, &[GoogleChat], json!({ "/messages/2": hi }), "number of function response parts"),
        (Rule::ToolResultMissing, &[Responses], json!({ "/input/3": null }), "No tool output found for function call call_1."),
        (Rule::ToolResultMissing, &[Messages], json!({ "/messages/2": hi }), "messages.1: `tool_use` ids were found without"),
        (Rule::ToolResultMissing, GOOGLE, json!({ "/contents/1/parts/+1": { "functionCall": { "name": "add" } } }), "number of function response parts"),
        (Rule::ToolResultMissing, &[Converse], json!({ "/messages/2/content/0": { "text": "Hi" } }), "messages.2.content for the following Ids: call_1"),
        (Rule::ToolResultOrphan, &[Chat], json!({ "/messages/1": null }), "a preceeding message with 'tool_calls'"),
        (Rule::ToolResultOrphan, &[GoogleChat], json!({ "/messages/1": null }), "function response turn comes immediately after"),
        (Rule::ToolResultOrphan, &[Responses], json!({ "/input/2": null }), "function call output with call_id call_1."),
        (Rule::ToolResultOrphan, &[Messages], json!({ "/messages/1/content/1": null }), "messages.2.content.0: unexpected `tool_use_id`"),
        (Rule::ToolResultOrphan, GOOGLE, json!({ "/contents/1": null }), "function response turn comes immediately after"),
        (Rule::ToolResultOrphan, &[Converse], json!({ "/messages/1/content/1": null }), "messages.2.content exceeds the number"),
        (Rule::ToolResultFirst, &[Messages], json!({ "/messages/2/content/+0": { "type": "text", "text": "See:" } }), "immediately after: call_1"),
        (Rule::ToolResultId, GOOGLE, json!({ "/contents/2/parts/0/functionResponse/id": "other" }), "`other` matches no function call"),
        (Rule::ToolResultId, &[GoogleChat], json!({ "/messages/2/tool_call_id": "other" }), "`other` matches no function call"),
        (Rule::ToolCallOrder, GOOGLE, json!({ "/contents/0": null }), "function call turn comes immediately after a user turn"),
        (Rule::ToolCallOrder, &[GoogleChat], json!({ "/messages/0/role": "system" }), "function call turn comes immediately after a user turn"),
        (Rule::ToolCallId, &[Messages], json!({ "/messages/1/content/+2": { "type": "tool_use", "id": "call_1", "name": "add", "input": {} } }), "ids must be unique"),
        (Rule::ToolCallId, &[Messages], json!({ "/messages/1/content/1/id": "a|b", "/messages/2/content/0/tool_use_id": "a|b" }), "should match pattern"),
        (Rule::ToolCallId, &[Converse], json!({ "/messages/1/content/1/toolUse/toolUseId": "a|b", "/messages/2/content/0/toolResult/toolUseId": "a|b" }), "toolUseId"),
        (Rule::ToolConfig, &[Converse], json!({ "/toolConfig": null }), "The toolConfig field must be defined"),

        (Rule::ToolName, &[Chat], json!({ "/tools/0/function/name": "a.b" }), "Invalid 'tools[0].function.name'"),
        (Rule::ToolName, &[Responses], json!({ "/tools/0/name": "a".repeat(129) }), "Invalid 'tools[0].name'"),
        (Rule::ToolName, &[Messages], json!({ "/tools/+1": { "name": "add", "input_schema": {} } }), "Tool names must be unique."),
        (Rule::ToolName, GOOGLE, json!({ "/tools/0/functionDeclarations/0/name": "a b" }), "Invalid function name"),
        (Rule::ToolName, GOOGLE, json!({ "/tools/0/functionDeclarations/0/name": "a".repeat(129) }), "maximum length of 128"),
        (Rule::ToolName, GOOGLE, json!({ "/tools/0/functionDeclarations/0/name": "21st" }), "Must start with a letter"),
        (Rule::ToolName, &[Converse], json!({ "/toolConfig/tools/0/toolSpec/name": "a.b" }), "toolSpec.name"),
        (Rule::ToolSchema, &[Chat], json!({ "/tools/0/function/parameters/properties/a": list }), "In context=('properties', 'a'), array schema missing items."),
        (Rule::ToolSchema, &[Responses], json!({ "/tools/0/parameters/properties/a": list }), "array schema missing items."),
        (Rule::ToolSchema, &[Messages], json!({ "/tools/0/input_schema/anyOf": [] }), "does not support oneOf, allOf, or anyOf"),
        (Rule::ToolSchema, GOOGLE, json!({ "/tools/0/functionDeclarations/0/parameters/$schema": "x" }), "at 'tools[0].function_declarations[0].parameters': Cannot find field."),
        (Rule::ToolSchema, &[Gemini], json!({ "/tools/0/functionDeclarations/0/parameters/additionalProperties": false }), "additionalProperties"),
        (Rule::ToolSchema, GOOGLE, json!({ "/tools/0/functionDeclarations/0/parameters/properties/a": list }), "items: missing field."),
        (Rule::ToolSchema, GOOGLE, json!({ "/tools/0/functionDeclarations/0/parameters/properties/a/type": ["string", "null"] }), "expected a string"),
        (Rule::ToolSchema, GOOGLE, json!({ "/tools/0/functionDeclarations/0/parameters/properties/a/enum": [1] }), "enum[0]"),
        (Rule::ToolSchema, GOOGLE, json!({ "/tools/0/functionDeclarations/0/parameters/required": ["b"] }), "required[0]: property is not defined"),
        (Rule::ToolSchema, GOOGLE, json!({ "/tools/0/functionDeclarations/0/parametersJsonSchema": {} }), "mutually exclusive"),
        (Rule::ToolSchema, &[GoogleChat], json!({ "/tools/0/function/parameters/properties/a": { "anyOf": [{ "type": "boolean" }, list] } }), "schema type should be ARRAY"),
        (Rule::StrictSchema, &[Chat], json!({ "/tools/0/function/strict": true }), "In context=(), 'additionalProperties' is required"),
        (Rule::StrictSchema, &[Responses], json!({ "/tools/0/strict": true, "/tools/0/parameters/additionalProperties": false }), "Missing 'a'."),

        (Rule::Signature, &[Responses], json!({ "/input/1/encrypted_content": "eA==" }), "invalid_encrypted_content"),
        (Rule::Signature, &[Messages], json!({ "/messages/1/content/0/signature": "eA==" }), "messages.1.content.0: Invalid `signature`"),
        (Rule::Signature, GOOGLE, json!({ "/contents/1/parts/0/thoughtSignature": "eA==" }), "Corrupted thought signature."),
        (Rule::Signature, &[GoogleChat], json!({ "/messages/1/tool_calls/0/extra_content/google/thought_signature": "eA==" }), "Corrupted thought signature."),
        (Rule::Signature, &[Converse], json!({ "/messages/1/content/0/reasoningContent/reasoningText/signature": "eA==" }), "Invalid `signature`"),
        (Rule::SignatureMissing, &[Messages], json!({ "/messages/1/content/0": null }), "Expected `thinking` or `redacted_thinking`, but found `tool_use`"),
        (Rule::SignatureMissing, GOOGLE, json!({ "/contents/1/parts/0/thoughtSignature": null }), "missing a thought_signature"),
        (Rule::SignatureMissing, &[GoogleChat], json!({ "/messages/1/tool_calls/0/extra_content": null }), "missing a thought_signature"),
        (Rule::ReasoningModified, &[Messages], json!({ "/messages/1/content/0/thinking": "Other" }), "cannot be modified"),
        (Rule::ReasoningModified, &[Converse], json!({ "/messages/1/content/0/reasoningContent/reasoningText/text": "Other" }), "cannot be modified"),
        (Rule::ReasoningPairing, &[Responses], json!({ "/input/1/id": "rs_1", "/input/+2": hi }), "'rs_1' of type 'reasoning' was provided without"),
        (Rule::ThinkingBudget, &[Messages], json!({ "/thinking/budget_tokens": 1023 }), "greater than or equal to 1024"),
        (Rule::ThinkingBudget, &[Messages], json!({ "/thinking/budget_tokens": 2000 }), "`max_tokens` must be greater"),
        (Rule::PreviousResponse, &[Responses], json!({ "/previous_response_id": "resp_1" }), "previous_response_not_found"),

        (Rule::BlankText, &[Messages], json!({ "/messages/0/content/0/text": "" }), "must be non-empty"),
        (Rule::BlankText, &[Messages], json!({ "/messages/0/content": " \n" }), "must contain non-whitespace text"),
        (Rule::BlankText, &[Messages], json!({ "/messages/0/content": [] }), "messages.0: all messages must have non-empty content"),
        (Rule::BlankText, GOOGLE, json!({ "/contents/0/parts/0/text": "" }), "must have a text parameter"),
        (Rule::BlankText, &[Converse], json!({ "/messages/0/content/0/text": " " }), "at messages.0.content.0 is blank"),
        (Rule::FirstRole, &[Messages], json!({ "/messages/0": null }), "first message must use"),
        (Rule::FirstRole, &[Converse], json!({ "/messages/0": null }), "must start with a user message"),
        (Rule::Alternation, GOOGLE, json!({ "/contents/+0": { "parts": [{ "text": "Oh" }] } }), "alternate between user and model"),
        (Rule::Alternation, &[Converse], json!({ "/messages/+0": { "role": "user", "content": [{ "text": "Oh" }] } }), "must alternate"),
    ]
}

/// A rule that an edit of the body cannot break: keys for the table, the attempt, and the refusal.
type Attempt =
    (Rule, &'static [Api], &'static str, fn(&Bench, Api, &Value) -> Reply, u16, &'static str);

#[rustfmt::skip]
fn attempts() -> Vec<Attempt> {
    let plain = |bench: &Bench, api, _: &Value| bench.post(&url(api), &opening(api));
    vec![
        (Rule::KnownModel, &[Chat, Responses], "models = ['other']", plain, 404, "model_not_found"),
        (Rule::KnownModel, &[Messages, Gemini, Vertex, GoogleChat], "models = ['other']", plain, 404, "model"),
        (Rule::KnownModel, &[Converse], "models = ['other']", plain, 400, "model identifier is invalid"),
        (Rule::Location, &[Vertex], "location = 'europe-west4'", plain, 404, "locations/global"),
        (Rule::Location, &[Converse], "region = 'eu-west-1'", plain, 400, "model identifier is invalid"),
        (Rule::Location, &[Vertex], "", |bench, api, _| bench.post(&url(api).replace("//", "//us-east5-"), &opening(api)), 404, "was not found"),
        (Rule::Project, &[Vertex], "project = 'backlot-project'", |bench, api, _| bench.post(&url(api).replace("backlot-", "other-"), &opening(api)), 403, "project other-project"),
        (Rule::ApiVersion, &[Messages], "", |bench, _, _| in_version(bench, "2020-01-01", json!({})), 400, "is not a valid version"),
        (Rule::ApiVersion, &[Azure], "", |bench, api, _| bench.post(&url(api).replace("api-version", "v"), &opening(api)), 404, "Resource not found"),
        (Rule::RemovedFeature, &[Messages], "", |bench, _, _| in_version(bench, "2026-10-21", json!({ "/top_k": 1 })), 400, "top_k: Extra inputs"),
        (Rule::RemovedFeature, &[Messages], "", |bench, _, _| in_version(bench, "2026-10-21", json!({ "/messages/0/content/0/citations": [{}] })), 400, "citations"),
        (Rule::TokenRequest, &[Vertex], "", |bench, _, _| claiming(bench, "aud", "https://example.com".into()), 400, "Failed audience check"),
        (Rule::TokenRequest, &[Vertex], "", |bench, _, _| claiming(bench, "exp", 1.into()), 400, "short-lived token"),
        (Rule::TokenRequest, &[Vertex], "", |bench, _, _| claiming(bench, "scope", "".into()), 400, "invalid_scope"),
        (Rule::SigningScope, &[Converse], "", |bench, api, _| {
            let request = request("POST", &url(api), opening(api).to_string());
            bench.send(bench.signed(request, |scope| scope.service = "bedrock-runtime".into()))
        }, 403, "correct service: 'bedrock'"),
        (Rule::ReasoningPairing, &[Responses], "", |bench, api, first| {
            bench.post(&url(api), &edited(api, &json!({ "/input/2/id": first["output"][1]["id"] })))
        }, 400, "without its required 'reasoning' item"),
        (Rule::SignatureMissing, &[Responses], "side = [{ when = 'false', reasoning = 'Hm', text = 'So' }]", |bench, api, _| {
            let first = bench.post(&url(api), &json!({ "model": "m", "input": "Hi", "store": false })).json();
            let bare = json!({ "type": "reasoning", "summary": [], "id": first["output"][0]["id"] });
            bench.post(&url(api), &edited(api, &json!({ "/input/1": bare })))
        }, 404, "Items are not persisted"),
    ]
}

pub fn edited(api: Api, edits: &Value) -> Value {
    let mut body = continuation(api);
    for (pointer, value) in edits.as_object().unwrap() {
        edit(&mut body, pointer, value.clone());
    }
    body
}

fn in_version(bench: &Bench, version: &str, edits: Value) -> Reply {
    let request = request("POST", &url(Messages), edited(Messages, &edits).to_string());
    bench.send(with(bench.authorized(request), "anthropic-version", version))
}

fn claiming(bench: &Bench, key: &str, value: Value) -> Reply {
    let mut claims = bench.claims();
    claims[key] = value;
    bench.exchange(&bench.jwt(&claims))
}

/// Tries with the rule as it is by default, switched on, and switched off.
pub fn try_switches(
    rule: Rule,
    api: Api,
    keys: &str,
    refusal: (u16, &str),
    attempt: impl Fn(&Bench, &Value) -> Reply,
) {
    let mut clauses = CLAUSES.iter();
    let clause = clauses.find(|clause| clause.rule == rule && clause.apis.contains(&api));
    for switch in [None, Some(true), Some(false)] {
        println!("{rule} on {api:?}, switched {switch:?}");
        let rules = switch.map(|is_on| format!("rules = {{ {rule} = {is_on} }}"));
        let (bench, first) = opened(api, &format!("{keys}\n{}", rules.unwrap_or_default()));
        let before = bench.violations().len();
        let reply = attempt(&bench, &first);
        let broken = &bench.violations()[before..];
        if switch.unwrap_or(clause.unwrap().is_on_by_default) {
            reply.is(refusal.0, refusal.1);
            assert_eq!(broken, [rule.to_string()]);
            assert_eq!(reply.id, None, "a refused request uses up no reply");
        } else {
            reply.is(200, "");
            assert!(broken.is_empty());
        }
    }
}

#[test]
fn a_valid_continuation_breaks_no_rule() {
    for api in ALL {
        let (bench, _) = opened(api, "");
        bench.post(&url(api), &continuation(api)).is(200, "Done now");
        assert!(bench.violations().is_empty());
    }
}

#[test]
fn each_rule_on_the_body_refuses_until_it_is_switched_off() {
    for (rule, apis, edits, words) in breaches() {
        for &api in apis {
            try_switches(rule, api, "", (400, words), |bench, _| {
                bench.post(&url(api), &edited(api, &edits))
            });
        }
    }
}

#[test]
fn each_other_rule_refuses_until_it_is_switched_off() {
    for (rule, apis, keys, attempt, status, words) in attempts() {
        for &api in apis {
            try_switches(rule, api, keys, (status, words), |bench, first| {
                attempt(bench, api, first)
            });
        }
    }
}

#[test]
fn every_clause_has_a_refusal_above() {
    let by_edit = breaches().into_iter().map(|case| (case.0, case.1));
    let by_model = crate::refusals::cases().into_iter().map(|case| (case.0, case.1));
    let by_attempt = attempts().into_iter().map(|case| (case.0, case.1));
    let tested: Vec<_> = by_edit.chain(by_model).chain(by_attempt).collect();
    for clause in CLAUSES {
        for api in clause.apis {
            let is_tested =
                tested.iter().any(|(rule, apis)| *rule == clause.rule && apis.contains(api));
            assert!(is_tested, "{} on {api:?}", clause.rule);
        }
    }
}

#[test]
fn the_manual_lists_every_clause() {
    let manual = include_str!("../../../docs/rules.md");
    for clause in CLAUSES {
        let apis: Vec<_> = clause.apis.iter().map(|api| format!("{api:?}")).collect();
        let default = match (clause.is_on_by_default, clause.is_for_own_hosts, clause.models) {
            (false, ..) => "off".into(),
            (_, false, _) => "on".into(),
            (_, _, []) => "own hosts".into(),
            (_, _, models) => format!("own hosts: {}", models.join(", ")),
        };
        let row =
            format!("| `{}` | {} | {default} | {} |", clause.rule, apis.join(", "), clause.source);
        assert!(manual.contains(&row), "docs/rules.md lacks\n{row}");
    }
}

#[test]
#[rustfmt::skip]
fn what_the_vendors_accept_is_not_refused() {
    let accepted = [
        (Messages, json!({ "/messages/+0": { "role": "user", "content": "Twice" }, "/temperature": 1 })),
        (Messages, json!({ "/messages/+2": { "role": "system", "content": "Note" } })),
        (Messages, json!({ "/messages/+3": { "role": "assistant", "content": "" } })),
        (Messages, json!({ "/messages/1/content/0": null, "/thinking": null })),
        (Messages, json!({ "/tools/+1": { "type": "bash_20250124", "name": "bash" } })),
        (Gemini, json!({ "/contents/1/parts/0/thoughtSignature": "skip_thought_signature_validator" })),
        (Gemini, json!({ "/contents/1/parts/0/thoughtSignature": null, "/contents/+3": { "parts": [{ "text": "Next" }] } })),
        (Gemini, json!({ "/contents/+1": { "role": "model", "parts": [{ "text": "Let me" }] } })),
        (Gemini, json!({ "/tools/0": { "function_declarations": [{ "name": "a", "parameters": { "type": "OBJECT", "any_of": [] } }] } })),
        (Gemini, json!({ "/tools/0/functionDeclarations/0": { "name": "a", "parametersJsonSchema": { "$ref": "#", "const": 1 } } })),
        (Vertex, json!({ "/tools/0/functionDeclarations/0/parameters/additionalProperties": false })),
        (Responses, json!({ "/input/+0": { "type": "a_future_item" }, "/tools/+0": { "type": "web_search" } })),
        (Responses, json!({ "/store": false, "/input/1/id": "rs_1", "/input/+2": { "role": "user", "content": "Hi" } })),
        (Messages, json!({ "/messages/1/content/0": null })),
        (Messages, json!({ "/messages/0/content/+1": { "type": "text", "text": "\n\n" } })),
        (Messages, json!({ "/thinking/budget_tokens": 9000, "/anthropic_beta": ["interleaved-thinking-2025-05-14"] })),
        (Messages, json!({ "/model": "claude-opus-4-6", "/messages/+3": { "role": "assistant", "content": [{ "type": "server_tool_use" }, { "type": "text", "text": "Paused " }] } })),
        (Messages, json!({ "/tools/0/cache_control": { "type": "ephemeral", "ttl": "1h" }, "/messages/0/content/0/cache_control": { "type": "ephemeral" } })),
        (Responses, json!({ "/input/3/call_id": null, "/tools/0/name": "a".repeat(128) })),
        (Gemini, json!({ "/tools/0/functionDeclarations/0/name": "a".repeat(128), "/tools/0/functionDeclarations/0/parameters/properties/a": { "oneOf": [{ "type": "string" }] } })),
        (Converse, json!({ "/messages/1/content/0/reasoningContent/reasoningText/signature": null, "/messages/2/content/+1": { "text": "And" } })),
        (Converse, json!({ "/messages/1/content/+1": { "toolUse": { "toolUseId": "s", "name": "web", "input": {}, "type": "server_tool_use" } }, "/messages/1/content/+2": { "toolResult": { "toolUseId": "s", "content": [] } } })),
        (Chat, json!({ "/a_future_key": 1, "/messages/0/content": [{ "type": "image_url" }] })),
    ];
    for (api, edits) in accepted {
        println!("{api:?} {edits}");
        opened(api, "").0.post(&url(api), &edited(api, &edits)).is(200, "Done now");
    }
}
