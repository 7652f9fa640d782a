//! Replies and routes that must be served, and stand behind one that takes all their requests.

use serde::Serialize;

use super::Review;
use crate::{FakeSpec, Glob, Reply, Route, Times};

impl Review {
    pub(super) fn shadows(&mut self, spec: &FakeSpec) {
        let is_endless = |times| matches!(times, None | Some(Times::Any));
        let mut takers: Vec<&Reply> = spec.side.iter().filter(|it| is_endless(it.times)).collect();
        self.at("replies", |review| {
            for (index, reply) in spec.replies.iter().enumerate() {
                let is_taken = takers.iter().any(|taker| is_same(&taker.when, &reply.when));
                if reply.times == Some(Times::Any) {
                    takers.push(reply);
                } else if is_taken && reply.when.is_some() {
                    let message = "this reply is never served: a side reply, or an earlier one \
                                   with `times = \"any\"`, has the same `when`";
                    review.at(index, |review| review.report(message));
                }
            }
        });
        let mut takers: Vec<(usize, &Route)> = Vec::new();
        self.at("routes", |review| {
            for (index, route) in spec.http.routes.iter().enumerate() {
                let taker = takers.iter().find(|(_, taker)| covers(taker, route));
                if let Some((earlier, _)) = taker.filter(|_| route.times != Some(Times::Any)) {
                    let message = format!(
                        "this route is never served: route {} takes all its requests. Move this \
                         one up, or give that one `times`",
                        earlier + 1
                    );
                    review.at(index, |review| review.report(message));
                }
                if is_endless(route.times) {
                    takers.push((index, route));
                }
            }
        });
    }
}

/// Whether `wide` fits every request that `narrow` fits.
fn covers(wide: &Route, narrow: &Route) -> bool {
    let has_method = |method: &String| {
        narrow.method.as_ref().is_some_and(|other| other.eq_ignore_ascii_case(method))
    };
    let has_path = |path: &Glob| {
        let other = narrow.path.as_ref().map_or("*", Glob::as_str);
        let is_literal = !other.contains(['*', '?', '[', '{', '\\']);
        let is_below =
            path.as_str().strip_suffix('*').is_some_and(|start| other.starts_with(start));
        path.as_str() == other || is_below || (is_literal && path.is_match(other))
    };
    wide.method.iter().all(has_method)
        && wide.path.iter().all(has_path)
        && (wide.messages.is_none() || narrow.messages.is_some())
        && (wide.when.is_none() || is_same(&wide.when, &narrow.when))
}

fn is_same<T: Serialize>(a: &T, b: &T) -> bool {
    matches!((serde_json::to_value(a), serde_json::to_value(b)), (Ok(a), Ok(b)) if a == b)
}
