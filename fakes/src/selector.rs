//! Matchers and globs, applied to the parts of a request.

use backlot_matchers::{Glob, Matcher, Mismatch, Subject, percent_readings};
use percent_encoding::percent_decode_str;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::RequestView;
use crate::spec::shorthand::{or_text, text_or_table};

/// Picks requests. A string is text that the body contains.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(remote = "Self", default, deny_unknown_fields)]
#[schemars(!remote, transform = or_text)]
pub struct Selector {
    /// HTTP's method, or JSON-RPC's. A final `*` stands for any rest.
    pub method: Option<String>,
    pub host: Option<Glob>,
    /// Matched against the path, with and without its query.
    pub path: Option<Glob>,
    /// Matched against `name: value` lines, whose names may be written in any case.
    pub headers: Option<Matcher>,
    pub body: Option<Matcher>,
}

text_or_table!(Selector, "text that the body contains, or a table", |text| {
    Ok(Selector { body: Some(Matcher::from_text(text)?), ..Selector::default() })
});

impl Selector {
    pub fn matches(&self, view: &RequestView) -> bool {
        self.check(view).is_ok()
    }

    pub(crate) fn takes_method(&self, given: &str) -> bool {
        self.method.iter().all(|method| match method.strip_suffix('*') {
            Some(start) => {
                given.get(..start.len()).is_some_and(|it| it.eq_ignore_ascii_case(start))
            }
            None => method.eq_ignore_ascii_case(given),
        })
    }

    /// Whether any request could have this as its `method`.
    pub fn is_method(text: &str) -> bool {
        let start = text.strip_suffix('*').unwrap_or(text);
        text.contains("${{") || !text.is_empty() && !start.contains([' ', '*', '|', ','])
    }

    /// Says which part of the selector a request misses.
    pub fn check(&self, view: &RequestView) -> Result<(), Mismatch> {
        if let Some(method) = self.method.as_ref().filter(|_| !self.takes_method(&view.method)) {
            return Err(Mismatch::new(format!("the method {method}"), &view.method));
        }
        if let Some(host) = self.host.as_ref().filter(|host| !host.matches_host(&view.host)) {
            return Err(Mismatch::new(format!("the host {}", host.as_str()), &view.host));
        }
        if let Some(path) = self.path.as_ref().filter(|path| !view.has_path(path)) {
            return Err(Mismatch::new(format!("the path {}", path.as_str()), &view.target()));
        }
        if let Some(headers) = &self.headers {
            view.check_headers(headers)?;
        }
        self.body.iter().try_for_each(|body| view.check_body(body))
    }
}

impl RequestView {
    /// Text is also found where the body has it with JSON's escapes.
    pub fn check_body(&self, matcher: &Matcher) -> Result<(), Mismatch> {
        let content_type = self.header("content-type").unwrap_or_default().to_ascii_lowercase();
        let is_form = content_type.contains("x-www-form-urlencoded") && self.json().is_none();
        matcher.check_subject(&match is_form {
            true => Subject::percent_encoded(self.text()),
            false => Subject::document(self.text(), self.json()),
        })
    }

    /// The text is the path with its query, as it was sent or decoded.
    pub fn check_target(&self, matcher: &Matcher) -> Result<(), Mismatch> {
        matcher.check_subject(&Subject::percent_encoded(self.target().into()))
    }

    /// The text is `name: value` lines, and `json` sees an object of them. Names have no case.
    pub fn check_headers(&self, matcher: &Matcher) -> Result<(), Mismatch> {
        matcher.check_subject(&Subject::headers(self.header_lines(), &self.header_object()))
    }

    /// Whether `glob` matches the path as sent or decoded, with or without its query and its first
    /// slash. A path such as `/pages/[id]` also matches itglob.
    pub fn has_path(&self, glob: &Glob) -> bool {
        let fits = |path: &str| {
            let relative =
                path.strip_prefix('/').filter(|_| glob.as_str().starts_with(char::is_alphanumeric));
            let path = relative.unwrap_or(path);
            glob.as_str() == path || glob.is_match(path)
        };
        let (decoded, target) = (percent_decode_str(&self.path).decode_utf8_lossy(), self.target());
        fits(&self.path)
            || fits(&decoded)
            || fits(&target)
            || percent_readings(&target).iter().any(|target| self.query.is_some() && fits(target))
    }
}
