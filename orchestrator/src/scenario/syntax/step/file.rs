//! The path of a `file` check, which is a name or a glob.

use std::path::PathBuf;

use crate::model::{PathGlob, sandbox_path};
use crate::scenario::problem::Flaw;
use crate::scenario::tree::{Node, Origin};

/// The path taken literally, and the glob that it is if it has wildcards.
pub fn name_or_glob(written: &Node) -> Result<(PathBuf, Option<PathGlob>), Flaw> {
    let text = with_home(written)?;
    let (mut name, mut glob, mut has_wildcard) = (String::new(), String::new(), false);
    let mut letters = text.char_indices();
    while let Some((index, letter)) = letters.next() {
        let rest = &text[index + letter.len_utf8()..];
        if letter == '\\' && rest.starts_with(['\\', '*', '?', '[', ']', '{', '}', ',']) {
            let escaped = letters.next().map_or(letter, |(_, escaped)| escaped);
            // Substitution adds backslashes. One that was written may be part of the name.
            if written.origin == Origin::Written {
                name.push(letter);
                has_wildcard = true;
            }
            name.push(escaped);
            glob.extend([letter, escaped]);
            continue;
        }
        let inside = |end| rest.split_once(end).map_or("", |(inside, _)| inside);
        let is_wildcard = match letter {
            '*' | '?' => true,
            '[' => is_class(inside(']')),
            '{' => inside('}').contains(','),
            _ => false,
        };
        let is_open = glob.matches('{').count() - glob.matches("\\{").count()
            > glob.matches('}').count() - glob.matches("\\}").count();
        if matches!(letter, '[' | '{' | '\\') && !is_wildcard || letter == '}' && !is_open {
            glob.push('\\');
        }
        has_wildcard |= is_wildcard;
        name.push(letter);
        glob.push(letter);
    }
    let path = sandbox_path(&name).map_err(|problem| written.flaw(problem))?;
    let glob = has_wildcard.then(|| PathGlob::new(&glob)).transpose();
    Ok((path, glob.map_err(|problem| written.flaw(problem))?))
}

/// Tells `[0-9]`, `[12]` and `[!a]` from the `[id]` and `[post-id]` of a web framework's routes.
fn is_class(inside: &str) -> bool {
    let is_range = |range: &[u8]| matches!(range, [first, b'-', last] if first < last);
    !inside.is_empty()
        && (inside.starts_with(['!', '^'])
            || inside.bytes().all(|byte| byte.is_ascii_digit())
            || inside.as_bytes().chunks(3).all(is_range))
}

/// No shell reads the path, so a variable in it would name a file that never exists.
fn with_home(written: &Node) -> Result<String, Flaw> {
    let text = written.word().unwrap_or_default();
    let Some((variable, rest)) = text.strip_prefix('$').and_then(|rest| rest.split_once('/'))
    else {
        return Ok(text);
    };
    let is_variable = |name: &str| {
        !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_')
    };
    match variable.trim_matches(['{', '}']) {
        "HOME" => Ok(format!("~/{rest}")),
        name if is_variable(name) => Err(written
            .flaw(format!("`${name}` is not expanded in a path"))
            .help("write the path itself; for a name that starts with `$`, put `./` before it")),
        _ => Ok(text),
    }
}
