//! The `mcp` kind of fake.

use std::collections::BTreeMap;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::catalogue::{McpPrompt, McpResource};
use super::{Mcp, REVISIONS};
use crate::agents::role::Role;
use crate::agents::{Dialect, rules};
use crate::spec::{Descriptor, NETWORK, PROCESS, Review};
use crate::{FakeSpec, Finish, Reply};

crate::spec::keys! {
    pub struct Keys {
        /// `mcp`: the protocol revisions that it speaks. Default: all.
        pub revisions: Option<Vec<String>>,
        /// `mcp`: its tools, by name.
        pub tools: BTreeMap<String, McpTool>,
        /// `mcp`: its resources, by name.
        pub resources: BTreeMap<String, McpResource>,
        /// `mcp`: its prompts, by name.
        pub prompts: BTreeMap<String, McpPrompt>,
        /// `mcp`: its only transport over HTTP. Default: both, with `sse` at paths that end in `/sse`.
        pub transport: Option<Transport>,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(rename = "McpTransport")]
pub enum Transport {
    Streamable,
    /// HTTP+SSE, of 2024-11-05.
    Sse,
}

pub(crate) static KIND: Descriptor = Descriptor {
    keys: &[NETWORK, PROCESS, Keys::NAMES],
    validate,
    speaks_on_stdio: true,
    protocol_rules: &[rules::RPC, rules::MCP, rules::STRICT, rules::STRICT_HANDSHAKE],
    program: |name, is_server| (!is_server).then_some(name),
    dialect: Some(Dialect {
        prompt: "POST",
        lacks: &["model", "usage", "reasoning", "tool", "tools", "shell"],
        announces_retries: false,
        requests: None,
        finishes: &[Finish::Stop],
        finish_names: "stop",
    }),
    ..Descriptor::new("mcp", |spec, setup| Ok(Arc::new(Mcp::new(Role::new(spec, setup)))))
};

/// A tool of an `mcp` fake.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct McpTool {
    pub description: Option<String>,
    /// The JSON Schema of its arguments. Default: any object.
    pub schema: Option<Value>,
    pub replies: Vec<Reply>,
}

fn validate(spec: &FakeSpec, review: &mut Review) {
    for (name, tool) in &spec.mcp.tools {
        review.at("tools", |review| {
            review.at(name.as_str(), |review| review.replies("replies", &tool.replies));
        });
    }
    for (name, resource) in &spec.mcp.resources {
        review.at("resources", |review| {
            review.at(name.as_str(), |review| {
                resource.validate(review);
                let mut earlier = spec.mcp.resources.iter().take_while(|(it, _)| *it != name);
                let is_taken = earlier.any(|(_, it)| it.uri == resource.uri);
                review.refuse("uri", is_taken, "another resource has this URI");
            });
        });
    }
    let is_idle = spec.mcp.transport.is_some() && spec.hosts.is_none() && spec.listen.is_none();
    review.refuse("transport", is_idle, "`transport` is about HTTP: add `hosts` or `listen`");
    let is_unknown = |revision: &String| !REVISIONS.contains(&revision.as_str());
    let is_wrong = |all: &Vec<String>| all.is_empty() || all.iter().any(is_unknown);
    let message = format!("list one or more of {}", REVISIONS.join(", "));
    review.refuse("revisions", spec.mcp.revisions.as_ref().is_some_and(is_wrong), &message);
}
