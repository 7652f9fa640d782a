//! A reply as the list of things that an agent does, whichever way the scenario wrote it.

use std::time::Duration;

use serde_json::{Value, json};

use crate::rpc::{Expectation, Outbox};
use crate::{Answer, ErrorReply, Event, Finish, Reply, ReplyId, ToolCall, deltas};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Voice {
    Text,
    Reasoning,
}

pub(super) enum Instruction {
    /// One delta.
    Say(Voice, String),
    /// Sent together. The next instruction waits for every answer.
    Asks(Vec<Ask>),
    Notify {
        method: String,
        params: Value,
    },
    Pause(Duration),
    /// A failure that the agent gets over, since the reply goes on.
    Retry(ErrorReply),
    /// Ends the turn. Any further instructions trail its end.
    End(Ending),
}

pub(super) type Ending = Result<Finish, ErrorReply>;

impl Instruction {
    pub(super) fn asks_mut(&mut self) -> &mut [Ask] {
        match self {
            Self::Asks(asks) => asks,
            _ => &mut [],
        }
    }
}

/// Something that needs the client.
pub(super) struct Ask {
    pub(super) what: Asked,
    pub(super) id: Option<String>,
    pub(super) expects: Expectation,
    pub(super) ran: Ran,
}

/// What a command is said to have done, once the client has allowed it.
#[derive(Clone, Default)]
pub(super) struct Ran {
    pub(super) output: Option<String>,
    pub(super) exit: u8,
}

pub(super) enum Asked {
    Request { method: String, params: Value },
    Shell(String),
    Tool { name: String, args: Value },
}

impl Ask {
    pub(super) fn name(&self) -> &str {
        match &self.what {
            Asked::Request { method: name, .. } | Asked::Tool { name, .. } => name,
            Asked::Shell(_) => "shell",
        }
    }
}

impl From<ToolCall> for Ask {
    fn from(call: ToolCall) -> Self {
        let tool = || Asked::Tool {
            name: call.tool.unwrap_or_default(),
            args: call.args.unwrap_or_else(|| json!({})),
        };
        Self {
            what: call.shell.map_or_else(tool, Asked::Shell),
            id: call.id,
            expects: Expectation::default(),
            ran: Ran::default(),
        }
    }
}

/// A reply that is about to be played.
pub(super) struct Cue {
    /// `None` when the script had run out.
    pub(super) id: Option<ReplyId>,
    pub(super) reply: Reply,
    /// There is exactly one `End` among them.
    pub(super) instructions: Vec<Instruction>,
}

impl Cue {
    pub(super) fn new(id: ReplyId, reply: Reply) -> Self {
        let mut instructions = match reply.events.is_empty() {
            true => shorthand(&reply),
            false => spelled_out(&reply.events),
        };
        if !instructions.iter().any(|instruction| matches!(instruction, Instruction::End(_))) {
            let finish = reply.finish.unwrap_or(Finish::Stop);
            instructions.push(Instruction::End(reply.error.clone().map_or(Ok(finish), Err)));
        }
        let id = Some(id);
        Self { id, reply, instructions }
    }

    pub(super) fn failure(error: ErrorReply) -> Self {
        Self { id: None, reply: Reply::default(), instructions: vec![Instruction::End(Err(error))] }
    }

    /// The answer that `play` makes of this cue, marked with the reply that it uses up.
    pub(super) fn answer<F>(self, play: impl FnOnce(Self, Outbox) -> F) -> Answer
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let reply = self.id.clone();
        let answer = Outbox::answer(|out| play(self, out));
        Answer { reply, ..answer }
    }

    /// Tokens in and out: as scripted, or one for every four bytes.
    pub(super) fn usage(&self, prompt_length: usize) -> (u64, u64) {
        let said = self.instructions.iter().map(|instruction| match instruction {
            Instruction::Say(_, delta) => delta.len(),
            _ => 0,
        });
        let count =
            |given: Option<u32>, length: usize| given.map_or(length.div_ceil(4) as u64, u64::from);
        let usage = self.reply.usage.unwrap_or_default();
        (count(usage.input, prompt_length), count(usage.output, said.sum()))
    }
}

/// An agent runs its own tools, so the text comes last, as its report.
fn shorthand(reply: &Reply) -> Vec<Instruction> {
    let say = |voice, text: Option<String>| -> Vec<Instruction> {
        let deltas = deltas(text.as_deref().unwrap_or_default()).into_iter();
        deltas.map(|delta| Instruction::Say(voice, delta.into())).collect()
    };
    let mut instructions = say(Voice::Reasoning, reply.reasoning.clone());
    let mut calls: Vec<Ask> = reply.calls().into_iter().map(Ask::from).collect();
    // The reply's own `shell` comes before those in `tools`.
    if let Some(first) = calls.first_mut() {
        first.ran = Ran { output: reply.output.clone(), exit: reply.exit.unwrap_or(0) };
    }
    if !calls.is_empty() {
        instructions.push(Instruction::Asks(calls));
    }
    instructions.extend(say(Voice::Text, reply.content()));
    instructions
}

fn spelled_out(events: &[Event]) -> Vec<Instruction> {
    let mut instructions = Vec::new();
    let mut joins_previous = false;
    for (index, event) in events.iter().enumerate() {
        let is_last = index + 1 == events.len();
        match (instruction_of(event.clone(), is_last), instructions.last_mut()) {
            (Instruction::Asks(more), Some(Instruction::Asks(asks))) if joins_previous => {
                asks.extend(more)
            }
            (instruction, _) => instructions.push(instruction),
        }
        joins_previous = event.wait == Some(false);
    }
    instructions
}

/// Validation has seen to it that an event has exactly one verb.
fn instruction_of(event: Event, is_last: bool) -> Instruction {
    let params = event.params.unwrap_or_else(|| json!({}));
    if let Some(delta) = event.text {
        Instruction::Say(Voice::Text, delta)
    } else if let Some(delta) = event.reasoning {
        Instruction::Say(Voice::Reasoning, delta)
    } else if let Some(span) = event.pause {
        Instruction::Pause(span.0)
    } else if let Some(finish) = event.finish {
        Instruction::End(Ok(finish))
    } else if let Some(error) = event.error {
        match is_last {
            true => Instruction::End(Err(error)),
            false => Instruction::Retry(error),
        }
    } else if let Some(method) = event.notify {
        Instruction::Notify { method, params }
    } else if let Some(method) = event.request {
        let expects = Expectation {
            result: event.result,
            error: event.result_error,
            within: event.within.map(|span| span.0),
            ..Expectation::default()
        };
        let (what, id) = (Asked::Request { method, params }, None);
        Instruction::Asks(vec![Ask { what, id, expects, ran: Ran::default() }])
    } else {
        let call = ToolCall {
            tool: event.tool,
            args: event.args,
            shell: event.shell,
            ..ToolCall::default()
        };
        let ran = Ran { output: event.output, exit: event.exit.unwrap_or(0) };
        Instruction::Asks(vec![Ask { ran, ..call.into() }])
    }
}
