//! Short names, by which a reader knows a program or a file.

use std::sync::LazyLock;

use regex::Regex;

const INTERPRETERS: [&str; 11] =
    ["sh", "bash", "dash", "zsh", "python", "node", "bun", "deno", "perl", "ruby", "env"];

/// `npm` for `node /usr/bin/npm install`, `pip` for `python3 -m pip list`, and `sh` for `sh -c …`.
pub(super) fn short_name(command: &str) -> &str {
    let mut words = command.split_whitespace();
    let mut name = file_name(words.next().unwrap_or_default());
    while INTERPRETERS.contains(&name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.')) {
        let is_shell = name.ends_with("sh");
        let takes_code = |word: &str| match is_shell {
            true => word.starts_with('-') && !word.starts_with("--") && word.contains('c'),
            false => ["-c", "-e", "-p", "--eval"].contains(&word),
        };
        let is_option = |word: &str| word.starts_with('-') || word.contains('=');
        match words.find(|word| takes_code(word) || !is_option(word)) {
            Some(script) if !takes_code(script) => name = file_name(script),
            _ => break,
        }
    }
    name
}

pub(super) fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// A name without the ids and times that programs put into the names of their files.
pub fn steady(name: &str) -> String {
    static CHANGING: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new("[0-9a-f]*[0-9][0-9a-fT_-]{6,}[0-9a-f]").ok());
    CHANGING.as_ref().map_or(name.into(), |changing| changing.replace_all(name, "*")).into_owned()
}
