//! Amazon Bedrock: Converse, ConverseStream, and Anthropic's models through InvokeModel.

mod auth;
mod errors;
mod eventstream;
pub(crate) mod kind;
mod live;
mod request;
mod response;
mod rules;

use std::sync::{Arc, LazyLock};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use crate::anthropic::{self, Host};
use crate::model::{
    Core, Endpoint, Endpoints, Refusal, Routed, Vendor, estimate_tokens, json_answer,
};
use crate::{Answer, Api, Class, ErrorKind, FakeSpec, RequestView, Rule};

const MODELS: [&str; 3] =
    ["anthropic.claude-sonnet-4-5-20250929-v1:0", "amazon.nova-pro-v1:0", "amazon.nova-lite-v1:0"];

pub(crate) struct Bedrock {
    core: Core,
    region: Option<String>,
    permits_streaming: bool,
}

#[rustfmt::skip]
static ENDPOINTS: LazyLock<Endpoints<Bedrock>> = LazyLock::new(|| Endpoints::new([
    Endpoint::new("POST", "/model/{model*}/converse(-stream)?", Class::Model, Bedrock::converse),
    Endpoint::new("POST", "/model/{model*}/invoke(-with-response-stream)?", Class::Model, Bedrock::invoke)
        .only_if(|call| may_be_claude(&model_of(call))),
    Endpoint::new("POST", "/model/{model*}/count-tokens", Class::Other, count_tokens),
    Endpoint::new("GET", "/foundation-models", Class::Other, list_models),
    Endpoint::new("GET", "/inference-profiles", Class::Other, list_profiles),
]));

fn model_of(call: &Routed<'_>) -> String {
    percent_decode_str(call.part("model")).decode_utf8_lossy().into_owned()
}

fn is_streamed(call: &Routed<'_>) -> bool {
    call.view.path.ends_with("-stream")
}

/// The ARN of an inference profile does not say which model it stands for.
fn may_be_claude(model: &str) -> bool {
    model.contains("anthropic") || model.starts_with("arn:")
}

/// The region in the name of one of Amazon's hosts.
fn region_of(host: &str) -> Option<&str> {
    let (_, region) = host.strip_suffix(".amazonaws.com")?.split_once('.')?;
    (!region.contains('.')).then_some(region)
}

impl Bedrock {
    pub fn new(spec: &FakeSpec, core: Core) -> Self {
        Self {
            core,
            region: spec.bedrock.region.clone(),
            permits_streaming: spec.bedrock.streaming.unwrap_or(true),
        }
    }

    fn admit(&self, view: &RequestView, model: &str, stream: bool) -> Result<(), Refusal> {
        let contract = self.core.contract(Api::Converse);
        let unknown = || Refusal::from("The provided model identifier is invalid.");
        contract.check(Rule::Location, || {
            let (only, asked) = self.region.as_deref().zip(region_of(&view.host))?;
            (only != asked).then(|| unknown().noting(format!("the models are in `{only}`")))
        })?;
        contract.check_model(model, unknown)?;
        if stream && !self.permits_streaming {
            let message = format!(
                "User: arn:aws:iam::123456789012:user/backlot is not authorized to perform: \
                 bedrock:InvokeModelWithResponseStream on resource: {} because no identity-based \
                 policy allows the bedrock:InvokeModelWithResponseStream action",
                arn(view, model)
            );
            return Err(Refusal::new(ErrorKind::PermissionDenied, message));
        }
        Ok(())
    }

    fn converse(self: &Arc<Self>, call: &Routed<'_>) -> Result<Answer, Refusal> {
        let (view, model, stream) = (call.view, &model_of(call), is_streamed(call));
        self.admit(view, model, stream)?;
        let contract = self.core.contract(Api::Converse);
        let request = contract.read(view, |body| request::read(&body, model), errors::misshapen)?;
        rules::check(contract, &request)?;
        let completion = self.core.complete(view, &request.conversation, "tooluse_")?;
        let answer = if stream {
            response::stream(&completion).play(eventstream::CONTENT_TYPE, eventstream::frame)
        } else {
            completion.whole(&response::whole(&completion)?)
        };
        Ok(answer.with_reply(completion.reply))
    }

    fn invoke(self: &Arc<Self>, call: &Routed<'_>) -> Result<Answer, Refusal> {
        let (view, model, stream) = (call.view, &model_of(call), is_streamed(call));
        self.admit(view, model, stream)?;
        let conversation = anthropic::accept(&self.core, view, Host::Bedrock { model })?;
        let completion = anthropic::complete(&self.core, view, &conversation)?;
        let answer = if stream {
            anthropic::stream(&completion, errors::exception).play(eventstream::CONTENT_TYPE, chunk)
        } else {
            completion.whole(&anthropic::whole(&completion)?)
        };
        Ok(answer.with_reply(completion.reply))
    }
}

/// InvokeModel's stream carries the model's own events in base64.
fn chunk(name: &str, event: Value) -> Vec<u8> {
    if eventstream::is_exception(name) {
        return eventstream::frame(name, event);
    }
    eventstream::frame("chunk", json!({ "bytes": STANDARD.encode(event.to_string()) }))
}

impl Vendor for Bedrock {
    fn core(&self) -> &Core {
        &self.core
    }

    fn class(&self, view: &RequestView) -> Class {
        ENDPOINTS.class(view)
    }

    fn serve(self: Arc<Self>, view: &RequestView) -> Result<Answer, Refusal> {
        let unknown = || Refusal::from(ErrorKind::NotFound).code("UnknownOperationException");
        let (endpoint, call) = ENDPOINTS.find(view).ok_or_else(unknown)?;
        auth::authenticate(&self.core, view)?;
        (endpoint.serve)(&self, &call)
    }

    fn envelope(&self, view: &RequestView, refusal: &Refusal) -> Answer {
        ENDPOINTS.refuse(view, refusal, errors::answer)
    }
}

fn count_tokens(_: &Arc<Bedrock>, call: &Routed<'_>) -> Result<Answer, Refusal> {
    json_answer(json!({ "inputTokens": estimate_tokens(call.view.body().len()) }))
}

fn list_models(bedrock: &Arc<Bedrock>, call: &Routed<'_>) -> Result<Answer, Refusal> {
    let models = bedrock.core.models(&MODELS).into_iter();
    let summaries: Value = models.map(|id| summary(call.view, id)).collect();
    json_answer(json!({ "modelSummaries": summaries }))
}

fn list_profiles(_: &Arc<Bedrock>, _: &Routed<'_>) -> Result<Answer, Refusal> {
    json_answer(json!({ "inferenceProfileSummaries": [] }))
}

fn arn(view: &RequestView, model: &str) -> String {
    let region = region_of(&view.host).unwrap_or("us-east-1");
    format!("arn:aws:bedrock:{region}::foundation-model/{model}")
}

fn summary(view: &RequestView, id: &str) -> Value {
    json!({
        "modelArn": arn(view, id),
        "modelId": id,
        "modelName": id,
        "providerName": id.split('.').next(),
        "inputModalities": ["TEXT"],
        "outputModalities": ["TEXT"],
        "responseStreamingSupported": true,
        "inferenceTypesSupported": ["ON_DEMAND"],
        "modelLifecycle": { "status": "ACTIVE" },
    })
}
