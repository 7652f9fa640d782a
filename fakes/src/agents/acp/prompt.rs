//! One prompt: chunks, tool calls, requests to the client, and the reason to stop.

use std::sync::Arc;

use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tokio::sync::Notify;

use super::params::{self, Outcome};
use super::{Process, read, update};
use crate::agents::instruction::{Ask, Asked, Ending, Instruction, Ran, Voice};
use crate::agents::role::overlay;
use crate::rpc::{Dialect, Outbox, Refusal, Request, Service, Shape, shape_of};
use crate::{Answer, Finish, ReplyId};

const PERMISSION: &str = "session/request_permission";

impl Process {
    pub(super) fn prompt(self: Arc<Self>, request: Request) -> Result<Answer, Refusal> {
        let params::Prompt { session_id, .. } = read(&request)?;
        self.acp.role.remember(&request.view)?;
        self.with_session(&session_id, |session| {
            let blocks = request.params()["prompt"].as_array().into_iter().flatten();
            let echo = |it| json!({ "sessionUpdate": "user_message_chunk", "content": it });
            session.history.extend(blocks.map(echo));
        })?;
        let cancel = Arc::new(Notify::new());
        (self.open.lock()).insert(session_id.clone(), Arc::downgrade(&cancel));

        let cue = self.acp.role.cue(&request.view);
        Ok(cue.answer(|cue, out| async move {
            let mut instructions = cue.instructions.into_iter();
            let mut prompt =
                Prompt { process: self, session_id, reply: cue.id, out, terminal: Value::Null };
            let ending = tokio::select! {
                biased;
                () = cancel.notified() => None,
                ending = prompt.perform(&mut instructions) => Some(ending),
            };
            let response = match ending.clone().unwrap_or(Ok(Finish::Cancelled)) {
                Ok(finish) => request.result(json!({ "stopReason": stop_reason(finish) })),
                Err(error) => request.error(&Self::word(&error)),
            };
            prompt.out.send(response).await;
            if ending.is_some() {
                let _ = prompt.perform(&mut instructions).await;
            }
        }))
    }
}

struct Prompt {
    process: Arc<Process>,
    session_id: String,
    reply: Option<ReplyId>,
    out: Outbox,
    /// The id of the terminal that the client made last.
    terminal: Value,
}

impl Prompt {
    async fn perform(&mut self, instructions: &mut std::vec::IntoIter<Instruction>) -> Ending {
        for instruction in instructions {
            match instruction {
                Instruction::Say(voice, delta) => self.say(voice, &delta).await,
                Instruction::Pause(length) => self.process.acp.role.clock().sleep(length).await,
                Instruction::Asks(asks) => self.ask_all(asks).await,
                Instruction::Notify { method, params } => {
                    let params = overlay(json!({ "sessionId": self.session_id }), &params);
                    let notification = Dialect::Standard.notification(&method, params);
                    self.out.send(notification).await;
                }
                // The protocol cannot announce a retry, and validation says so.
                Instruction::Retry(error) => return Err(error),
                Instruction::End(ending) => return ending,
            }
        }
        Ok(Finish::Stop)
    }

    async fn say(&self, voice: Voice, delta: &str) {
        let kind = match voice {
            Voice::Text => "agent_message_chunk",
            Voice::Reasoning => "agent_thought_chunk",
        };
        let chunk = json!({ "sessionUpdate": kind, "content": { "type": "text", "text": delta } });
        self.out.send_content(self.record(chunk)).await;
    }

    /// Adds an update to the session's history, and gives its notification.
    fn record(&self, change: Value) -> String {
        let notification = update(&self.session_id, &change);
        // A `restart` may have taken the session away.
        let _ = (self.process).with_session(&self.session_id, |it| it.history.push(change));
        notification
    }

    async fn ask_all(&mut self, asks: Vec<Ask>) {
        let mut answers = FuturesUnordered::new();
        for ask in asks {
            let (method, params) = self.question(&ask);
            if !self.is_offered(&method) {
                continue;
            }
            if method == PERMISSION {
                let announced = json!({ "sessionUpdate": "tool_call" });
                let announced = self.record(overlay(announced, &params["toolCall"]));
                self.out.send(announced).await;
            }
            let shape = shape_for(&method, &params);
            let (id, answer) = self.process.asks.open(&method, shape, &ask.expects);
            let request = Dialect::Standard.request(id, &method, params.clone());
            self.out.send(request).await;
            answers
                .push(answer.map(|result| (method, params, ask.ran, result.unwrap_or_default())));
        }
        while let Some((method, params, ran, result)) = answers.next().await {
            match method.as_str() {
                PERMISSION => self.conclude(&params, &result, &ran).await,
                "terminal/create" => self.terminal = result["terminalId"].clone(),
                _ => {}
            }
        }
    }

