//! `contract`, `unscripted` and `unused`: what the fakes noticed.

use super::{events, without_repeats};
use crate::audit::Finding;
use crate::audit::Terms;
use crate::journal::fake::{Observation, ReplyId, Unused};
use crate::journal::process::runs;
use crate::journal::{Entry, Event, NetworkEvent, ProcessEvent};
use crate::model::FindingKind;

pub(super) fn findings(terms: &Terms, journal: &[Entry]) -> Vec<Finding> {
    let found = events(journal).filter_map(|(entry, event)| match event {
        NetworkEvent::Observed { fake, observation } => {
            let finding = observed(fake, observation, || later_commands(terms, journal, entry))?;
            Some(finding.shown_by(entry, terms))
        }
        NetworkEvent::UnusedReply { fake, unused } => Some(unused_reply(fake, unused)),
        _ => None,
    });
    without_repeats(found)
}

fn observed<'a>(
    fake: &str,
    observation: &Observation,
    later_commands: impl FnOnce() -> Option<Vec<&'a str>>,
) -> Option<Finding> {
    Some(match observation {
        Observation::Violation { rule, subject, message } => {
            let complaint = message;
            let message = match rule.starts_with("ask.") {
                // These rules are about the client's answer to a request of the fake's.
                true => format!("`{fake}` asked {subject}: {message}"),
                false if rule.starts_with("strict.") => {
                    format!("`{fake}` refused a request that the real one lets pass: {message}")
                }
                false => format!("`{fake}` refused a request, as the real one would: {message}"),
            };
            Finding::new(FindingKind::Contract, subject, message)
                .with_check(rule)
                .with_actual(complaint)
        }
        Observation::Unscripted { subject, message } => {
            let message = format!("`{fake}` had no reply for a call: {message}");
            Finding::new(FindingKind::Unscripted, subject, message).at(["fake", fake])
        }
        Observation::UndeclaredTool { reply, tool, declared } => {
            let message =
                format!("{reply} of `{fake}` calls `{tool}`, which the client did not declare");
            let declared = match declared.is_empty() {
                true => "It declared no tools.".to_owned(),
                false => format!("It declared: {}.", declared.join(", ")),
            };
            let finding = Finding::new(FindingKind::Contract, tool, message).explained([declared]);
            finding.with_check("undeclared-tool").at(keys(fake, reply))
        }
        Observation::ShellIssued { reply, tool, command } => {
            let (verdict, hint) = match later_commands() {
                Some(lines) if lines.iter().any(|line| runs(line, command)) => return None,
                Some(_) => (
                    "never ran",
                    format!("It was sent to the tool `{tool}`. The client may have denied it."),
                ),
                None => {
                    ("may not have run", "With `trace = false`, the journal cannot tell.".into())
                }
            };
            let message = format!("the command in {reply} of `{fake}` {verdict}: {command}");
            let finding = Finding::new(FindingKind::Unused, command, message).explained([hint]);
            finding.with_check("shell").at(keys(fake, reply))
        }
        _ => return None,
    })
}

/// The command lines that started after `entry`, or `None` if the journal cannot tell. One that
/// runs an issued command is in the journal however many others were left out.
fn later_commands<'a>(terms: &Terms, journal: &'a [Entry], entry: &Entry) -> Option<Vec<&'a str>> {
    let later = journal.iter().filter(|later| later.seq > entry.seq);
    let commands = later.filter_map(|later| match &later.event {
        Event::Process(ProcessEvent::ProcessExecuted { command, .. }) => Some(&**command),
        _ => None,
    });
    terms.is_traced.then(|| commands.collect())
}

fn unused_reply(fake: &str, unused: &Unused) -> Finding {
    let Unused { reply, summary, served, expected } = unused;
    let how_often = match served {
        0 => "went unused".to_owned(),
        _ => format!("was served {served} of {expected} times"),
    };
    let message = format!("{reply} of `{fake}` {how_often}: {summary}");
    let finding = Finding::new(FindingKind::Unused, format!("{fake} {reply}"), message);
    finding.with_check("reply").at(keys(fake, reply))
}

fn keys(fake: &str, reply: &ReplyId) -> impl Iterator<Item = String> {
    ["fake".to_owned(), fake.to_owned()].into_iter().chain(reply.path())
}

#[cfg(test)]
mod tests {
    use super::runs;

    #[test]
    fn a_command_is_recognised_however_it_is_quoted_but_not_within_a_word() {
        let wrapped =
            r#"bash -c source env.sh && eval 'echo '"'"'hi there'"'"' > out' < /dev/null"#;
        assert!(runs(wrapped, "echo 'hi there' >out"));
        assert!(!runs(wrapped, "echo 'hi' >out"));
        assert!(!runs("node list-tools.js", "ls"));
    }
}
