//! The `mcp` kind of fake.

use std::collections::BTreeMap;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Mcp, REVISIONS};
use crate::agents::Dialect;
use crate::agents::role::Role;
use crate::spec::{Descriptor, NETWORK, PROCESS, Review};
use crate::{FakeSpec, Finish, Reply};

crate::spec::keys! {
    pub struct Keys {
        /// `mcp`: the protocol revisions that it speaks. Default: all.
        pub revisions: Option<Vec<String>>,
        /// `mcp`: its tools, by name.
        pub tools: BTreeMap<String, McpTool>,
    }
}

pub(crate) static KIND: Descriptor = Descriptor {
    keys: &[NETWORK, PROCESS, Keys::NAMES],
    validate,
    speaks_on_stdio: true,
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
    let is_unknown = |revision: &String| !REVISIONS.contains(&revision.as_str());
    let is_wrong = |all: &Vec<String>| all.is_empty() || all.iter().any(is_unknown);
    let message = format!("list one or more of {}", REVISIONS.join(", "));
    review.refuse("revisions", spec.mcp.revisions.as_ref().is_some_and(is_wrong), &message);
}
