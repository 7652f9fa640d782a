//! An `allow` or `known` entry that no finding could ever match is a mistake.

use serde::Deserialize;
use serde::de::IntoDeserializer;
use serde::de::value::{Error, StrDeserializer};

use super::Review;
use crate::journal::credential::Channel;
use crate::model::{FindingKind, Rule, Step};
use crate::scenario::problem::Flaw;
use crate::scenario::syntax::VERBS;

impl Review<'_> {
    pub(super) fn rules(&self) -> Result<(), Flaw> {
        for (list, rules) in [("allow", &self.plan.allow), ("known", &self.plan.known)] {
            for (index, rule) in rules.iter().enumerate() {
                let index = index.to_string();
                let step = rule.step.as_deref().and_then(|name| self.plan.step(name));
                let is_leak =
                    matches!(rule.kind, FindingKind::ProcessLeak | FindingKind::ListenerLeak);
                if let Some(step) = step.filter(|_| is_leak) {
                    self.launches(&[list, &index, "step"], step)?;
                }
                let flaws = [
                    ("check", odd_check(rule, step)),
                    ("step", odd_step(rule)),
                    ("matches", odd_subject(rule)),
                    ("actual", odd_actual(rule)),
                ];
                if let Some((key, Some(flaw))) = flaws.into_iter().find(|(_, flaw)| flaw.is_some())
                {
                    return Err(self.at(&[list, &index, key], flaw));
                }
            }
        }
        Ok(())
    }
}

fn odd_check(rule: &Rule, step: Option<&Step>) -> Option<Flaw> {
    let (kind, check) = (rule.kind, rule.check.as_deref()?);
    let among =
        |known: Vec<&str>| (!known.contains(&check)).then(|| Flaw::unknown("check", check, known));
    match kind {
        FindingKind::Step => among(keys_that_can_fail(step)),
        FindingKind::Timeout => among(vec!["timeout"]),
        FindingKind::CredentialLeak => {
            let name: StrDeserializer<'_, Error> = check.into_deserializer();
            let problem = Channel::deserialize(name).err()?.to_string();
            let choices = problem.split_once("expected ").map_or("", |(_, choices)| choices);
            Some(Flaw::new(format!("unknown check `{check}`")).help(format!("use {choices}")))
        }
        FindingKind::ProcessLeak
        | FindingKind::ListenerLeak
        | FindingKind::Egress
        | FindingKind::UntrustedCa
        | FindingKind::Unscripted => {
            let flaw = Flaw::new(format!("a finding of the kind `{kind}` has no `check`"));
            Some(flaw.help("narrow it with `matches` or `step`"))
        }
        _ => None,
    }
}

fn keys_that_can_fail(step: Option<&Step>) -> Vec<&'static str> {
    let verbs = VERBS.iter().filter(|(verb, _)| step.is_none_or(|step| step.verb.key() == *verb));
    let mut keys: Vec<_> =
        verbs.flat_map(|(verb, keys)| [keys.concat(), vec![*verb]]).flatten().collect();
    // A started step fails `within` if it does not stop at the end.
    keys.push("within");
    keys.sort_unstable();
    keys.dedup();
    keys
}

fn odd_step(rule: &Rule) -> Option<Flaw> {
    let is_stepless = rule.kind == FindingKind::Unused
        && matches!(rule.check.as_deref(), Some("reply" | "fault"));
    (is_stepless && rule.step.is_some()).then(|| {
        Flaw::new("an unused reply or fault belongs to no step").help("narrow it with `matches`")
    })
}

fn odd_subject(rule: &Rule) -> Option<Flaw> {
    let regex = rule.matches.as_ref()?.as_str();
    let is_host = matches!(rule.kind, FindingKind::Egress | FindingKind::UntrustedCa);
    (is_host && regex.contains("://") && !regex.contains('|') && !regex.contains("://)")).then(
        || {
            let flaw = Flaw::new(format!("the subject of `{}` is a host, not a URL", rule.kind));
            flaw.help("leave out the scheme and the path")
        },
    )
}

fn odd_actual(rule: &Rule) -> Option<Flaw> {
    use FindingKind::{Contract, CredentialLeak, Step, Timeout};
    let has_actual = matches!(rule.kind, Step | Timeout | CredentialLeak | Contract);
    (rule.actual.is_some() && !has_actual).then(|| {
        let flaw = Flaw::new(format!("a finding of the kind `{}` has no `actual`", rule.kind));
        flaw.help("use `matches`, which reads its subject")
    })
}
