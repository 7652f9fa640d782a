use http::StatusCode;
use serde_json::{Value, json};

use crate::model::{Fault, Flaw, Refusal};
use crate::{Answer, ErrorKind};

const INVALID: &str = "invalid_request_error";

pub(crate) fn answer(refusal: &Refusal) -> Answer {
    let (status, body) = describe(refusal);
    Answer::json(status, &body).with_retry_after_ms(&refusal.error)
}

pub(super) fn describe(refusal: &Refusal) -> (StatusCode, Value) {
    let kind = refusal.error.kind();
    let (family, code, message) = match kind {
        ErrorKind::RateLimit => (
            "requests",
            Some("rate_limit_exceeded"),
            "Rate limit reached for requests. Please try again later.",
        ),
        ErrorKind::Quota => (
            "insufficient_quota",
            Some("insufficient_quota"),
            "You exceeded your current quota, please check your plan and billing details.",
        ),
        ErrorKind::Overloaded => {
            ("server_error", None, "The engine is currently overloaded, please try again later.")
        }
        ErrorKind::Server | ErrorKind::Timeout => (
            "server_error",
            None,
            "The server had an error while processing your request. Sorry about that!",
        ),
        ErrorKind::ContextLength => (
            INVALID,
            Some("context_length_exceeded"),
            "Your input exceeds the context window of this model. Please adjust your input and \
             try again.",
        ),
        ErrorKind::Unauthenticated => {
            (INVALID, Some("invalid_api_key"), "Incorrect API key provided.")
        }
        _ => (INVALID, None, kind.usual_message()),
    };
    let envelope = json!({ "error": {
        "message": refusal.error.message_or(message),
        "type": family,
        "param": refusal.param,
        "code": refusal.code.or(code),
    }});
    (refusal.error.status_or(kind.usual_status()), refusal.body_or(envelope))
}

pub(super) fn unknown_model(model: &str) -> Refusal {
    let message = format!("The model `{model}` does not exist or you do not have access to it.");
    Refusal::new(ErrorKind::NotFound, message).code("model_not_found")
}

pub(super) fn misshapen(Flaw { path, fault }: &Flaw) -> Refusal {
    let (code, message) = match fault {
        Fault::NotJson => return "We could not parse the JSON body of your request.".into(),
        Fault::Missing => {
            ("missing_required_parameter", format!("Missing required parameter: '{path}'."))
        }
        Fault::Empty => {
            ("empty_array", format!("Invalid '{path}': empty. Expected a minimum length of 1."))
        }
        Fault::Type { expected, got } => (
            "invalid_type",
            format!("Invalid type for '{path}': expected {expected}, but got {got} instead."),
        ),
        Fault::Choice { allowed, got } => (
            "invalid_value",
            format!("Invalid value: '{got}'. Supported values are: '{}'.", allowed.join("', '")),
        ),
        Fault::UnknownKey(key) => {
            ("unknown_parameter", format!("Unknown parameter: '{path}.{key}'."))
        }
    };
    Refusal::from(message).code(code).param(path)
}
