//! A scripted reply, fitted to the request that it answers.

use std::mem::take;
use std::time::Duration;

use backlot_clock::Clock;
use backlot_matchers::excerpt;
use serde_json::{Value, json};

use super::read::read_call;
use super::{Conversation, Core, MOST_TOOLS, Refusal, Tool, shell::shell_call};
use crate::date::unix_seconds;
use crate::{
    ErrorReply, Event, Finish, Observation, Reply, ReplyId, RequestView, Served, ToolCall, deltas,
};

/// How much of a name from a request is kept in an observation.
const NAME_LIMIT: usize = 512;

/// What the model says, in no vendor's format.
pub(crate) struct Completion {
    pub reply: ReplyId,
    fixed_id: Option<String>,
    /// Unique; the ids of the response and its items are made from it.
    pub nonce: String,
    pub model: String,
    pub created: i64,
    /// Times its pauses.
    pub clock: Clock,
    pub blocks: Vec<Block>,
    /// The wait after the last block.
    pub last_pause: Duration,
    /// An error ends a stream in the middle.
    pub end: Result<Finish, ErrorReply>,
    /// The signature that the scenario chose.
    pub fixed_signature: Option<String>,
    pub input_tokens: u64,
    pub output_tokens: u64,
}

pub(crate) struct Block {
    pub content: Content,
    /// The text, the reasoning or the call's arguments, in pieces.
    pub deltas: Vec<Delta>,
}

pub(crate) enum Content {
    Text,
    Reasoning { signature: String },
    Call(IssuedCall),
}

pub(crate) struct Delta {
    /// The wait before it.
    pub pause: Duration,
    pub text: String,
}

pub(crate) struct IssuedCall {
    pub id: String,
    pub name: String,
    pub namespace: Option<String>,
    pub is_custom: bool,
    pub args: Value,
}

impl Block {
    pub fn text(&self) -> String {
        self.deltas.iter().map(|delta| delta.text.as_str()).collect()
    }
}

impl IssuedCall {
    /// The arguments for a vendor that sends a value. Text that is JSON stands for that value.
    pub fn input(&self) -> Value {
        let parsed = self.args.as_str().and_then(|text| serde_json::from_str(text).ok());
        parsed.unwrap_or_else(|| self.args.clone())
    }
}

impl Completion {
    /// The id of the response.
    pub fn id(&self, prefix: &str) -> String {
        let made_up = || format!("{prefix}{}", self.nonce);
        self.fixed_id.clone().unwrap_or_else(made_up)
    }

    pub fn calls(&self) -> impl Iterator<Item = &IssuedCall> {
        self.blocks.iter().filter_map(|block| match &block.content {
            Content::Call(call) => Some(call),
            _ => None,
        })
    }

    pub fn total_tokens(&self) -> u64 {
        self.input_tokens + self.output_tokens
    }

    /// How it finishes when it is not streamed: then an error in the middle is the whole answer.
    pub fn finish(&self) -> Result<Finish, Refusal> {
        let refuse = |error| Refusal::from(error).scripted(self.reply.clone());
        self.end.clone().map_err(refuse)
    }

    /// All of its pauses together.
    pub fn duration(&self) -> Duration {
        let deltas = self.blocks.iter().flat_map(|block| &block.deltas);
        deltas.map(|delta| delta.pause).fold(self.last_pause, Duration::saturating_add)
    }
}

pub(crate) fn estimate_tokens(bytes: usize) -> u64 {
    (bytes as u64).div_ceil(4).max(1)
}

impl Core {
    /// Uses up the reply for this call. The ids of its tool calls start with `call_prefix`.
    pub fn complete(
        &self,
        view: &RequestView,
        conversation: &Conversation,
        call_prefix: &str,
    ) -> Result<Completion, Refusal> {
        // A 400, because no client retries that.
        let unscripted = "backlot: the scenario has no reply for this call.";
        let served = self.script.take(view).ok_or(unscripted)?;
        self.fit(served, view, conversation, call_prefix)
    }

    /// Fits a reply to the request that it answers.
    pub fn fit(
        &self,
        Served { id, reply }: Served,
        view: &RequestView,
        conversation: &Conversation,
        call_prefix: &str,
    ) -> Result<Completion, Refusal> {
        if let Some(error) = reply.error {
            return Err(Refusal::from(error).scripted(id));
        }
        let mut composer = Composer {
            core: self,
            id: &id,
            tools: &conversation.tools,
            call_prefix,
            blocks: Vec::new(),
            pause: Duration::ZERO,
        };
        let end = composer.compose(&reply);
        let (blocks, last_pause) = (composer.blocks, composer.pause);
        let model = reply.model.as_ref().unwrap_or(&conversation.model).clone();
        self.observe(Observation::Model {
            requested: excerpt(&conversation.model, NAME_LIMIT),
            served: excerpt(&model, NAME_LIMIT),
        });
        let usage = reply.usage.unwrap_or_default();
        let said = blocks.iter().map(|block| block.text().len()).sum();
        let names_a_call = reply.tool.is_some() || reply.shell.is_some() || reply.read.is_some();
        Ok(Completion {
            reply: id,
            fixed_id: reply.id.filter(|_| !names_a_call),
            nonce: self.issued.id(),
            model,
            created: unix_seconds(&self.clock),
            clock: self.clock.clone(),
            blocks,
            last_pause,
            end,
            fixed_signature: reply.signature,
            input_tokens: usage.input.map_or(estimate_tokens(view.body().len()), Into::into),
            output_tokens: usage.output.map_or(estimate_tokens(said), Into::into),
        })
    }
}

