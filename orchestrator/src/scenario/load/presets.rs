//! The presets, which are built into the binary.

macro_rules! presets {
    ($($name:literal),*) => {
        &[$(($name, include_str!(concat!("../../../presets/", $name, ".toml")))),*]
    };
}

/// Each name, and its text.
pub const PRESETS: &[(&str, &str)] = presets![
    "chromium",
    "claude",
    "claude-base",
    "claude-subscription",
    "codex",
    "codex-base",
    "codex-subscription",
    "gemini",
    "hermes",
    "hermes-anthropic",
    "hermes-base",
    "hermes-bedrock",
    "hermes-gemini",
    "hermes-vertex",
    "moto",
    "opencode"
];
