//! Anthropic's Messages API. Vertex and Bedrock serve this format too.

mod errors;
pub(crate) mod kind;
mod request;
mod response;
mod rules;

use std::sync::Arc;

use http::StatusCode;
use serde_json::{Value, json};

pub(crate) use errors::answer as error_answer;
pub(crate) use request::Host;
pub(crate) use response::{stream, whole};
pub(crate) use rules::check_thinking;

use crate::model::{Completion, Conversation, Core, Refusal, Vendor, estimate_tokens, named_event};
use crate::{Answer, Api, Class, ErrorKind, RequestView, Rule};

const MODELS: [&str; 3] = ["claude-opus-4-5", "claude-sonnet-4-5", "claude-haiku-4-5"];
const VERSIONS: [&str; 2] = ["2023-06-01", rules::TRIMMED_VERSION];

pub(crate) struct Anthropic(pub Core);

#[derive(PartialEq, Eq)]
enum Endpoint<'a> {
    Messages,
    CountTokens,
    Models,
    Model(&'a str),
}

impl<'a> Endpoint<'a> {
    /// Compatible vendors put the same endpoints below a prefix of their own.
    fn of(view: &'a RequestView) -> Option<Self> {
        let (prefix, path) = view.path.split_once("/v1/")?;
        match (view.method.as_str(), path) {
            _ if view.host == "api.anthropic.com" && !prefix.is_empty() => None,
            ("POST", "messages") => Some(Self::Messages),
            ("POST", "messages/count_tokens") => Some(Self::CountTokens),
            ("GET", "models") => Some(Self::Models),
            ("GET", _) => path.strip_prefix("models/").map(Self::Model),
            _ => None,
        }
    }
}

impl Anthropic {
    fn admit(&self, view: &RequestView) -> Result<(), Refusal> {
        if !self.0.accepts([view.header("x-api-key"), view.bearer()]) {
            return Err(ErrorKind::Unauthenticated.into());
        }
        let contract = self.0.contract(Api::Messages);
        contract.check(Rule::ApiVersion, || match view.header("anthropic-version") {
            Some(version) if VERSIONS.contains(&version) => None,
            Some(version) => {
                Some(format!("anthropic-version: \"{version}\" is not a valid version"))
            }
            None => Some("anthropic-version: header is required".into()),
        })
    }
}

impl Vendor for Anthropic {
    fn core(&self) -> &Core {
        &self.0
    }

    fn class(&self, view: &RequestView) -> Class {
        match Endpoint::of(view) {
            Some(Endpoint::Messages) => Class::Model,
            _ => Class::Other,
        }
    }

    fn serve(self: Arc<Self>, view: &RequestView) -> Result<Answer, Refusal> {
        let core = &self.0;
        let endpoint = Endpoint::of(view).ok_or(ErrorKind::NotFound)?;
        self.admit(view)?;
        let body = match endpoint {
            Endpoint::Messages => return serve(core, view, Host::Anthropic),
            Endpoint::CountTokens => {
                accept(core, view, Host::TokenCounter)?;
                json!({ "input_tokens": estimate_tokens(view.body().len()) })
            }
            Endpoint::Models => {
                let ids = core.models(&MODELS);
                let data: Value = ids.iter().copied().map(model).collect();
                let (first, last) = (ids.first(), ids.last());
                json!({ "data": data, "has_more": false, "first_id": first, "last_id": last })
            }
            Endpoint::Model(id) if core.has_model(id) => model(id),
            Endpoint::Model(id) => return Err(errors::unknown_model(id)),
        };
        Ok(Answer::json(StatusCode::OK, &body))
    }

    fn envelope(&self, _: &RequestView, refusal: &Refusal) -> Answer {
        errors::answer(refusal)
    }
}

/// Answers a Messages request with JSON or with server-sent events, as it asks.
pub(crate) fn serve(core: &Core, view: &RequestView, host: Host<'_>) -> Result<Answer, Refusal> {
    let conversation = accept(core, view, host)?;
    let completion = complete(core, view, &conversation)?;
    let answer = if conversation.stream {
        let error = |refusal: &Refusal| ("error", errors::describe(refusal).1);
        stream(&completion, error).server_sent(with_ping)
    } else {
        completion.whole(&whole(&completion)?)
    };
    Ok(answer.with_reply(completion.reply))
}

/// Anthropic's streams have pings anywhere, so every client must skip them.
fn with_ping(name: &str, data: Value) -> Vec<u8> {
    let mut bytes = named_event(name, data);
    if name == "message_start" {
        bytes.extend(named_event("ping", json!({ "type": "ping" })));
    }
    bytes
}

/// Reads a Messages request and holds it to the rules.
pub(crate) fn accept(
    core: &Core,
    view: &RequestView,
    host: Host<'_>,
) -> Result<Conversation, Refusal> {
    let contract = core.contract(Api::Messages);
    let request = contract.read(view, |body| request::read(&body, host), errors::misshapen)?;
    let model = &request.conversation.model;
    contract.check_model(model, || errors::unknown_model(model))?;
    rules::check(contract, &request, view.header("anthropic-version"), host)?;
    Ok(request.conversation)
}

pub(crate) fn complete(
    core: &Core,
    view: &RequestView,
    conversation: &Conversation,
) -> Result<Completion, Refusal> {
    core.complete(view, conversation, "toolu_")
}

fn model(id: &str) -> Value {
    json!({
        "type": "model",
        "id": id,
        "display_name": id,
        "created_at": "2025-09-29T00:00:00Z",
        "lifecycle": "active",
    })
}
