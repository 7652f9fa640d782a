//! Values that can be written in more than one way.
//!
//! These are visitors and not `untagged` enums, which would lose the position of a mistake.

use std::borrow::Cow;
use std::fmt;
use std::time::Duration;

pub(crate) use backlot_matchers::schema;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{self, Unexpected, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Lets a struct that derives serde with `remote = "Self"` also be written as a string, which
/// `$from_text` turns into a `Result` of it.
macro_rules! text_or_table {
    ($name:ident, $expecting:literal, $from_text:expr) => {
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                Self::serialize(self, serializer)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                struct TextOrTable;

                impl<'de> serde::de::Visitor<'de> for TextOrTable {
                    type Value = $name;

                    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                        f.write_str($expecting)
                    }

                    fn visit_str<E: serde::de::Error>(self, text: &str) -> Result<$name, E> {
                        let from_text: fn(&str) -> Result<$name, E> = $from_text;
                        from_text(text)
                    }

                    fn visit_map<A>(self, map: A) -> Result<$name, A::Error>
                    where
                        A: serde::de::MapAccess<'de>,
                    {
                        $name::deserialize(serde::de::value::MapAccessDeserializer::new(map))
                    }
                }

                deserializer.deserialize_any(TextOrTable)
            }
        }
    };
}
pub(crate) use text_or_table;

/// The schema's half of [`text_or_table`].
pub(crate) fn or_text(schema: &mut Schema) {
    schema.insert("type".into(), ["string", "object"].into());
}

/// A duration with its unit, such as `250ms`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Span(pub Duration);

impl Span {
    /// Keeps every deadline that is computed from a span within what clocks can hold.
    const LONGEST: Duration = Duration::from_secs(366 * 24 * 3600);
}

impl TryFrom<String> for Span {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match humantime::parse_duration(&text) {
            Ok(duration) if duration <= Self::LONGEST => Ok(Self(duration)),
            Ok(_) => Err(format!("`{text}` is longer than a year")),
            Err(_) => Err(format!(
                "`{text}` is not a duration: write a number and a unit, such as \"250ms\" or \"2s\""
            )),
        }
    }
}

impl From<Span> for String {
    fn from(span: Span) -> Self {
        humantime::format_duration(span.0).to_string()
    }
}

impl JsonSchema for Span {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "Span".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "string", "examples": ["250ms", "2s"] })
    }
}

/// How often a reply is served.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Times {
    Exactly(u32),
    /// Any number of times, or never.
    Any,
}

impl Times {
    pub(crate) fn bounds(self) -> (u32, Option<u32>) {
        match self {
            Self::Exactly(times) => (times, Some(times)),
            Self::Any => (0, None),
        }
    }
}

schema!(Times, { "anyOf": [{ "type": "integer", "minimum": 1 }, { "const": "any" }] });

impl Serialize for Times {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Exactly(times) => serializer.serialize_u32(*times),
            Self::Any => serializer.serialize_str("any"),
        }
    }
}

impl<'de> Deserialize<'de> for Times {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct NumberOrAny;

        impl Visitor<'_> for NumberOrAny {
            type Value = Times;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a number from 1, or \"any\"")
            }

            fn visit_i64<E: de::Error>(self, number: i64) -> Result<Times, E> {
                let times = u32::try_from(number).ok().filter(|times| *times > 0);
                times
                    .map(Times::Exactly)
                    .ok_or_else(|| E::invalid_value(Unexpected::Signed(number), &self))
            }

            fn visit_u64<E: de::Error>(self, number: u64) -> Result<Times, E> {
                self.visit_i64(i64::try_from(number).unwrap_or(i64::MAX))
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Times, E> {
                match text {
                    "any" => Ok(Times::Any),
                    _ => Err(E::invalid_value(Unexpected::Str(text), &self)),
                }
            }
        }

        deserializer.deserialize_any(NumberOrAny)
    }
}

/// The `credential` key of a fake.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CredentialChoice {
    Named(String),
    /// Written `false`.
    None,
}

schema!(CredentialChoice, { "anyOf": [{ "type": "string" }, { "const": false }] });

impl Serialize for CredentialChoice {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Named(name) => serializer.serialize_str(name),
            Self::None => serializer.serialize_bool(false),
        }
    }
}

impl<'de> Deserialize<'de> for CredentialChoice {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct NameOrFalse;

        impl Visitor<'_> for NameOrFalse {
            type Value = CredentialChoice;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("the name of a credential, or false")
            }

            fn visit_bool<E: de::Error>(self, value: bool) -> Result<Self::Value, E> {
                if value {
                    return Err(E::invalid_value(Unexpected::Bool(value), &self));
                }
                Ok(CredentialChoice::None)
            }

            fn visit_str<E: de::Error>(self, name: &str) -> Result<Self::Value, E> {
                Ok(CredentialChoice::Named(name.into()))
            }
        }

        deserializer.deserialize_any(NameOrFalse)
    }
}
