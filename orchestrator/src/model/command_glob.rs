//! The glob of a `processes` check, which finds a program however it was started.

use std::fmt;

use super::Glob;

/// The kernel puts one of these ahead of a script's own command line.
const INTERPRETERS: [&str; 10] =
    ["sh", "bash", "dash", "zsh", "python", "node", "bun", "deno", "perl", "ruby"];

#[derive(Clone, Debug)]
pub struct CommandGlob {
    written: Glob,
    /// For a glob such as `/usr/bin/git *`: `git *`, which is what a shell passes.
    without_folder: Option<Glob>,
}

impl CommandGlob {
    pub fn new(written: Glob) -> Self {
        let text = written.as_str();
        let rest = without_folder(text);
        let names_a_program = text.starts_with('/') && rest.starts_with(char::is_alphanumeric);
        let without_folder = Glob::new(rest).ok().filter(|_| names_a_program);
        Self { written, without_folder }
    }

    pub fn is_match(&self, command: &str) -> bool {
        let is_found_on_path = !program(command).contains('/');
        let mut lines = std::iter::once(command).chain(script_line(command));
        lines.any(|line| fits(&self.written, line) || fits(&self.written, without_folder(line)))
            || is_found_on_path && self.without_folder.iter().any(|glob| fits(glob, command))
    }
}

/// A program's name alone stands for that program with any arguments.
fn fits(glob: &Glob, line: &str) -> bool {
    glob.is_match(line) || glob.as_str() == line || glob.as_str() == program(line)
}

fn program(line: &str) -> &str {
    line.split(' ').next().unwrap_or_default()
}

fn without_folder(line: &str) -> &str {
    &line[program(line).rfind('/').map_or(0, |slash| slash + 1)..]
}

/// `./tool run` for `/usr/bin/python3 ./tool run`.
fn script_line(command: &str) -> Option<&str> {
    let (interpreter, rest) = without_folder(command).split_once(' ')?;
    let name = interpreter.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    // A `#!` line may give one option. After `-c`, and `-e` for all but shells, comes code.
    let script = match rest.split_once(' ') {
        Some(("-e", _)) if !name.ends_with("sh") => return None,
        Some((option, script)) if option.starts_with('-') && !option.ends_with('c') => script,
        _ => rest,
    };
    (INTERPRETERS.contains(&name) && !script.starts_with('-')).then_some(script)
}

impl fmt::Display for CommandGlob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.written.fmt(f)
    }
}
