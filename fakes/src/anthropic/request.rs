use crate::model::{Conversation, Fault, Node, Part, Role, Tool, Turn};

/// Who serves the request. The clouds take the model from the path.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Host<'a> {
    Anthropic,
    TokenCounter,
    Vertex { model: &'a str },
    Bedrock { model: &'a str },
}

pub(super) struct Request {
    pub conversation: Conversation,
    pub max_tokens: Option<i64>,
    /// Set when thinking is enabled with a budget.
    pub thinking_budget: Option<i64>,
    /// The `anthropic_version` of the body, which only the clouds have.
    pub version: Option<String>,
    /// The first thing in the request that the newer version of the API has removed.
    pub outdated: Option<String>,
}

pub(super) fn read(body: &Node<'_, '_>, host: Host<'_>) -> Request {
    let model = match host {
        Host::Anthropic | Host::TokenCounter => body.need("model").string(),
        Host::Vertex { model } | Host::Bedrock { model } => model.into(),
    };
    if matches!(host, Host::Bedrock { .. }) {
        for key in ["model", "stream"].into_iter().filter(|key| body.get(key).exists()) {
            body.flag(Fault::UnknownKey(key.into()));
        }
    }
    let max_tokens = match host {
        Host::TokenCounter => None,
        _ => body.need("max_tokens").integer(),
    };
    let messages: Vec<_> = body.need("messages").filled().items().collect();
    let turns = messages.iter().enumerate().map(turn);
    // System messages may stand anywhere, and separate nothing.
    let turns = turns.filter(|turn| turn.role != Role::System).collect();
    let thinking = body.get("thinking");
    let has_budget = thinking.get("type").text() == Some("enabled");
    content(&body.get("system"));
    Request {
        conversation: Conversation {
            model,
            stream: body.get("stream").is_true(),
            turns,
            tools: body.get("tools").items().enumerate().filter_map(tool).collect(),
        },
        max_tokens,
        thinking_budget: has_budget.then(|| thinking.need("budget_tokens").integer()).flatten(),
        version: body.get("anthropic_version").text().map(Into::into),
        outdated: outdated(body, &messages),
    }
}

fn turn((index, message): (usize, &Node<'_, '_>)) -> Turn {
    let role = match message.need("role").one_of(&["user", "assistant", "system"]) {
        "assistant" => Role::Assistant,
        "system" => Role::System,
        _ => Role::User,
    };
    let parts = content(&message.need("content"));
    Turn { index, role, parts }
}

fn content(content: &Node<'_, '_>) -> Vec<Part> {
    match content.if_text() {
        Some("") => Vec::new(),
        Some(text) => vec![Part::Text(text.into())],
        None => content.items().map(|node| block(&node)).collect(),
    }
}

fn block(block: &Node<'_, '_>) -> Part {
    match block.need("type").text().unwrap_or_default() {
        "text" => Part::Text(block.need("text").string()),
        "thinking" => Part::Reasoning {
            text: block.need("thinking").string(),
            signature: Some(block.need("signature").string()),
        },
        "tool_use" => {
            let (id, name) = (block.need("id").string(), block.need("name").string());
            block.need("input").object();
            let signature = None;
            Part::Call { id, name, signature }
        }
        "tool_result" => {
            let id = block.need("tool_use_id").string();
            content(&block.get("content"));
            Part::Result { id }
        }
        _ => Part::Other,
    }
}

/// Built-in tools have a versioned `type` and no schema, and a toolset has no name.
fn tool((index, tool): (usize, Node<'_, '_>)) -> Option<Tool> {
    let (name, schema) = match tool.get("type").text() {
        None | Some("custom") => (tool.need("name"), tool.need("input_schema").object()),
        Some("function") => (tool.need("name"), None),
        Some(_) => (tool.get("name"), None),
    };
    Some(Tool {
        index,
        name: name.text()?.into(),
        schema: schema.cloned().unwrap_or_default(),
        ..Tool::default()
    })
}

fn outdated(body: &Node<'_, '_>, messages: &[Node<'_, '_>]) -> Option<String> {
    let mut parameters = ["temperature", "top_p", "top_k"].into_iter();
    if let Some(parameter) = parameters.find(|key| body.get(key).number().is_some()) {
        return Some(format!("{parameter}: Extra inputs are not permitted"));
    }
    messages.iter().enumerate().find_map(|(at, message)| {
        let role = message.get("role").text()?;
        let mut blocks = message.get("content").value?.as_array()?.iter().enumerate();
        blocks.find_map(|(index, block)| {
            let has_citations = block["citations"].get(0).is_some();
            let what = match (role, block["type"].as_str()?) {
                ("assistant", "document") => "`document` blocks",
                ("user", "text") if has_citations => "citations",
                _ => return None,
            };
            Some(format!(
                "messages.{at}.content.{index}: {what} are not permitted in {role} messages"
            ))
        })
    })
}
