//! From text to a tree, with the usual causes of a syntax error named.

use std::ops::Range;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::{Flaw, Node, Origin, Span, Table, Value};

/// Far above any real scenario, and low enough that no recursion over a tree can run out of stack.
const DEEPEST: usize = 64;

/// `source` is the position of `text` among the scenario's sources.
pub fn parse(text: &str, source: usize) -> Result<Node, Flaw> {
    let parser = Parser { source };
    let document = DeTable::parse(text).map_err(|error| {
        let bytes = error.span().unwrap_or_default();
        Flaw {
            message: format!("this is not valid TOML: {}", error.message()),
            help: likely_cause(text, bytes.start, error.message()),
            span: Some(parser.span(bytes)),
            is_unknown_key: false,
        }
    })?;
    let start = parser.span(0..0);
    Ok(Node {
        value: Value::Table(parser.table(document.into_inner(), 0)?),
        span: start,
        key: start,
        origin: Origin::Written,
    })
}

struct Parser {
    source: usize,
}

impl Parser {
    fn span(&self, bytes: Range<usize>) -> Span {
        Span { source: self.source, start: bytes.start, end: bytes.end }
    }

    fn table(&self, table: DeTable<'_>, depth: usize) -> Result<Table, Flaw> {
        let entries = table.into_iter().map(|(key, value)| {
            let mut node = self.node(value, depth + 1)?;
            node.key = self.span(key.span());
            Ok((key.into_inner().into_owned(), node))
        });
        entries.collect()
    }

    fn node(&self, value: Spanned<DeValue<'_>>, depth: usize) -> Result<Node, Flaw> {
        let span = self.span(value.span());
        if depth > DEEPEST {
            return Err(Flaw::new(format!("values may nest {DEEPEST} deep at most")).at(span));
        }
        let value = match value.into_inner() {
            DeValue::String(text) => Value::Text(text.into_owned()),
            DeValue::Integer(number) => i64::from_str_radix(number.as_str(), number.radix())
                .map(Value::Integer)
                .map_err(|_| Flaw::new("this number does not fit in 64 bits").at(span))?,
            DeValue::Float(number) => Value::Float(number.as_str().to_owned()),
            DeValue::Boolean(flag) => Value::Boolean(flag),
            DeValue::Datetime(moment) => Value::Text(moment.to_string()),
            DeValue::Array(items) => {
                let items = items.into_iter().map(|item| self.node(item, depth + 1));
                Value::List(items.collect::<Result<_, _>>()?)
            }
            DeValue::Table(table) => Value::Table(self.table(table, depth)?),
        };
        Ok(Node { value, span, key: span, origin: Origin::Written })
    }
}

fn likely_cause(text: &str, offset: usize, message: &str) -> Option<String> {
    let number = text.get(..offset)?.matches('\n').count();
    let line = text.split('\n').nth(number)?;
    let has = |characters: &str| line.chars().any(|c| characters.contains(c));
    let is_invisible =
        |c: &char| !c.is_ascii() && (c.is_whitespace() || "\u{200b}\u{feff}\u{2060}".contains(*c));
    let (key, value) = line.split_once('=').unwrap_or((line, ""));

    let cause = if has("\r") {
        "the lines end in a lone carriage return; save the file with LF or CRLF line ends"
    } else if ["<<<<<<<", "=======", ">>>>>>>"].iter().any(|mark| line.starts_with(mark)) {
        "a merge conflict has not been resolved"
    } else if line.starts_with("```") {
        "remove the Markdown fence that was copied with the example"
    } else if message.contains("escape") {
        "in \"double quotes\" a backslash starts an escape; write regexes in 'single quotes'"
    } else if has("“”„‘’«»") {
        "this line has typographic quotes; TOML needs straight ones, \" or '"
    } else if let Some(invisible) = line.chars().find(is_invisible) {
        let code = u32::from(invisible);
        return Some(format!(
            "this line has the invisible character U+{code:04X}; type a plain space in its place"
        ));
    } else if message.contains("duplicate") && line.trim_start().starts_with("[step]") {
        "each step starts with `[[step]]`, in double brackets"
    } else if message.contains("duplicate") {
        "a key or table may be given once only"
    } else if line.trim_start().starts_with("//") {
        "comments start with `#`"
    } else if key.contains(": ") {
        "scenarios are TOML, not YAML or JSON: write `key = \"value\"`"
    } else if !value.is_empty() && !value.contains(['"', '\'', '[', '{']) {
        "text goes in quotes, and so do durations, sizes and modes: \"5s\", \"0600\""
    } else {
        return None;
    };
    Some(cause.to_owned())
}
