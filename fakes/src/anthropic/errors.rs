use http::StatusCode;
use serde_json::{Value, json};

use crate::model::{Fault, Flaw, Refusal};
use crate::{Answer, ErrorKind};

const REQUEST_ID: &str = "req_011backlot";

pub(crate) fn answer(refusal: &Refusal) -> Answer {
    let (status, body) = describe(refusal);
    Answer::json(status, &body)
        .with_header("request-id", REQUEST_ID)
        .with_retry_after_ms(&refusal.error)
}

pub(super) fn describe(refusal: &Refusal) -> (StatusCode, Value) {
    let kind = refusal.error.kind();
    let (status, name, message) = match kind {
        ErrorKind::RateLimit => (
            429,
            "rate_limit_error",
            "This request would exceed your organization's rate limit. Please try again later.",
        ),
        ErrorKind::Quota => (402, "billing_error", "Your credit balance is too low."),
        ErrorKind::Overloaded => (529, "overloaded_error", "Overloaded"),
        ErrorKind::Server => (500, "api_error", "Internal server error"),
        ErrorKind::Timeout => (504, "timeout_error", "Request timed out"),
        ErrorKind::TooLarge => (413, "request_too_large", "Request exceeds the maximum size"),
        ErrorKind::Unauthenticated => (401, "authentication_error", "invalid x-api-key"),
        ErrorKind::PermissionDenied => (403, "permission_error", kind.usual_message()),
        ErrorKind::NotFound => (404, "not_found_error", "Not found"),
        ErrorKind::ContextLength => {
            (400, "invalid_request_error", "prompt is too long: 200001 tokens > 200000 maximum")
        }
        ErrorKind::InvalidRequest | ErrorKind::InvalidGrant => {
            (400, "invalid_request_error", kind.usual_message())
        }
    };
    let mut envelope = json!({
        "type": "error",
        "error": { "type": name, "message": refusal.error.message_or(message) },
        "request_id": REQUEST_ID,
    });
    if let Some(code) = refusal.code {
        envelope["error"]["details"] = json!({ "error_code": code });
    }
    (refusal.error.status_or(status), refusal.body_or(envelope))
}

pub(super) fn unknown_model(model: &str) -> Refusal {
    Refusal::new(ErrorKind::NotFound, format!("model: {model}"))
}

pub(super) fn misshapen(flaw: &Flaw) -> Refusal {
    let path = flaw.dotted();
    Refusal::from(match &flaw.fault {
        Fault::NotJson => "The request body is not valid JSON".into(),
        Fault::Missing => format!("{path}: Field required"),
        Fault::Empty => format!("{path}: at least one item is required"),
        Fault::Type { expected, .. } => format!("{path}: Input should be {expected}"),
        Fault::Choice { allowed, .. } => {
            format!("{path}: Input should be '{}'", allowed.join("' or '"))
        }
        Fault::UnknownKey(key) => {
            let path = format!("{path}.{key}");
            format!("{}: Extra inputs are not permitted", path.trim_start_matches('.'))
        }
    })
}
