//! One turn: items that start, stream and complete.

use std::sync::{Arc, Weak};

use serde_json::{Value, json};

use super::control::Running;
use super::error::{describe_error, describe_retry};
use super::{AppServer, with_nulls};
use crate::agents::instruction::{Cue, Ending, Instruction, Voice};
use crate::agents::role::overlay;
use crate::rpc::Outbox;
use crate::{Finish, ReplyId};

pub(super) struct Turn {
    pub(super) server: Arc<AppServer>,
    pub(super) thread_id: String,
    pub(super) out: Outbox,
    pub(super) reply: Option<ReplyId>,
    running: Arc<Running>,
    started_ms: i64,
    /// The item that deltas go to, and what they have said.
    streaming: Option<(Voice, Value, String)>,
    last_message: Option<Value>,
}

impl Turn {
    pub(super) async fn start(
        server: Arc<AppServer>,
        thread_id: String,
        running: Arc<Running>,
        out: Outbox,
    ) -> Self {
        let started_ms = server.codex.role.now_ms();
        let turn = Self {
            server,
            thread_id,
            out,
            reply: None,
            running,
            started_ms,
            streaming: None,
            last_message: None,
        };
        // This is what a later process finds, should this one die now.
        let cut_short = json!({ "status": "interrupted", "itemsView": "full" });
        let saved = overlay(turn.described(), &cut_short);
        let _ = (turn.server).with_thread(&turn.thread_id, |thread| thread.turns.push(saved));
        turn.active(&[]).await;
        let started = json!({ "turn": turn.described() });
        turn.tell_thread("turn/started", started).await;
        turn
    }

    pub(super) async fn echo(&mut self, input: &Value) {
        let as_stored = |part: &Value| match part["type"] == "text" {
            true => overlay(json!({ "text_elements": [] }), part),
            false => part.clone(),
        };
        let content: Value = input.as_array().into_iter().flatten().map(as_stored).collect();
        let item = json!({ "type": "userMessage", "clientId": null, "content": content });
        let item = self.start_item(item).await;
        self.complete_item(item).await;
    }

    pub(super) async fn play(mut self, cue: Cue, prompt_length: usize) {
        let usage = cue.usage(prompt_length);
        self.reply = cue.id;
        let mut instructions = cue.instructions.into_iter();
        let running = Arc::clone(&self.running);
        let ending = tokio::select! {
            biased;
            () = running.interrupt.notified() => Ok(Finish::Cancelled),
            ending = self.perform(&mut instructions) => ending,
        };
        let goes_on = matches!(ending, Ok(finish) if finish != Finish::Cancelled);
        // The model finished its message before it failed, so only an interruption leaves one open.
        if !matches!(ending, Ok(Finish::Cancelled)) {
            self.close_stream().await;
        }
        if goes_on {
            self.count(usage).await;
        }
        self.end(ending).await;
        if goes_on {
            let _ = self.perform(&mut instructions).await;
        }
    }

    async fn perform(&mut self, instructions: &mut std::vec::IntoIter<Instruction>) -> Ending {
        for instruction in instructions {
            match instruction {
                Instruction::Say(voice, delta) => self.say(voice, delta).await,
                Instruction::Pause(length) => self.server.codex.role.clock().sleep(length).await,
                Instruction::Notify { method, params } => {
                    self.tell_scripted(&method, &params).await
                }
                Instruction::Retry(error) => {
                    self.close_stream().await;
                    self.tell_error(describe_retry(&error), true).await;
                }
                Instruction::Asks(asks) => {
                    self.close_stream().await;
                    if self.ask_all(asks).await.is_break() {
                        return Ok(Finish::Cancelled);
                    }
                }
                Instruction::End(ending) => return ending,
            }
        }
        self.close_stream().await;
        Ok(Finish::Stop)
    }

    async fn say(&mut self, voice: Voice, delta: String) {
        if self.streaming.as_ref().is_none_or(|(now, ..)| *now != voice) {
            self.close_stream().await;
            self.streaming = Some((voice, self.open_stream(voice).await, String::new()));
        }
        let mut params = self.ids();
        if let Some((_, item, said)) = &mut self.streaming {
            said.push_str(&delta);
            params["itemId"] = item["id"].clone();
        }
        params["delta"] = delta.into();
        let method = match voice {
            Voice::Text => "item/agentMessage/delta",
            Voice::Reasoning => {
                params["summaryIndex"] = 0.into();
                "item/reasoning/summaryTextDelta"
            }
        };
        if let Some(notice) = self.server.notice(method, params) {
            self.out.send_content(notice).await;
        }
    }

    async fn open_stream(&self, voice: Voice) -> Value {
        if voice == Voice::Text {
            let item = json!({ "type": "agentMessage", "text": "" });
            let item = with_nulls(item, "moderation phase memoryCitation delivery questions");
            return self.start_item(item).await;
        }
        let item = json!({ "type": "reasoning", "summary": [], "content": [] });
        let item = self.start_item(item).await;
        let part = json!({ "itemId": item["id"], "summaryIndex": 0 });
        self.tell("item/reasoning/summaryPartAdded", part).await;
        item
    }

    async fn close_stream(&mut self) {
        if let Some((voice, mut item, said)) = self.streaming.take() {
            match voice {
                Voice::Text => item["text"] = said.into(),
                Voice::Reasoning => item["summary"] = json!([said]),
            }
            self.complete_item(item).await;
        }
    }

