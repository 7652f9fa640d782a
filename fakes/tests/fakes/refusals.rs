//! The rules that hold only for some models, or only at the vendor's own hosts.

use backlot_fakes::Api::{self, *};
use backlot_fakes::Rule::{self, *};
use serde_json::{Value, json};

use crate::harness::{Bench, Reply};
use crate::requests::{opened, opening, url};
use crate::rules::{edited, try_switches};

/// The model, edits to the valid continuation or else a whole body, and words of the refusal.
type Case = (Rule, &'static [Api], &'static str, Value, &'static str);

const GOOGLE: &[Api] = &[Gemini, Vertex];
const CLAUDE: &str = "us.anthropic.claude-sonnet-4-5-20250929-v1:0";

#[rustfmt::skip]
pub fn cases() -> Vec<Case> {
    let mark = json!({ "type": "text", "text": "a", "cache_control": { "type": "ephemeral" } });
    let image = |kind: &str| json!([{ "type": "image", "source": { "type": "base64", "media_type": kind, "data": "iVBORw0KGgo=" } }]);
    let document = |name: &str| json!({ "document": { "name": name } });
    let lax = json!({ "type": "json_schema", "name": "n", "strict": true, "schema": { "type": "object" } });
    let tool = json!({ "type": "function", "function": { "name": "add" } });
    let thinks = json!({ "thinking": { "type": "enabled" } });
    let long = "c".repeat(65);
    vec![
        (ParameterPair, &[Chat], "gpt-4.1", json!({ "/stream_options": {} }), "only allowed when 'stream' is enabled"),
        (ParameterPair, &[Chat], "gpt-4.1", json!({ "/top_logprobs": 2 }), "only allowed when 'logprobs'"),
        (ParameterPair, &[Chat], "gpt-4.1", json!({ "/tools": null, "/tool_choice": "auto" }), "'tool_choice' is only allowed"),
        (ParameterPair, &[Chat], "gpt-4.1", json!({ "/tools": null, "/parallel_tool_calls": false }), "'parallel_tool_calls' is only allowed"),
        (ParameterPair, &[Messages], "claude-sonnet-4-5", json!({ "/temperature": 1, "/top_p": 1 }), "cannot both be specified"),
        (ParameterPair, &[Converse], CLAUDE, json!({ "/inferenceConfig": { "temperature": 1, "topP": 1 } }), "cannot both be specified"),
        (MaxTokens, &[Chat], "gpt-5-2025-08-07", json!({ "/max_tokens": 9 }), "Use 'max_completion_tokens'"),
        (MaxTokens, &[Responses], "gpt-4.1", json!({ "/max_output_tokens": 15 }), "integer_below_min_value"),
        (Temperature, &[Chat], "o3", json!({ "/temperature": 0.2 }), "does not support 0.2"),
        (Temperature, &[Messages], "claude-opus-5", json!({ "/thinking": null, "/temperature": 0 }), "is deprecated"),
        (JsonWord, &[Chat], "gpt-4.1", json!({ "/response_format": { "type": "json_object" } }), "must contain the word"),
        (JsonWithTools, &[Gemini], "gemini-2.5-flash", json!({ "/generationConfig": { "responseMimeType": "application/json" } }), "is unsupported"),
        (ResponseSchema, &[Chat], "gpt-4.1", json!({ "/response_format": { "type": "json_schema", "json_schema": lax } }), "response_format 'n'"),
        (ResponseSchema, &[Responses], "gpt-4.1", json!({ "/text": { "format": lax } }), "response_format 'n'"),
        (ResponseSchema, GOOGLE, "gemini-3-pro", json!({ "/generationConfig": { "responseSchema": { "$schema": "x" } } }), "generation_config.response_schema"),
        (ToolCount, &[Chat], "gpt-4.1", json!({ "/tools": vec![tool; 129] }), "length 129"),
        (ToolSchemaRoot, &[Chat], "gpt-4.1", json!({ "/tools/0/function/parameters/oneOf": [] }), "at the top level"),
        (ToolSchemaRoot, &[Converse], CLAUDE, json!({ "/toolConfig/tools/0/toolSpec/inputSchema/json/type": "array" }), "following: object"),
        (ToolSchemaKeys, &[Messages], "claude", json!({ "/tools/0/input_schema/properties/a[b]": {} }), "Property keys should match"),
        (ToolSchemaKeys, &[Converse], CLAUDE, json!({ "/toolConfig/tools/0/toolSpec/inputSchema/json/properties/a b": {} }), "Property keys should match"),
        (ToolResultEmpty, &[Converse], CLAUDE, json!({ "/messages/2/content/0/toolResult/content": [], "/messages/2/content/0/toolResult/status": "error" }), "cannot be empty"),
        (ToolResultJson, &[Converse], "eu.anthropic.claude-sonnet-4-6", json!({ "/messages/2/content/0/toolResult/content/0": { "json": 2 } }), "Provide a json object"),
        (ToolResultAlone, &[Converse], "meta.llama3", json!({ "/messages/2/content/+1": { "text": "And" } }), "cannot be provided in the same turn"),
        (SignatureMissing, &[Converse], CLAUDE, json!({ "/messages/1/content/0/reasoningContent/reasoningText/signature": null }), "signature: Field required"),
        (ToolCallId, &[Responses], "gpt-4.1", json!({ "/input/2/call_id": long, "/input/3/call_id": long }), "maximum length 64"),
        (ContentRole, &[Responses], "gpt-4.1", json!({ "/input/0/role": "assistant" }), "'output_text' and 'refusal'"),
        (ItemId, &[Responses], "gpt-4.1", json!({ "/input/1/id": "item_1" }), "begins with 'rs'"),
        (CacheMarks, &[Messages], "claude", json!({ "/system": vec![&mark; 4], "/messages/0/content/0": mark }), "Found 5."),
        (CacheOrder, &[Messages], "claude", json!({ "/system": [mark], "/messages/0/content/0/cache_control": { "ttl": "1h" } }), "messages.0.content.0.cache_control.ttl"),
        (ThinkingBudget, GOOGLE, "gemini-2.5-pro", json!({ "/generationConfig": { "thinkingConfig": { "thinkingBudget": 0 } } }), "Budget 0 is invalid"),
        (ThinkingType, &[Messages], "claude-opus-4-7", json!({}), "thinking.type.adaptive"),
        (ThinkingType, &[Converse], "us.anthropic.claude-opus-4-8", json!({ "/additionalModelRequestFields": thinks }), "thinking.type.adaptive"),
        (ThinkingToolChoice, &[Messages], "claude", json!({ "/tool_choice": { "type": "any" } }), "forces tool use"),
        (ThinkingToolChoice, &[Converse], CLAUDE, json!({ "/additionalModelRequestFields": thinks, "/toolConfig/toolChoice": { "any": {} } }), "forces tool use"),
        (ThinkingTemperature, &[Messages], "claude", json!({ "/temperature": 0.7 }), "may only be set to 1"),
        (ThinkingTemperature, &[Converse], CLAUDE, json!({ "/additionalModelRequestFields": thinks, "/inferenceConfig": { "temperature": 0 } }), "may only be set to 1"),
        (ThinkingPrefix, &[Messages], "claude-fable-5-1", json!({ "/system": "It is Tuesday now." }), "bound to a different conversation"),
        (ThinkingPrefix, &[Messages], "claude-fable-5-1", json!({ "/messages/0/content": "Hello" }), "bound to a different conversation"),
        (Prefill, &[Messages], "claude-sonnet-4-6", json!({ "/messages/+3": { "role": "assistant", "content": "{" } }), "prefill"),
        (Prefill, &[Converse], "us.anthropic.claude-opus-4-6-v1", json!({ "/messages/+3": { "role": "assistant", "content": [{ "text": "{" }] } }), "prefill"),
        (PrefillWhitespace, &[Messages], "claude", json!({ "/messages/+3": { "role": "assistant", "content": "It is " } }), "trailing whitespace"),
        (ImageType, &[Messages], "claude", json!({ "/messages/2/content/0/content": image("image/jpeg") }), "appears to be a image/png"),
        (ImageType, &[Messages], "claude", json!({ "/messages/2/content/0/content": image("image/bmp") }), "media_type: Input should be"),
        (DocumentName, &[Converse], CLAUDE, json!({ "/messages/0/content/+1": document("a.pdf") }), "can only contain"),
        (DocumentName, &[Converse], CLAUDE, json!({ "/messages/0/content/+1": document("a"), "/messages/2/content/0/toolResult/content/0": document("a") }), "duplicate document names"),
        (InferenceProfile, &[Converse], "anthropic.claude-sonnet-4-20250514-v1:0", json!({}), "on-demand throughput"),
        (EmbeddingInput, &[Chat], "text-embedding-3-small", json!({ "input": ["a", ""] }), "cannot be an empty string"),
        (EmbeddingInput, &[Chat], "text-embedding-3-small", json!({ "input": vec!["a"; 2049], "dimensions": 1 }), "2048 or less"),
        (EmbeddingInput, &[Gemini], "text-embedding-004", json!({ "requests": vec![json!({ "content": { "parts": [{ "text": "a" }] } }); 101] }), "at most 100"),
        (EmbeddingInput, &[Vertex], "text-embedding-005", json!({ "instances": vec![json!({ "content": "a" }); 251] }), "too many instances"),
        (EmbeddingDimensions, &[Chat], "text-embedding-ada-002", json!({ "input": "a", "dimensions": 8 }), "specifying dimensions"),
    ]
}

fn send(bench: &Bench, api: Api, model: &str, edits: &Value) -> Reply {
    let mut url = url(api).replace("gemini-3-pro", model).replace("amazon.nova%3A0", model);
    let mut body = if model.contains("embedding") {
        let method = if api == Vertex { "predict" } else { "batchEmbedContents" };
        url = url.replace("chat/completions", "embeddings").replace("generateContent", method);
        edits.clone()
    } else {
        edited(api, edits)
    };
    if matches!(api, Chat | Responses | Messages) {
        body["model"] = model.into();
    }
    bench.post(&url, &body)
}

#[test]
fn each_refuses_until_it_is_switched_off() {
    for (rule, apis, model, edits, words) in cases() {
        for &api in apis {
            try_switches(rule, api, "", (400, words), |bench, _| send(bench, api, model, &edits));
        }
    }
}

#[test]
fn a_model_that_no_source_shows_is_spared_unless_the_rule_is_switched_on() {
    for (api, model, edits, rule) in [
        (Chat, "gpt-5-chat-latest", json!({ "/temperature": 0 }), Temperature),
        (Chat, "gpt-4.1", json!({ "/max_tokens": 9 }), MaxTokens),
        (Messages, "claude-opus-4-6", json!({}), ThinkingType),
        (
            Messages,
            "claude-sonnet-5",
            json!({ "/thinking": null, "/system": "New" }),
            ThinkingPrefix,
        ),
        (Converse, "anthropic.claude-sonnet-4-5-20250929-v1:0", json!({}), InferenceProfile),
    ] {
        send(&opened(api, "").0, api, model, &edits).is(200, "Done now");
        let (strict, _) = opened(api, &format!("rules = {{ {rule} = true }}"));
        send(&strict, api, model, &edits).is(400, "");
    }
}

#[test]
fn a_compatible_vendor_is_spared_the_rules_of_openai_itself() {
    let bench = Bench::new("openai", "hosts = ['*']\nreplies = ['Hi']");
    let body = json!({ "model": "gpt-5", "messages": opening(Chat)["messages"], "max_tokens": 9 });
    bench.post(&url(Chat), &body).is(400, "max_completion_tokens");
    bench.post("https://openrouter.ai/api/v1/chat/completions", &body).is(200, "Hi");
}

#[test]
fn thinking_behind_its_own_prefix_or_with_drop_block_passes() {
    let binding = json!({ "prefix_mismatch_behavior": "drop_block" });
    let marked = json!({ "/messages/0/content/0/cache_control": { "type": "ephemeral" } });
    for edits in [marked, json!({ "/system": "New", "/thinking/block_binding": binding })] {
        send(&opened(Messages, "").0, Messages, "claude-fable-5-1", &edits).is(200, "Done now");
    }
}

#[test]
fn json_may_stand_beside_tools_that_may_not_be_called() {
    let edits = json!({
        "/generationConfig": { "responseMimeType": "application/json" },
        "/toolConfig": { "functionCallingConfig": { "mode": "NONE" } },
    });
    send(&opened(Gemini, "").0, Gemini, "gemini-2.5-flash", &edits).is(200, "Done now");
}

#[test]
fn a_project_is_free_unless_the_table_gives_one() {
    let other = url(Vertex).replace("backlot-", "other-");
    opened(Vertex, "").0.post(&other, &opening(Vertex)).is(200, "Done now");
}

#[test]
fn gemini_knows_which_call_a_signature_went_with() {
    let call = |a| format!("{{ tool = 'add', args = {{ a = {a} }} }}");
    let bench = Bench::new("gemini", &format!("replies = [{}, {}, 'Done']", call(1), call(2)));
    let answer =
        || bench.post(&url(Gemini), &opening(Gemini)).json()["candidates"][0]["content"].take();
    let (one, two) = (answer(), answer());
    let with = |signed: &Value| {
        let signature = &signed["parts"][0]["thoughtSignature"];
        let edits =
            json!({ "/contents/1": one, "/contents/1/parts/0/thoughtSignature": signature });
        bench.post(&url(Gemini), &edited(Gemini, &edits))
    };
    with(&two).is(400, "Corrupted thought signature.");
    with(&one).is(200, "Done");
}
