//! Reads typed values from a tree, so that each error points at what was written.

use std::fmt::Display;

use serde::de::value::{EnumAccessDeserializer, MapAccessDeserializer, StrDeserializer};
use serde::de::{self, DeserializeSeed, Expected, Unexpected, Visitor};
use serde::{Deserializer, forward_to_deserialize_any};

use super::{Flaw, Node, Origin, Value};

impl de::Error for Flaw {
    fn custom<T: Display>(message: T) -> Self {
        Self::new(message)
    }

    fn invalid_type(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        let found = match found {
            Unexpected::Str(_) => "a string",
            Unexpected::Signed(_) | Unexpected::Unsigned(_) => "a number",
            Unexpected::Float(_) => "a decimal number",
            Unexpected::Bool(_) => "a boolean",
            Unexpected::Seq => "a list",
            _ => "a table",
        };
        Self::new(format!("expected {expected}, found {found}"))
    }

    fn invalid_value(found: Unexpected<'_>, expected: &dyn Expected) -> Self {
        let expected = expected.to_string().replace("a nonzero u64", "a whole number from 1");
        Self::new(format!("expected {expected}, found {found}"))
    }

    fn unknown_field(key: &str, known: &'static [&'static str]) -> Self {
        Self { is_unknown_key: true, ..Self::unknown("key", key, known.iter().copied()) }
    }

    fn unknown_variant(value: &str, known: &'static [&'static str]) -> Self {
        Self::unknown("value", value, known.iter().copied())
    }

    fn missing_field(key: &'static str) -> Self {
        Self::new(format!("the key `{key}` is missing"))
    }
}

impl Node {
    fn mismatch(&self, expected: &str) -> Flaw {
        let found = match &self.value {
            Value::Text(text) => Unexpected::Str(text),
            Value::Integer(number) => Unexpected::Signed(*number),
            Value::Float(_) => Unexpected::Float(0.0),
            Value::Boolean(flag) => Unexpected::Bool(*flag),
            Value::List(_) => Unexpected::Seq,
            Value::Table(_) => Unexpected::Map,
        };
        <Flaw as de::Error>::invalid_type(found, &expected).at(self.span)
    }

    /// A number or boolean that is written as one, or that a substitution spells.
    fn scalar<T: std::str::FromStr>(&self, expected: &str, pending: T) -> Result<T, Flaw> {
        let parsed = self.word().and_then(|word| word.parse().ok());
        match (&self.value, self.origin, parsed) {
            (_, Origin::Pending, _) => Ok(pending),
            (Value::Text(_), Origin::Written, Some(_)) => {
                Err(self.mismatch(expected).help("remove the quotes"))
            }
            (_, _, Some(value)) => Ok(value),
            (Value::Integer(number), ..) => {
                Err(self.flaw(format!("expected {expected}, found {number}")))
            }
            _ => Err(self.mismatch(expected)),
        }
    }

    fn own<T>(&self, result: Result<T, Flaw>) -> Result<T, Flaw> {
        result.map_err(|flaw| flaw.at(self.span))
    }
}

macro_rules! scalars {
    ($($method:ident => $visit:ident($pending:expr, $expected:expr);)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Flaw> {
            self.own(visitor.$visit(self.scalar($expected, $pending)?))
        }
    )*};
}

