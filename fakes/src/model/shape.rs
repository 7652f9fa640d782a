//! Reading a JSON request whose shape may be wrong.
//!
//! Reading never fails: the first flaw is kept, and the reader goes on with an empty value. So a
//! parser says only what it expects, and still works when the shape rule is switched off.

use std::cell::OnceCell;

use serde_json::Value;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Flaw {
    /// Such as `messages[0].role`.
    pub path: String,
    pub fault: Fault,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Fault {
    NotJson,
    Missing,
    Empty,
    /// Both are worded as "a string" is.
    Type {
        expected: &'static str,
        got: &'static str,
    },
    Choice {
        allowed: &'static [&'static str],
        got: String,
    },
    UnknownKey(String),
}

impl Flaw {
    /// The path as `messages.0.role`.
    pub fn dotted(&self) -> String {
        self.path.replace('[', ".").replace(']', "")
    }
}

pub(crate) struct Reader {
    flaw: OnceCell<Flaw>,
    accepts_snake_case: bool,
}

impl Reader {
    /// Protocol buffers accept each camel-case key in snake case too.
    pub fn new(accepts_snake_case: bool) -> Self {
        Self { flaw: OnceCell::new(), accepts_snake_case }
    }

    pub fn root<'v>(&self, body: Option<&'v Value>) -> Node<'_, 'v> {
        let root =
            Node { reader: self, path: String::new(), value: body.filter(|body| body.is_object()) };
        if root.value.is_none() {
            root.flag(Fault::NotJson);
        }
        root
    }

    pub fn into_flaw(self) -> Option<Flaw> {
        self.flaw.into_inner()
    }
}

/// A place in the request, which may hold nothing. Null counts as nothing.
#[derive(Clone)]
pub(crate) struct Node<'r, 'v> {
    reader: &'r Reader,
    path: String,
    pub value: Option<&'v Value>,
}

impl<'r, 'v> Node<'r, 'v> {
    pub fn flag(&self, fault: Fault) {
        let path = self.path.clone();
        self.reader.flaw.get_or_init(|| Flaw { path, fault });
    }

    pub fn path(&self) -> &str {
        &self.path
    }

    pub fn exists(&self) -> bool {
        self.value.is_some()
    }

    pub fn get(&self, key: &str) -> Self {
        let members = self.typed("an object", Value::as_object);
        let value = members.and_then(|members| {
            let alias = || self.reader.accepts_snake_case.then(|| snake_case(key));
            members.get(key).or_else(|| members.get(&alias()?))
        });
        let dot = if self.path.is_empty() { "" } else { "." };
        Self {
            reader: self.reader,
            path: format!("{}{dot}{key}", self.path),
            value: value.filter(|value| !value.is_null()),
        }
    }

    pub fn need(&self, key: &str) -> Self {
        let node = self.get(key);
        if !node.exists() {
            node.flag(Fault::Missing);
        }
        node
    }

    pub fn text(&self) -> Option<&'v str> {
        self.typed("a string", Value::as_str)
    }

    /// The text, or the empty one.
    pub fn string(&self) -> String {
        self.text().unwrap_or_default().into()
    }

    /// The text if it is text, where other types are allowed too.
    pub fn if_text(&self) -> Option<&'v str> {
        self.value?.as_str()
    }

    pub fn boolean(&self) -> Option<bool> {
        self.typed("a boolean", Value::as_bool)
    }

    pub fn is_true(&self) -> bool {
        self.boolean() == Some(true)
    }

    pub fn integer(&self) -> Option<i64> {
        self.typed("an integer", |value| {
            let whole = value.as_f64().filter(|number| number.fract() == 0.0);
            whole.map(|number| number as i64)
        })
    }

    pub fn number(&self) -> Option<f64> {
        self.typed("a number", Value::as_f64)
    }

    pub fn object(&self) -> Option<&'v Value> {
        self.typed("an object", |value| value.is_object().then_some(value))
    }

    pub fn one_of(&self, allowed: &'static [&'static str]) -> &'v str {
        let text = self.text();
        if let Some(got) = text.filter(|text| !allowed.contains(text)) {
            let got = got.into();
            self.flag(Fault::Choice { allowed, got });
        }
        text.unwrap_or_default()
    }

    pub fn items(&self) -> impl Iterator<Item = Self> + use<'r, 'v> {
        let items = self.typed("an array", Value::as_array);
        let (reader, path) = (self.reader, self.path.clone());
        let items = items.into_iter().flatten().enumerate();
        items.map(move |(index, item)| Self {
            reader,
            path: format!("{path}[{index}]"),
            value: Some(item),
        })
    }

    /// The items, or the value itself: protocol buffers take one object for a list of one.
    pub fn repeated(&self) -> Vec<Self> {
        match self.value {
            Some(Value::Object(_)) => vec![self.clone()],
            _ => self.items().collect(),
        }
    }

    /// Flags an empty list or string.
    pub fn filled(self) -> Self {
        let is_empty = match self.value {
            Some(Value::Array(items)) => items.is_empty(),
            Some(Value::String(text)) => text.is_empty(),
            _ => false,
        };
        if is_empty {
            self.flag(Fault::Empty);
        }
        self
    }

    pub fn keys(&self) -> impl Iterator<Item = &'v str> + use<'v> {
        let members = self.typed("an object", Value::as_object);
        members.into_iter().flatten().map(|(key, _)| key.as_str())
    }

    /// The first key that is not one of the `known`.
    pub fn unknown_key(&self, known: &[&str]) -> Option<&'v str> {
        let is_alias = |key: &str| {
            self.reader.accepts_snake_case && known.iter().any(|known| snake_case(known) == key)
        };
        self.keys().find(|key| !known.contains(key) && !is_alias(key))
    }

    fn typed<T>(&self, expected: &'static str, read: impl Fn(&'v Value) -> Option<T>) -> Option<T> {
        let value = self.value?;
        let typed = read(value);
        if typed.is_none() {
            let got = type_of(value);
            self.flag(Fault::Type { expected, got });
        }
        typed
    }
}

fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "a boolean",
        Value::Number(number) if number.is_f64() => "a decimal number",
        Value::Number(_) => "an integer",
        Value::String(_) => "a string",
        Value::Array(_) => "an array",
        Value::Object(_) => "an object",
    }
}

pub(crate) fn snake_case(camel_case: &str) -> String {
    let mut snake = String::new();
    for letter in camel_case.chars() {
        if letter.is_ascii_uppercase() {
            snake.push('_');
        }
        snake.push(letter.to_ascii_lowercase());
    }
    snake
}

/// The body, for rules that look only at what has the right type.
pub(crate) fn body_of(view: &crate::RequestView) -> &Value {
    view.json().unwrap_or(&Value::Null)
}

/// The items of an array. Any other value has none.
pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
