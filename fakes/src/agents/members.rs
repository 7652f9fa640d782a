//! The members that each protocol's messages may have, for `strict`.
//!
//! `members.json` is made from the real programs' schemas by `members.py` among the end-to-end
//! fixtures, and a test fails when they differ. For each protocol and method it has a tree of
//! names. A list stands for its items, and `null` for a value that may hold anything.

use std::sync::LazyLock;

use serde_json::Value;

static KNOWN: LazyLock<Value> =
    LazyLock::new(|| serde_json::from_str(include_str!("members.json")).unwrap_or_default());

const ENVELOPE: [&str; 5] = ["jsonrpc", "id", "method", "params", "trace"];

/// Names the first member of a JSON-RPC request or notification that its protocol lacks.
pub(super) fn unknown_in_message(protocol: &str, message: &Value) -> Option<String> {
    let method = message["method"].as_str()?;
    let mut names = message.as_object()?.keys();
    match names.find(|name| !ENVELOPE.contains(&name.as_str())) {
        Some(name) => Some(describe("", name, ENVELOPE.into_iter())),
        None => unknown(&KNOWN[protocol][method], &message["params"], "params."),
    }
}

/// The same for an HTTP body. A `*` in a known path stands for one segment.
pub(super) fn unknown_in_body(protocol: &str, path: &str, body: &Value) -> Option<String> {
    let fits = |known: &str| {
        let (known, path) = (known.split('/'), path.trim_end_matches('/').split('/'));
        known.clone().count() == path.clone().count()
            && known.zip(path).all(|(known, given)| known == "*" || known == given)
    };
    let (_, tree) = KNOWN[protocol].as_object()?.iter().find(|(known, _)| fits(known))?;
    unknown(tree, body, "")
}

/// The members of a Codex method that only a client with `experimentalApi` may send.
pub(super) fn experimental(method: &str) -> impl Iterator<Item = &'static str> {
    let names = KNOWN["codex-experimental"][method].as_array();
    names.into_iter().flatten().filter_map(Value::as_str)
}

fn unknown(tree: &Value, value: &Value, place: &str) -> Option<String> {
    let known = tree.as_object()?;
    match value {
        Value::Array(items) => items.iter().find_map(|item| unknown(tree, item, place)),
        Value::Object(members) => members.iter().find_map(|(name, member)| match known.get(name) {
            Some(tree) => unknown(tree, member, &format!("{place}{name}.")),
            None => Some(describe(place, name, known.keys().map(String::as_str))),
        }),
        _ => None,
    }
}

fn describe<'a>(place: &str, name: &str, known: impl Iterator<Item = &'a str>) -> String {
    let name = backlot_matchers::excerpt(name, 100);
    let nearest = known.min_by_key(|known| strsim::levenshtein(known, &name));
    let hint = nearest.map(|it| format!("; the nearest is `{it}`")).unwrap_or_default();
    format!("`{place}{name}` is not in the protocol{hint}")
}
