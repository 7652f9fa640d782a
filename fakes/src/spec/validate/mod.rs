//! Mistakes in a `[fake.NAME]` table that its types cannot rule out.

mod script;

use serde::{Deserialize, Serialize};

use crate::openapi::OpenApi;
use crate::{FakeSpec, Glob, Kind, Protocol, Rule};

/// One step of the path to a value in a table.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Key {
    Name(String),
    Index(usize),
}

impl From<&str> for Key {
    fn from(name: &str) -> Self {
        Self::Name(name.into())
    }
}

impl From<usize> for Key {
    fn from(index: usize) -> Self {
        Self::Index(index)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    /// Below `[fake.NAME]`; empty for the table itself.
    pub path: Vec<Key>,
    pub message: String,
}

impl FakeSpec {
    /// Everything that is wrong with the table of the fake called `name`.
    pub fn validate(&self, name: &str) -> Vec<Problem> {
        let Some(kind) = self.kind_of(name) else {
            let kinds = Kind::ALL.map(Kind::name).join(", ");
            let message = format!("`{name}` is not a kind of fake: set `kind` to one of {kinds}");
            let path = Vec::new();
            return vec![Problem { path, message }];
        };
        let mut review = Review { kind, path: Vec::new(), problems: Vec::new() };
        review.keys_of_other_kinds(self);
        review.address(self);
        review.at("rules", |review| review.rules(self));
        review.replies("replies", &self.replies);
        review.each("side", &self.side, |review, reply| {
            review.require(reply.when.is_some(), "a side reply needs `when`");
            review.reply(reply);
        });
        if let Some(Err(message)) = self.openapi.as_deref().map(OpenApi::load) {
            review.refuse("openapi", true, &message);
        }
        review.each("routes", &self.routes, Review::route);
        for (name, tool) in &self.tools {
            review.at("tools", |review| {
                review.at(name.as_str(), |review| review.replies("replies", &tool.replies));
            });
        }
        review.problems.extend(crate::agents::validate(name, self));
        review.problems
    }
}

/// A walk through the table that knows where it is.
struct Review {
    kind: Kind,
    path: Vec<Key>,
    problems: Vec<Problem>,
}

impl Review {
    fn report(&mut self, message: impl Into<String>) {
        let (path, message) = (self.path.clone(), message.into());
        self.problems.push(Problem { path, message });
    }

    fn require(&mut self, holds: bool, message: &str) {
        if !holds {
            self.report(message);
        }
    }

    fn refuse(&mut self, key: &str, is_wrong: bool, message: &str) {
        self.at(key, |review| review.require(!is_wrong, message));
    }

    fn at(&mut self, key: impl Into<Key>, visit: impl FnOnce(&mut Self)) {
        self.path.push(key.into());
        visit(self);
        self.path.pop();
    }

    fn each<T>(&mut self, key: &str, items: &[T], mut visit: impl FnMut(&mut Self, &T)) {
        self.at(key, |review| {
            for (index, item) in items.iter().enumerate() {
                review.at(index, |review| visit(review, item));
            }
        });
    }

