//! A scenario as TOML values that remember where they were written.

mod de;
mod merge;
mod parse;

use std::sync::Arc;

use indexmap::IndexMap;

pub(super) use parse::parse;

use super::Source;
use super::problem::Flaw;
use crate::model::Location;

/// Bytes of one of a scenario's sources.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Span {
    pub source: usize,
    pub start: usize,
    pub end: usize,
}

impl Span {
    pub fn locate(self, sources: &[Arc<Source>]) -> Option<Location> {
        Some(sources.get(self.source)?.locate(self.start..self.end))
    }
}

#[derive(Clone, Debug)]
pub(super) struct Node {
    pub value: Value,
    pub span: Span,
    /// The span of its key, or of itself in a list.
    pub key: Span,
    pub origin: Origin,
}

pub(super) type Table = IndexMap<String, Node>;

#[derive(Clone, Debug)]
pub(super) enum Value {
    Text(String),
    Integer(i64),
    /// As written, so that `3.10` is still that when it is used as text.
    Float(String),
    Boolean(bool),
    List(Vec<Node>),
    Table(Table),
}

/// A substitution is always written as a string, so what it yields may stand for a number too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Origin {
    Written,
    Substituted,
    /// It holds a `var` that has not been captured yet.
    Pending,
}

impl Node {
    /// A new value in this one's place.
    pub fn with(&self, value: Value) -> Self {
        Self { value, ..*self }
    }

    /// An entry of a table, or an item of a list by its index.
    pub fn get(&self, key: &str) -> Option<&Self> {
        match &self.value {
            Value::Table(table) => table.get(key),
            Value::List(items) => items.get(key.parse::<usize>().ok()?),
            _ => None,
        }
    }

    /// The node at `path`, or its nearest ancestor that exists.
    pub fn nearest<K: AsRef<str>>(&self, path: &[K]) -> &Self {
        let found = path.iter().try_fold(self, |node, key| node.get(key.as_ref()).ok_or(node));
        found.unwrap_or_else(|ancestor| ancestor)
    }

    /// Every node at `path`, in which `*` is any key or index.
    pub fn select_mut(&mut self, path: &[&str]) -> Vec<&mut Self> {
        let Some((key, rest)) = path.split_first() else {
            return vec![self];
        };
        let children: Vec<_> = match (&mut self.value, *key) {
            (Value::List(items), "*") => items.iter_mut().collect(),
            (Value::Table(table), "*") => table.values_mut().collect(),
            (Value::Table(table), key) => table.get_mut(key).into_iter().collect(),
            _ => Vec::new(),
        };
        (children.into_iter().flat_map(|child| child.select_mut(rest))).collect()
    }

    pub fn entries(&self) -> impl Iterator<Item = (&str, &Self)> {
        let table = match &self.value {
            Value::Table(table) => Some(table),
            _ => None,
        };
        (table.into_iter().flatten()).map(|(key, node)| (key.as_str(), node))
    }

    pub fn items(&self) -> &[Self] {
        match &self.value {
            Value::List(items) => items,
            _ => &[],
        }
    }

    pub fn table_mut(&mut self) -> Option<&mut Table> {
        match &mut self.value {
            Value::Table(table) => Some(table),
            _ => None,
        }
    }

    /// Any scalar, as text.
    pub fn word(&self) -> Option<String> {
        match &self.value {
            Value::Text(text) | Value::Float(text) => Some(text.clone()),
            Value::Integer(number) => Some(number.to_string()),
            Value::Boolean(flag) => Some(flag.to_string()),
            Value::List(_) | Value::Table(_) => None,
        }
    }

    /// A flaw that points at this value.
    pub fn flaw(&self, message: impl std::fmt::Display) -> Flaw {
        Flaw::new(message).at(self.span)
    }

    /// From the key to the end of the value.
    pub fn whole_span(&self) -> Span {
        match self.key.source == self.span.source && self.key.start <= self.span.start {
            true => Span { start: self.key.start, ..self.span },
            false => self.span,
        }
    }

    pub fn to_toml(&self) -> toml::Value {
        match &self.value {
            Value::Text(text) => text.as_str().into(),
            Value::Integer(number) => (*number).into(),
            Value::Float(text) => text.parse().unwrap_or(f64::NAN).into(),
            Value::Boolean(flag) => (*flag).into(),
            Value::List(items) => toml::Value::Array(items.iter().map(Self::to_toml).collect()),
            Value::Table(table) => {
                let entries = table.iter().map(|(key, node)| (key.clone(), node.to_toml()));
                toml::Value::Table(entries.collect())
            }
        }
    }
}
