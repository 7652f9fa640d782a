use crate::model::{Conversation, Node, Part, Role, Tool, Turn};
use crate::openai::tools;

const ROLES: [&str; 6] = ["system", "assistant", "user", "function", "tool", "developer"];

pub(crate) struct ChatRequest {
    pub conversation: Conversation,
    /// Whether a stream ends with a chunk of token counts.
    pub includes_usage: bool,
    /// How many choices it asks for. All of them are the same.
    pub choices: usize,
    /// If it asks for log probabilities, whether it asks for the likeliest tokens too.
    pub logprobs: Option<bool>,
}

/// At Azure, the `deployment` in the path is the model.
pub(crate) fn read(body: Node<'_, '_>, deployment: Option<&str>) -> ChatRequest {
    let model = deployment.map_or_else(|| body.need("model").string(), Into::into);
    let wants_likeliest = body.get("top_logprobs").integer().is_some_and(|count| count > 0);
    let messages = body.need("messages").filled().items().enumerate();
    let turns = messages.map(|(index, message)| turn(index, &message)).collect();
    let tools = body.get("tools").items().enumerate().filter_map(tool).collect();
    body.get("temperature").number();
    body.get("max_tokens").integer();
    body.get("max_completion_tokens").integer();
    ChatRequest {
        conversation: Conversation { model, stream: body.get("stream").is_true(), turns, tools },
        includes_usage: body.get("stream_options").get("include_usage").is_true(),
        choices: body.get("n").integer().map_or(1, |count| count.clamp(1, 128) as usize),
        logprobs: body.get("logprobs").is_true().then_some(wants_likeliest),
    }
}

fn turn(index: usize, message: &Node<'_, '_>) -> Turn {
    let (role, parts) = match message.need("role").one_of(&ROLES) {
        "assistant" => {
            let calls = message.get("tool_calls").filled().items();
            let calls: Vec<_> = calls.map(|node| call(&node)).collect();
            let mut parts = content(&message.get("content"));
            parts.extend(calls);
            (Role::Assistant, parts)
        }
        "tool" => {
            let id = message.need("tool_call_id").string();
            content(&message.need("content"));
            (Role::Tool, vec![Part::Result { id }])
        }
        "system" | "developer" => (Role::System, content(&message.need("content"))),
        "function" => (Role::User, Vec::new()),
        _ => (Role::User, content(&message.need("content"))),
    };
    Turn { index, role, parts }
}

fn content(content: &Node<'_, '_>) -> Vec<Part> {
    if let Some(text) = content.if_text() {
        return vec![Part::Text(text.into())];
    }
    let part = |part: Node<'_, '_>| match part.need("type").text() {
        Some("text") => Part::Text(part.need("text").string()),
        _ => Part::Other,
    };
    content.items().map(part).collect()
}

fn call(call: &Node<'_, '_>) -> Part {
    let id = call.need("id").string();
    let (holder, input) = match call.need("type").one_of(&["function", "custom"]) {
        "custom" => (call.need("custom"), "input"),
        _ => (call.need("function"), "arguments"),
    };
    let name = holder.need("name").string();
    holder.need(input).text();
    let signature = call.get("extra_content").get("google").get("thought_signature");
    Part::Call { id, name, signature: signature.text().map(Into::into) }
}

/// Compatible vendors have built-in tools of other types.
fn tool((index, tool): (usize, Node<'_, '_>)) -> Option<Tool> {
    match tool.need("type").text()? {
        "function" => Some(tools::read(index, &tool.need("function"), false)),
        "custom" => Some(tools::read(index, &tool.need("custom"), true)),
        _ => None,
    }
}
