//! One call of a tool.

use std::sync::Arc;
use std::vec::IntoIter;

use futures_util::future::join_all;
use serde::de::IgnoredAny;
use serde_json::{Map, Value, json};

use super::CAPABILITIES_KEY;
use super::peer::{Peer, RESOURCE_UPDATED, invalid_params};
use crate::agents::instruction::{Ask, Asked, Cue, Instruction};
use crate::agents::role::overlay;
use crate::rpc::{Asks, Dialect, Outbox, Refusal, Request, Service, Shape, shape_of};
use crate::{Answer, ErrorKind, ErrorReply, ReplyId};

/// What is left to play of a reply.
struct Rest {
    reply: Option<ReplyId>,
    instructions: IntoIter<Instruction>,
    text: String,
    structured: Option<Value>,
}

/// A stateless call that was answered with questions, and that the client is to make again.
pub(super) struct Suspended {
    rest: Rest,
    questions: Asks,
    ids: Vec<u64>,
}

impl Peer {
    pub(super) fn call(self: Arc<Self>, request: Request) -> Result<Answer, Refusal> {
        if let Some(state) = request.params()["requestState"].as_str() {
            let rest = self.resume(state, &request.params()["inputResponses"])?;
            return Ok(Outbox::answer(|out| self.play(request, rest, out)));
        }
        let cue = self.cue(&request)?;
        Ok(cue.answer(|cue, out| {
            let rest = Rest {
                reply: cue.id,
                instructions: cue.instructions.into_iter(),
                text: String::new(),
                structured: cue.reply.json.filter(Value::is_object),
            };
            self.play(request, rest, out)
        }))
    }

    fn cue(&self, request: &Request) -> Result<Cue, Refusal> {
        let (role, params) = (&self.server.role, request.params());
        let name = params["name"].as_str();
        let name = name.ok_or_else(|| invalid_params("`tools/call` needs `name`"))?;
        let arguments = match &params["arguments"] {
            Value::Null => &json!({}),
            arguments @ Value::Object(_) => arguments,
            _ => return Err(invalid_params("`arguments` must be an object")),
        };
        let spec = role.spec();
        let unknown = || invalid_params(format!("Unknown tool: {name}")).breaks("mcp.tool");
        let schema = spec.mcp.tools.get(name).ok_or_else(unknown)?.schema.as_ref();
        // A schema that is itself broken is there to be shown to clients, and checks nothing.
        let schema = schema.filter(|_| role.enforces("mcp.arguments"));
        let validator = schema.and_then(|schema| jsonschema::validator_for(schema).ok());
        if let Some(Err(why)) = validator.as_ref().map(|it| it.validate(arguments)) {
            let message = format!("Invalid arguments for tool {name}: {why}");
            role.violation("mcp.arguments", &request.view, &message);
            return Ok(Cue::failure(ErrorReply::new(ErrorKind::InvalidRequest, message)));
        }
        Ok(role.tool_cue(name, &request.view))
    }

    fn resume(&self, state: &str, responses: &Value) -> Result<Rest, Refusal> {
        let suspended = self.server.suspended.lock().remove(state);
        let forgotten = || Refusal::new(Refusal::INVALID_PARAMS, "Invalid or expired requestState");
        let Suspended { rest, questions, ids } = suspended.ok_or_else(forgotten)?;
        for id in ids {
            questions.resolve(id, Ok(responses[id.to_string()].clone()));
        }
        Ok(rest)
    }

    fn play(
        self: Arc<Self>,
        request: Request,
        rest: Rest,
        out: Outbox,
    ) -> impl Future<Output = ()> {
        let cancel = self.cancellation(&request);
        let call = ToolCall { is_stateless: self.is_stateless(&request), peer: self, request, out };
        async move {
            tokio::select! {
                biased;
                // A cancelled request gets no response.
                () = cancel.notified() => {}
                () = call.perform(rest) => {}
            }
        }
    }
}

struct ToolCall {
    peer: Arc<Peer>,
    request: Request,
    is_stateless: bool,
    out: Outbox,
}

impl ToolCall {
    async fn perform(&self, mut rest: Rest) {
        while let Some(instruction) = rest.instructions.next() {
            match instruction {
                Instruction::Say(_, delta) => rest.text.push_str(&delta),
                Instruction::Pause(length) => self.peer.server.role.clock().sleep(length).await,
                Instruction::Notify { method, params } => self.notify(method, params).await,
                Instruction::Asks(asks) if self.is_stateless => {
                    return self.suspend(asks, rest).await;
                }
                Instruction::Asks(asks) => self.ask_all(asks, &rest).await,
                Instruction::End(Ok(_)) => self.succeed(&rest).await,
                Instruction::End(Err(error)) | Instruction::Retry(error) => {
                    return self.fail(&error).await;
                }
            }
        }
    }

