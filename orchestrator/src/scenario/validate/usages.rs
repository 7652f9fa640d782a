//! Each substituted value exists by the time that its place is read.

use std::collections::HashMap;

use super::Review;
use crate::scenario::Plan;
use crate::scenario::load::host_path::is_host_value;
use crate::scenario::problem::Flaw;
use crate::scenario::template::{RuntimeValue, Usage, too_early};

impl Review<'_> {
    pub(super) fn usages(&self, usages: &[Usage]) -> Result<(), Flaw> {
        let credentials = self.credential_names();
        let captures = self.first_captures();
        for usage in usages {
            let path: Vec<_> = usage.path.iter().map(String::as_str).collect();
            let flaw = match &usage.value {
                _ if is_read_before_the_run(&path) => Some(too_early()),
                RuntimeValue::Credential(name) if !credentials.contains(&name.as_str()) => {
                    Some(Flaw::unknown("credential", name, credentials.iter().copied()))
                }
                RuntimeValue::Var(name) => misplaced_var(name, &path, &captures, self.plan),
                _ => None,
            };
            flaw.map_or(Ok(()), |flaw| Err(flaw.at(usage.span)))?;
        }
        Ok(())
    }

    /// For each `var`, the index of the first step that captures it.
    fn first_captures(&self) -> HashMap<&str, usize> {
        let mut first = HashMap::new();
        for step in &self.plan.steps {
            for (name, _) in step.verb.captures().into_iter().flatten() {
                first.entry(name.as_str()).or_insert(step.index);
            }
        }
        first
    }
}

fn is_read_before_the_run(path: &[&str]) -> bool {
    is_host_value(path)
        || matches!(
            path,
            ["description" | "tags" | "timeout" | "requires" | "sandbox" | "clock", ..]
                | ["credential", _, "env" | "prefix" | "format", ..]
                | ["fake", _, "kind" | "credential" | "program"]
                | ["step", _, "name"]
        )
}

fn misplaced_var(
    name: &str,
    path: &[&str],
    captures: &HashMap<&str, usize>,
    plan: &Plan,
) -> Option<Flaw> {
    let Some(&captured) = captures.get(name) else {
        let mut known: Vec<_> = captures.keys().copied().collect();
        known.sort_unstable();
        let flaw = Flaw::unknown("var", name, known);
        return Some(match captures.is_empty() {
            true => flaw.help(format!("give an earlier step `capture = {{ {name} = 'regex' }}`")),
            false => flaw,
        });
    };
    let user = match path {
        ["step", index, ..] => index.parse::<usize>().ok().map(|index| plan.services + index),
        ["service", service, ..] => plan.step(service).map(|step| step.index),
        _ => None,
    };
    match path {
        _ if user.is_some_and(|user| user <= captured) => {
            let captor = match captured.checked_sub(plan.services) {
                Some(index) => format!("step #{}", index + 1),
                None => format!("the service `{}`", plan.steps.get(captured)?.name),
            };
            let flaw = Flaw::new(format!("`var.{name}` is used before it is captured"));
            Some(flaw.help(format!("{captor} captures it, so only later steps have it")))
        }
        ["step" | "service" | "allow" | "known" | "evidence", ..] => None,
        ["fake", _, "replies" | "side" | "routes" | "tools", ..] => None,
        _ => Some(
            Flaw::new(format!("this is set up before any step has captured `var.{name}`"))
                .help("a `var` can be used in later steps, and in the replies and routes of fakes"),
        ),
    }
}
