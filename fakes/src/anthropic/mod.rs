//! Anthropic's Messages API. Vertex and Bedrock serve this format too.

mod blocks;
mod errors;
pub(crate) mod kind;
mod prefix;
mod request;
mod response;
mod rules;
mod settings;

use std::sync::{Arc, LazyLock};

use serde_json::{Value, json};

pub(crate) use errors::answer as error_answer;
pub(crate) use request::Host;
pub(crate) use response::{stream, whole};
pub(crate) use rules::check_thinking;
pub(crate) use settings::{Settings, check_settings};

use crate::model::{
    Completion, Core, Endpoint, Endpoints, Refusal, Routed, Thread, Vendor, body_of,
    estimate_tokens, json_answer, named_event,
};
use crate::{Answer, Api, Class, ErrorKind, RequestView, Rule};
use request::Request;

const MODELS: [&str; 3] = ["claude-opus-4-5", "claude-sonnet-4-5", "claude-haiku-4-5"];
const VERSIONS: [&str; 2] = ["2023-06-01", rules::TRIMMED_VERSION];

pub(crate) struct Anthropic(pub Core);

#[rustfmt::skip]
static ENDPOINTS: LazyLock<Endpoints<Anthropic>> = LazyLock::new(|| Endpoints::new([
    Endpoint::new("POST", "{prefix*}/v1/messages", Class::Model, messages),
    Endpoint::new("POST", "{prefix*}/v1/messages/count_tokens", Class::Other, count_tokens),
    Endpoint::new("GET", "{prefix*}/v1/models", Class::Other, list_models),
    Endpoint::new("GET", "{prefix*}/v1/models/{model*}", Class::Other, get_model),
]).only_if(has_valid_prefix));

/// Compatible vendors put the same endpoints below a prefix of their own, which has no `/v1`.
fn has_valid_prefix(call: &Routed<'_>) -> bool {
    let (view, prefix) = (call.view, call.part("prefix"));
    view.path.find("/v1/") == Some(prefix.len())
        && (prefix.is_empty() || view.host != "api.anthropic.com")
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
    const REQUEST_ID: Option<&'static str> = Some("request-id");

    fn core(&self) -> &Core {
        &self.0
    }

    fn class(view: &RequestView) -> Option<Class> {
        ENDPOINTS.class(view)
    }

    fn serve(self: Arc<Self>, view: &RequestView) -> Result<Answer, Refusal> {
        let (endpoint, call) = ENDPOINTS.find(view).ok_or(ErrorKind::NotFound)?;
        self.admit(view)?;
        (endpoint.serve)(&self, &call)
    }

    fn envelope(&self, view: &RequestView, refusal: &Refusal) -> Answer {
        ENDPOINTS.refuse(view, refusal, errors::answer)
    }
}

fn messages(anthropic: &Arc<Anthropic>, call: &Routed<'_>) -> Result<Answer, Refusal> {
    serve(&anthropic.0, call.view, Host::Anthropic)
}

fn count_tokens(anthropic: &Arc<Anthropic>, call: &Routed<'_>) -> Result<Answer, Refusal> {
    count(&anthropic.0, call.view)
}

pub(crate) fn count(core: &Core, view: &RequestView) -> Result<Answer, Refusal> {
    accept(core, view, Host::TokenCounter)?;
    json_answer(json!({ "input_tokens": estimate_tokens(view.body().len()) }))
}

fn list_models(anthropic: &Arc<Anthropic>, _: &Routed<'_>) -> Result<Answer, Refusal> {
    let ids = anthropic.0.models(&MODELS);
    let data: Value = ids.iter().copied().map(model).collect();
    let (first, last) = (ids.first(), ids.last());
    json_answer(json!({ "data": data, "has_more": false, "first_id": first, "last_id": last }))
}

fn get_model(anthropic: &Arc<Anthropic>, call: &Routed<'_>) -> Result<Answer, Refusal> {
    match call.part("model") {
        id if anthropic.0.has_model(id) => json_answer(model(id)),
        id => Err(errors::unknown_model(id)),
    }
}

/// Answers a Messages request with JSON or with server-sent events, as it asks.
pub(crate) fn serve(core: &Core, view: &RequestView, host: Host<'_>) -> Result<Answer, Refusal> {
    let completion = complete(core, view, host)?;
    let answer = if body_of(view)["stream"] == true {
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
fn accept(core: &Core, view: &RequestView, host: Host<'_>) -> Result<Request, Refusal> {
    let contract = core.contract(Api::Messages);
    let thread = recall(core, body_of(view))?;
    let read = |body: crate::model::Node<'_, '_>| request::read(&body, host, thread.as_deref());
    let request = contract.read(view, read, errors::misshapen)?;
    let model = &request.conversation.model;
    contract.check_model(model, || errors::unknown_model(model))?;
    rules::check(contract.about(model, core.is_own_host(view)), &request, view, host)?;
    Ok(request)
}

/// The thread that a request continues. Losing one is no finding: the SDKs then send it all again.
fn recall(core: &Core, body: &Value) -> Result<Option<Arc<Thread>>, Refusal> {
    let Some(id) = body["thread"]["previous_message_id"].as_str() else {
        return Ok(None);
    };
    let lost = Refusal::new(ErrorKind::NotFound, "thread.previous_message_id: no such thread");
    core.kept.thread(id).map(Some).ok_or(lost.code("thread_not_found"))
}

/// Holds a Messages request to the rules, and uses up its reply.
pub(crate) fn complete(
    core: &Core,
    view: &RequestView,
    host: Host<'_>,
) -> Result<Completion, Refusal> {
    let Request { mut conversation, tool_changes, running_calls, .. } = accept(core, view, host)?;
    let body = body_of(view);
    request::change_tools(&mut conversation.tools, tool_changes);
    let completion = core.complete(view, &conversation, "toolu_")?;
    prefix::bind(&core.issued, body, &completion);
    if body["thread"].is_object() {
        let thread = Thread { running_calls, ..Thread::after(&conversation, &completion) };
        core.kept.threads.insert(completion.id("msg_"), Some(Arc::new(thread)));
    }
    Ok(completion)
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
