//! Puts values into SQL and JSONPath queries so that they stay text.

use super::{Filling, Piece};

pub fn sql(pieces: &[Piece<'_>]) -> Result<String, String> {
    const BRACKETS: [(&str, &str); 6] =
        [("'", "'"), ("\"", "\""), ("`", "`"), ("[", "]"), ("--", "\n"), ("/*", "*/")];
    render(pieces, &BRACKETS, false, |value, closer| match closer {
        None if value.is_number => Ok(format!("({})", value.text)),
        None => Ok(format!("'{}'", value.text.replace('\'', "''"))),
        Some("\n" | "*/") => Ok(" ".to_owned()),
        Some("]") if value.text.contains(']') => {
            Err("a value that holds `]` cannot stand in `[…]`; use \"double quotes\"".to_owned())
        }
        Some(quote) => Ok(value.text.replace(quote, &quote.repeat(2))),
    })
}

pub fn json_path(pieces: &[Piece<'_>]) -> Result<String, String> {
    let is_word = |text: &str| text.chars().all(|c| c.is_alphanumeric() || c == '_');
    render(pieces, &[("'", "'"), ("\"", "\"")], true, |value, closer| {
        Ok(match closer {
            Some(quote) => escape(&value.text, quote),
            // A name in its place is valid wherever a captured word would be, bar an index.
            None if value.pending => "pending".to_owned(),
            None if value.is_number || is_word(&value.text) => value.text.clone(),
            None => format!("'{}'", escape(&value.text, "'")),
        })
    })
}

fn escape(text: &str, quote: &str) -> String {
    let escaped = text.chars().map(|c| match c {
        c if c == '\\' || quote.contains(c) => format!("\\{c}"),
        c if c.is_control() => format!("\\u{:04x}", u32::from(c)),
        c => c.to_string(),
    });
    escaped.collect()
}

/// Gives `quote` each value with what would close the bracket that it stands in, if any.
fn render(
    pieces: &[Piece<'_>],
    brackets: &[(&str, &'static str)],
    has_escapes: bool,
    quote: impl Fn(&Filling, Option<&str>) -> Result<String, String>,
) -> Result<String, String> {
    let mut query = String::new();
    let mut closer = None;
    for piece in pieces {
        match piece {
            Piece::Literal(text) => {
                closer = follow(text, closer, brackets, has_escapes);
                query.push_str(text);
            }
            Piece::Value(value) => query.push_str(&quote(value, closer)?),
        }
    }
    Ok(query)
}

fn follow(
    mut text: &str,
    mut closer: Option<&'static str>,
    brackets: &[(&str, &'static str)],
    has_escapes: bool,
) -> Option<&'static str> {
    while !text.is_empty() {
        let crossed = match closer {
            Some(end) => text.strip_prefix(end).map(|rest| (rest, None)),
            None => (brackets.iter())
                .find_map(|(start, end)| Some((text.strip_prefix(start)?, Some(*end)))),
        };
        (text, closer) = crossed.unwrap_or_else(|| {
            let mut rest = text.chars();
            if rest.next() == Some('\\') && has_escapes {
                rest.next();
            }
            (rest.as_str(), closer)
        });
    }
    closer
}
