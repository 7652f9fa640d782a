//! A model's failure, as the server tells of it.

use serde_json::{Value, json};

use super::with_nulls;
use crate::{ErrorKind, ErrorReply};

pub(super) fn describe_error(error: &ErrorReply) -> Value {
    let info = match error.kind() {
        ErrorKind::RateLimit => "rateLimitExceeded",
        ErrorKind::Quota => "usageLimitExceeded",
        ErrorKind::Overloaded => "serverOverloaded",
        ErrorKind::Server => "internalServerError",
        ErrorKind::InvalidRequest | ErrorKind::TooLarge => "badRequest",
        ErrorKind::ContextLength => "contextWindowExceeded",
        ErrorKind::Unauthenticated | ErrorKind::InvalidGrant => "unauthorized",
        ErrorKind::NotFound => "modelNotFound",
        ErrorKind::Timeout | ErrorKind::PermissionDenied => "other",
    };
    let message = error.message_or(error.kind().usual_message());
    let usual = json!({ "message": message, "codexErrorInfo": info });
    let usual = with_nulls(usual, "additionalDetails misalignment");
    error.json.clone().unwrap_or(usual)
}

pub(super) fn describe_retry(error: &ErrorReply) -> Value {
    let usual = json!({
        "message": error.message_or("Reconnecting... 1/5"),
        "codexErrorInfo": { "responseStreamDisconnected": { "httpStatusCode": error.status } },
        "additionalDetails": error.kind().usual_message(),
        "misalignment": null,
    });
    error.json.clone().unwrap_or(usual)
}
