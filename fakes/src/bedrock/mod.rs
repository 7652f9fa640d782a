//! Amazon Bedrock: Converse, ConverseStream, and Anthropic's models through InvokeModel.

mod auth;
mod content;
mod embeddings;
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
    Completion, Core, Endpoint, Endpoints, Refusal, Routed, Vendor, body_of, estimate_tokens,
    json_answer,
};
use crate::openai::{self, OpenAi};
use crate::{Answer, Api, Class, ErrorKind, FakeSpec, RequestView, Rule};

const MODELS: [&str; 3] =
    ["anthropic.claude-sonnet-4-5-20250929-v1:0", "amazon.nova-pro-v1:0", "amazon.nova-lite-v1:0"];

pub(crate) struct Bedrock {
    core: Arc<Core>,
    /// Serves OpenAI's formats, from the same script.
    openai: Arc<OpenAi>,
    region: Option<String>,
    permits_streaming: bool,
}

#[rustfmt::skip]
static ENDPOINTS: LazyLock<Endpoints<Bedrock>> = LazyLock::new(|| Endpoints::new([
    Endpoint::new("POST", "/model/{model*}/converse(-stream)?", Class::Model, Bedrock::converse),
    Endpoint::new("POST", "/model/{model*}/invoke(-with-response-stream)?", Class::Model, Bedrock::invoke)
        .only_if(|call| may_be_claude(&model_of(call))),
    Endpoint::new("POST", "/model/{model*}/invoke", Class::Other, embeddings::serve)
        .only_if(|call| embeddings::is_served(&model_of(call))),
    Endpoint::new("POST", "/anthropic/v1/messages", Class::Model, messages)
        .errors_as(anthropic::error_answer),
    Endpoint::new("POST", "/anthropic/v1/messages/count_tokens", Class::Other, count_messages)
        .errors_as(anthropic::error_answer),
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

fn is_mantle(view: &RequestView) -> bool {
    view.host.starts_with("bedrock-mantle.")
}

fn is_for_openai(view: &RequestView) -> bool {
    view.path.starts_with("/openai/v1/") || (is_mantle(view) && view.path.starts_with("/v1/"))
}

/// The region in the name of one of Amazon's hosts.
fn region_of(host: &str) -> Option<&str> {
    let (_, region) =
        host.strip_suffix(".amazonaws.com").or(host.strip_suffix(".api.aws"))?.split_once('.')?;
    (!region.contains('.')).then_some(region)
}

impl Bedrock {
    pub fn new(spec: &FakeSpec, core: Core) -> Self {
        let core = Arc::new(core);
        Self {
            openai: Arc::new(OpenAi::hosted(core.clone())),
            core,
            region: spec.bedrock.region.clone(),
            permits_streaming: spec.bedrock.streaming.unwrap_or(true),
        }
    }

    fn admit(&self, view: &RequestView, model: &str, stream: bool) -> Result<(), Refusal> {
        let contract = self.core.contract(Api::Converse).about(model, self.core.is_own_host(view));
        let unknown = || Refusal::from("The provided model identifier is invalid.");
        contract.check(Rule::Location, || {
            let (only, asked) = self.region.as_deref().zip(region_of(&view.host))?;
            (only != asked).then(|| unknown().noting(format!("the models are in `{only}`")))
        })?;
        contract.check_model(model, unknown)?;
        contract.check(Rule::InferenceProfile, || {
            // A profile's id has a geography before the provider, and an ARN has no dot there.
            let is_bare = ["anthropic.", "amazon."].iter().any(|it| model.starts_with(it));
            is_bare.then(|| {
                format!(
                    "Invocation of model ID {model} with on-demand throughput isn’t supported. \
                     Retry your request with the ID or ARN of an inference profile that contains \
                     this model."
                )
            })
        })?;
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
        let contract = contract.about(model, self.core.is_own_host(view));
        rules::check(contract, &request, body_of(view))?;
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
        let completion = anthropic::complete(&self.core, view, Host::Bedrock { model })?;
        let answer = if stream {
            let events = anthropic::stream(&completion, errors::exception);
            events.play(eventstream::CONTENT_TYPE, |name, event| chunk(&completion, name, event))
        } else {
            let answer = completion.whole(&anthropic::whole(&completion)?);
            let output = completion.output_tokens.to_string();
            with_metrics(answer, completion.input_tokens)
                .with_header("x-amzn-bedrock-output-token-count", &output)
        };
        Ok(answer.with_reply(completion.reply))
    }
}

fn with_metrics(answer: Answer, input_tokens: u64) -> Answer {
    answer
        .with_header("x-amzn-bedrock-input-token-count", &input_tokens.to_string())
        .with_header("x-amzn-bedrock-invocation-latency", "1")
}

fn messages(bedrock: &Arc<Bedrock>, call: &Routed<'_>) -> Result<Answer, Refusal> {
    anthropic::serve(&bedrock.core, call.view, Host::Anthropic)
}

fn count_messages(bedrock: &Arc<Bedrock>, call: &Routed<'_>) -> Result<Answer, Refusal> {
    anthropic::count(&bedrock.core, call.view)
}

/// InvokeModel's stream carries the model's own events in base64.
fn chunk(completion: &Completion, name: &str, mut event: Value) -> Vec<u8> {
    if eventstream::is_exception(name) {
        return eventstream::frame(name, event);
    }
    if name == "message_stop" {
        event["amazon-bedrock-invocationMetrics"] = json!({
            "inputTokenCount": completion.input_tokens,
            "outputTokenCount": completion.output_tokens,
            "invocationLatency": 1,
            "firstByteLatency": 1,
        });
    }
    eventstream::frame("chunk", json!({ "bytes": STANDARD.encode(event.to_string()) }))
}

impl Vendor for Bedrock {
    const REQUEST_ID: Option<&'static str> = Some("x-amzn-requestid");

    fn core(&self) -> &Core {
        &self.core
    }

    fn class(view: &RequestView) -> Option<Class> {
        if is_for_openai(view) { OpenAi::class(view) } else { ENDPOINTS.class(view) }
    }

    fn serve(self: Arc<Self>, view: &RequestView) -> Result<Answer, Refusal> {
        if is_for_openai(view) {
            return self.openai.dispatch(view, || auth::authenticate(&self.core, view));
        }
        let unknown = || Refusal::from(ErrorKind::NotFound).code("UnknownOperationException");
        let (endpoint, call) = ENDPOINTS.find(view).ok_or_else(unknown)?;
        auth::authenticate(&self.core, view)?;
        (endpoint.serve)(&self, &call)
    }

    fn envelope(&self, view: &RequestView, refusal: &Refusal) -> Answer {
        match is_for_openai(view) {
            true => openai::error_answer(refusal),
            false => ENDPOINTS.refuse(view, refusal, errors::answer),
        }
    }

    fn restart(&self) {
        self.openai.restart();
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
