//! One turn: the user's message, then an assistant's message for each step.

use std::sync::Arc;

use futures_util::{StreamExt, stream};
use http::StatusCode;
use serde_json::{Value, json};
use tokio::sync::{Mutex, watch};

use super::routes::Rejection;
use super::{Process, payload, tokens};
use crate::agents::beat::{Beat, Cue, Ending, Voice};
use crate::agents::role::{now_ms, overlay};
use crate::{Answer, ErrorKind, ErrorReply, Finish, Frame, RequestView};

/// The turns of one session, which run one after another.
#[derive(Default)]
pub(super) struct Lane {
    running: Mutex<()>,
    /// Each turn, running or queued, holds a receiver.
    aborts: watch::Sender<()>,
}

impl Process {
    pub(super) fn prompt(
        self: Arc<Self>,
        session: &str,
        view: &RequestView,
        waits: bool,
    ) -> Result<Answer, Rejection> {
        let prompt: payload::Prompt = self.read(view)?;
        if (prompt.message_id.as_ref()).is_some_and(|id| !id.starts_with("msg")) {
            return Err(self.bad_payload(view, "`messageID` must start with \"msg\""));
        }
        let directory = self.with_session(session, |it| it.info["directory"].clone())?;
        self.remember(view)?;
        let no_reply = prompt.no_reply == Some(true);
        let turn = Turn::new(Arc::clone(&self), session, prompt, directory, view);
        if no_reply {
            return Ok(match waits {
                true => Answer::json(StatusCode::OK, &turn.message),
                false => Answer::empty(StatusCode::NO_CONTENT),
            });
        }

        let cue = self.store.role.cue(view);
        let reply = cue.id.clone();
        let task = tokio::spawn(self.queue(turn, cue, view.body().len()));
        let body = stream::once(task)
            .filter_map(async |message| Some(Frame::plain(message.ok()??.to_string())));
        let answer = match waits {
            true => Answer::stream("application/json", body),
            false => Answer::empty(StatusCode::NO_CONTENT),
        };
        Ok(Answer { reply, ..answer })
    }

    /// Gives the turn's last message, unless the server stops first.
    fn queue(
        &self,
        mut turn: Turn,
        cue: Cue,
        prompt_length: usize,
    ) -> impl Future<Output = Option<Value>> + use<> {
        let lane = Arc::clone(self.lanes.lock().entry(turn.session.clone()).or_default());
        let (aborts, stopped) = (lane.aborts.subscribe(), self.stopped());
        turn.usage = cue.usage(prompt_length);
        if let Some(model) = &cue.reply.model {
            turn.step["modelID"] = model.clone().into();
        }
        let play = async move {
            let _running = lane.running.lock().await;
            turn.play(cue.beats, aborts).await;
            turn.message
        };
        async move {
            tokio::select! {
                biased;
                () = stopped => None,
                message = play => Some(message),
            }
        }
    }

    pub(super) fn busy_sessions(&self) -> Value {
        let lanes = self.lanes.lock();
        let busy = lanes
            .iter()
            .filter(|(_, it)| it.aborts.receiver_count() > 0);
        busy.map(|(id, _)| (id, json!({ "type": "busy" })))
            .collect()
    }

    /// Whether there was a turn to interrupt.
    pub(super) fn interrupt(&self, session: &str) -> bool {
        let lanes = self.lanes.lock();
        lanes
            .get(session)
            .is_some_and(|it| it.aborts.send(()).is_ok())
    }

    pub(super) fn abort(&self, session: &str) -> Value {
        if !self.interrupt(session) {
            self.announce_idle(session);
        }
        true.into()
    }

    fn announce(&self, session: &str, status: Value) {
        self.publish(
            "session.status",
            json!({ "sessionID": session, "status": status }),
        );
    }

    fn announce_idle(&self, session: &str) {
        self.announce(session, json!({ "type": "idle" }));
        self.publish("session.idle", json!({ "sessionID": session }));
    }
}

pub(super) struct Turn {
    pub(super) process: Arc<Process>,
    pub(super) session: String,
    /// The `info` that each step's message starts from.
    step: Value,
    /// The latest message, with its `info` and `parts`.
    message: Value,
    /// The part that deltas go to, and what they have said.
    streaming: Option<(Voice, usize, String)>,
    usage: (u64, u64),
    retries: u32,
}

impl Turn {
    /// Stores and announces the user's message.
    fn new(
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
        for part in view
            .json()
            .and_then(|it| it["parts"].as_array())
            .into_iter()
            .flatten()
        {
            turn.add_part(part.clone());
        }
        turn.save();
        turn
    }

    async fn play(&mut self, beats: Vec<Beat>, mut aborts: watch::Receiver<()>) {
        let mut beats = beats.into_iter();
        self.start_step();
        let ending = tokio::select! {
            biased;
            _ = aborts.changed() => Ok(Finish::Cancelled),
            ending = self.perform(&mut beats) => ending,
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
            let _ = self.perform(&mut beats).await;
            self.close_stream();
        }
    }

    async fn perform(&mut self, beats: &mut std::vec::IntoIter<Beat>) -> Ending {
        for beat in beats {
            match beat {
                Beat::Say(voice, delta) => self.say(voice, &delta),
                Beat::Pause(length) => tokio::time::sleep(length).await,
                Beat::Notify { method, params } => self.publish(&method, &params),
                Beat::Retry(error) => self.retry(&error),
                Beat::Asks(asks) => {
                    self.close_stream();
                    if self.ask_all(asks).await.is_break() {
                        return Ok(Finish::ToolUse);
                    }
                    self.finish_step("tool-calls");
                    self.start_step();
                }
                Beat::End(ending) => return ending,
            }
            // Lets the event streams keep up.
            tokio::task::yield_now().await;
        }
        Ok(Finish::Stop)
    }

    fn say(&mut self, voice: Voice, delta: &str) {
        if self
            .streaming
            .as_ref()
            .is_none_or(|(now, ..)| *now != voice)
        {
            self.close_stream();
            let kind = if voice == Voice::Text {
                "text"
            } else {
                "reasoning"
            };
            let part =
                self.add_part(json!({ "type": kind, "text": "", "time": { "start": now_ms() } }));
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
            self.change_part(part, |part| {
                part["text"] = said.into();
                part["time"]["end"] = now_ms().into();
            });
        }
    }

    fn retry(&mut self, error: &ErrorReply) {
        self.retries += 1;
        let message = error.message_or(error.kind().usual_message());
        let status = json!({ "type": "retry", "attempt": self.retries, "message": message, "next": now_ms() });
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
        let parts = self.message["parts"]
            .as_array()
            .into_iter()
            .flatten()
            .enumerate();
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
        let usual = json!({ "id": id, "sessionID": self.session, "time": { "created": now_ms() } });
        self.message = json!({ "info": overlay(usual, info), "parts": [] });
        self.publish("message.updated", &json!({ "info": self.message["info"] }));
        self.save();
    }

    fn complete_message(&mut self, mut outcome: Value) {
        outcome["time"] = json!({ "completed": now_ms() });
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
        if let Some(part) = self.message["parts"].get_mut(index) {
            change(part);
            let properties = json!({ "part": part, "time": now_ms() });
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
