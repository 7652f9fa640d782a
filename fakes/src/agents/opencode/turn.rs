//! One turn: the user's message, then an assistant's message for each step.

use std::sync::Arc;

use serde_json::{Value, json};
use tokio::sync::watch;

use super::{Process, payload, tokens};
use crate::agents::instruction::{Cue, Ending, Instruction, Voice};
use crate::agents::role::overlay;
use crate::{ErrorKind, ErrorReply, Finish, RequestView};

pub(super) struct Turn {
    pub(super) process: Arc<Process>,
    pub(super) session: String,
    /// The `info` that each step's message starts from.
    step: Value,
    /// The latest message, with its `info` and `parts`.
    pub(super) message: Value,
    /// The part that deltas go to, and what they have said.
    streaming: Option<(Voice, usize, String)>,
    usage: (u64, u64),
    retries: u32,
}

impl Turn {
    /// Stores and announces the user's message.
    pub(super) fn new(
        process: Arc<Process>,
        session: &str,
        prompt: payload::Prompt,
        directory: Value,
        view: &RequestView,
    ) -> Self {
        let id = (prompt.message_id).unwrap_or_else(|| process.store.new_id("msg"));
        let agent = prompt.agent.as_deref().unwrap_or("build");
        let (provider, model) = match &prompt.model {
            Some(model) => (model.provider.as_str(), model.id.as_str()),
            None => ("openai", "gpt-4.1"),
        };
        let mut turn = Self {
            process,
            session: session.into(),
            step: json!({
                "role": "assistant", "parentID": id, "mode": agent, "agent": agent,
                "providerID": provider, "modelID": model, "path": { "cwd": directory, "root": "/" },
                "cost": 0, "tokens": tokens((0, 0)),
            }),
            message: Value::Null,
            streaming: None,
            usage: (0, 0),
            retries: 0,
        };
        let model = json!({ "providerID": provider, "modelID": model });
        turn.start_message(&json!({ "id": id, "role": "user", "agent": agent, "model": model }));
        for part in view.json().and_then(|it| it["parts"].as_array()).into_iter().flatten() {
            turn.add_part(part.clone());
        }
        turn.save();
        turn.update_session();
        turn
    }

    pub(super) fn now_ms(&self) -> i64 {
        self.process.store.role.now_ms()
    }

    /// A stand-in changes no files.
    fn update_session(&self) {
        let step = &self.step;
        let change = json!({
            "agent": step["agent"],
            "model": { "id": step["modelID"], "providerID": step["providerID"], "variant": "default" },
            "summary": { "additions": 0, "deletions": 0, "files": 0 },
            "time": { "updated": self.now_ms() },
        });
        let info = self.process.with_session(&self.session, |session| {
            session.info = overlay(session.info.take(), &change);
            session.info.clone()
        });
        if let Ok(info) = info {
            self.publish("session.updated", &json!({ "info": info }));
            self.publish("session.diff", &json!({ "diff": [] }));
        }
    }

    pub(super) async fn play(
        &mut self,
        cue: Cue,
        prompt_length: usize,
        mut aborts: watch::Receiver<()>,
    ) {
        self.usage = cue.usage(prompt_length);
        if let Some(model) = cue.reply.model {
            self.step["modelID"] = model.into();
        }
        let mut instructions = cue.instructions.into_iter();
        self.start_step();
        let ending = tokio::select! {
            biased;
            _ = aborts.changed() => Ok(Finish::Cancelled),
            ending = self.perform(&mut instructions) => ending,
        };
        drop(aborts);
        match &ending {
            Ok(Finish::Cancelled) => {
                self.fail(
                    json!({ "name": "MessageAbortedError", "data": { "message": "Aborted" } }),
                );
            }
            Ok(Finish::MaxTokens) => self.finish_step("length"),
            Ok(Finish::Safety | Finish::Refusal) => self.finish_step("content-filter"),
            Ok(Finish::ToolUse) => self.finish_step("tool-calls"),
            Ok(_) => self.finish_step("stop"),
            Err(error) => self.fail(describe_error(error)),
        }
        self.process.announce_idle(&self.session);
        if !matches!(ending, Ok(Finish::Cancelled | Finish::ToolUse)) {
            let _ = self.perform(&mut instructions).await;
            self.close_stream();
        }
    }

    async fn perform(&mut self, instructions: &mut std::vec::IntoIter<Instruction>) -> Ending {
        for instruction in instructions {
            match instruction {
                Instruction::Say(voice, delta) => self.say(voice, &delta),
                Instruction::Pause(length) => self.process.store.role.clock().sleep(length).await,
                Instruction::Notify { method, params } => self.publish(&method, &params),
                Instruction::Retry(error) => self.retry(&error),
                Instruction::Asks(asks) => {
                    self.close_stream();
                    if self.ask_all(asks).await.is_break() {
                        return Ok(Finish::ToolUse);
                    }
                    self.finish_step("tool-calls");
                    self.start_step();
                }
                Instruction::End(ending) => return ending,
            }
            // Lets the event streams keep up.
            tokio::task::yield_now().await;
        }
        Ok(Finish::Stop)
    }

