//! The headers in which a stateless request repeats what a proxy needs to route it.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::HeaderName;
use serde_json::Value;

use super::http::REVISION;
use super::{REVISION_KEY, Server};
use crate::RequestView;
use crate::rpc::Refusal;

const HEADER_MISMATCH: i32 = -32020;
const ANNOTATION: &str = "x-mcp-header";

/// An argument that a tool's schema wants in an `Mcp-Param-*` header too.
struct Mirrored<'a> {
    header: String,
    argument: &'a Value,
    is_well_declared: bool,
}

impl Server {
    pub(super) fn check_mirrors(&self, view: &RequestView, message: &Value) -> Result<(), Refusal> {
        if message.get("id").is_none() {
            return Ok(());
        }
        let params = &message["params"];
        let revision = &params["_meta"][REVISION_KEY];
        if revision.is_null() {
            let why = format!("params._meta needs `{REVISION_KEY}`");
            return Err(Refusal::new(Refusal::INVALID_PARAMS, why).breaks("mcp.envelope"));
        }
        let name = match view.method.as_str() {
            "tools/call" | "prompts/get" => Some(("mcp-name", &params["name"])),
            "resources/read" => Some(("mcp-name", &params["uri"])),
            _ => None,
        };
        let mirrors = [(REVISION, revision), ("mcp-method", &message["method"])];
        self.role.check("mcp.headers", || {
            let mut mirrors = mirrors.into_iter().chain(name);
            mirrors.find_map(|(header, member)| mismatch(view, header, member))
        })?;
        self.role.check("mcp.param-headers", || {
            let tool = params["name"].as_str().filter(|_| view.method == "tools/call")?;
            let spec = self.role.spec();
            let schema = spec.mcp.tools.get(tool)?.schema.as_ref()?;
            let mut all = Vec::new();
            collect(schema, &params["arguments"], &mut all);
            let all = is_valid(schema, &all).then_some(all)?;
            all.iter().find_map(|it| mismatch(view, &it.header, it.argument))
        })
    }
}

fn collect<'a>(schema: &Value, arguments: &'a Value, all: &mut Vec<Mirrored<'a>>) {
    for (name, property) in schema["properties"].as_object().into_iter().flatten() {
        if let Some(token) = property[ANNOTATION].as_str() {
            let header = format!("mcp-param-{}", token.to_ascii_lowercase());
            let is_token = !token.is_empty() && HeaderName::try_from(&header).is_ok();
            let is_scalar =
                matches!(property["type"].as_str(), Some("string" | "integer" | "boolean"));
            let is_well_declared = is_token && is_scalar;
            all.push(Mirrored { header, argument: &arguments[name], is_well_declared });
        }
        collect(property, &arguments[name], all);
    }
}

/// Clients send no header for a tool with any wrong annotation, so then none is demanded.
fn is_valid(schema: &Value, all: &[Mirrored]) -> bool {
    let is_unique = |one: &Mirrored| all.iter().filter(|it| it.header == one.header).count() == 1;
    count_annotations(schema) == all.len()
        && all.iter().all(|it| it.is_well_declared && is_unique(it))
}

fn count_annotations(schema: &Value) -> usize {
    match schema {
        Value::Array(items) => items.iter().map(count_annotations).sum(),
        Value::Object(members) => {
            let within: usize = members.values().map(count_annotations).sum();
            within + usize::from(members.contains_key(ANNOTATION))
        }
        _ => 0,
    }
}

fn mismatch(view: &RequestView, header: &str, member: &Value) -> Option<Refusal> {
    let count = view.headers.get_all(header).iter().count();
    let sent = view.header(header).and_then(decode);
    let agrees = match member {
        Value::String(text) => sent.as_ref() == Some(text),
        Value::Bool(flag) => sent == Some(flag.to_string()),
        // 42 and 42.0 are the same number.
        Value::Number(number) => sent.and_then(|it| it.parse().ok()) == number.as_f64(),
        _ => count == 0,
    };
    let flaw = match count {
        2.. => "appears more than once, for",
        _ if agrees => return None,
        0 => "is missing, for",
        _ => "does not match",
    };
    let member = backlot_matchers::excerpt(&member.to_string(), 200);
    let why = format!("{header} header {flaw} the request body's {member}");
    Some(Refusal::new(HEADER_MISMATCH, why))
}

/// Text that a header cannot hold comes as `=?base64?…?=`.
fn decode(header: &str) -> Option<String> {
    match header.strip_prefix("=?base64?").and_then(|it| it.strip_suffix("?=")) {
        Some(encoded) => String::from_utf8(STANDARD.decode(encoded).ok()?).ok(),
        None => Some(header.into()),
    }
}
