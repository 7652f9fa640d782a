//! The server's requests to its client, and the items that they concern.

use std::ops::ControlFlow;

use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::params::{
    Answered, ApprovalPolicy, CommandDecision, Decided, Elicited, FileDecision, Granted, ToolResult,
};
use super::turn::Turn;
use super::with_nulls;
use crate::agents::instruction::{Ask, Asked, Ran};
use crate::agents::role::overlay;
use crate::rpc::{Dialect, Shape, shape_of};

const COMMAND: &str = "item/commandExecution/requestApproval";
const FILE_CHANGE: &str = "item/fileChange/requestApproval";
const TOOL_CALL: &str = "item/tool/call";

/// A request, complete with what the scenario left out.
struct Question {
    method: String,
    params: Value,
    shape: Shape,
    /// What starts before the request and completes after it.
    item: Option<Value>,
}

impl Turn {
    /// Breaks if the client cancels the turn.
    pub(super) async fn ask_all(&mut self, asks: Vec<Ask>) -> ControlFlow<()> {
        let mut answers = FuturesUnordered::new();
        for ask in asks {
            let Some(mut question) = self.question(&ask) else {
                continue;
            };
            let item = match question.item.take() {
                Some(item) => Some(self.start_item(item).await),
                None => None,
            };
            if matches!(ask.what, Asked::Shell(_)) && self.never_asks() {
                self.settle(item, &json!({ "decision": "accept" }), &ask.ran).await;
                continue;
            }
            if question.method.ends_with("requestApproval") {
                self.active(&["waitingOnApproval"]).await;
            }
            let Question { method, params, shape, .. } = question;
            let (id, answer) = self.server.asks.open(&method, shape, &ask.expects);
            self.out.send(Dialect::Bare.request(id, &method, params)).await;
            answers.push(answer.map(move |result| (id, item, ask.ran, result.unwrap_or_default())));
        }
        while let Some((id, item, ran, result)) = answers.next().await {
            let resolved = json!({ "requestId": id });
            self.tell_thread("serverRequest/resolved", resolved).await;
            if answers.is_empty() {
                self.active(&[]).await;
            }
            self.settle(item, &result, &ran).await;
            if result["decision"] == "cancel" {
                return ControlFlow::Break(());
            }
        }
        ControlFlow::Continue(())
    }

    fn never_asks(&self) -> bool {
        let policy = (self.server).with_thread(&self.thread_id, |it| it.approval_policy.clone());
        matches!(policy, Ok(ApprovalPolicy::Never))
    }

    fn question(&self, ask: &Ask) -> Option<Question> {
        let (cwd, tools) = (self.server)
            .with_thread(&self.thread_id, |it| (it.cwd.clone(), it.tools.clone()))
            .ok()?;
        let (method, scripted) = match &ask.what {
            Asked::Request { method, params } => (method.as_str(), params.clone()),
            Asked::Shell(command) => (COMMAND, json!({ "command": command })),
            Asked::Tool { name, args } if tools.contains(name) => {
                (TOOL_CALL, json!({ "tool": name, "arguments": args }))
            }
            Asked::Tool { name, .. } => {
                let role = &self.server.codex.role;
                role.undeclared(self.reply.as_ref(), name, tools);
                return None;
            }
        };
        let serial = || format!("call_{}", self.server.codex.role.serial());
        let id = ask.id.clone().unwrap_or_else(serial);
        let (usual, shape) = usual(method, &id, &cwd, &scripted, self.now_ms());
        let mut params = overlay(overlay(self.ids(), &usual), &scripted);
        Some(Question { method: method.into(), item: item_for(method, &mut params), params, shape })
    }

    async fn settle(&mut self, item: Option<Value>, result: &Value, ran: &Ran) {
        let Some(item) = item else { return };
        let decision = &result["decision"];
        let is_declined = decision.is_null() || decision == "decline" || decision == "cancel";
        let outcome = match item["type"].as_str() {
            Some("dynamicToolCall") => json!({
                "status": if result["success"] == true { "completed" } else { "failed" },
                "success": result["success"], "contentItems": result["contentItems"],
            }),
            _ if is_declined => json!({ "status": "declined" }),
            Some("commandExecution") => {
                if let Some(output) = &ran.output {
                    let delta = json!({ "itemId": item["id"], "delta": output });
                    self.tell("item/commandExecution/outputDelta", delta).await;
                }
                json!({
                    "status": if ran.exit == 0 { "completed" } else { "failed" },
                    "processId": "1", "aggregatedOutput": ran.output, "exitCode": ran.exit,
                    "durationMs": 0,
                })
            }
            _ => json!({ "status": "completed" }),
        };
        self.complete_item(overlay(item, &outcome)).await;
    }
}

/// The parameters that a request has unless the scenario says otherwise, and its answer's shape.
fn usual(method: &str, id: &str, cwd: &str, scripted: &Value, now_ms: i64) -> (Value, Shape) {
    let approval = |own| overlay(json!({ "itemId": id, "startedAtMs": now_ms }), &own);
    match method {
        COMMAND => {
            let command = scripted["command"].as_str().unwrap_or("true");
            let words: Vec<_> = command.split_whitespace().collect();
            let amend =
                json!({ "acceptWithExecpolicyAmendment": { "execpolicy_amendment": words } });
            let params = approval(json!({
                "kind": "command", "environmentId": "local", "reason": null,
                "command": command, "cwd": cwd,
                "commandActions": [{ "type": "unknown", "command": command }],
                "proposedExecpolicyAmendment": words,
                "availableDecisions": ["accept", amend, "cancel"],
            }));
            (params, shape_of::<Decided<CommandDecision>>())
        }
        FILE_CHANGE => (
            approval(json!({ "reason": null, "grantRoot": null, "changes": [] })),
            shape_of::<Decided<FileDecision>>(),
        ),
        "item/permissions/requestApproval" => (
            approval(json!({ "cwd": cwd, "reason": null, "permissions": {} })),
            shape_of::<Granted>(),
        ),
        "item/tool/requestUserInput" => {
            (json!({ "itemId": id, "isBlocking": true, "questions": [] }), shape_of::<Answered>())
        }
        "mcpServer/elicitation/request" => (
            json!({
                "serverName": "server", "mode": "form", "message": "",
                "requestedSchema": { "type": "object", "properties": {} },
            }),
            shape_of::<Elicited>(),
        ),
        TOOL_CALL => {
            (json!({ "callId": id, "tool": "tool", "arguments": {} }), shape_of::<ToolResult>())
        }
        _ => (json!({}), shape_of::<IgnoredAny>()),
    }
}

/// Takes `changes` out of the parameters: only the item tells a client of them.
fn item_for(method: &str, params: &mut Value) -> Option<Value> {
    let item = match method {
        COMMAND => with_nulls(
            json!({
                "type": "commandExecution", "id": params["itemId"], "source": "agent",
                "command": params["command"], "cwd": params["cwd"],
                "commandActions": params["commandActions"],
            }),
            "pluginId scriptPath processId aggregatedOutput exitCode durationMs",
        ),
        FILE_CHANGE => {
            let changes = params.as_object_mut()?.shift_remove("changes");
            json!({ "type": "fileChange", "id": params["itemId"], "changes": changes })
        }
        TOOL_CALL => json!({
            "type": "dynamicToolCall", "id": params["callId"],
            "tool": params["tool"], "arguments": params["arguments"],
        }),
        _ => return None,
    };
    Some(overlay(item, &json!({ "status": "inProgress" })))
}
