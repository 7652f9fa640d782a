use std::ops::{Deref, DerefMut};

use serde_json::Value;

use crate::{ErrorKind, ErrorReply, ReplyId, Rule};

/// Why a call gets an error: the script or a fault said so, or the request is at fault.
#[derive(Clone, Debug)]
pub(crate) struct Refusal(Box<Grounds>);

#[derive(Clone, Debug, Default)]
pub(crate) struct Grounds {
    pub error: ErrorReply,
    /// The rule that the request broke, which makes this a finding.
    pub rule: Option<Rule>,
    /// The scripted reply that this is.
    pub reply: Option<ReplyId>,
    /// The vendor's name for the error, where it is finer than the kind.
    pub code: Option<&'static str>,
    /// The parameter at fault.
    pub param: Option<String>,
    /// What the finding says beyond the vendor's words.
    note: Option<String>,
}

impl Refusal {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        ErrorReply::new(kind, message).into()
    }

    pub fn code(mut self, code: &'static str) -> Self {
        self.code = Some(code);
        self
    }

    pub fn param(mut self, param: impl Into<String>) -> Self {
        self.param = Some(param.into());
        self
    }

    pub fn noting(mut self, note: impl ToString) -> Self {
        self.note = Some(note.to_string());
        self
    }

    pub fn breaking(mut self, rule: Rule) -> Self {
        self.rule = Some(rule);
        self
    }

    pub fn scripted(mut self, reply: ReplyId) -> Self {
        self.reply = Some(reply);
        self
    }

    /// The body that the scenario wrote out, or else the vendor's `envelope`.
    pub fn body_or(&self, envelope: Value) -> Value {
        self.error.json.clone().unwrap_or(envelope)
    }

    pub(super) fn explanation(&self) -> String {
        let message = self.error.message_or(self.error.kind().usual_message());
        match &self.note {
            Some(note) => format!("{message} ({note})"),
            None => message.into(),
        }
    }
}

impl From<ErrorReply> for Refusal {
    fn from(error: ErrorReply) -> Self {
        Self(Box::new(Grounds { error, ..Grounds::default() }))
    }
}

impl From<ErrorKind> for Refusal {
    fn from(kind: ErrorKind) -> Self {
        ErrorReply::from(kind).into()
    }
}

/// A bare message is an invalid request, as most broken rules are.
impl From<String> for Refusal {
    fn from(message: String) -> Self {
        Self::new(ErrorKind::InvalidRequest, message)
    }
}

impl From<&str> for Refusal {
    fn from(message: &str) -> Self {
        Self::new(ErrorKind::InvalidRequest, message)
    }
}

impl Deref for Refusal {
    type Target = Grounds;

    fn deref(&self) -> &Grounds {
        &self.0
    }
}

impl DerefMut for Refusal {
    fn deref_mut(&mut self) -> &mut Grounds {
        &mut self.0
    }
}
