//! The `${{ … }}` syntax.

use crate::scenario::problem::Flaw;

const OPEN: &str = "${{";
const LITERAL_HELP: &str = "for the text `${{` itself, write `$${{`";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reference<'t> {
    Credential(&'t str),
    /// The last 20 characters, by which Claude Code remembers that a key was approved.
    CredentialEnd(&'t str),
    Var(&'t str),
    /// The name of an axis, then any keys into its value, with dots between.
    Matrix(&'t str),
    Nonce(&'t str),
    RunId,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Part<'t> {
    Literal(&'t str),
    Reference(Reference<'t>),
}

/// `text` as it must be written so that nothing in it is substituted.
pub fn literal(text: &str) -> String {
    text.replace(OPEN, "$${{")
}

pub fn has_references(text: &str) -> bool {
    text.contains(OPEN)
}

pub fn split(mut text: &str) -> Result<Vec<Part<'_>>, Flaw> {
    let mut parts = Vec::new();
    while let Some((before, after)) = text.split_once(OPEN) {
        if let Some(before) = before.strip_suffix('$') {
            parts.extend([Part::Literal(before), Part::Literal(OPEN)]);
            text = after;
            continue;
        }
        let (inside, rest) = after
            .split_once("}}")
            .ok_or_else(|| Flaw::new("`${{` is never closed with `}}`").help(LITERAL_HELP))?;
        parts.extend([Part::Literal(before), Part::Reference(parse(inside.trim())?)]);
        text = rest;
    }
    parts.push(Part::Literal(text));
    parts.retain(|part| *part != Part::Literal(""));
    Ok(parts)
}

fn parse(text: &str) -> Result<Reference<'_>, Flaw> {
    let (scope, name) = text.split_once('.').unwrap_or((text, ""));
    let reference = match (scope, name) {
        ("credential", _) => name
            .strip_suffix(".last20")
            .map_or(Reference::Credential(name), Reference::CredentialEnd),
        ("var", _) => Reference::Var(name),
        ("matrix", _) => Reference::Matrix(name),
        ("nonce", _) => Reference::Nonce(name),
        ("run", "id") => Reference::RunId,
        ("env", _) => {
            return Err(Flaw::new("the caller's variables cannot be substituted")
                .help("name the variable in `sandbox.forward_env`, and read it inside"));
        }
        _ => {
            return Err(Flaw::new(format!("unknown substitution `{text}`")).help(format!(
                "use `credential.NAME`, `var.NAME`, `matrix.NAME`, `nonce.NAME` or `run.id`; {LITERAL_HELP}"
            )));
        }
    };
    if !name.split('.').all(is_name) {
        return Err(Flaw::new(format!("`{text}` is not `{scope}.` and a name")).help(NAME_HELP));
    }
    Ok(reference)
}

pub const NAME_HELP: &str = "a name is letters, digits, `_` and `-`";

pub fn is_name(text: &str) -> bool {
    let allowed = |c: char| c.is_alphanumeric() || c == '_' || c == '-';
    !text.is_empty() && text.chars().all(allowed)
}
