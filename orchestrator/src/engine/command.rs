//! What a scope can be told. Whatever a scenario file can say, these can say.

use backlot_fakes::{FakeSpec, Reply};

use crate::audit::StepLabel;
use crate::credential::Credential;
use crate::model::{Fault, Rule, Step};

#[allow(clippy::large_enum_variant, reason = "a command is made, passed once and taken apart")]
pub enum Command {
    /// Add it before the fakes that ask for it. Later steps of the scope get its variables.
    AddCredential(Credential),
    /// Takes the place of any fake of that name, until the scope ends.
    AddFake {
        name: String,
        spec: FakeSpec,
    },
    /// New text for a fake of the scope's own. What it has served stays served.
    UpdateFake {
        name: String,
        spec: FakeSpec,
    },
    /// For a fake of an outer scope, these replace its replies until this scope ends.
    AddReplies {
        fake: String,
        replies: Vec<Reply>,
    },
    AddFault(Fault),
    AddRules {
        allow: Vec<Rule>,
        known: Vec<Rule>,
    },
    /// Variables for later steps. A later one wins.
    AddVariables(Vec<(String, String)>),
    /// Forgets what the scope itself added. What has been found stays found.
    Reset(Part),
    /// Steps that are to come, so that one which never runs is noticed.
    AnnounceSteps(Vec<StepLabel>),
    /// Returns when the step is over. With `attach`, a `run` step gets the caller's stdio.
    Step {
        step: Step,
        attach: bool,
    },
}

impl Command {
    /// For the diagnostic log, which must not show what a command holds.
    pub(super) fn name(&self) -> &'static str {
        match self {
            Self::AddCredential(_) => "add-credential",
            Self::AddFake { .. } => "add-fake",
            Self::UpdateFake { .. } => "update-fake",
            Self::AddReplies { .. } => "add-replies",
            Self::AddFault(_) => "add-fault",
            Self::AddRules { .. } => "add-rules",
            Self::AddVariables(_) => "add-variables",
            Self::Reset(_) => "reset",
            Self::AnnounceSteps(_) => "announce-steps",
            Self::Step { .. } => "step",
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Part {
    Fakes,
    Replies,
    Faults,
    Credentials,
    Rules,
}

#[derive(Debug, Default)]
pub struct Outcome {
    /// The name and value of each `var` that a step captured. Not masked.
    pub captured: Vec<(String, String)>,
}
