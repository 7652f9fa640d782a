use serde_json::Value;

use crate::model::{Conversation, Fault, Node, Part, Role, Tool, Turn};

pub(super) struct Request {
    pub conversation: Conversation,
    /// How many candidates it asks for. All of them are the same.
    pub candidates: usize,
    pub wants_json: bool,
    /// Whether function calling has the mode `NONE`.
    pub forbids_calls: bool,
    pub thinking_budget: Option<i64>,
    pub signed_calls: Vec<SignedCall>,
}

pub(super) struct SignedCall {
    pub name: String,
    pub args: Value,
    pub signature: String,
}

pub(super) fn read(body: &Node<'_, '_>, model: &str) -> Request {
    let contents = body.need("contents").filled().repeated();
    let turns = contents.iter().enumerate().map(turn).collect();
    body.get("systemInstruction").object();
    let config = body.get("generationConfig");
    config.get("temperature").number();
    let conversation = Conversation {
        model: model.into(),
        // The path decides.
        stream: false,
        turns,
        tools: declarations(body).iter().enumerate().map(tool).collect(),
    };
    // Protocol buffers take a number as text too.
    let number = |node: Node<'_, '_>| node.value?.as_i64().or_else(|| node.if_text()?.parse().ok());
    let parts = contents.iter().flat_map(|content| content.get("parts").repeated());
    let mode = body.get("toolConfig").get("functionCallingConfig").get("mode");
    Request {
        conversation,
        forbids_calls: mode.if_text().is_some_and(|mode| mode.eq_ignore_ascii_case("none")),
        candidates: number(config.get("candidateCount")).map_or(1, |it| it.clamp(1, 8) as usize),
        wants_json: config.get("responseMimeType").if_text() == Some("application/json"),
        thinking_budget: number(config.get("thinkingConfig").get("thinkingBudget")),
        signed_calls: parts.filter_map(|part| signed_call(&part)).collect(),
    }
}

fn signed_call(part: &Node<'_, '_>) -> Option<SignedCall> {
    let (signature, call) = (part.get("thoughtSignature").text()?, part.get("functionCall"));
    let args = call.get("args").value.cloned().unwrap_or(Value::Object(Default::default()));
    Some(SignedCall { name: call.get("name").text()?.into(), args, signature: signature.into() })
}

pub(super) fn declarations<'r, 'v>(body: &Node<'r, 'v>) -> Vec<Node<'r, 'v>> {
    let tools = body.get("tools").repeated();
    tools.iter().flat_map(|tool| tool.get("functionDeclarations").repeated()).collect()
}

fn turn((index, content): (usize, &Node<'_, '_>)) -> Turn {
    let role = content.get("role");
    let role = match role.text().unwrap_or_default().to_ascii_lowercase().as_str() {
        "model" => Role::Assistant,
        // Older clients send function responses under roles of their own.
        "" | "user" | "function" | "tool" => Role::User,
        got => {
            let (allowed, got) = (&["user", "model"], got.into());
            role.flag(Fault::Choice { allowed, got });
            Role::User
        }
    };
    let parts = content.need("parts").filled().repeated();
    let parts = parts.iter().map(part).collect();
    Turn { index, role, parts }
}

fn part(part: &Node<'_, '_>) -> Part {
    let signature = part.get("thoughtSignature").text().map(String::from);
    let signature = signature.filter(|signature| !signature.is_empty());
    let (call, response) = (part.get("functionCall"), part.get("functionResponse"));
    if call.exists() {
        call.get("args").object();
        let (id, name) = (call.get("id").string(), call.need("name").string());
        return Part::Call { id, name, signature };
    }
    if response.exists() {
        response.need("name").filled().text();
        response.get("response").object();
        let id = response.get("id").string();
        return Part::Result { id };
    }
    let text = part.get("text").text().map(String::from);
    if signature.is_some() || part.get("thought").is_true() {
        let text = text.unwrap_or_default();
        return Part::Reasoning { text, signature };
    }
    text.map_or(Part::Other, Part::Text)
}

fn tool((index, declaration): (usize, &Node<'_, '_>)) -> Tool {
    let schema = declaration.get("parameters").object();
    let schema = schema.or(declaration.get("parametersJsonSchema").value);
    Tool {
        index,
        name: declaration.need("name").string(),
        schema: schema.cloned().unwrap_or_default(),
        ..Tool::default()
    }
}
