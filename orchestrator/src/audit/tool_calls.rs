//! Which of the fake model's tool calls led to something.

use backlot_matchers::excerpt;

use super::Finding;
use crate::journal::fake::{Observation, ReplyList};
use crate::journal::process::runs;
use crate::journal::{Entry, Event, NetworkEvent, ProcessEvent};
use crate::model::FindingKind;

/// How far back a process's command is looked for.
const MOST_SEARCHED: usize = 256;
const LONGEST_SHOWN: usize = 300;

pub(super) struct ToolCalls<'a>(Vec<ToolCall<'a>>);

struct ToolCall<'a> {
    seq: u64,
    /// When the model next replied, by which time the client had sent the result.
    answered: Option<u64>,
    tool: &'a str,
    /// The command of a shell call, or else the arguments.
    input: &'a str,
    is_shell: bool,
}

impl<'a> ToolCalls<'a> {
    pub fn of(journal: &'a [Entry]) -> Self {
        let mut calls: Vec<ToolCall> = Vec::new();
        for Entry { seq, event, .. } in journal {
            let Event::Network(NetworkEvent::Observed { observation, .. }) = event else {
                continue;
            };
            let (tool, input, is_shell) = match observation {
                Observation::ShellIssued { tool, command, .. } => (tool, command, true),
                Observation::ToolCalled { tool, arguments, .. } => (tool, arguments, false),
                Observation::Served { reply } if reply.list == ReplyList::Replies => {
                    let open = calls.iter_mut().rev().take_while(|call| call.answered.is_none());
                    open.for_each(|call| call.answered = Some(*seq));
                    continue;
                }
                _ => continue,
            };
            calls.push(ToolCall { seq: *seq, answered: None, tool, input, is_shell });
        }
        Self(calls)
    }

    /// The latest shell call before `seq` that one of these command lines runs.
    pub fn that_started(&self, seq: u64, lineage: &[String]) -> Option<String> {
        let mut calls = self.latest_first(seq).filter(|call| call.is_shell);
        let call = calls.find(|call| lineage.iter().any(|line| runs(line, call.input)))?;
        Some(call.describe())
    }

    /// The calls that had gone out at `seq`, and that the model had not replied after.
    pub fn under_way(&self, seq: u64) -> Option<String> {
        let is_open = |call: &&ToolCall| call.answered.is_none_or(|answered| answered > seq);
        let open = self.latest_first(seq).take_while(is_open);
        let mut open: Vec<_> = open.map(ToolCall::describe).collect();
        open.reverse();
        (!open.is_empty()).then(|| excerpt(&open.join(", or "), 4 * LONGEST_SHOWN))
    }

    fn latest_first(&self, seq: u64) -> impl Iterator<Item = &ToolCall<'a>> {
        self.0[..self.0.partition_point(|call| call.seq < seq)].iter().rev().take(MOST_SEARCHED)
    }
}

impl ToolCall<'_> {
    fn describe(&self) -> String {
        format!("{}: {}", self.tool, excerpt(self.input, LONGEST_SHOWN))
    }
}

/// For leaked processes and listeners, and for egress. Credentials name their own.
pub(super) fn name_in(findings: &mut [Finding], journal: &[Entry]) {
    let calls = ToolCalls::of(journal);
    for finding in findings {
        let Some(entry) = finding.seq.and_then(|seq| journal.get(seq as usize)) else { continue };
        let call = match &entry.event {
            Event::Process(ProcessEvent::ProcessSurvived(it)) => {
                let lineage = [std::slice::from_ref(&it.command), &it.ancestry].concat();
                calls.that_started(entry.seq, &lineage)
            }
            _ if finding.kind == FindingKind::Egress => calls.under_way(entry.seq),
            _ => None,
        };
        finding.name_tool_call(call);
    }
}