    fn keys_of_other_kinds(&mut self, spec: &FakeSpec) {
        let kind = self.kind;
        let is = |other| kind == other;
        let (vendor, stand_in) = (kind.is_vendor(), kind.is_stand_in());
        let converses = vendor || (stand_in && !is(Kind::Mcp));
        let networked = !is(Kind::CodexAppServer) && !is(Kind::Acp);
        let keys = [
            ("hosts", spec.hosts.is_some(), networked),
            ("listen", spec.listen.is_some(), networked),
            ("replies", !spec.replies.is_empty(), converses),
            ("side", !spec.side.is_empty(), converses),
            ("models", spec.models.is_some(), converses),
            ("rules", !spec.rules.is_empty(), vendor),
            ("live", spec.live.is_some(), vendor),
            ("websocket", spec.websocket.is_some(), is(Kind::Openai)),
            ("project", spec.project.is_some(), is(Kind::Vertex)),
            ("location", spec.location.is_some(), is(Kind::Vertex)),
            ("token_lifetime", spec.token_lifetime.is_some(), is(Kind::Vertex)),
            ("region", spec.region.is_some(), is(Kind::Bedrock)),
            ("auth", spec.auth.is_some(), is(Kind::Bedrock)),
            ("streaming", spec.streaming.is_some(), is(Kind::Bedrock)),
            ("routes", !spec.routes.is_empty(), is(Kind::Http)),
            ("openapi", spec.openapi.is_some(), is(Kind::Http)),
            ("program", spec.program.is_some(), stand_in),
            ("version", spec.version.is_some(), stand_in),
            ("ignore", !spec.ignore.is_empty(), stand_in),
            ("spawn", spec.spawn.is_some(), stand_in),
            ("signed_out", spec.signed_out, is(Kind::Acp)),
            ("revisions", spec.revisions.is_some(), is(Kind::Mcp)),
            ("tools", !spec.tools.is_empty(), is(Kind::Mcp)),
            ("port", spec.port.is_some(), is(Kind::Forward)),
            ("protocol", spec.protocol.is_some(), is(Kind::Forward)),
        ];
        for (key, is_set, applies) in keys {
            let message = format!("`{key}` does not apply to a fake of kind `{kind}`");
            self.refuse(key, is_set && !applies, &message);
        }
    }

    /// How the fake is reached.
    fn address(&mut self, spec: &FakeSpec) {
        let hosts = spec.hosts.as_deref();
        self.each("hosts", hosts.unwrap_or_default(), |review, host| {
            if host.is_empty() || host.contains(['/', ' ']) {
                review.report("write a host name or a glob, such as \"api.example.com\"");
            } else if let Err(error) = Glob::new(host) {
                review.report(error);
            }
        });
        let has_hosts = hosts
            .map_or(!matches!(self.kind, Kind::Http | Kind::Forward), |hosts| !hosts.is_empty());
        self.require(
            has_hosts || spec.listen.is_some(),
            "nothing can reach this fake: give it `hosts` or `listen`",
        );
        if self.kind == Kind::Forward {
            self.require(spec.port.is_some(), "a `forward` fake needs the server's `port`");
            let loops = spec.port.is_some() && spec.port == spec.listen;
            self.refuse("listen", loops, "`listen` must differ from the server's `port`");
            let is_raw = spec.protocol == Some(Protocol::Tcp);
            let asks = is_raw && spec.credential_of("").is_some();
            self.refuse("credential", asks, "raw TCP has no place for a credential");
        }
        self.refuse("port", spec.port == Some(0), "a port is from 1 to 65535");
        self.refuse("listen", spec.listen == Some(0), "a port is from 1 to 65535");
        let is_path = |name: &String| {
            let is_relative = name.contains('/') && !name.starts_with('/');
            is_relative || matches!(name.rsplit('/').next(), Some("" | "." | ".."))
        };
        let is_path = spec.program.as_ref().is_some_and(is_path);
        self.refuse("program", is_path, "write the executable's name, or its absolute path");
        let is_empty = spec.spawn.as_ref().is_some_and(Vec::is_empty);
        self.refuse("spawn", is_empty, "`spawn` needs a command");
    }

    fn rules(&mut self, spec: &FakeSpec) {
        let known = Rule::ids_of(self.kind);
        for id in spec.rules.keys().filter(|id| !known.contains(id)) {
            let Some(nearest) = known.iter().min_by_key(|known| strsim::levenshtein(known, id))
            else {
                continue;
            };
            let (kind, all) = (self.kind, known.join(", "));
            let message =
                format!("`{kind}` has no rule `{id}`; did you mean `{nearest}`? It has {all}");
            self.refuse(id, true, &message);
        }
    }
}
