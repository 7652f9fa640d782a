//! Reads a `[fake.NAME]` table, handing each key to the group that declares it.

use std::fmt;
use std::sync::LazyLock;

use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::FakeSpec;

static KEYS: LazyLock<Vec<&str>> =
    LazyLock::new(|| FakeSpec::default().keys().into_iter().map(|(key, _)| key).collect());

impl<'de> Deserialize<'de> for FakeSpec {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_struct("FakeSpec", KEYS.as_slice(), Table)
    }
}

struct Table;

impl<'de> Visitor<'de> for Table {
    type Value = FakeSpec;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("struct FakeSpec")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<FakeSpec, A::Error> {
        let (mut spec, mut seen) = (FakeSpec::default(), Vec::new());
        while let Some(Known(key)) = map.next_key()? {
            if seen.contains(&key) {
                return Err(A::Error::duplicate_field(key));
            }
            seen.push(key);
            super::Entry::read(&mut spec, "", key, &mut map)?;
        }
        Ok(spec)
    }
}

/// An unknown key fails while it is being read, so that the error points at it.
struct Known(&'static str);

impl<'de> Deserialize<'de> for Known {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let key = String::deserialize(deserializer)?;
        let known = KEYS.iter().copied().find(|known| *known == key);
        known.map(Self).ok_or_else(|| D::Error::unknown_field(&key, KEYS.as_slice()))
    }
}