    /// The request, complete with what the scenario left out.
    fn question(&self, ask: &Ask) -> (String, Value) {
        let permission = |title: &str, kind, input: &Value| {
            let call = json!({ "title": title, "kind": kind, "rawInput": input });
            (PERMISSION, json!({ "toolCall": call }))
        };
        let (method, scripted) = match &ask.what {
            Asked::Request { method, params } => (method.as_str(), params.clone()),
            Asked::Shell(command) => permission(command, "execute", &json!({ "command": command })),
            Asked::Tool { name, args } => permission(name, "other", args),
        };
        let mut usual = json!({ "sessionId": self.session_id });
        if method == PERMISSION {
            let serial = || format!("call_{}", self.process.acp.role.serial());
            let id = ask.id.clone().unwrap_or_else(serial);
            usual["toolCall"] =
                json!({ "toolCallId": id, "title": "Use a tool", "status": "pending" });
            usual["options"] = json!([
                { "optionId": "allow_once", "kind": "allow_once", "name": "Allow once" },
                { "optionId": "allow_always", "kind": "allow_always", "name": "Always allow" },
                { "optionId": "reject_once", "kind": "reject_once", "name": "Deny" },
            ]);
        } else if method.starts_with("terminal/") && method != "terminal/create" {
            usual["terminalId"] = self.terminal.clone();
        }
        (method.into(), overlay(usual, &scripted))
    }

    /// A real agent never calls what its client did not offer.
    fn is_offered(&self, method: &str) -> bool {
        let capabilities = self.process.capabilities.lock().clone();
        let offered = capabilities.unwrap_or_default().offered();
        let is_optional = method.starts_with("fs/") || method.starts_with("terminal/");
        if !is_optional || offered.iter().any(|prefix| method.starts_with(prefix)) {
            return true;
        }
        (self.process.acp.role).undeclared(self.reply.as_ref(), method, offered);
        false
    }

    async fn conclude(&self, params: &Value, result: &Value, ran: &Ran) {
        let chosen = option(params, &result["outcome"]["optionId"]);
        let kind = chosen.and_then(|option| option["kind"].as_str());
        let is_allowed = kind.is_some_and(|kind| kind.starts_with("allow"));
        let mut concluded = json!({
            "sessionUpdate": "tool_call_update",
            "toolCallId": params["toolCall"]["toolCallId"],
            "status": if is_allowed && ran.exit == 0 { "completed" } else { "failed" },
        });
        if let Some(output) = ran.output.as_ref().filter(|_| is_allowed) {
            let text = json!({ "type": "text", "text": output });
            concluded["content"] = json!([{ "type": "content", "content": text }]);
        }
        self.out.send(self.record(concluded)).await;
    }
}

fn option<'a>(params: &'a Value, id: &Value) -> Option<&'a Value> {
    let mut options = params["options"].as_array()?.iter();
    options.find(|option| option["optionId"] == *id)
}

fn shape_for(method: &str, params: &Value) -> Shape {
    let params = params.clone();
    match method {
        PERMISSION => Box::new(move |result| {
            let answer = params::Permission::deserialize(result).map_err(|e| e.to_string())?;
            match answer.outcome {
                Outcome::Selected { option_id } if option(&params, &json!(option_id)).is_none() => {
                    Err(format!("`{option_id}` is not among the options offered"))
                }
                _ => Ok(()),
            }
        }),
        "fs/read_text_file" => shape_of::<params::FileContent>(),
        "terminal/create" => shape_of::<params::Terminal>(),
        "terminal/output" => shape_of::<params::TerminalOutput>(),
        _ => shape_of::<IgnoredAny>(),
    }
}

fn stop_reason(finish: Finish) -> &'static str {
    match finish {
        Finish::MaxTokens => "max_tokens",
        Finish::MaxTurnRequests => "max_turn_requests",
        Finish::Refusal | Finish::Safety => "refusal",
        Finish::Cancelled => "cancelled",
        _ => "end_turn",
    }
}