    async fn succeed(&self, rest: &Rest) {
        let mut result = text_result(&rest.text, false);
        if let Some(structured) = &rest.structured {
            result["structuredContent"] = structured.clone();
        }
        self.respond(result).await;
    }

    /// A tool's failure is a result, for the model to read. With `json` it is the protocol's.
    async fn fail(&self, error: &ErrorReply) {
        if error.json.is_some() {
            let response = self.request.error(&Peer::word(error));
            return self.out.send_content(response).await;
        }
        let message = error.message_or(error.kind().usual_message());
        self.respond(text_result(message, true)).await;
    }

    async fn respond(&self, mut result: Value) {
        if self.is_stateless {
            result = overlay(json!({ "resultType": "complete" }), &result);
        }
        self.out.send_content(self.request.result(result)).await;
    }

    async fn notify(&self, method: String, mut params: Value) {
        if method == "notifications/progress" {
            let token = &self.request.params()["_meta"]["progressToken"];
            if token.is_null() {
                return;
            }
            params = overlay(json!({ "progressToken": token }), &params);
        }
        if method.ends_with("/list_changed") || method == RESOURCE_UPDATED {
            let is_heard = self.peer.server.changes.send((method.clone(), params.clone())).is_ok();
            let is_http = !self.request.view.path.is_empty();
            if self.is_stateless || (is_heard && is_http) {
                return;
            }
        }
        let notification = Dialect::Standard.notification(&method, params);
        self.out.send_content(notification).await;
    }

    async fn ask_all(&self, asks: Vec<Ask>, rest: &Rest) {
        let mut answers = Vec::new();
        for ask in asks {
            if let Some((method, params, shape)) = self.question(&ask, rest) {
                let (id, answer) = self.peer.asks.open(method, shape, &ask.expects);
                let request = Dialect::Standard.request(id, method, params.clone());
                self.out.send(request).await;
                answers.push(answer);
            }
        }
        join_all(answers).await;
    }

    async fn suspend(&self, asks: Vec<Ask>, rest: Rest) {
        let server = &self.peer.server;
        let questions = server.role.new_asks();
        let (mut ids, mut inputs) = (Vec::new(), Map::new());
        for ask in asks {
            if let Some((method, params, shape)) = self.question(&ask, &rest) {
                let (id, answer) = questions.open(method, shape, &ask.expects);
                // No request is under way that could keep the time.
                tokio::spawn(answer);
                inputs.insert(id.to_string(), json!({ "method": method, "params": params }));
                ids.push(id);
            }
        }
        if let Err(refusal) = server.role.remember(&self.request.view) {
            server.role.report(&self.request.view, &refusal);
            return self.out.send(self.request.error(&refusal)).await;
        }
        let state = format!("state-{}", server.role.serial());
        let result = json!({ "resultType": "input_required", "inputRequests": inputs, "requestState": state });
        let suspended = Suspended { rest, questions, ids };
        server.suspended.lock().insert(state, suspended);
        self.respond(result).await;
    }

    /// `None` if the client lacks the capability, since a real server would then not ask.
    fn question<'a>(&self, ask: &'a Ask, rest: &Rest) -> Option<(&'a str, &'a Value, Shape)> {
        let Asked::Request { method, params } = &ask.what else {
            return None;
        };
        let (capability, member) = match method.as_str() {
            "elicitation/create" => ("elicitation", "action"),
            "sampling/createMessage" => ("sampling", "content"),
            "roots/list" => ("roots", "roots"),
            _ => return Some((method, params, shape_of::<IgnoredAny>())),
        };
        let offered = match self.is_stateless {
            true => self.request.params()["_meta"][CAPABILITIES_KEY].clone(),
            false => self.peer.capabilities.lock().clone().unwrap_or_default(),
        };
        if offered[capability].is_null() {
            let offered = offered.as_object().into_iter().flat_map(Map::keys).cloned();
            (self.peer.server.role).undeclared(rest.reply.as_ref(), capability, offered.collect());
            return None;
        }
        let has_member = move |result: &Value| match result.get(member) {
            Some(_) => Ok(()),
            None => Err(format!("missing field `{member}`")),
        };
        Some((method, params, Box::new(has_member)))
    }
}

fn text_result(text: &str, is_error: bool) -> Value {
    json!({ "content": [{ "type": "text", "text": text }], "isError": is_error })
}
