//! Conditions on text and JSON, which explain themselves when they do not hold.

mod json;
mod pattern;
mod schema;
mod spelling;
mod subject;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{self, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use json::Expectation;
pub use json::Query;
pub use pattern::{Glob, Pattern};
pub use spelling::percent_readings;
pub use subject::Subject;

/// How much of the actual text a mismatch keeps.
const ACTUAL_LIMIT: usize = 2000;

/// A string (contains), a list (all hold), or a table of conditions.
#[derive(Clone, Debug, Serialize)]
pub struct Matcher(Vec<Conditions>);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mismatch {
    /// Completes "expected …".
    pub expected: String,
    /// What was there, shortened in the middle if it is long. Mask it before it is shown.
    pub actual: String,
}

impl Mismatch {
    pub fn new(expected: String, actual: &str) -> Self {
        let actual = excerpt(actual, ACTUAL_LIMIT);
        Self { expected, actual }
    }
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "expected {}, got {:?}", self.expected, self.actual)
    }
}

impl PartialEq for Matcher {
    fn eq(&self, other: &Self) -> bool {
        serde_json::to_value(self).ok() == serde_json::to_value(other).ok()
    }
}

impl Matcher {
    pub fn check(&self, text: &str) -> Result<(), Mismatch> {
        self.check_subject(&Subject::text(text))
    }

    /// A string is matched as its text, and any other value as JSON.
    pub fn check_json(&self, value: &Value) -> Result<(), Mismatch> {
        self.check_subject(&Subject::value(value))
    }

    /// Whether it holds for every text, as `{ matches = ".*" }` does.
    pub fn cannot_fail(&self) -> bool {
        self.0.iter().all(|table| {
            let others = Conditions { matches: None, ..table.clone() };
            others.is_empty()
                && table.count.is_none()
                && table.matches.as_ref().is_some_and(Pattern::matches_everything)
        })
    }

    /// Whether it holds for all of a text if it holds for the start of that text.
    pub fn only_looks_for_text(&self) -> bool {
        self.0.iter().all(|table| {
            table.equals.is_none()
                && table.count.is_none()
                && table.lacks.is_none()
                && table.json.is_empty()
        })
    }

    pub fn check_subject(&self, subject: &Subject<'_>) -> Result<(), Mismatch> {
        self.0.iter().try_for_each(|table| table.check(subject))
    }

    /// The matcher that a bare string stands for.
    pub fn from_text<E: de::Error>(text: &str) -> Result<Self, E> {
        Self::from_table(Conditions {
            contains: Some(Texts(vec![text.into()])),
            ..Conditions::default()
        })
    }

    fn from_table<E: de::Error>(table: Conditions) -> Result<Self, E> {
        match table.problem() {
            Some(problem) => Err(E::custom(problem)),
            None => Ok(Self(vec![table])),
        }
    }
}

/// All of these hold.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Conditions {
    /// The whole text. One newline at its end may be left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    equals: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    contains: Option<Texts>,
    /// How often `contains` or `matches` occurs.
    #[serde(skip_serializing_if = "Option::is_none")]
    count: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    lacks: Option<Texts>,
    /// A regular expression.
    #[serde(skip_serializing_if = "Option::is_none")]
    matches: Option<Pattern>,
    /// Pieces of text, each after the one before.
    #[serde(skip_serializing_if = "Option::is_none")]
    in_order: Option<Texts>,
    /// For each JSONPath: a value that it equals, or a table of conditions, `exists` and `length`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(with = "BTreeMap<String, Value>")]
    json: BTreeMap<Query, Expectation>,
}

impl Conditions {
    fn is_empty(&self) -> bool {
        let texts = [&self.contains, &self.lacks, &self.in_order];
        texts.iter().all(|texts| texts.is_none())
            && self.equals.is_none()
            && self.matches.is_none()
            && self.json.is_empty()
    }

