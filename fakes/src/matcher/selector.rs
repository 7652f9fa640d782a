use percent_encoding::percent_decode_str;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::spelling::percent_readings;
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

    /// Says which part of the selector a request misses.
    pub fn check(&self, view: &RequestView) -> Result<(), Mismatch> {
        if let Some(method) = &self.method
            && !method.eq_ignore_ascii_case(&view.method)
        {
            return Err(Mismatch::new(format!("the method {method}"), &view.method));
        }
        if let Some(host) = self.host.as_ref().filter(|host| !host.matches_host(&view.host)) {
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
    /// Whether it matches the path as sent or decoded, with or without its query and its first
    /// slash. A path such as `/pages/[id]` also matches itself.
    pub fn matches_path(&self, view: &RequestView) -> bool {
        let fits = |path: &str| {
            let relative =
                path.strip_prefix('/').filter(|_| self.as_str().starts_with(char::is_alphanumeric));
            let path = relative.unwrap_or(path);
            self.as_str() == path || self.is_match(path)
        };
        let (decoded, target) = (percent_decode_str(&view.path).decode_utf8_lossy(), view.target());
        fits(&view.path)
            || fits(&decoded)
            || fits(&target)
            || percent_readings(&target).iter().any(|target| view.query.is_some() && fits(target))
    }
}
