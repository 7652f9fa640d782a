//! Amazon Bedrock: Converse, ConverseStream, and Anthropic's models through InvokeModel.

mod auth;
mod errors;
mod eventstream;
pub(crate) mod kind;
mod live;
mod request;
mod response;
mod rules;

use std::sync::Arc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::StatusCode;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use crate::anthropic::{self, Host};
use crate::model::{Core, Refusal, Vendor, estimate_tokens};
use crate::{Answer, Api, Class, ErrorKind, FakeSpec, RequestView, Rule};

const MODELS: [&str; 3] =
    ["anthropic.claude-sonnet-4-5-20250929-v1:0", "amazon.nova-pro-v1:0", "amazon.nova-lite-v1:0"];

pub(crate) struct Bedrock {
    core: Core,
    region: Option<String>,
    permits_streaming: bool,
}

enum Endpoint {
    Converse { model: String, stream: bool },
    Invoke { model: String, stream: bool },
    CountTokens,
    Models,
    Profiles,
}

impl Endpoint {
    fn of(view: &RequestView) -> Option<Self> {
        match (view.method.as_str(), view.path.as_str()) {
            ("GET", "/foundation-models") => Some(Self::Models),
            ("GET", "/inference-profiles") => Some(Self::Profiles),
            ("POST", path) => {
                let (model, operation) = path.strip_prefix("/model/")?.rsplit_once('/')?;
                let model = percent_decode_str(model).decode_utf8_lossy().into_owned();
                let stream = operation.ends_with("-stream");
                match operation {
                    "converse" | "converse-stream" => Some(Self::Converse { model, stream }),
                    "invoke" | "invoke-with-response-stream" if may_be_claude(&model) => {
                        Some(Self::Invoke { model, stream })
                    }
                    "count-tokens" => Some(Self::CountTokens),
                    _ => None,
                }
            }
            _ => None,
        }
    }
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

    fn converse(&self, view: &RequestView, model: &str, stream: bool) -> Result<Answer, Refusal> {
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

    fn invoke(&self, view: &RequestView, model: &str, stream: bool) -> Result<Answer, Refusal> {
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
        match Endpoint::of(view) {
            Some(Endpoint::Converse { .. } | Endpoint::Invoke { .. }) => Class::Model,
            _ => Class::Other,
        }
    }

    fn serve(self: Arc<Self>, view: &RequestView) -> Result<Answer, Refusal> {
        let unknown = || Refusal::from(ErrorKind::NotFound).code("UnknownOperationException");
        let endpoint = Endpoint::of(view).ok_or_else(unknown)?;
        auth::authenticate(&self.core, view)?;
        let body = match endpoint {
            Endpoint::Converse { model, stream } => return self.converse(view, &model, stream),
            Endpoint::Invoke { model, stream } => return self.invoke(view, &model, stream),
            Endpoint::CountTokens => json!({ "inputTokens": estimate_tokens(view.body().len()) }),
            Endpoint::Profiles => json!({ "inferenceProfileSummaries": [] }),
            Endpoint::Models => {
                let models = self.core.models(&MODELS).into_iter();
                json!({ "modelSummaries": models.map(|id| summary(view, id)).collect::<Value>() })
            }
        };
        Ok(Answer::json(StatusCode::OK, &body))
    }

    fn envelope(&self, _: &RequestView, refusal: &Refusal) -> Answer {
        errors::answer(refusal)
    }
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
