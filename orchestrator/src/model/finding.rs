//! Kinds of finding, and the `allow` and `known` rules that pick findings out.

use std::fmt;

use backlot_matchers::Matcher;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Pattern;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum FindingKind {
    /// A step's own check failed.
    Step,
    /// A step or the scenario ran out of time.
    Timeout,
    /// A process outlived the step that started it.
    ProcessLeak,
    /// A socket still listened after its step.
    ListenerLeak,
    /// A credential went somewhere that it may not go.
    CredentialLeak,
    /// A host or address that no fake declares was contacted.
    Egress,
    /// The real vendor would have rejected a request.
    Contract,
    /// A client refused the sandbox's certificate authority.
    UntrustedCa,
    /// A reply was never served, a fault never fired, or a command never ran.
    Unused,
    /// A call came after the last reply.
    Unscripted,
    /// A limit on memory, processes, disk or output was hit.
    Limit,
}

impl FindingKind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Step => "step",
            Self::Timeout => "timeout",
            Self::ProcessLeak => "process-leak",
            Self::ListenerLeak => "listener-leak",
            Self::CredentialLeak => "credential-leak",
            Self::Egress => "egress",
            Self::Contract => "contract",
            Self::UntrustedCa => "untrusted-ca",
            Self::Unused => "unused",
            Self::Unscripted => "unscripted",
            Self::Limit => "limit",
        }
    }
}

impl fmt::Display for FindingKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// Picks findings by kind, narrowed by each other key that is given.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    pub kind: FindingKind,
    /// The name of the step in which it happens.
    pub step: Option<String>,
    /// The key that failed, or the id of a contract rule.
    pub check: Option<String>,
    /// A regex on the finding's subject: the command line, host, address or path.
    pub matches: Option<Pattern>,
    /// A matcher on the finding's `actual`, which for `count` is the bare number.
    pub actual: Option<Matcher>,
    /// Why this is accepted; shown in reports.
    pub reason: Option<String>,
    /// Where the bug is tracked; shown in reports.
    pub issue: Option<String>,
}

impl Rule {
    /// Host names have no case, and findings give them in lower case.
    pub fn with_caseless_hosts(mut self) -> Self {
        if matches!(self.kind, FindingKind::Egress | FindingKind::UntrustedCa) {
            let caseless = |regex: Pattern| Pattern::new(&format!("(?i){regex}")).unwrap_or(regex);
            self.matches = self.matches.map(caseless);
        }
        self
    }

    pub fn covers(
        &self,
        kind: FindingKind,
        step: Option<&str>,
        check: Option<&str>,
        subject: &str,
        actual: Option<&str>,
    ) -> bool {
        let fits = |wanted: &Option<String>, found| wanted.is_none() || wanted.as_deref() == found;
        let fits_actual = |matcher: &Matcher| actual.is_some_and(|it| matcher.check(it).is_ok());
        self.kind == kind
            && fits(&self.step, step)
            && fits(&self.check, check)
            && self.matches.as_ref().is_none_or(|re| re.is_match(subject))
            && self.actual.as_ref().is_none_or(fits_actual)
    }
}
