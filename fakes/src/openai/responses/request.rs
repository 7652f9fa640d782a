use crate::model::{Conversation, Fault, IssuedCall, Node, Tool};
use crate::openai::tools;

const ROLES: [&str; 4] = ["assistant", "system", "developer", "user"];
const INPUT_PARTS: [&str; 2] = ["input_text", "input_image"];
const OUTPUT_PARTS: [&str; 2] = ["output_text", "refusal"];

pub(super) struct Request {
    /// Its turns are empty: Responses has a flat list of items.
    pub conversation: Conversation,
    pub items: Vec<Item>,
    /// The tools that `additional_tools` and `tool_search_output` items declare.
    pub item_tools: Vec<Tool>,
    pub previous: Option<String>,
    /// Part of the history is in a conversation object, which this fake does not keep.
    pub has_hidden_history: bool,
    pub store: bool,
    pub wants_encrypted_reasoning: bool,
    /// It asks for a summary of the history, and not for an answer.
    pub compacts: bool,
}

impl Request {
    pub fn is_search(&self, call: &IssuedCall) -> bool {
        let tool = self.conversation.tools.iter().find(|tool| tool.name == call.name);
        tool.is_some_and(|tool| tool.is_search)
    }
}

pub(super) struct Item {
    pub id: Option<String>,
    /// Its `type`.
    pub name: String,
    pub kind: ItemKind,
}

pub(super) enum ItemKind {
    /// What the user or the system said.
    Prompt,
    Call(String),
    /// With the id of its call, which may be left out.
    Output(Option<String>),
    /// The tools that the client found for the search with this id.
    SearchOutput(String),
    Compaction(String),
    Reasoning {
        encrypted: Option<String>,
    },
    Reference,
    /// What the model said, or an item of a built-in tool.
    Other,
}

pub(super) fn read(body: Node<'_, '_>) -> Request {
    let previous = body.get("previous_response_id").text().map(Into::into);
    let has_hidden_history = body.get("conversation").exists();
    // A stored prompt brings its own model and input.
    let has_prompt = body.get("prompt").exists();
    let needed_unless = |is_optional, key| {
        if is_optional { body.get(key) } else { body.need(key) }
    };
    let model = needed_unless(has_prompt, "model").string();
    let is_prewarm = body.get("generate").boolean() == Some(false);
    let continues = previous.is_some() || has_hidden_history;
    let input = needed_unless(has_prompt || continues || is_prewarm, "input");
    let nodes: Vec<_> = match input.if_text() {
        Some(_) => Vec::new(),
        None => input.items().collect(),
    };
    let declares = |node: &&Node<'_, '_>| {
        matches!(node.get("type").text(), Some("additional_tools" | "tool_search_output"))
    };
    let declarations = nodes.iter().filter(declares);
    let store = body.get("store").boolean().unwrap_or(true);
    let mut includes = body.get("include").items();
    body.get("instructions").text();
    body.get("max_output_tokens").integer();
    let items: Vec<_> = nodes.iter().map(item).collect();
    Request {
        compacts: items.last().is_some_and(|item| item.name == "compaction_trigger"),
        conversation: Conversation {
            model,
            stream: body.get("stream").is_true(),
            turns: Vec::new(),
            tools: declared(&body.get("tools"), None),
        },
        items,
        item_tools: declarations.flat_map(|node| declared(&node.get("tools"), None)).collect(),
        previous,
        has_hidden_history,
        store,
        wants_encrypted_reasoning: !store
            || includes.any(|what| what.text() == Some("reasoning.encrypted_content")),
    }
}

fn item(node: &Node<'_, '_>) -> Item {
    let id = node.get("id").text().map(String::from);
    let is_bare_id = id.is_some() && !node.get("role").exists();
    let untyped = if is_bare_id { "item_reference" } else { "message" };
    let name = node.get("type").text().unwrap_or(untyped);
    let call = |input| {
        let id = node.need("call_id").string();
        node.need("name").text();
        node.need(input).text();
        ItemKind::Call(id)
    };
    let kind = match name {
        "message" => message(node),
        "function_call" => call("arguments"),
        "custom_tool_call" => call("input"),
        "function_call_output" | "custom_tool_call_output" => {
            let is_optional = name == "function_call_output";
            let id = if is_optional { node.get("call_id") } else { node.need("call_id") };
            let output = node.need("output");
            if output.if_text().is_none() {
                output.items().for_each(drop);
            }
            ItemKind::Output(id.text().map(Into::into))
        }
        "reasoning" => {
            node.need("summary").items().for_each(drop);
            let encrypted = node.get("encrypted_content").text().map(Into::into);
            ItemKind::Reasoning { encrypted }
        }
        "tool_search_output" => ItemKind::SearchOutput(node.get("call_id").string()),
        "compaction" => ItemKind::Compaction(node.need("encrypted_content").string()),
        "item_reference" => ItemKind::Reference,
        _ => ItemKind::Other,
    };
    let name = name.into();
    Item { id, name, kind }
}

fn message(node: &Node<'_, '_>) -> ItemKind {
    let is_assistant = node.need("role").one_of(&ROLES) == "assistant";
    let content = node.need("content");
    let parts = content.if_text().is_none().then(|| content.items());
    for kind in parts.into_iter().flatten().map(|part| part.need("type")) {
        // Only the part types of Chat Completions are refused, so that newer ones pass.
        if let Some(got @ ("text" | "image_url")) = kind.text() {
            let allowed = if is_assistant { &OUTPUT_PARTS } else { &INPUT_PARTS };
            let got = got.into();
            kind.flag(Fault::Choice { allowed, got });
        }
    }
    if is_assistant { ItemKind::Other } else { ItemKind::Prompt }
}

fn declared(list: &Node<'_, '_>, namespace: Option<&str>) -> Vec<Tool> {
    let read = |(index, tool): (usize, Node<'_, '_>)| match tool.need("type").text() {
        Some("namespace") => declared(&tool.get("tools"), tool.need("name").text()),
        Some(kind @ ("function" | "custom")) => vec![Tool {
            namespace: namespace.map(Into::into),
            ..tools::read(index, &tool, kind == "custom")
        }],
        Some("tool_search") if tool.get("execution").if_text() == Some("client") => {
            vec![Tool { index, name: "tool_search".into(), is_search: true, ..Tool::default() }]
        }
        _ => Vec::new(),
    };
    list.items().enumerate().flat_map(read).collect()
}
