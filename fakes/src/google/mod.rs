//! The Gemini API and Vertex AI, which share formats and differ in addressing and credentials.

mod account;
mod errors;
mod gemini;
pub(crate) mod gemini_kind;
mod request;
mod response;
mod rules;
mod schema;
mod token;
mod vertex;
pub(crate) mod vertex_kind;

use http::StatusCode;
use serde_json::json;

pub(crate) use gemini::Gemini;
pub(crate) use vertex::Vertex;

use crate::model::{Completion, Content, Core, Refusal, estimate_tokens, unnamed_event};
use crate::openai::chat;
use crate::{Answer, Api, RequestView, Rule};

const MODELS: [&str; 4] =
    ["gemini-3-pro-preview", "gemini-3-flash-preview", "gemini-2.5-pro", "gemini-2.5-flash"];

/// What follows the colon in `models/MODEL:METHOD`.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Method {
    Generate,
    Stream,
    CountTokens,
}

impl Method {
    /// Splits `MODEL:METHOD`.
    fn split(resource: &str) -> Option<(&str, Self)> {
        let (model, method) = resource.rsplit_once(':').or_else(|| resource.rsplit_once("%3A"))?;
        let method = match method {
            "generateContent" => Self::Generate,
            "streamGenerateContent" => Self::Stream,
            "countTokens" => Self::CountTokens,
            _ => return None,
        };
        (!model.contains('/')).then_some((model, method))
    }
}

fn serve_native(
    core: &Core,
    api: Api,
    view: &RequestView,
    model: &str,
    method: Method,
) -> Result<Answer, Refusal> {
    let contract = core.contract(api);
    contract.check_model(model, || errors::unknown_model(model))?;
    if method == Method::CountTokens {
        contract.read(view, |_| (), errors::misshapen)?;
        let body = json!({ "totalTokens": estimate_tokens(view.body().len()) });
        return Ok(Answer::json(StatusCode::OK, &body));
    }
    let conversation =
        contract.read(view, |body| request::read(&body, model), errors::misshapen)?;
    contract.check(Rule::ToolSchema, || schema::flaw(view.json()?, api))?;
    rules::check(contract, &conversation)?;

    let completion = core.complete(view, &conversation, "call_")?;
    let writer = response::Writer {
        signature: thought_signature(core, model, &completion),
        completion: &completion,
        api,
    };
    let answer = match method {
        Method::Stream if view.parameter("alt").as_deref() == Some("sse") => {
            writer.stream().server_sent(unnamed_event)
        }
        Method::Stream => response::as_array(writer.stream()),
        _ => completion.whole(&writer.whole()?),
    };
    Ok(answer.with_reply(completion.reply))
}

/// Google's OpenAI-compatible endpoint.
fn serve_chat(core: &Core, view: &RequestView) -> Result<Answer, Refusal> {
    let contract = core.contract(Api::GoogleChat);
    let request = contract.read(view, chat::read, errors::misshapen)?;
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
