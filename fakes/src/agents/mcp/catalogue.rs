//! Resources and prompts: fixed texts, in which `{name}` stands for a value from the request.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use percent_encoding::percent_decode_str;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::kind::Keys;
use super::peer::invalid_params;
use crate::rpc::{Refusal, Request};
use crate::spec::Review;

/// Until 2026-07-28, which has "invalid params" in its place.
const NO_SUCH_RESOURCE: i32 = -32002;
pub(super) const NOT_FOUND: &str = "Resource not found";

/// A resource of an `mcp` fake.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct McpResource {
    /// With `{name}` in place of a segment it is a template, and `text` may use that name too.
    pub uri: String,
    pub text: Option<String>,
    /// Binary content, in place of `text`.
    pub base64: Option<String>,
    /// Default: `text/plain`, or `application/octet-stream`.
    pub mime_type: Option<String>,
    pub description: Option<String>,
}

/// A prompt of an `mcp` fake.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct McpPrompt {
    /// The user's message, in which `{name}` stands for an argument.
    pub text: String,
    /// The names of the arguments that a client must give.
    #[serde(default)]
    pub arguments: Vec<String>,
    /// Those that it may give.
    #[serde(default)]
    pub optional: Vec<String>,
    pub description: Option<String>,
}

type Values<'a> = BTreeMap<&'a str, String>;

impl Keys {
    /// Only what the table has is announced, as a real server does.
    pub(super) fn capabilities(&self) -> Value {
        let mut capabilities = json!({ "tools": { "listChanged": true } });
        if !self.resources.is_empty() {
            capabilities["resources"] = json!({ "subscribe": true, "listChanged": true });
        }
        if !self.prompts.is_empty() {
            capabilities["prompts"] = json!({ "listChanged": true });
        }
        capabilities
    }

    /// `None` if the request is about neither resources nor prompts, or the table has none.
    pub(super) fn look_up(
        &self,
        request: &Request,
        is_stateless: bool,
    ) -> Option<Result<Value, Refusal>> {
        let (family, action) = request.method.split_once('/')?;
        self.capabilities().get(family)?;
        Some(Ok(match (family, action) {
            ("resources", "list") => json!({ "resources": self.list_resources(false) }),
            ("resources", "templates/list") => {
                json!({ "resourceTemplates": self.list_resources(true) })
            }
            ("resources", "read") => return Some(self.read(request.params(), is_stateless)),
            ("resources", "subscribe" | "unsubscribe") if !is_stateless => json!({}),
            ("prompts", "list") => json!({ "prompts": self.list_prompts() }),
            ("prompts", "get") => return Some(self.get_prompt(request.params())),
            _ => return None,
        }))
    }

    fn list_resources(&self, templates: bool) -> Value {
        let wanted = self.resources.iter().filter(|(_, it)| it.is_template() == templates);
        let describe = |(name, resource): (&String, &McpResource)| {
            json!({
                "name": name,
                (if templates { "uriTemplate" } else { "uri" }): resource.uri,
                "description": resource.description.as_ref().unwrap_or(name),
                "mimeType": resource.media_type(),
            })
        };
        wanted.map(describe).collect()
    }

    /// No finding for an unknown one: a client may have its URI from a tool's result.
    fn read(&self, params: &Value, is_stateless: bool) -> Result<Value, Refusal> {
        let uri = params["uri"].as_str();
        let uri = uri.ok_or_else(|| invalid_params("`resources/read` needs `uri`"))?;
        let found = self.resources.values().filter_map(|it| Some((it, it.values_in(uri)?)));
        let Some((resource, values)) = found.min_by_key(|(_, values)| values.len()) else {
            let code = if is_stateless { Refusal::INVALID_PARAMS } else { NO_SUCH_RESOURCE };
            let refusal = Refusal::new(code, NOT_FOUND);
            return Err(refusal.with_data(json!({ "uri": uri })));
        };
        let mut content = json!({ "uri": uri, "mimeType": resource.media_type() });
        match &resource.text {
            Some(text) => content["text"] = fill(text, &values).into(),
            None => content["blob"] = json!(resource.base64),
        }
        Ok(json!({ "contents": [content] }))
    }

