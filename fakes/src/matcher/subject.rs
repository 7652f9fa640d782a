//! The text that a matcher looks at.

use std::borrow::Cow;
use std::cell::OnceCell;

use serde_json::Value;

/// Text, which has a second reading if it is JSON: the one with its escapes undone. Without it,
/// `lacks = "é"` would hold for a client that writes `\u00e9`.
pub(super) struct Subject<'a> {
    text: Cow<'a, str>,
    json: Option<&'a Value>,
    unescaped: OnceCell<Option<String>>,
}

impl<'a> Subject<'a> {
    pub(super) fn new(text: Cow<'a, str>, json: Option<&'a Value>) -> Self {
        let unescaped = OnceCell::new();
        Self { text, json, unescaped }
    }

    pub(super) fn text(text: &'a str) -> Self {
        Self::new(text.into(), None)
    }

    /// A string may hold JSON of its own, as the arguments of a tool call do.
    pub(super) fn value(value: &'a Value) -> Self {
        match value {
            Value::String(text) => Self::text(text),
            _ => Self::new(value.to_string().into(), Some(value)),
        }
    }

    pub(super) fn as_str(&self) -> &str {
        &self.text
    }

    pub(super) fn json(&self) -> Result<Cow<'a, Value>, serde_json::Error> {
        match self.json {
            Some(json) => Ok(Cow::Borrowed(json)),
            None => serde_json::from_str(&self.text).map(Cow::Owned),
        }
    }

    pub(super) fn equals(&self, whole: &str) -> bool {
        matches!(self.text.strip_prefix(whole), Some("" | "\n" | "\r\n"))
    }

    pub(super) fn any(&self, holds: impl Fn(&str) -> bool) -> bool {
        self.readings().any(holds)
    }

    pub(super) fn most(&self, count: impl Fn(&str) -> usize) -> usize {
        self.readings().map(count).max().unwrap_or_default()
    }

    fn readings(&self) -> impl Iterator<Item = &str> {
        let has_escapes = || self.json.is_some() && self.text.contains('\\');
        let unescaped = self.unescaped.get_or_init(|| has_escapes().then(|| unescape(&self.text)));
        std::iter::once(self.as_str()).chain(unescaped.as_deref())
    }
}

/// Replaces the content of each JSON string by what it stands for, and keeps all else.
fn unescape(mut rest: &str) -> String {
    let mut plain = String::with_capacity(rest.len());
    while let Some(start) = rest.find('"') {
        let (before, quoted) = rest.split_at(start);
        let mut strings = serde_json::Deserializer::from_str(quoted).into_iter::<String>();
        let Some(Ok(string)) = strings.next() else {
            break;
        };
        plain.extend([before, "\"", &string, "\""]);
        rest = quoted.get(strings.byte_offset()..).unwrap_or_default();
    }
    plain + rest
}
