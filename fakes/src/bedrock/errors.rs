use serde_json::{Value, json};

use crate::model::{Fault, Flaw, Refusal};
use crate::{Answer, ErrorKind};

pub(super) fn answer(refusal: &Refusal) -> Answer {
    let (status, name, body) = describe(refusal);
    // The SDKs prefer the header to the body, so a scripted type must be in both.
    let name = body["__type"].as_str().or(refusal.code).unwrap_or(name);
    Answer::json(refusal.error.status_or(status), &body)
        .with_header("x-amzn-errortype", name)
        .with_retry_after(&refusal.error)
}

/// The name and the payload of an exception in mid-stream.
pub(super) fn exception(refusal: &Refusal) -> (&'static str, Value) {
    let (status, _, payload) = describe(refusal);
    let name = match status {
        400 | 413 => "validationException",
        429 => "throttlingException",
        500 => "internalServerException",
        503 => "serviceUnavailableException",
        _ => "modelStreamErrorException",
    };
    (name, payload)
}

fn describe(refusal: &Refusal) -> (u16, &'static str, Value) {
    let kind = refusal.error.kind();
    let (status, name) = match kind {
        _ if refusal.error.status == Some(424) => (424, "ModelErrorException"),
        ErrorKind::RateLimit | ErrorKind::Quota => (429, "ThrottlingException"),
        ErrorKind::Overloaded => (503, "ServiceUnavailableException"),
        ErrorKind::Server => (500, "InternalServerException"),
        ErrorKind::Timeout => (408, "ModelTimeoutException"),
        ErrorKind::Unauthenticated => (403, "UnrecognizedClientException"),
        ErrorKind::PermissionDenied => (403, "AccessDeniedException"),
        ErrorKind::NotFound => (404, "ResourceNotFoundException"),
        _ => (kind.usual_status(), "ValidationException"),
    };
    let message = match kind {
        ErrorKind::RateLimit => "Too many requests, please wait before trying again.",
        ErrorKind::Quota => "Too many tokens per day, please wait before trying again.",
        ErrorKind::Overloaded => "Bedrock is unable to process your request.",
        ErrorKind::ContextLength => "Input is too long for requested model.",
        ErrorKind::Unauthenticated => "The security token included in the request is invalid.",
        ErrorKind::PermissionDenied => "You don't have access to the model with this model ID.",
        _ => kind.usual_message(),
    };
    let envelope = json!({ "message": refusal.error.message_or(message) });
    (status, name, refusal.body_or(envelope))
}

pub(super) fn violates(path: &str, constraint: &str) -> Refusal {
    Refusal::from(format!(
        "1 validation error detected: Value at '{path}' failed to satisfy constraint: Member must \
         {constraint}"
    ))
}

pub(super) fn misshapen(flaw: &Flaw) -> Refusal {
    let constraint = match &flaw.fault {
        Fault::NotJson => {
            return "Malformed input request, please reformat your input and try again.".into();
        }
        Fault::Missing => "not be null".into(),
        Fault::Empty => "have length greater than or equal to 1".into(),
        Fault::Type { expected, .. } => format!("be {expected}"),
        Fault::Choice { allowed, .. } => {
            format!("satisfy enum value set: [{}]", allowed.join(", "))
        }
        Fault::UnknownKey(key) => format!("set exactly one key, and it also sets {key}"),
    };
    violates(&flaw.dotted(), &constraint)
}
