//! The caller's real key, and where it is found.

use std::collections::HashMap;
use std::path::Path;

use backlot_fakes::live::{KeySource, RealKey, Variable, Variables};
use backlot_fakes::{FakeSpec, Kind};
use http::HeaderValue;

use crate::scenario::Plan;

/// The env file, and behind it the caller's variables.
pub(super) struct Environment(HashMap<String, String>);

impl Environment {
    pub(super) fn read(file: Option<&Path>) -> Result<Self, String> {
        let Some(file) = file else {
            return Ok(Self(HashMap::new()));
        };
        let entries = dotenvy::from_path_iter(file).and_then(Iterator::collect);
        entries.map(Self).map_err(|error| match error {
            // Its own message quotes the line, key and all.
            dotenvy::Error::LineParse(..) => {
                format!("{}: each line must read NAME=value", file.display())
            }
            error => format!("cannot read {}: {error}", file.display()),
        })
    }
}

/// The search for one fake's key.
struct Search<'a> {
    fake: &'a str,
    environment: &'a Environment,
}

impl Variables for Search<'_> {
    fn get(&self, name: &str) -> Option<Variable> {
        let value = (self.environment.0.get(name).cloned()).or_else(|| std::env::var(name).ok())?;
        let (name, value) = (name.to_owned(), value.trim().to_owned());
        (!value.is_empty()).then_some(Variable { name, value })
    }

    fn first_of(&self, names: &[&str]) -> Result<Variable, String> {
        let found = names.iter().find_map(|name| self.get(name));
        let found = found.ok_or_else(|| {
            let (fake, names) = (self.fake, names.join(" or "));
            format!("the live fake `{fake}` needs your real key: set {names}, or use --env-file")
        })?;
        match HeaderValue::from_str(&found.value) {
            Ok(_) => Ok(found),
            Err(_) => Err(format!("{} holds characters that no key has", found.name)),
        }
    }
}

/// The real key for a fake, unless it asks for no credential.
pub(super) fn find(
    fake: &str,
    spec: &FakeSpec,
    plan: &Plan,
    environment: &Environment,
) -> Result<Option<Box<dyn RealKey>>, String> {
    let (Some(kind), Some(credential)) = (spec.kind_of(fake), spec.credential_of(fake)) else {
        return Ok(None);
    };
    let relaying = &kind.descriptor().relaying;
    let chosen = plan.credentials.get(credential).and_then(|it| it.env.as_ref());
    let names: Vec<&str> = match (relaying.source, chosen.filter(|names| !names.is_empty())) {
        (KeySource::Only(name), _) => vec![name],
        (_, Some(names)) => names.iter().map(String::as_str).collect(),
        // Otherwise the key for one vendor would go to another that is merely compatible.
        (KeySource::CredentialOnOwnHosts, None) if has_other_hosts(fake, spec, kind) => {
            return Err(format!(
                "the live fake `{fake}` has hosts that are not the vendor's: say which \
                 variable holds their key, with `env` under [credential.{credential}]"
            ));
        }
        (_, None) => kind.default_variables(spec).to_vec(),
    };
    let search = Search { fake, environment };
    (relaying.complete)(spec, search.first_of(&names)?, &search).map(Some)
}

fn has_other_hosts(fake: &str, spec: &FakeSpec, kind: Kind) -> bool {
    let hosts = spec.hosts_of(fake);
    hosts.iter().any(|host| !kind.default_hosts().contains(&host.as_str()))
}