    /// Conditions that could never fail are refused, as they would be a pass that means nothing.
    fn problem(&self) -> Option<&'static str> {
        let mut texts = [&self.contains, &self.lacks, &self.in_order].into_iter().flatten();
        if self.count.is_some() && self.contains.is_none() && self.matches.is_none() {
            Some("`count` needs `contains` or `matches`")
        } else if self.is_empty() {
            Some(
                "this checks nothing: give `equals`, `contains`, `lacks`, `matches`, \
                 `in_order` or `json`",
            )
        } else if texts.any(|Texts(texts)| texts.is_empty() || texts.iter().any(String::is_empty)) {
            Some("every text contains the empty text; to expect none, write `{ equals = \"\" }`")
        } else {
            None
        }
    }

    fn check(&self, subject: &Subject<'_>) -> Result<(), Mismatch> {
        if let Some(expected) = self.unmet(subject) {
            return Err(Mismatch::new(expected, subject.as_str()));
        }
        if self.json.is_empty() {
            return Ok(());
        }
        let document = subject
            .json()
            .map_err(|error| Mismatch::new(format!("JSON ({error})"), subject.as_str()))?;
        self.json.iter().try_for_each(|(query, expectation)| {
            let headers = subject.headers_for(query.as_str());
            expectation.check(query, headers.as_ref().unwrap_or(&document))
        })
    }

    /// The first condition on the text that does not hold.
    fn unmet(&self, subject: &Subject<'_>) -> Option<String> {
        if let Some(whole) = self.equals.as_ref().filter(|whole| !subject.equals(whole)) {
            return Some(format!("exactly {whole:?}"));
        }
        for piece in Texts::of(&self.contains) {
            let found = subject.tally(piece, |text| text.matches(piece.as_str()).count());
            if let Some(how_often) = self.miscount(found) {
                return Some(format!("text that contains {piece:?}{how_often}"));
            }
        }
        for piece in Texts::of(&self.lacks) {
            if subject.most(piece, |text| usize::from(text.contains(piece))) > 0 {
                return Some(format!("text that lacks {piece:?}"));
            }
        }
        if let Some(Pattern(regex)) = &self.matches {
            let found = subject.tally(regex.as_str(), |text| regex.find_iter(text).count());
            if let Some(how_often) = self.miscount(found) {
                return Some(format!("text that matches /{regex}/{how_often}"));
            }
        }
        let pieces = Texts::of(&self.in_order);
        if pieces.is_empty() {
            return None;
        }
        let found = subject.most(&pieces.join(" "), |text| found_in_order(text, pieces));
        let missing = pieces.get(found)?;
        Some(match found.checked_sub(1).and_then(|last| pieces.get(last)) {
            Some(before) => format!("text that has {missing:?} after {before:?}"),
            None => format!("text that contains {missing:?}"),
        })
    }

    fn miscount(&self, found: usize) -> Option<String> {
        match self.count {
            None => (found == 0).then(String::new),
            Some(count) if count == found => None,
            Some(1) => Some(format!(" once (found {found})")),
            Some(count) => Some(format!(" {count} times (found {found})")),
        }
    }
}

fn found_in_order(mut text: &str, pieces: &[String]) -> usize {
    let mut advance = |piece: &&String| {
        let rest = text.split_once(piece.as_str());
        rest.inspect(|(_, rest)| text = rest).is_some()
    };
    pieces.iter().take_while(|piece| advance(piece)).count()
}

/// Shortens text to about `limit` bytes by leaving out its middle.
///
/// It cuts between words only. A credential is one word, and half of one could not be masked.
pub fn excerpt(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        return text.into();
    }
    let in_word = |c: char| c.is_ascii_alphanumeric() || "-_+/=.%".contains(c);
    let head = &text[..text.floor_char_boundary(limit / 2)];
    let tail = &text[text.ceil_char_boundary(text.len() - limit / 2)..];
    let (head, tail) = (head.trim_end_matches(in_word), tail.trim_start_matches(in_word));
    format!("{head}…{tail}")
}

impl<'de> Deserialize<'de> for Matcher {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct AnyForm;

        impl<'de> Visitor<'de> for AnyForm {
            type Value = Matcher;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("text, a list of matchers, or a table such as { contains = \"…\" }")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Matcher, E> {
                Matcher::from_text(text)
            }

            fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Matcher, A::Error> {
                let all = Vec::<Matcher>::deserialize(SeqAccessDeserializer::new(list))?;
                if all.is_empty() {
                    return Err(de::Error::custom("an empty list checks nothing"));
                }
                Ok(Matcher(all.into_iter().flat_map(|one| one.0).collect()))
            }

            fn visit_map<A: MapAccess<'de>>(self, table: A) -> Result<Matcher, A::Error> {
                Matcher::from_table(Conditions::deserialize(MapAccessDeserializer::new(table))?)
            }
        }

        deserializer.deserialize_any(AnyForm)
    }
}

impl JsonSchema for Matcher {
    fn schema_name() -> Cow<'static, str> {
        "Matcher".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "description": "Text that is contained, a list of matchers that all hold, or a table.",
            "anyOf": [
                { "type": "string" },
                { "type": "array", "items": generator.subschema_for::<Self>() },
                generator.subschema_for::<Conditions>(),
            ],
        })
    }
}

/// One piece of text, or several.
#[derive(Clone, Debug, Serialize)]
struct Texts(Vec<String>);

schema!(Texts, { "type": ["string", "array"], "items": { "type": "string" } });

impl Texts {
    fn of(texts: &Option<Self>) -> &[String] {
        texts.as_ref().map_or(&[], |texts| &texts.0)
    }
}

impl<'de> Deserialize<'de> for Texts {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct OneOrMore;

        impl<'de> Visitor<'de> for OneOrMore {
            type Value = Texts;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("text, or a list of texts")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Texts, E> {
                Ok(Texts(vec![text.into()]))
            }

            fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Texts, A::Error> {
                Vec::deserialize(SeqAccessDeserializer::new(list)).map(Texts)
            }
        }

        deserializer.deserialize_any(OneOrMore)
    }
}
