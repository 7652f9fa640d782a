//! A real key that is sent as it is.

use bytes::Bytes;
use http::Request;

use super::{RealKey, Variable};
use crate::{Minted, RequestView};

const KEY_HEADERS: [&str; 3] = ["x-api-key", "x-goog-api-key", "api-key"];

pub(crate) struct Token(pub Variable);

impl RealKey for Token {
    fn variables(&self) -> Vec<&Variable> {
        vec![&self.0]
    }

    fn swap_in(
        &self,
        request: Request<Bytes>,
        view: &RequestView,
        _: &Minted,
        is_throwaway: &dyn Fn(&str) -> bool,
    ) -> Option<Request<Bytes>> {
        replace_token(request, view, &self.0.value, is_throwaway)
    }
}

fn replace_token(
    mut request: Request<Bytes>,
    view: &RequestView,
    real: &str,
    is_throwaway: impl Fn(&str) -> bool,
) -> Option<Request<Bytes>> {
    let mut headers = Vec::new();
    if view.bearer().is_some_and(&is_throwaway) {
        headers.push(("authorization", format!("Bearer {real}")));
    }
    for name in KEY_HEADERS {
        if view.header(name).is_some_and(&is_throwaway) {
            headers.push((name, real.into()));
        }
    }
    // Google takes the key in either place, and a URL is the likelier to be logged.
    if view.parameter("key").is_some_and(|key| is_throwaway(&key)) {
        let pairs = view.query.iter().flat_map(|query| query.split('&'));
        let others: Vec<_> = pairs.filter(|pair| !pair.starts_with("key=")).collect();
        let target = format!("{}?{}", view.path, others.join("&"));
        *request.uri_mut() = target.trim_end_matches('?').parse().ok()?;
        headers.push(("x-goog-api-key", real.into()));
    }
    for (name, value) in &headers {
        request.headers_mut().insert(*name, value.parse().ok()?);
    }
    (!headers.is_empty()).then_some(request)
}
