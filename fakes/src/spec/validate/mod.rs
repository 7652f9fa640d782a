//! Mistakes in a `[fake.NAME]` table that its types cannot rule out.

mod route;
mod script;
mod shadows;

use serde::{Deserialize, Serialize};

use super::{Address, CONVERSATION, NETWORK};
use crate::{FakeSpec, Kind, Rule};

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
        review.shadows(self);
        (kind.descriptor().validate)(self, &mut review);
        review.problems.extend(crate::agents::validate(name, self));
        review.problems
    }
}

/// A walk through the table that knows where it is.
pub(crate) struct Review {
    kind: Kind,
    path: Vec<Key>,
    problems: Vec<Problem>,
}

impl Review {
    pub(crate) fn kind(&self) -> Kind {
        self.kind
    }

    fn report(&mut self, message: impl Into<String>) {
        let (path, message) = (self.path.clone(), message.into());
        self.problems.push(Problem { path, message });
    }

    pub(crate) fn require(&mut self, holds: bool, message: &str) {
        if !holds {
            self.report(message);
        }
    }

    pub(crate) fn refuse(&mut self, key: &str, is_wrong: bool, message: &str) {
        self.at(key, |review| review.require(!is_wrong, message));
    }

    pub(crate) fn at(&mut self, key: impl Into<Key>, visit: impl FnOnce(&mut Self)) {
        self.path.push(key.into());
        visit(self);
        self.path.pop();
    }

    pub(crate) fn each<T>(&mut self, key: &str, items: &[T], mut visit: impl FnMut(&mut Self, &T)) {
        self.at(key, |review| {
            for (index, item) in items.iter().enumerate() {
                review.at(index, |review| visit(review, item));
            }
        });
    }

    fn keys_of_other_kinds(&mut self, spec: &FakeSpec) {
        let kind = self.kind;
        let given = spec.keys().into_iter().filter_map(|(key, is_given)| is_given.then_some(key));
        let mut strays: Vec<_> = given.filter(|key| !kind.descriptor().takes(key)).collect();
        // The address and the script say most about which kind was meant.
        strays.sort_by_key(|key| (!NETWORK.contains(key), !CONVERSATION.contains(key)));
        for key in strays {
            self.refuse(key, true, &format!("`{key}` does not apply to a fake of kind `{kind}`"));
        }
    }

    /// How the fake is reached.
    fn address(&mut self, spec: &FakeSpec) {
        let hosts = spec.hosts.as_deref();
        self.each("hosts", hosts.unwrap_or_default(), |review, host| {
            let address = Address::new(host);
            if let Some(problem) = address.problem() {
                review.report(problem);
            } else if spec.live == Some(true) && address.port.is_some_and(|port| port != 443) {
                review.report("`live` relays to port 443 only");
            }
        });
        let has_hosts = hosts
            .map_or(self.kind.is_vendor() || self.kind.is_stand_in(), |hosts| !hosts.is_empty());
        self.require(
            has_hosts || spec.listen.is_some(),
            "nothing can reach this fake: give it `hosts` or `listen`",
        );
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
        let mut known = Rule::ids_of(self.kind);
        known.extend(self.kind.protocol_rules().map(|rule| rule.id.to_owned()));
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
