use http::StatusCode;
use serde_json::{Value, json};

use crate::model::{Fault, Flaw, Refusal, snake_case};
use crate::{Answer, ErrorKind};

pub(super) fn answer(refusal: &Refusal) -> Answer {
    let (status, body) = describe(refusal);
    Answer::json(status, &body)
}

/// The OpenAI-compatible endpoint wraps its errors in a list.
pub(super) fn chat_answer(refusal: &Refusal) -> Answer {
    let (status, body) = describe(refusal);
    Answer::json(status, &refusal.body_or(json!([body])))
}

pub(super) fn describe(refusal: &Refusal) -> (StatusCode, Value) {
    let kind = refusal.error.kind();
    let (name, message) = wording(kind);
    let status = refusal.error.status_or(kind.usual_status());
    let message = refusal.error.message_or(message);
    let mut error = json!({ "code": status.as_u16(), "message": message, "status": name });
    let reason = refusal.code.map(|reason| {
        json!({
            "@type": "type.googleapis.com/google.rpc.ErrorInfo",
            "reason": reason,
            "domain": "googleapis.com",
        })
    });
    let delay = refusal.error.retry_after.map(|delay| {
        let delay = format!("{}s", delay.0.as_secs_f64());
        json!({ "@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": delay })
    });
    let details: Vec<_> = reason.into_iter().chain(delay).collect();
    if !details.is_empty() {
        error["details"] = details.into();
    }
    (status, refusal.body_or(json!({ "error": error })))
}

fn wording(kind: ErrorKind) -> (&'static str, &'static str) {
    match kind {
        ErrorKind::RateLimit => {
            ("RESOURCE_EXHAUSTED", "Resource exhausted. Please try again later.")
        }
        ErrorKind::Quota => (
            "RESOURCE_EXHAUSTED",
            "You exceeded your current quota, please check your plan and billing details.",
        ),
        ErrorKind::Overloaded => {
            ("UNAVAILABLE", "The model is overloaded. Please try again later.")
        }
        ErrorKind::Server => ("INTERNAL", "An internal error has occurred."),
        ErrorKind::Timeout => {
            ("DEADLINE_EXCEEDED", "Deadline expired before operation could complete.")
        }
        ErrorKind::Unauthenticated => (
            "UNAUTHENTICATED",
            "Request had invalid authentication credentials. Expected OAuth 2 access token, login \
             cookie or other valid authentication credential.",
        ),
        ErrorKind::PermissionDenied => ("PERMISSION_DENIED", "The caller does not have permission"),
        ErrorKind::NotFound => ("NOT_FOUND", "Requested entity was not found."),
        ErrorKind::ContextLength => (
            "INVALID_ARGUMENT",
            "The input token count exceeds the maximum number of tokens allowed (1048576).",
        ),
        ErrorKind::TooLarge => ("INVALID_ARGUMENT", "Request payload size exceeds the limit."),
        ErrorKind::InvalidRequest | ErrorKind::InvalidGrant => {
            ("INVALID_ARGUMENT", "Request contains an invalid argument.")
        }
    }
}

pub(super) fn unknown_model(model: &str) -> Refusal {
    let message = format!("models/{model} is not found, or is not supported for this method.");
    Refusal::new(ErrorKind::NotFound, message)
}

pub(super) fn misshapen(flaw: &Flaw) -> Refusal {
    let path = snake_case(&flaw.path);
    Refusal::from(match &flaw.fault {
        Fault::NotJson => "Invalid JSON payload received.".into(),
        Fault::Missing => format!("* GenerateContentRequest.{path}: {path} is not specified"),
        Fault::Empty => format!("* GenerateContentRequest.{path}: {path} must not be empty."),
        Fault::Type { expected, got } => {
            format!("Invalid value at '{path}': expected {expected}, but got {got}")
        }
        Fault::Choice { allowed, .. } if path.ends_with("role") => {
            format!("Please use a valid role: {}.", allowed.join(", "))
        }
        Fault::Choice { got, .. } => format!("Invalid value at '{path}', \"{got}\""),
        Fault::UnknownKey(key) => format!(
            "Invalid JSON payload received. Unknown name \"{key}\" at '{path}': Cannot find field."
        ),
    })
}