struct Composer<'a> {
    core: &'a Core,
    id: &'a ReplyId,
    tools: &'a [Tool],
    call_prefix: &'a str,
    blocks: Vec<Block>,
    /// The wait before whatever comes next.
    pause: Duration,
}

impl Composer<'_> {
    fn compose(&mut self, reply: &Reply) -> Result<Finish, ErrorReply> {
        for delta in deltas(reply.reasoning.as_deref().unwrap_or_default()) {
            self.think(delta);
        }
        for delta in deltas(&reply.content().unwrap_or_default()) {
            self.say(delta);
        }
        for call in reply.calls() {
            self.call(call);
        }
        for event in &reply.events {
            self.play(event);
        }
        self.sign(reply.signature.as_deref());

        if let Some(error) = reply.events.iter().find_map(|event| event.error.clone()) {
            return Err(error);
        }
        let is_call = |block: &Block| matches!(block.content, Content::Call(_));
        let natural = if self.blocks.iter().any(is_call) { Finish::ToolUse } else { Finish::Stop };
        let chosen = reply.events.iter().find_map(|event| event.finish);
        Ok(chosen.or(reply.finish).unwrap_or(natural))
    }

    fn play(&mut self, event: &Event) {
        if let Some(pause) = event.pause {
            self.pause = self.pause.saturating_add(pause.0);
        } else if let Some(text) = &event.text {
            self.say(text);
        } else if let Some(text) = &event.reasoning {
            self.think(text);
        } else if event.tool.is_some() || event.shell.is_some() {
            self.call(ToolCall {
                tool: event.tool.clone(),
                args: event.args.clone(),
                shell: event.shell.clone(),
                ..ToolCall::default()
            });
        }
    }

    fn say(&mut self, text: &str) {
        if !matches!(self.current(), Some(Content::Text)) {
            self.open(Content::Text);
        }
        self.append(text);
    }

    fn think(&mut self, text: &str) {
        if !matches!(self.current(), Some(Content::Reasoning { .. })) {
            let signature = String::new();
            self.open(Content::Reasoning { signature });
        }
        self.append(text);
    }

    fn call(&mut self, call: ToolCall) {
        let (tool, args) = match (&call.shell, &call.read) {
            (Some(command), _) => self.through_shell(command),
            (_, Some(path)) => match read_call(self.tools, path) {
                Some((tool, args)) => (tool.clone(), args),
                None => (self.undeclared("read_file"), json!({ "path": path })),
            },
            _ => {
                let tool = self.declared(call.tool.as_deref().unwrap_or_default());
                (tool, call.args.unwrap_or_else(|| json!({})))
            }
        };
        let text = args.as_str().map_or_else(|| args.to_string(), Into::into);
        if call.shell.is_none() {
            let (reply, tool, arguments) = (self.id.clone(), tool.name.clone(), text.clone());
            self.core.observe(Observation::ToolCalled { reply, tool, arguments });
        }
        let made_up = || format!("{}{}", self.call_prefix, self.core.issued.id());
        self.open(Content::Call(IssuedCall {
            id: call.id.unwrap_or_else(made_up),
            name: tool.name,
            namespace: tool.namespace,
            is_custom: tool.is_custom,
            args,
        }));
        // Two fragments, neither of them JSON, as a client must expect.
        let (first, second) = text.split_at(text.floor_char_boundary(text.len() / 2));
        self.append(first);
        self.append(second);
    }

    fn through_shell(&self, command: &str) -> (Tool, Value) {
        let Some((tool, args)) = shell_call(self.tools, command) else {
            return (self.declared("shell"), json!({ "command": command }));
        };
        self.core.observe(Observation::ShellIssued {
            reply: self.id.clone(),
            tool: tool.name.clone(),
            command: command.into(),
        });
        (tool.clone(), args)
    }

    /// The declared tool of this name. One that is not declared is reported, and called anyway.
    fn declared(&self, name: &str) -> Tool {
        let declared = self.tools.iter().find(|tool| tool.name == name);
        declared.cloned().unwrap_or_else(|| self.undeclared(name))
    }

    fn undeclared(&self, name: &str) -> Tool {
        self.core.observe(Observation::UndeclaredTool {
            reply: self.id.clone(),
            tool: name.into(),
            declared: self
                .tools
                .iter()
                .take(MOST_TOOLS)
                .map(|tool| excerpt(&tool.name, NAME_LIMIT))
                .collect(),
        });
        Tool { name: name.into(), ..Tool::default() }
    }

    /// Signs each block of reasoning; the first gets the signature that the scenario chose.
    fn sign(&mut self, mut fixed: Option<&str>) {
        let mut has_reasoned = false;
        for block in &mut self.blocks {
            let text = block.text();
            match &mut block.content {
                Content::Reasoning { signature } => {
                    *signature = self.core.issued.sign(&text, fixed.take());
                    has_reasoned = true;
                }
                Content::Call(call) if has_reasoned => {
                    self.core.issued.note_reasoned_call(&call.id)
                }
                _ => {}
            }
        }
    }

    fn current(&self) -> Option<&Content> {
        self.blocks.last().map(|block| &block.content)
    }

    fn open(&mut self, content: Content) {
        let deltas = Vec::new();
        self.blocks.push(Block { content, deltas });
    }

    fn append(&mut self, text: &str) {
        if let Some(block) = self.blocks.last_mut() {
            let (pause, text) = (take(&mut self.pause), text.into());
            block.deltas.push(Delta { pause, text });
        }
    }
}
