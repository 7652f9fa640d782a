//! Asking for a file through whichever file tool a client declared.

use serde_json::Value;

use super::Tool;
use super::shell::with_required;

/// The names that agents give the tool that reads a file, in lower case.
pub(super) const FILE_TOOLS: [&str; 6] =
    ["read_file", "read", "read_text_file", "view_file", "readfile", "view"];

const PATH_KEYS: [&str; 6] =
    ["file_path", "filePath", "absolute_path", "path", "target_file", "filename"];

/// The file tool among `tools`, and the arguments that make it read `path`.
pub(super) fn read_call<'a>(tools: &'a [Tool], path: &str) -> Option<(&'a Tool, Value)> {
    FILE_TOOLS.into_iter().find_map(|name| {
        let tool = tools.iter().find(|tool| tool.name.eq_ignore_ascii_case(name))?;
        let key = PATH_KEYS.into_iter().find(|key| tool.schema["properties"].get(key).is_some())?;
        Some((tool, with_required(&tool.schema, key, path.into())))
    })
}
