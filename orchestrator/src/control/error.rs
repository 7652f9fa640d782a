//! Why a request was not carried out.

use std::fmt::Display;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::engine::CommandError;
use crate::scenario::Misfit;
use crate::world::WorldError;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Error {
    pub code: i64,
    pub message: String,
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub data: Value,
}

impl Error {
    pub const REFUSED: i64 = 1;
    pub const NOT_RUN: i64 = 2;
    pub const OWN_FAILURE: i64 = 3;
    pub const NOT_JSON: i64 = -32700;
    pub const NOT_A_REQUEST: i64 = -32600;
    pub const NO_SUCH_METHOD: i64 = -32601;
    pub const BAD_PARAMETERS: i64 = -32602;

    pub fn new(code: i64, message: impl Display) -> Self {
        Self { code, message: message.to_string(), data: Value::Null }
    }

    pub fn refused(message: impl Display) -> Self {
        Self::new(Self::REFUSED, message)
    }

    pub fn own_failure(message: impl Display) -> Self {
        Self::new(Self::OWN_FAILURE, message)
    }

    /// `path` is the keys and indices that lead to the mistake.
    pub fn bad_parameter(path: Vec<String>, message: impl Display) -> Self {
        let message = match path.is_empty() {
            true => message.to_string(),
            false => format!("{}: {message}", path.join(".")),
        };
        Self { code: Self::BAD_PARAMETERS, message, data: json!({ "path": path }) }
    }

    pub fn no_such_method(method: &str) -> Self {
        let method = backlot_matchers::excerpt(method, 80);
        let message = format!("there is no method `{method}`; see `backlot schema --protocol`");
        Self::new(Self::NO_SUCH_METHOD, message)
    }

    pub fn no_such_scope(handle: u64) -> Self {
        Self::refused(format!("this connection has no open scope {handle}"))
    }
}

impl From<Misfit> for Error {
    fn from(Misfit { path, message }: Misfit) -> Self {
        Self::bad_parameter(path, message)
    }
}

impl From<CommandError> for Error {
    fn from(error: CommandError) -> Self {
        match error {
            CommandError::NotAtBoot(_) => Self::refused(format!(
                "{error}: declare it in the sandbox's settings, or for a storage fault name its \
                 folder in `sandbox.watch`"
            )),
            CommandError::Sandbox(_) | CommandError::Io(_) => Self::own_failure(error),
            CommandError::World(WorldError::Network(_)) => Self::own_failure(error),
            _ => Self::refused(error),
        }
    }
}
