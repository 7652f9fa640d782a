//! The text that a matcher looks at, in each spelling that a writer may have in mind.

use std::borrow::Cow;

use serde_json::Value;

use super::spelling::{self, Controls};

/// Text with its other readings. Without them, `lacks = "é"` would hold for a client that writes
/// `\u00e9` or `%C3%A9`.
pub struct Subject<'a> {
    text: Cow<'a, str>,
    json: Option<&'a Value>,
    form: Form<'a>,
}

#[derive(Clone, Copy, PartialEq)]
enum Form<'a> {
    Plain,
    /// A URL's path and query, or a form's body.
    PercentEncoded,
    /// `name: value` lines, whose names have no case.
    Headers,
    /// What a terminal has made of the text, and all that it ever showed of it.
    Terminal {
        rendered: &'a str,
        transcript: &'a str,
    },
}

impl<'a> Subject<'a> {
    pub(super) fn text(text: &'a str) -> Self {
        Self { text: text.into(), json: None, form: Form::Plain }
    }

    /// A string may hold JSON of its own, as the arguments of a tool call do.
    pub(super) fn value(value: &'a Value) -> Self {
        match value {
            Value::String(text) => Self::text(text),
            _ => Self { text: value.to_string().into(), json: Some(value), form: Form::Plain },
        }
    }

    /// `json` is what the text parses to, if it does.
    pub fn document(text: Cow<'a, str>, json: Option<&'a Value>) -> Self {
        Self { text, json, form: Form::Plain }
    }

    pub fn percent_encoded(text: Cow<'a, str>) -> Self {
        Self { text, json: None, form: Form::PercentEncoded }
    }

    /// The same headers twice: as `name: value` lines, and as an object.
    pub fn headers(lines: String, object: &'a Value) -> Self {
        Self { text: lines.into(), json: Some(object), form: Form::Headers }
    }

    /// A redrawn row is in `transcript` many times, so that says only whether something occurs.
    pub fn terminal(text: &'a str, rendered: &'a str, transcript: &'a str) -> Self {
        Self { text: text.into(), json: None, form: Form::Terminal { rendered, transcript } }
    }

    pub(super) fn as_str(&self) -> &str {
        &self.text
    }

    pub(super) fn json(&self) -> Result<Cow<'a, Value>, serde_json::Error> {
        let parse = |text| serde_json::from_str(text).map(Cow::Owned);
        match (self.json, self.form) {
            (Some(json), _) => Ok(Cow::Borrowed(json)),
            (None, Form::Terminal { rendered, .. }) => {
                parse(&self.text).or_else(|_| parse(rendered))
            }
            (None, _) => parse(&self.text),
        }
    }

    /// For headers, their object with the names spelt as `query` spells them.
    pub(super) fn headers_for(&self, query: &str) -> Option<Value> {
        let headers = self.json.filter(|_| self.form == Form::Headers)?.as_object()?;
        let respelt =
            headers.iter().map(|(name, value)| (spelling::name_as_in(query, name), value.clone()));
        Some(respelt.collect())
    }

    pub(super) fn equals(&self, whole: &str) -> bool {
        let is_whole = |text: &str| matches!(text.strip_prefix(whole), Some("" | "\n" | "\r\n"));
        match self.form {
            Form::Plain => is_whole(&self.text),
            Form::Terminal { rendered, .. } => {
                is_whole(&self.text)
                    || (!rendered.is_empty() && rendered == whole.trim_end_matches('\n'))
            }
            _ => self.most(whole, |text| usize::from(is_whole(text))) > 0,
        }
    }

    /// The highest count in any reading. `wanted` is what is looked for, as it was written.
    pub(super) fn most(&self, wanted: &str, count: impl Fn(&str) -> usize) -> usize {
        let others = self.other_readings(wanted);
        others.iter().map(|text| count(text)).fold(count(&self.text), usize::max)
    }

    /// As `most`, where the number of occurrences matters.
    pub(super) fn tally(&self, wanted: &str, count: impl Fn(&str) -> usize) -> usize {
        match self.form {
            Form::Terminal { rendered, transcript } => {
                let raw = Subject::text(&self.text).most(wanted, &count);
                // An empty reading is none: a regex such as `^$` must not be met by it.
                let count = |text: &str| if text.is_empty() { 0 } else { count(text) };
                raw.max(count(rendered)).max(count(transcript).min(1))
            }
            _ => self.most(wanted, count),
        }
    }

    fn other_readings(&self, wanted: &str) -> Vec<String> {
        let text = self.as_str();
        match self.form {
            Form::Headers => spelling::header_readings(text, wanted),
            Form::PercentEncoded => spelling::percent_readings(text),
            Form::Terminal { rendered, transcript } => {
                let drawn = [rendered, transcript].map(str::to_owned);
                spelling::json_readings(text, Controls::Kept).into_iter().chain(drawn).collect()
            }
            Form::Plain if self.json.is_some() => spelling::json_readings(text, Controls::Undone),
            Form::Plain => spelling::json_readings(text, Controls::Kept),
        }
    }
}