    fn say(&mut self, voice: Voice, delta: &str) {
        if self.streaming.as_ref().is_none_or(|(now, ..)| *now != voice) {
            self.close_stream();
            let kind = if voice == Voice::Text { "text" } else { "reasoning" };
            let part = self
                .add_part(json!({ "type": kind, "text": "", "time": { "start": self.now_ms() } }));
            self.streaming = Some((voice, part, String::new()));
        }
        if let Some((_, part, said)) = &mut self.streaming {
            said.push_str(delta);
            let part = &self.message["parts"][*part];
            let properties = json!({
                "messageID": part["messageID"], "partID": part["id"], "field": "text", "delta": delta,
            });
            self.publish("message.part.delta", &properties);
        }
    }

    fn close_stream(&mut self) {
        if let Some((_, part, said)) = self.streaming.take() {
            let now = self.now_ms();
            self.change_part(part, |part| {
                part["text"] = said.into();
                part["time"]["end"] = now.into();
            });
        }
    }

    fn retry(&mut self, error: &ErrorReply) {
        self.retries += 1;
        let message = error.message_or(error.kind().usual_message());
        let status = json!({ "type": "retry", "attempt": self.retries, "message": message, "next": self.now_ms() });
        self.process.announce(&self.session, status);
        (self.process).announce(&self.session, json!({ "type": "busy" }));
    }

    fn start_step(&mut self) {
        (self.process).announce(&self.session, json!({ "type": "busy" }));
        self.start_message(&self.step.clone());
        self.add_part(json!({ "type": "step-start" }));
    }

    fn finish_step(&mut self, reason: &str) {
        self.close_stream();
        let mut tokens = tokens(self.usage);
        tokens["total"] = (self.usage.0 + self.usage.1).into();
        self.add_part(
            json!({ "type": "step-finish", "reason": reason, "tokens": tokens, "cost": 0 }),
        );
        self.complete_message(json!({ "finish": reason, "tokens": tokens }));
    }

    fn fail(&mut self, error: Value) {
        self.close_stream();
        let parts = self.message["parts"].as_array().into_iter().flatten().enumerate();
        let running = parts.filter(|(_, part)| part["state"]["status"] == "running");
        for part in running.map(|(index, _)| index).collect::<Vec<_>>() {
            self.fail_tool(part, "Tool execution aborted");
        }
        let failure = json!({ "error": error });
        self.publish("session.error", &failure);
        self.complete_message(failure);
    }

    fn start_message(&mut self, info: &Value) {
        let id = self.process.store.new_id("msg");
        let usual =
            json!({ "id": id, "sessionID": self.session, "time": { "created": self.now_ms() } });
        self.message = json!({ "info": overlay(usual, info), "parts": [] });
        self.publish("message.updated", &json!({ "info": self.message["info"] }));
        self.save();
    }

    fn complete_message(&mut self, mut outcome: Value) {
        outcome["time"] = json!({ "completed": self.now_ms() });
        self.message["info"] = overlay(self.message["info"].take(), &outcome);
        self.save();
        self.publish("message.updated", &json!({ "info": self.message["info"] }));
    }

    fn save(&self) {
        // The session may have been deleted.
        let _ = self.process.with_session(&self.session, |session| {
            let mut messages = session.messages.iter_mut().rev();
            match messages.find(|it| it["info"]["id"] == *self.message_id()) {
                Some(saved) => saved.clone_from(&self.message),
                None => session.messages.push(self.message.clone()),
            }
        });
    }

    pub(super) fn message_id(&self) -> &Value {
        &self.message["info"]["id"]
    }

    /// Gives the part's index in the latest message.
    pub(super) fn add_part(&mut self, part: Value) -> usize {
        let id = self.process.store.new_id("prt");
        let ids = json!({ "id": id, "messageID": self.message_id(), "sessionID": self.session });
        let mut index = 0;
        if let Some(parts) = self.message["parts"].as_array_mut() {
            index = parts.len();
            parts.push(overlay(ids, &part));
        }
        self.change_part(index, |_| {});
        index
    }

    pub(super) fn change_part(&mut self, index: usize, change: impl FnOnce(&mut Value)) {
        let now = self.now_ms();
        if let Some(part) = self.message["parts"].get_mut(index) {
            change(part);
            let properties = json!({ "part": part, "time": now });
            self.publish("message.part.updated", &properties);
        }
    }

    fn publish(&self, kind: &str, properties: &Value) {
        let properties = overlay(json!({ "sessionID": self.session }), properties);
        self.process.publish(kind, properties);
    }
}

fn describe_error(error: &ErrorReply) -> Value {
    let kind = error.kind();
    let message = error.message_or(kind.usual_message());
    let status = error.status_or(kind.usual_status());
    let usual = match kind {
        ErrorKind::ContextLength => {
            json!({ "name": "ContextOverflowError", "data": { "message": message } })
        }
        _ => json!({
            "name": "APIError",
            "data": {
                "message": message, "statusCode": status.as_u16(),
                "isRetryable": status.is_server_error() || kind == ErrorKind::RateLimit,
            },
        }),
    };
    error.json.clone().unwrap_or(usual)
}