impl<'de> Deserializer<'de> for &'de Node {
    type Error = Flaw;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Flaw> {
        self.own(match &self.value {
            Value::Text(text) => visitor.visit_borrowed_str(text),
            Value::Integer(number) => match u64::try_from(*number) {
                Ok(number) => visitor.visit_u64(number),
                Err(_) => visitor.visit_i64(*number),
            },
            Value::Float(_) => self.deserialize_f64(visitor),
            Value::Boolean(flag) => visitor.visit_bool(*flag),
            Value::List(items) => visitor.visit_seq(Items(items.iter())),
            Value::Table(_) => visitor.visit_map(Entries::new(self.entries())),
        })
    }

    scalars! {
        deserialize_bool => visit_bool(false, "`true` or `false`");
        deserialize_u8 => visit_u8(1, "a whole number from 0 to 255");
        deserialize_u16 => visit_u16(1, "a whole number from 0 to 65535");
        deserialize_u32 => visit_u32(1, "a whole number from 0 to 4294967295");
        deserialize_u64 => visit_u64(1, "a whole number, 0 or more");
        deserialize_i32 => visit_i32(1, "a whole number of 32 bits");
        deserialize_i64 => visit_i64(1, "a whole number");
        deserialize_f64 => visit_f64(1.0, "a number");
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Flaw> {
        match (self.word(), &self.value, self.origin) {
            (None, ..) => Err(self.mismatch("a string")),
            (_, Value::Text(_), _) => self.deserialize_any(visitor),
            (_, _, Origin::Written) => Err(self.mismatch("a string").help("put it in quotes")),
            (Some(word), ..) => self.own(visitor.visit_string(word)),
        }
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Flaw> {
        self.deserialize_str(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Flaw> {
        self.own(visitor.visit_some(self))
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Flaw> {
        let help = match self.value {
            Value::List(_) => return self.deserialize_any(visitor),
            Value::Table(_) => "put it in `[…]`, or give its heading double brackets: `[[step]]`",
            _ => "put it in `[…]`",
        };
        Err(self.mismatch("a list").help(help))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Flaw> {
        match self.value {
            Value::Table(_) => self.deserialize_any(visitor),
            _ => Err(self.mismatch("a table")),
        }
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        _keys: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Flaw> {
        self.deserialize_map(visitor)
    }

    /// See `syntax::Word`.
    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Flaw> {
        self.own(match self.word().filter(|_| name == "Word") {
            Some(word) => visitor.visit_newtype_struct(StrDeserializer::new(&word)),
            None => visitor.visit_newtype_struct(self),
        })
    }

    /// See `syntax::Either`. Any other enum is one of a few words.
    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        _variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Flaw> {
        let variant = match (name, &self.value) {
            ("Either", Value::List(_) | Value::Table(_)) => "Compound",
            ("Either", _) => "Scalar",
            (_, Value::Text(word)) => {
                return self.own(visitor.visit_enum(StrDeserializer::new(word)));
            }
            _ => return Err(self.mismatch("a string")),
        };
        let access = MapAccessDeserializer::new(Entries::new([(variant, self)].into_iter()));
        self.own(EnumAccessDeserializer::new(access).deserialize_any(visitor))
    }

    forward_to_deserialize_any! {
        i8 i16 f32 char bytes byte_buf unit unit_struct tuple tuple_struct identifier ignored_any
    }
}

struct Items<'de>(std::slice::Iter<'de, Node>);

impl<'de> de::SeqAccess<'de> for Items<'de> {
    type Error = Flaw;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Flaw> {
        let item = self.0.next();
        item.map(|item| item.own(seed.deserialize(item))).transpose()
    }
}

struct Entries<'de, I> {
    rest: I,
    value: Option<&'de Node>,
}

impl<I> Entries<'_, I> {
    fn new(rest: I) -> Self {
        Self { rest, value: None }
    }
}

impl<'de, I: Iterator<Item = (&'de str, &'de Node)>> de::MapAccess<'de> for Entries<'de, I> {
    type Error = Flaw;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Flaw> {
        let Some((key, node)) = self.rest.next() else {
            return Ok(None);
        };
        self.value = Some(node);
        let key = seed.deserialize(StrDeserializer::<Flaw>::new(key));
        key.map(Some).map_err(|flaw| flaw.at(node.key))
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Flaw> {
        let node = self.value.take();
        let node = node.ok_or_else(|| Flaw::new("a value was read before its key"))?;
        node.own(seed.deserialize(node))
    }
}
