//! A `requests` check that could select nothing would find `count = 0` true of any program.

use backlot_fakes::{FakeSpec, Kind, Protocol, Selector};

use super::Review;
use crate::model::{Check, Glob, Verb};
use crate::scenario::problem::{Flaw, closest};

const HTTP_METHODS: [&str; 7] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];

impl Review<'_> {
    pub(super) fn selectors(&self) -> Result<(), Flaw> {
        for step in &self.plan.steps {
            let Verb::Check { check: Check::Requests(check), .. } = &step.verb else {
                continue;
            };
            let Some(spec) = self.plan.fakes.get(&check.fake) else {
                continue;
            };
            let (name, index) = (check.fake.as_str(), step.index.to_string());
            let written = self.tree.nearest(&["step", &index]);
            let (medium, absent) = missing_parts(name, spec);
            let tables = [Some(written), written.get("when")].into_iter().flatten();
            let mut keys = tables.flat_map(|table| table.entries());
            if let Some((key, node)) = keys.find(|(key, _)| absent.contains(key)) {
                let flaw = Flaw::new(format!("`{name}` speaks {medium}, which has no `{key}`"));
                return Err(flaw.help(format!("leave `{key}` out")).at(node.key));
            }
            if let Some((key, flaw)) = check.when.as_ref().and_then(|it| misfit(it, name, spec)) {
                return Err(self.at(&["step", &index, "when", key], flaw));
            }
        }
        Ok(())
    }
}

/// How a fake is spoken to, and the keys on parts that its requests therefore lack.
fn missing_parts(name: &str, spec: &FakeSpec) -> (&'static str, &'static [&'static str]) {
    let is_server = spec.hosts.is_some() || spec.listen.is_some();
    match spec.kind_of(name) {
        _ if spec.protocol == Some(Protocol::Tcp) => {
            ("raw TCP", &["path", "headers", "body", "same_body_as"])
        }
        Some(kind) if kind.descriptor().speaks_on_stdio && !is_server => {
            ("JSON-RPC on stdio", &["host", "path", "headers"])
        }
        _ => ("HTTP", &[]),
    }
}

/// The key of a selector that no request to this fake can satisfy, and why.
fn misfit(when: &Selector, name: &str, spec: &FakeSpec) -> Option<(&'static str, Flaw)> {
    let method = when.method.as_deref().and_then(|method| odd_method(method, name, spec));
    let host = when.host.as_ref().and_then(|host| odd_host(host, name, spec));
    let path = when.path.as_ref().and_then(odd_path);
    let flaws = [("method", method), ("host", host), ("path", path)];
    flaws.into_iter().find_map(|(key, flaw)| Some((key, flaw?)))
}

/// Whether a `var` is yet to be put into this glob.
fn is_pending(glob: &Glob) -> bool {
    glob.as_str().contains(r"$\{\{")
}

fn odd_method(method: &str, name: &str, spec: &FakeSpec) -> Option<Flaw> {
    if method.contains("${{") {
        return None;
    }
    if !Selector::is_method(method) {
        let flaw = Flaw::new(format!("no request has the method `{method}`"));
        return Some(
            flaw.help("write one method or its start and `*`, or leave `method` out to select any"),
        );
    }
    let method = method.to_ascii_uppercase();
    let is_http = spec.kind_of(name).is_some_and(|kind| !kind.is_stand_in());
    let is_known = HTTP_METHODS.contains(&method.as_str()) || method.ends_with('*');
    let meant = closest(&method, HTTP_METHODS.into_iter()).filter(|_| is_http && !is_known)?;
    let flaw = Flaw::new(format!("`{method}` is not a method of HTTP"));
    Some(flaw.help(format!("did you mean `{meant}`?")))
}

fn odd_host(host: &Glob, name: &str, spec: &FakeSpec) -> Option<Flaw> {
    let text = host.as_str();
    if text.contains('/') || text.matches(':').count() == 1 {
        let flaw = Flaw::new("a host is matched without a scheme, port or path");
        return Some(flaw.help("write its name alone, such as \"api.example.com\""));
    }
    let own = spec.hosts_of(name);
    // A request to a proxy has the host that it is to be led on to.
    let is_reached_by_name = spec.listen.is_none()
        && spec.program_of(name).is_none()
        && spec.kind_of(name) != Some(Kind::Proxy);
    let wildcards = ['*', '?', '[', '{'];
    let may_fit = |own: &String| {
        let own = own.to_ascii_lowercase();
        match (own.contains(wildcards), text.contains(wildcards)) {
            (true, true) => true,
            (false, _) => host.matches_host(own.trim_end_matches('.')),
            (true, false) => Glob::new(&own).is_ok_and(|own| {
                own.matches_host(&text.trim_end_matches('.').to_ascii_lowercase())
            }),
        }
    };
    (is_reached_by_name && !is_pending(host) && !own.iter().any(may_fit)).then(|| {
        let flaw = Flaw::new(format!("`{name}` never answers as `{text}`"));
        flaw.help(format!("its hosts are {}", own.join(", ")))
    })
}

fn odd_path(path: &Glob) -> Option<Flaw> {
    let text = path.as_str();
    let help = if text.starts_with("http://") || text.starts_with("https://") {
        "leave out the scheme and the host, as in \"/v1/files\""
    } else if text.starts_with('^') {
        "`path` in `when` is a glob, not a regex, as in \"/v1/files*\""
    } else {
        return None;
    };
    Some(Flaw::new(format!("no request has the path `{text}`")).help(help))
}
