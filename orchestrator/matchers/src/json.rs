//! The `json` table of a matcher: JSONPath queries, and what each must find.

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Value};
use serde_json_path::JsonPath;

use super::{Conditions, Mismatch, Subject};
use crate::schema;

const CONDITIONS: [&str; 9] =
    ["equals", "contains", "count", "lacks", "matches", "in_order", "json", "exists", "length"];

const MOST_GROUPS: usize = 16;

/// A JSONPath that is known to parse.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Query(String);

schema!(Query, { "type": "string" });

impl Query {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn find<'a>(&self, document: &'a Value) -> Vec<&'a Value> {
        let found = JsonPath::parse(&self.0).map(|path| path.query(document).all());
        found.unwrap_or_default()
    }

    /// Whether it can find several values, so that what it finds is a list.
    fn is_plural(&self) -> bool {
        let syntax = unquoted(&self.0);
        syntax.contains(['*', '?', ':', ',']) || syntax.contains("..")
    }
}

/// A JSONPath without its strings.
fn unquoted(path: &str) -> String {
    let (mut syntax, mut quote, mut letters) = (String::new(), None, path.chars());
    while let Some(letter) = letters.next() {
        match (quote, letter) {
            (Some(_), '\\') => drop(letters.next()),
            (Some(open), _) if open == letter => quote = None,
            (Some(_), _) => {}
            (None, '\'' | '"') => quote = Some(letter),
            (None, _) => syntax.push(letter),
        }
    }
    syntax
}

impl TryFrom<String> for Query {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        // The parser recurses into each of these, and its time doubles with each nested filter.
        if unquoted(&text).matches(['(', '?']).count() > MOST_GROUPS {
            return Err(format!("a JSONPath may have {MOST_GROUPS} filters and parentheses"));
        }
        match JsonPath::parse(&text) {
            Ok(_) => Ok(Self(text)),
            Err(error) => {
                Err(format!("`{text}` is not a JSONPath such as \"$.messages[0].role\": {error}"))
            }
        }
    }
}

/// A value to equal, or a table of conditions. A table that has other keys is a value.
#[derive(Clone, Debug, Default)]
pub(super) struct Expectation {
    written: Value,
    equals: Option<Value>,
    exists: Option<bool>,
    length: Option<usize>,
    conditions: Conditions,
}

impl Expectation {
    fn from_table(mut table: Map<String, Value>) -> Result<Self, serde_json::Error> {
        let mut take = |key| table.remove(key).unwrap_or_default();
        let (equals, exists, length) = (take("equals"), take("exists"), take("length"));
        let has_more = !table.is_empty();
        let expectation = Self {
            written: Value::Null,
            equals: serde_json::from_value(equals)?,
            exists: serde_json::from_value(exists)?,
            length: serde_json::from_value(length)?,
            conditions: serde_json::from_value(table.into())?,
        };
        let asks_more = has_more || expectation.equals.is_some() || expectation.length.is_some();
        if expectation.exists == Some(false) && asks_more {
            return Err(Error::custom("`exists = false` leaves nothing to check"));
        }
        match expectation.conditions.problem().filter(|_| has_more) {
            Some(problem) => Err(Error::custom(problem)),
            None => Ok(expectation),
        }
    }

    pub(super) fn check(&self, query: &Query, document: &Value) -> Result<(), Mismatch> {
        let found = query.find(document);
        let is_plural = query.is_plural();
        let value = match found.as_slice() {
            [one] if !is_plural => (*one).clone(),
            all => all.iter().copied().cloned().collect(),
        };
        let path = &query.0;
        let unmet = |what: String| Err(Mismatch::new(format!("{path} {what}"), &value.to_string()));
        if self.exists == Some(false) {
            return if found.is_empty() { Ok(()) } else { unmet("to be absent".into()) };
        }
        let may_be_empty = is_plural
            && self.exists.is_none()
            && (self.length == Some(0) || self.equals == Some(Value::Array(Vec::new())));
        if found.is_empty() && !may_be_empty {
            return Err(Mismatch::new(format!("{path} to exist"), &document.to_string()));
        }
        if let Some(expected) = &self.equals {
            let each = is_plural && !found.is_empty() && found.iter().all(|v| same(v, expected));
            if !each && !same(&value, expected) {
                return unmet(format!("to be {expected}"));
            }
        }
        if let Some(length) = self.length.filter(|length| Some(*length) != length_of(&value)) {
            return unmet(format!("to have length {length}"));
        }
        let only = found.first().filter(|_| found.len() == 1);
        let subject = Subject::value(only.copied().unwrap_or(&value));
        self.conditions.check(&subject).map_err(|inner| Mismatch {
            expected: format!("at {path}, {}", inner.expected),
            ..inner
        })
    }
}

fn length_of(value: &Value) -> Option<usize> {
    match value {
        Value::Array(items) => Some(items.len()),
        Value::Object(members) => Some(members.len()),
        Value::String(text) => Some(text.chars().count()),
        _ => None,
    }
}

/// Equality in which 1 and 1.0 are one number, as they are in JSON.
fn same(left: &Value, right: &Value) -> bool {
    match (left, right) {
        (Value::Number(a), Value::Number(b)) if a.is_f64() || b.is_f64() => {
            a.as_f64() == b.as_f64()
        }
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same(a, b))
        }
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(key, a)| b.get(key).is_some_and(|b| same(a, b)))
        }
        _ => left == right,
    }
}

impl Serialize for Expectation {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.written.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Expectation {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let written = Value::deserialize(deserializer)?;
        let is_conditions = |table: &&Map<String, Value>| {
            !table.is_empty() && table.keys().all(|key| CONDITIONS.contains(&key.as_str()))
        };
        let expectation = match written.as_object().filter(is_conditions) {
            Some(table) => Self::from_table(table.clone()).map_err(D::Error::custom)?,
            None => Self { equals: Some(written.clone()), ..Self::default() },
        };
        Ok(Self { written, ..expectation })
    }
}
