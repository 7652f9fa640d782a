//! Permissions and questions: asked on the event stream, answered on routes of their own.

use std::ops::ControlFlow;

use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::Process;
use super::routes::Rejection;
use super::turn::Turn;
use crate::agents::instruction::{Ask, Asked, Ran};
use crate::agents::role::overlay;
use crate::rpc::shape_of;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Topic {
    Permission,
    Question,
}

pub(super) struct Waiting {
    topic: Topic,
    /// Its id in `Process::asks`.
    ask: u64,
    request: Value,
}

impl Process {
    pub(super) fn waiting(&self, topic: Topic) -> Value {
        let asked = self.asked.lock();
        let of_topic = asked.values().filter(|it| it.topic == topic);
        of_topic.map(|it| it.request.clone()).collect()
    }

    pub(super) fn decide(&self, id: &str, answer: Value) -> Result<Value, Rejection> {
        let waiting = self.claim(Topic::Permission, id)?;
        let session = waiting.request["sessionID"].clone();
        let is_rejected = answer["reply"] == "reject";
        let mut decided = vec![(waiting, answer)];
        // One rejection rejects all of the session's permissions.
        if is_rejected {
            let mut asked = self.asked.lock();
            let others = asked.extract_if(.., |_, it| {
                it.topic == Topic::Permission && it.request["sessionID"] == session
            });
            decided.extend(others.map(|(_, it)| (it, json!({ "reply": "reject" }))));
        }
        for (Waiting { ask, request, .. }, answer) in decided {
            let replied = json!({ "sessionID": session, "requestID": request["id"], "reply": answer["reply"] });
            self.publish("permission.replied", replied);
            self.asks.resolve(ask, Ok(answer));
        }
        Ok(true.into())
    }

    pub(super) fn respond(&self, id: &str, answer: Value) -> Result<Value, Rejection> {
        let Waiting { ask, request, .. } = self.claim(Topic::Question, id)?;
        let about = json!({ "sessionID": request["sessionID"], "requestID": id });
        match answer.get("answers") {
            Some(it) => self.publish("question.replied", overlay(about, &json!({ "answers": it }))),
            None => self.publish("question.rejected", about),
        }
        self.asks.resolve(ask, Ok(answer));
        Ok(true.into())
    }

    /// No finding if it fails, since another client or a rejection may have settled it.
    fn claim(&self, topic: Topic, id: &str) -> Result<Waiting, Rejection> {
        let mut asked = self.asked.lock();
        let mut found = asked.extract_if(.., |key, it| key == id && it.topic == topic);
        found.next().map(|(_, waiting)| waiting).ok_or_else(|| {
            let name = match topic {
                Topic::Permission => "Permission",
                Topic::Question => "Question",
            };
            Rejection::not_found(json!({
                "_tag": format!("{name}NotFoundError"), "requestID": id,
                "message": format!("{name} request not found: {id}"),
            }))
        })
    }
}

/// A use of a tool, and what the client is asked about it.
struct Use {
    tool: String,
    input: Value,
    topic: Topic,
    request: Value,
}

impl Use {
    fn of(ask: &Ask) -> Self {
        let permission = |tool: &str, pattern: &str, input: Value, scripted: &Value| {
            let usual = json!({ "permission": tool, "patterns": [pattern], "always": [pattern], "metadata": input });
            Self {
                tool: tool.into(),
                input,
                topic: Topic::Permission,
                request: overlay(usual, scripted),
            }
        };
        match &ask.what {
            Asked::Shell(command) => {
                permission("bash", command, json!({ "command": command }), &Value::Null)
            }
            Asked::Tool { name, args } | Asked::Request { method: name, params: args }
                if name.split('.').next() == Some("question") =>
            {
                let request = overlay(json!({ "questions": [] }), args);
                Self {
                    tool: "question".into(),
                    input: request.clone(),
                    topic: Topic::Question,
                    request,
                }
            }
            Asked::Tool { name, args } => permission(name, "*", args.clone(), &Value::Null),
            Asked::Request { params, .. } => {
                let tool = params["permission"].as_str().unwrap_or("bash");
                permission(tool, "*", overlay(json!({}), &params["metadata"]), params)
            }
        }
    }
}

impl Turn {
    /// Breaks if the client refuses anything, which ends the turn.
    pub(super) async fn ask_all(&mut self, asks: Vec<Ask>) -> ControlFlow<()> {
        let mut answers = FuturesUnordered::new();
        for ask in asks {
            let (part, answer) = self.ask(&ask);
            answers.push(answer.map(move |answer| (part, ask.ran, answer.unwrap_or_default())));
        }
        let mut flow = ControlFlow::Continue(());
        while let Some((part, ran, answer)) = answers.next().await {
            let is_granted = answer["reply"] == "once" || answer["reply"] == "always";
            if is_granted || answer["answers"].is_array() {
                self.complete_tool(part, &answer, &ran);
            } else {
                self.fail_tool(
                    part,
                    "The user rejected permission to use this specific tool call.",
                );
                flow = ControlFlow::Break(());
            }
        }
        flow
    }

    /// Gives the index of the tool's part, and the answer to come.
    fn ask(&mut self, ask: &Ask) -> (usize, impl Future<Output = Option<Value>> + use<>) {
        let Use { tool, input, topic, request } = Use::of(ask);
        let serial = || format!("call_{}", self.process.store.role.serial());
        let call = ask.id.clone().unwrap_or_else(serial);
        let pending = json!({ "status": "pending", "input": {}, "raw": "" });
        let part = self
            .add_part(json!({ "type": "tool", "tool": tool, "callID": call, "state": pending }));
        let now = self.now_ms();
        self.change_part(part, |part| {
            part["state"] =
                json!({ "status": "running", "input": input, "time": { "start": now } });
        });

        let (prefix, kind) = match topic {
            Topic::Permission => ("per", "permission.asked"),
            Topic::Question => ("que", "question.asked"),
        };
        let process = &self.process;
        let id = process.store.new_id(prefix);
        let tool = json!({ "messageID": self.message_id(), "callID": call });
        let request =
            overlay(request, &json!({ "id": id, "sessionID": self.session, "tool": tool }));
        // The route has checked the answer's shape before it gets here.
        let (ask, answer) = process.asks.open(kind, shape_of::<IgnoredAny>(), &ask.expects);
        let waiting = Waiting { topic, ask, request: request.clone() };
        process.asked.lock().insert(id, waiting);
        process.publish(kind, request);
        (part, answer)
    }

    fn complete_tool(&mut self, part: usize, answer: &Value, ran: &Ran) {
        let output = ran.output.as_deref().unwrap_or_default();
        let metadata = match answer.get("answers") {
            Some(answers) => json!({ "answers": answers, "truncated": false }),
            None => json!({ "output": output, "exit": ran.exit, "truncated": false }),
        };
        let now = self.now_ms();
        self.change_part(part, |part| {
            let completed = json!({
                "status": "completed", "output": output, "title": part["tool"],
                "metadata": metadata, "time": { "end": now },
            });
            part["state"] = overlay(part["state"].take(), &completed);
        });
    }

    pub(super) fn fail_tool(&mut self, part: usize, why: &str) {
        let failed = json!({ "status": "error", "error": why, "time": { "end": self.now_ms() } });
        self.change_part(part, |part| part["state"] = overlay(part["state"].take(), &failed));
    }
}
