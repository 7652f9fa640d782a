use http::StatusCode;
use schemars::JsonSchema;
use serde::de::IntoDeserializer;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Span;
use super::shorthand::{or_text, text_or_table};

/// An error in the vendor's envelope: the name of a kind, or a table.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(remote = "Self", default, deny_unknown_fields)]
#[schemars(!remote, transform = or_text)]
pub struct ErrorReply {
    /// Default: the kind that `status` stands for, or `server`.
    pub kind: Option<ErrorKind>,
    /// The HTTP status. Default: the vendor's for this kind.
    pub status: Option<u16>,
    pub message: Option<String>,
    /// The whole body, in place of the vendor's envelope.
    pub json: Option<Value>,
    /// Sent in the way in which the vendor hints at a delay.
    pub retry_after: Option<Span>,
}

text_or_table!(ErrorReply, "the name of an error, or a table", |name| {
    ErrorKind::deserialize(name.into_deserializer()).map(ErrorReply::from)
});

impl From<ErrorKind> for ErrorReply {
    fn from(kind: ErrorKind) -> Self {
        Self { kind: Some(kind), ..Self::default() }
    }
}

impl ErrorReply {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { message: Some(message.into()), ..kind.into() }
    }

    pub fn kind(&self) -> ErrorKind {
        self.kind.unwrap_or(match self.status {
            Some(401) => ErrorKind::Unauthenticated,
            Some(402) => ErrorKind::Quota,
            Some(403) => ErrorKind::PermissionDenied,
            Some(404) => ErrorKind::NotFound,
            Some(408 | 504) => ErrorKind::Timeout,
            Some(413) => ErrorKind::TooLarge,
            Some(429) => ErrorKind::RateLimit,
            Some(503 | 529) => ErrorKind::Overloaded,
            Some(400..500) => ErrorKind::InvalidRequest,
            _ => ErrorKind::Server,
        })
    }

    /// The status that was asked for, or else `default`.
    pub fn status_or(&self, default: u16) -> StatusCode {
        StatusCode::from_u16(self.status.unwrap_or(default))
            .unwrap_or(StatusCode::INTERNAL_SERVER_ERROR)
    }

    /// The message that was asked for, or else `default`.
    pub fn message_or<'a>(&'a self, default: &'a str) -> &'a str {
        self.message.as_deref().unwrap_or(default)
    }

    /// What is wrong with the table, if anything.
    pub fn problem(&self) -> Option<String> {
        let status = self.status.filter(|status| !(200..600).contains(status))?;
        Some(format!("{status} is not an HTTP status from 200 to 599"))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ErrorKind {
    RateLimit,
    /// The account is out of credit, so a retry does not help.
    Quota,
    Overloaded,
    Server,
    Timeout,
    InvalidRequest,
    /// The conversation does not fit the model.
    ContextLength,
    TooLarge,
    Unauthenticated,
    PermissionDenied,
    NotFound,
    /// A token exchange is refused.
    InvalidGrant,
}

impl ErrorKind {
    /// The status that most services give it.
    pub fn usual_status(self) -> u16 {
        match self {
            Self::InvalidRequest | Self::ContextLength | Self::InvalidGrant => 400,
            Self::Unauthenticated => 401,
            Self::PermissionDenied => 403,
            Self::NotFound => 404,
            Self::TooLarge => 413,
            Self::RateLimit | Self::Quota => 429,
            Self::Server => 500,
            Self::Overloaded => 503,
            Self::Timeout => 504,
        }
    }

    /// A message in no vendor's words.
    pub fn usual_message(self) -> &'static str {
        match self {
            Self::RateLimit => "Too many requests.",
            Self::Quota => "The quota is used up.",
            Self::Overloaded => "The service is overloaded.",
            Self::Server => "Internal server error.",
            Self::Timeout => "The request timed out.",
            Self::InvalidRequest => "The request is invalid.",
            Self::ContextLength => "The input is too long.",
            Self::TooLarge => "The request is too large.",
            Self::Unauthenticated => "The credential is missing or invalid.",
            Self::PermissionDenied => "Permission denied.",
            Self::NotFound => "Not found.",
            Self::InvalidGrant => "Invalid grant.",
        }
    }
}
