//! The Gemini API and Vertex AI, which share formats and differ in addressing and credentials.

mod account;
mod embeddings;
mod errors;
mod gemini;
pub(crate) mod gemini_kind;
mod interactions;
mod request;
mod response;
mod rules;
mod schema;
mod token;
mod vertex;
pub(crate) mod vertex_kind;

use serde_json::json;

pub(crate) use gemini::Gemini;
pub(crate) use vertex::Vertex;

use crate::model::{
    Completion, Content, Core, Refusal, Routed, body_of, estimate_tokens, json_answer,
    unnamed_event,
};
use crate::openai::chat;
use crate::{Answer, Api, RequestView, Rule};

const MODELS: [&str; 4] =
    ["gemini-3-pro-preview", "gemini-3-flash-preview", "gemini-2.5-pro", "gemini-2.5-flash"];

/// The part of a path before a model's method. Some clients encode the colon.
const MODEL: &str = "models/{model}(?<colon>:|%3A)";

/// An encoded colon only sets the method off where there is no plain one.
fn names_method(call: &Routed<'_>) -> bool {
    call.part("colon") != "%3A" || !call.part("model").contains(':')
}

fn count_tokens(core: &Core, api: Api, call: &Routed<'_>) -> Result<Answer, Refusal> {
    let (contract, model) = (core.contract(api), call.part("model"));
    contract.check_model(model, || errors::unknown_model(model))?;
    contract.read(call.view, |_| (), errors::misshapen)?;
    json_answer(json!({ "totalTokens": estimate_tokens(call.view.body().len()) }))
}

/// `generateContent` and `streamGenerateContent`.
fn generate(core: &Core, api: Api, call: &Routed<'_>) -> Result<Answer, Refusal> {
    let (contract, view, model) = (core.contract(api), call.view, call.part("model"));
    contract.check_model(model, || errors::unknown_model(model))?;
    let request = contract.read(view, |body| request::read(&body, model), errors::misshapen)?;
    let (contract, conversation) =
        (contract.about(model, core.is_own_host(view)), &request.conversation);
    contract.check(Rule::ToolSchema, || schema::flaw(body_of(view), api))?;
    contract.check(Rule::ResponseSchema, || schema::response_flaw(body_of(view), api))?;
    rules::check(contract, conversation)?;
    rules::check_native(contract, &request)?;

    let completion = core.complete(view, conversation, "call_")?;
    let signature = thought_signature(core, model, &completion);
    if let Some((call, signature)) = completion.calls().next().zip(signature.as_deref()) {
        rules::note_signed_call(&core.issued, &call.name, &call.input(), signature);
    }
    let writer = response::Writer {
        signature,
        candidates: request.candidates,
        completion: &completion,
        api,
    };
    let answer = match view.path.ends_with("streamGenerateContent") {
        true if view.parameter("alt").as_deref() == Some("sse") => {
            writer.stream().server_sent(unnamed_event)
        }
        true => response::as_array(writer.stream()),
        false => completion.whole(&writer.whole()?),
    };
    Ok(answer.with_reply(completion.reply))
}

/// Google's OpenAI-compatible endpoint.
fn serve_chat(core: &Core, view: &RequestView) -> Result<Answer, Refusal> {
    let contract = core.contract(Api::GoogleChat);
    let request = contract.read(view, |body| chat::read(body, None), errors::misshapen)?;
    let conversation = &request.conversation;
    let model = conversation.model.rsplit('/').next().unwrap_or_default();
    contract.check_model(model, || errors::unknown_model(model))?;
    contract.check(Rule::ToolSchema, || schema::chat_flaw(&conversation.tools))?;
    rules::check(contract, conversation)?;

    let completion = core.complete(view, conversation, "call_")?;
    let style = chat::Style {
        reasoning_key: "reasoning_content",
        signature: thought_signature(core, model, &completion),
        error: |refusal| errors::describe(refusal).1,
    };
    chat::write(&request, &completion, &style)
}

/// From version 3 on, Gemini signs every answer and insists on getting the signature back.
fn insists_on_signatures(model: &str) -> bool {
    let version = model.rsplit_once("gemini-").map_or("", |(_, version)| version);
    let major = version.split(['.', '-']).next().and_then(|major| major.parse::<u8>().ok());
    major.is_some_and(|major| major >= 3)
}

fn thought_signature(core: &Core, model: &str, completion: &Completion) -> Option<String> {
    let reasoned = completion.blocks.iter().find_map(|block| match &block.content {
        Content::Reasoning { signature } => Some(signature.clone()),
        _ => None,
    });
    let fixed = completion.fixed_signature.as_deref();
    let signs = fixed.is_some() || insists_on_signatures(model);
    reasoned.or_else(|| signs.then(|| core.issued.sign(&completion.reply.to_string(), fixed)))
}