    fn list_prompts(&self) -> Value {
        let describe = |(name, prompt): (&String, &McpPrompt)| {
            let argument = |it| json!({ "name": it, "required": prompt.arguments.contains(it) });
            let arguments: Value =
                prompt.arguments.iter().chain(&prompt.optional).map(argument).collect();
            let description = prompt.description.as_ref().unwrap_or(name);
            json!({ "name": name, "description": description, "arguments": arguments })
        };
        self.prompts.iter().map(describe).collect()
    }

    fn get_prompt(&self, params: &Value) -> Result<Value, Refusal> {
        let name = params["name"].as_str();
        let name = name.ok_or_else(|| invalid_params("`prompts/get` needs `name`"))?;
        let refuse = |message: String| invalid_params(message).breaks("mcp.prompt");
        let prompt = self.prompts.get(name);
        let prompt = prompt.ok_or_else(|| refuse(format!("Unknown prompt: {name}")))?;
        let given = Option::<BTreeMap<String, String>>::deserialize(&params["arguments"]);
        let given =
            given.map_err(|_| invalid_params("`arguments` must be an object of strings"))?;
        let given = given.unwrap_or_default();
        if let Some(missing) = prompt.arguments.iter().find(|it| !given.contains_key(*it)) {
            return Err(refuse(format!("Missing required arguments: {missing}")));
        }
        let names = prompt.arguments.iter().chain(&prompt.optional);
        let values = names.map(|it| (it.as_str(), given.get(it).cloned().unwrap_or_default()));
        let content = json!({ "type": "text", "text": fill(&prompt.text, &values.collect()) });
        Ok(json!({
            "description": prompt.description.as_deref().unwrap_or(name),
            "messages": [{ "role": "user", "content": content }],
        }))
    }
}

impl McpResource {
    fn is_template(&self) -> bool {
        self.uri.split('/').any(|segment| variable(segment).is_some())
    }

    fn media_type(&self) -> &str {
        let usual = if self.text.is_some() { "text/plain" } else { "application/octet-stream" };
        self.mime_type.as_deref().unwrap_or(usual)
    }

    /// The values of its variables, if `uri` is this resource's.
    fn values_in(&self, uri: &str) -> Option<Values<'_>> {
        let (mut values, mut given) = (Values::new(), uri.split('/'));
        for own in self.uri.split('/') {
            match (variable(own), given.next()?) {
                (Some(name), value) if !value.is_empty() => {
                    values.insert(name, percent_decode_str(value).decode_utf8_lossy().into());
                }
                (None, segment) if segment == own => {}
                _ => return None,
            }
        }
        given.next().is_none().then_some(values)
    }

    pub(super) fn validate(&self, review: &mut Review) {
        let is_one = self.text.is_some() != self.base64.is_some();
        review.require(is_one, "give either `text` or `base64`");
        let is_wrong = self.base64.as_ref().is_some_and(|it| STANDARD.decode(it).is_err());
        review.refuse("base64", is_wrong, "this is not base64");
        if self.uri.contains("${{") {
            return;
        }
        let message = "write an absolute URI, such as \"file:///notes.txt\"";
        review.refuse("uri", !self.uri.contains(':'), message);
        let is_odd = |segment: &str| segment.contains(['{', '}']) && variable(segment).is_none();
        let message = "a variable is a whole segment, as in \"notes://users/{id}\"";
        review.refuse("uri", self.uri.split('/').any(is_odd), message);
    }
}

fn variable(segment: &str) -> Option<&str> {
    let name = segment.strip_prefix('{')?.strip_suffix('}')?;
    let is_plain = name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
    (is_plain && !name.is_empty()).then_some(name)
}

/// In one pass, so that braces in a value stay as they are.
fn fill(text: &str, values: &Values) -> String {
    let mut pieces = text.split('{');
    let mut filled = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        match piece.split_once('}').and_then(|(name, rest)| Some((values.get(name)?, rest))) {
            Some((value, rest)) => filled.extend([value.as_str(), rest]),
            None => filled.extend(["{", piece]),
        }
    }
    filled
}
