use std::collections::HashSet;

use crate::model::{Conversation, Fault, Node, Part, Role, Tool, Turn};

pub(super) struct Request {
    pub conversation: Conversation,
    pub has_tool_config: bool,
    pub is_thinking_enabled: bool,
}

pub(super) fn read(body: &Node<'_, '_>, model: &str) -> Request {
    // A managed prompt brings its own messages.
    let messages = match model.contains(":prompt/") {
        true => body.get("messages"),
        false => body.need("messages").filled(),
    };
    let turns = messages.items().enumerate().map(turn);
    let turns = turns.filter(|turn| turn.role != Role::System).collect();
    for block in body.get("system").items() {
        union(&block).get("text").filled().text();
    }
    body.get("inferenceConfig").get("maxTokens").integer();
    let config = body.get("toolConfig");
    let tools = config.exists().then(|| config.need("tools").filled().items());
    let extras = body.get("additionalModelRequestFields").value;
    Request {
        conversation: Conversation {
            model: model.into(),
            // The path decides.
            stream: false,
            turns,
            tools: tools.into_iter().flatten().enumerate().filter_map(tool).collect(),
        },
        has_tool_config: config.exists(),
        is_thinking_enabled: extras.is_some_and(|extras| extras["thinking"]["type"] == "enabled"),
    }
}

/// Flags an object that has not exactly one member.
fn union<'a, 'r, 'v>(node: &'a Node<'r, 'v>) -> &'a Node<'r, 'v> {
    let mut members = node.keys().filter(|key| node.get(key).exists());
    match (members.next(), members.next()) {
        (None, _) => node.flag(Fault::Empty),
        (_, Some(second)) => node.flag(Fault::UnknownKey(second.into())),
        _ => {}
    }
    node
}

fn turn((index, message): (usize, Node<'_, '_>)) -> Turn {
    let role = match message.need("role").one_of(&["user", "assistant", "system"]) {
        "assistant" => Role::Assistant,
        "system" => Role::System,
        _ => Role::User,
    };
    let blocks = message.need("content").filled().items();
    let mut server_calls = HashSet::new();
    let parts = blocks.map(|node| block(union(&node), &mut server_calls)).collect();
    Turn { index, role, parts }
}

/// A tool that the server ran has its call and its result in the one message.
fn block(block: &Node<'_, '_>, server_calls: &mut HashSet<String>) -> Part {
    let (call, result) = (block.get("toolUse"), block.get("toolResult"));
    let reasoning = block.get("reasoningContent").get("reasoningText");
    if call.exists() {
        let (id, name) = (call.need("toolUseId").string(), call.need("name").string());
        call.need("input").object();
        if call.get("type").if_text() == Some("server_tool_use") {
            server_calls.insert(id);
            return Part::Other;
        }
        let signature = None;
        Part::Call { id, name, signature }
    } else if result.exists() {
        let id = result.need("toolUseId").string();
        for content in result.need("content").items() {
            union(&content);
        }
        if server_calls.contains(&id) {
            return Part::Other;
        }
        Part::Result { id }
    } else if reasoning.exists() {
        Part::Reasoning {
            text: reasoning.need("text").string(),
            signature: reasoning.get("signature").text().map(Into::into),
        }
    } else {
        let text = block.get("text").text();
        text.map_or(Part::Other, |text| Part::Text(text.into()))
    }
}

fn tool((index, tool): (usize, Node<'_, '_>)) -> Option<Tool> {
    let spec = Some(union(&tool).get("toolSpec")).filter(Node::exists)?;
    let name = spec.need("name").string();
    spec.get("description").filled().text();
    let schema = spec.need("inputSchema").need("json").object();
    Some(Tool { index, name, schema: schema.cloned().unwrap_or_default(), ..Tool::default() })
}
