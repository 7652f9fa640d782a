//! The bytes and the headers that a route sends.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::{fmt, fs};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue};
use schemars::JsonSchema;
use serde::de::value::SeqAccessDeserializer;
use serde::de::{self, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use super::shorthand::{or_text, schema, text_or_table};

/// A file is held in memory while its fake lives.
const LARGEST_FILE: u64 = 256 << 20;
const BINARY: &str = "application/octet-stream";

/// A string is text.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(remote = "Self", default, deny_unknown_fields)]
#[schemars(!remote, transform = or_text)]
pub struct RouteBody {
    pub text: Option<String>,
    /// A file on the host, from the folder of this scenario file.
    pub from: Option<PathBuf>,
    pub base64: Option<String>,
    /// Shared by all copies of the route, so that a file is read once.
    #[serde(skip)]
    content: Arc<OnceLock<Result<Bytes, String>>>,
}

text_or_table!(RouteBody, "text, or a table with `from` or `base64`", |text| Ok(RouteBody {
    text: Some(text.into()),
    ..RouteBody::default()
}));

impl RouteBody {
    /// What is wrong with it, as far as that shows without reading a file.
    pub(crate) fn problem(&self) -> Option<String> {
        match (&self.text, &self.from, &self.base64) {
            (Some(_), None, None) => None,
            (None, Some(path), None) => open(path).err(),
            (None, None, Some(text)) => from_base64(text).err(),
            _ => Some("a body has exactly one of `text`, `from` and `base64`".into()),
        }
    }

    pub(crate) fn bytes(&self) -> Result<Bytes, String> {
        let load = || match (&self.from, &self.base64) {
            (Some(path), _) => open(path).and_then(|_| {
                fs::read(path).map(Bytes::from).map_err(|error| unreadable(path, error))
            }),
            (_, Some(text)) => from_base64(text),
            _ => Ok(self.text.clone().unwrap_or_default().into()),
        };
        self.content.get_or_init(load).clone()
    }

    pub(crate) fn content_type(&self) -> &'static str {
        match (&self.text, &self.from) {
            (Some(_), _) => "text/plain; charset=utf-8",
            (_, Some(path)) => mime_guess::from_path(path).first_raw().unwrap_or(BINARY),
            _ => BINARY,
        }
    }
}

fn open(path: &Path) -> Result<fs::File, String> {
    let metadata = path.metadata().map_err(|error| unreadable(path, error))?;
    // Opening a FIFO would block.
    if !metadata.is_file() {
        return Err(unreadable(path, "it is not a regular file"));
    }
    if metadata.len() > LARGEST_FILE {
        let limit = LARGEST_FILE >> 20;
        let reason = format!("it is over {limit} MiB; put a real server behind a `forward` fake");
        return Err(unreadable(path, reason));
    }
    fs::File::open(path).map_err(|error| unreadable(path, error))
}

fn unreadable(path: &Path, reason: impl fmt::Display) -> String {
    format!("cannot read {}: {reason}", path.display())
}

/// Takes the line breaks that `base64` prints.
pub(crate) fn from_base64(text: &str) -> Result<Bytes, String> {
    let packed: String = text.split_ascii_whitespace().collect();
    let decoded = BASE64_STANDARD.decode(packed);
    decoded.map(Bytes::from).map_err(|error| format!("this is not base64: {error}"))
}

/// The value of a header, or a list that gives the header once for each.
#[derive(Clone, Debug, Serialize)]
pub struct HeaderValues(pub Vec<String>);

schema!(HeaderValues, { "anyOf": [
    { "type": "string" },
    { "type": "array", "items": { "type": "string" }, "minItems": 1 },
] });

impl<'de> Deserialize<'de> for HeaderValues {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct OneOrMany;

        impl<'de> Visitor<'de> for OneOrMany {
            type Value = HeaderValues;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a string in quotes, or a list of them")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<HeaderValues, E> {
                Ok(HeaderValues(vec![text.into()]))
            }

            fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<HeaderValues, A::Error> {
                Vec::deserialize(SeqAccessDeserializer::new(list)).map(HeaderValues)
            }
        }

        deserializer.deserialize_any(OneOrMany)
    }
}

impl HeaderValues {
    pub(crate) fn problem(&self, name: &str) -> Option<&'static str> {
        let fits = |value: &String| HeaderValue::try_from(value).is_ok();
        if HeaderName::try_from(name).is_err() || !self.0.iter().all(fits) {
            return Some("HTTP cannot carry this header");
        }
        self.0.is_empty().then_some("give this header a value, or leave it out")
    }
}

/// Validation has refused what HTTP cannot carry.
pub(crate) fn header_map(table: &BTreeMap<String, HeaderValues>) -> HeaderMap {
    let pairs = table.iter().flat_map(|(name, values)| values.0.iter().map(move |it| (name, it)));
    let typed = |(name, value): (&String, &String)| {
        Some((HeaderName::try_from(name).ok()?, HeaderValue::try_from(value).ok()?))
    };
    pairs.filter_map(typed).collect()
}
