use crate::model::{Conversation, Fault, Node, Tool};
use crate::openai::tools;

const ROLES: [&str; 4] = ["assistant", "system", "developer", "user"];
const INPUT_PARTS: [&str; 2] = ["input_text", "input_image"];
const OUTPUT_PARTS: [&str; 2] = ["output_text", "refusal"];

pub(super) struct Request {
    /// Its turns are empty: Responses has a flat list of items.
    pub conversation: Conversation,
    pub items: Vec<Item>,
    /// The tools that `additional_tools` items declare.
    pub item_tools: Vec<Tool>,
    pub previous: Option<String>,
    /// Part of the history is in a conversation object, which this fake does not keep.
    pub has_hidden_history: bool,
    pub store: bool,
    pub wants_encrypted_reasoning: bool,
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
    Output(String),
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
    let declares = |node: &&Node<'_, '_>| node.get("type").text() == Some("additional_tools");
    let declarations = nodes.iter().filter(declares);
    let store = body.get("store").boolean().unwrap_or(true);
    let mut includes = body.get("include").items();
    body.get("instructions").text();
    body.get("max_output_tokens").integer();
    Request {
        conversation: Conversation {
            model,
            stream: body.get("stream").is_true(),
            turns: Vec::new(),
            tools: declared(&body.get("tools"), None),
        },
        items: nodes.iter().map(item).collect(),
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
            let id = node.need("call_id").string();
            let output = node.need("output");
            if output.if_text().is_none() {
                output.items().for_each(drop);
            }
            ItemKind::Output(id)
        }
        "reasoning" => {
            node.need("summary").items().for_each(drop);
            let encrypted = node.get("encrypted_content").text().map(Into::into);
            ItemKind::Reasoning { encrypted }
        }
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
        _ => Vec::new(),
    };
    list.items().enumerate().flat_map(read).collect()
}