    pub(super) async fn start_item(&self, item: Value) -> Value {
        let (id, now) = (self.server.codex.new_id(), self.now_ms());
        let item = overlay(json!({ "id": id, "startedAtMs": now, "completedAtMs": null }), &item);
        let params = json!({ "item": item, "startedAtMs": now });
        self.tell("item/started", params).await;
        item
    }

    pub(super) async fn complete_item(&mut self, mut item: Value) {
        let now = self.now_ms();
        item["completedAtMs"] = now.into();
        if item["type"] == "agentMessage" {
            self.last_message = Some(item.clone());
        }
        self.amend_saved(|saved| {
            if let Some(items) = saved["items"].as_array_mut() {
                items.push(item.clone());
            }
        });
        let params = json!({ "item": item, "contentTokenCount": null, "completedAtMs": now });
        self.tell("item/completed", params).await;
    }

    async fn count(&self, last: (u64, u64)) {
        let total = self.server.with_thread(&self.thread_id, |thread| {
            thread.usage = (thread.usage.0 + last.0, thread.usage.1 + last.1);
            thread.usage
        });
        let tokens = |(input, output): (u64, u64)| {
            json!({
                "totalTokens": input + output, "inputTokens": input, "outputTokens": output,
                "cachedInputTokens": 0, "cacheWriteInputTokens": 0, "reasoningOutputTokens": 0,
            })
        };
        let (total, last) = (tokens(total.unwrap_or(last)), tokens(last));
        let usage = json!({ "total": total, "last": last, "modelContextWindow": 258_400 });
        let params = json!({ "tokenUsage": usage });
        self.tell("thread/tokenUsage/updated", params).await;
    }

    pub(super) async fn end(&mut self, ending: Ending) {
        let (status, thread_status) = match &ending {
            Ok(Finish::Cancelled) => ("interrupted", "idle"),
            Ok(_) => ("completed", "idle"),
            Err(_) => ("failed", "systemError"),
        };
        let now = self.now_ms();
        let outcome = json!({
            "status": status, "error": ending.as_ref().err().map(describe_error),
            "completedAt": now / 1000, "durationMs": now - self.started_ms,
        });
        self.amend_saved(|saved| *saved = overlay(saved.take(), &outcome));
        if let Some(slot) = self.server.loaded.lock().get_mut(&self.thread_id) {
            *slot = Weak::new();
        }

        let status = json!({ "status": { "type": thread_status } });
        self.tell_thread("thread/status/changed", status).await;
        if let Err(error) = &ending {
            self.tell_error(describe_error(error), false).await;
        }
        let mut turn = overlay(self.described(), &outcome);
        if let Some(message) = self.last_message.as_ref().filter(|_| ending.is_ok()) {
            turn = overlay(turn, &json!({ "items": [message], "itemsView": "summary" }));
        }
        let completed = json!({ "turn": turn });
        self.tell_thread("turn/completed", completed).await;
    }

    fn amend_saved(&self, amend: impl FnOnce(&mut Value)) {
        // A `restart` may have taken the thread away.
        let _ = self.server.with_thread(&self.thread_id, |thread| {
            let mut turns = thread.turns.iter_mut().rev();
            turns.find(|it| it["id"] == *self.running.id).map(amend)
        });
    }

    pub(super) fn now_ms(&self) -> i64 {
        self.server.codex.role.now_ms()
    }

    fn described(&self) -> Value {
        let started = json!({ "startedAt": self.started_ms / 1000 });
        overlay(describe(&self.running.id), &started)
    }

    pub(super) fn ids(&self) -> Value {
        json!({ "threadId": self.thread_id, "turnId": self.running.id })
    }

    pub(super) async fn active(&self, flags: &[&str]) {
        let status = json!({ "status": { "type": "active", "activeFlags": flags } });
        self.tell_thread("thread/status/changed", status).await;
    }

    async fn tell_error(&self, error: Value, will_retry: bool) {
        let params = json!({ "error": error, "willRetry": will_retry });
        self.tell("error", params).await;
    }

    /// Fills in what a scenario cannot know.
    async fn tell_scripted(&self, method: &str, params: &Value) {
        let item = json!({ "id": format!("{}-item", self.running.id) });
        let known = match method {
            "item/started" => json!({ "item": item, "startedAtMs": self.now_ms() }),
            "item/completed" => json!({ "item": item, "completedAtMs": self.now_ms() }),
            _ => json!({}),
        };
        self.tell(method, overlay(known, params)).await;
    }

    pub(super) async fn tell(&self, method: &str, params: Value) {
        let params = overlay(self.ids(), &params);
        self.send(method, params).await;
    }

    pub(super) async fn tell_thread(&self, method: &str, mut params: Value) {
        params["threadId"] = self.thread_id.clone().into();
        self.send(method, params).await;
    }

    async fn send(&self, method: &str, params: Value) {
        if let Some(notice) = self.server.notice(method, params) {
            self.out.send(notice).await;
        }
    }
}

pub(super) fn describe(id: &str) -> Value {
    let turn = json!({
        "id": id, "rootTurnId": id, "status": "inProgress", "items": [], "itemsView": "notLoaded",
    });
    with_nulls(turn, "clientTurnId error startedAt completedAt durationMs")
}
