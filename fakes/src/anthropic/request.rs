use std::collections::HashSet;

use crate::model::{Conversation, Fault, MOST_TOOLS, Node, Part, Role, Thread, Tool, Turn};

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
    /// The tools of the thread that it continues, and those that system messages add.
    pub tool_changes: Vec<Tool>,
    /// The calls whose latest result said that they are still running.
    pub running_calls: Vec<String>,
    pub continues_thread: bool,
}

/// A later definition replaces an earlier one of the same name.
pub(super) fn change_tools(tools: &mut Vec<Tool>, changes: Vec<Tool>) {
    for tool in changes.into_iter().take(MOST_TOOLS) {
        tools.retain(|earlier| earlier.name != tool.name);
        tools.push(tool);
    }
}

pub(super) fn read(body: &Node<'_, '_>, host: Host<'_>, thread: Option<&Thread>) -> Request {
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
    // With no new message, a thread resumes a turn that was paused.
    let messages = body.need("messages");
    let messages = if thread.is_some() { messages } else { messages.filled() };
    let messages: Vec<_> = messages.items().collect();
    let mut history = History {
        running: thread.iter().flat_map(|thread| thread.running_calls.clone()).collect(),
        tools: thread.map(|thread| thread.tools.clone()).unwrap_or_default(),
    };
    let turns = messages.iter().enumerate().map(|(index, message)| history.turn(index, message));
    let turns = thread.and_then(Thread::open_turn).into_iter().chain(turns);
    // System messages may stand anywhere, and separate nothing.
    let turns = turns.filter(|turn| turn.role != Role::System).collect();
    let thinking = body.get("thinking");
    let has_budget = thinking.get("type").text() == Some("enabled");
    history.content(&body.get("system"));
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
        tool_changes: history.tools,
        running_calls: history.running.into_iter().take(MOST_TOOLS).collect(),
        continues_thread: thread.is_some(),
    }
}

/// What earlier messages mean for later ones.
struct History {
    running: HashSet<String>,
    tools: Vec<Tool>,
}

impl History {
    fn turn(&mut self, index: usize, message: &Node<'_, '_>) -> Turn {
        let role = match message.need("role").one_of(&["user", "assistant", "system"]) {
            "assistant" => Role::Assistant,
            "system" => Role::System,
            _ => Role::User,
        };
        let is_optional = role == Role::System && message.get("output_config").exists();
        let content = if is_optional { message.get("content") } else { message.need("content") };
        Turn { index, role, parts: self.content(&content) }
    }

    fn content(&mut self, content: &Node<'_, '_>) -> Vec<Part> {
        match content.if_text() {
            Some("") => Vec::new(),
            Some(text) => vec![Part::Text(text.into())],
            None => content.items().map(|node| self.block(&node)).collect(),
        }
    }

    fn block(&mut self, block: &Node<'_, '_>) -> Part {
        match block.need("type").text().unwrap_or_default() {
            "text" => Part::Text(block.need("text").string()),
            "thinking" => Part::Reasoning {
                text: block.need("thinking").string(),
                signature: Some(block.need("signature").string()),
            },
            "tool_use" => {
                let (id, name) = (block.need("id").string(), block.need("name").string());
                block.need("input").object();
                Part::Call { id, name, signature: None }
            }
            "tool_result" => {
                let id = block.need("tool_use_id").string();
                self.content(&block.get("content"));
                let was_running = self.running.remove(&id);
                if block.get("status").if_text() == Some("running") {
                    self.running.insert(id.clone());
                }
                if was_running { Part::Progress } else { Part::Result { id } }
            }
            "tool_addition" => {
                let definition = block.need("tool").get("definition");
                if definition.exists() {
                    self.tools.extend(tool((0, definition)));
                }
                Part::Other
            }
            _ => Part::Other,
        }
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
