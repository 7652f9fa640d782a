use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Glob, Matcher, Mismatch};
use crate::RequestView;
use crate::spec::shorthand::{or_text, text_or_table};

/// Picks requests. A string is text that the body contains.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(remote = "Self", default, deny_unknown_fields)]
#[schemars(!remote, transform = or_text)]
pub struct Selector {
    /// HTTP's method, or JSON-RPC's.
    pub method: Option<String>,
    pub host: Option<Glob>,
    /// Matched against the path, with and without its query.
    pub path: Option<Glob>,
    /// Matched against `name: value` lines, with names in lower case.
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

    /// Says which part of the selector a request misses.
    pub fn check(&self, view: &RequestView) -> Result<(), Mismatch> {
        if let Some(method) = &self.method
            && !method.eq_ignore_ascii_case(&view.method)
        {
            return Err(Mismatch::new(format!("the method {method}"), &view.method));
        }
        if let Some(host) = self.host.as_ref().filter(|host| !host.is_match(&view.host)) {
            return Err(Mismatch::new(format!("the host {}", host.as_str()), &view.host));
        }
        if let Some(path) = self.path.as_ref().filter(|path| !path.matches_path(view)) {
            return Err(Mismatch::new(format!("the path {}", path.as_str()), &view.target()));
        }
        if let Some(headers) = &self.headers {
            headers.check_headers(view)?;
        }
        self.body.iter().try_for_each(|body| body.check_body(view))
    }
}

impl Glob {
    /// Whether it matches the path as sent, decoded, or with its query.
    pub fn matches_path(&self, view: &RequestView) -> bool {
        let decoded = percent_encoding::percent_decode_str(&view.path).decode_utf8_lossy();
        self.is_match(&view.path) || self.is_match(&*decoded) || self.is_match(view.target())
    }
}
