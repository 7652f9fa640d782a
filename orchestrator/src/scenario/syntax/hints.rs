//! Better advice for the mistakes that TOML invites, which serde sees only as a wrong key or type.

use crate::scenario::problem::Flaw;
use crate::scenario::tree::{Node, Span, Value};

const TOP_LEVEL: [&str; 5] = ["description", "tags", "timeout", "evidence", "use"];
const DURATIONS: [&str; 7] =
    ["timeout", "within", "grace", "duration", "pause", "retry_after", "token_lifetime"];

pub fn improve(flaw: Flaw, root: &Node) -> Flaw {
    let Some((path, node)) = flaw.span.and_then(|span| find(root, span)) else {
        return flaw;
    };
    let is_unknown = flaw.is_unknown_key;
    let is_number = matches!(node.value, Value::Integer(_) | Value::Float(_));
    let word = node.word().unwrap_or_default();
    match path[..] {
        ["files", name, extension]
            if is_unknown && node.key.start == root.nearest(&["files", name]).key.end + 1 =>
        {
            flaw.help(format!("a path with a dot goes in quotes: \"{name}.{extension}\""))
        }
        [_, .., key] if is_unknown && TOP_LEVEL.contains(&key) => {
            flaw.help(format!("`{key}` goes at the top of the file, above the first `[heading]`"))
        }
        [.., key] if is_number && !is_unknown && DURATIONS.contains(&key) => {
            flaw.help(format!("a duration has quotes and a unit: \"{word}s\" or \"{word}ms\""))
        }
        _ => flaw,
    }
}

/// The node whose key or value is at `span`, and the keys that lead to it.
fn find(node: &Node, span: Span) -> Option<(Vec<&str>, &Node)> {
    let mut children = node.entries().chain(node.items().iter().map(|item| ("*", item)));
    children.find_map(|(key, child)| {
        let is_here = child.key == span || child.span == span;
        let (mut path, found) = find(child, span).or(is_here.then_some((Vec::new(), child)))?;
        path.insert(0, key);
        Some((path, found))
    })
}
