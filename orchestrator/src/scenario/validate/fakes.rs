//! Fakes and credentials, and which faults fit which fakes.

use std::collections::HashMap;

use backlot_fakes::{Address, FakeSpec, Key, Kind, Protocol};
use backlot_netns::fault::Cut;

use super::Review;
use crate::actions::Target;
use crate::model::NetworkFault;
use crate::scenario::problem::{Flaw, closest};
use crate::scenario::template::{NAME_HELP, is_name};
use crate::scenario::tree::Node;

impl Review<'_> {
    pub(super) fn fakes(&self) -> Result<(), Flaw> {
        for table in ["fake", "fault", "credential"] {
            let mut entries = self.tree.get(table).into_iter().flat_map(|table| table.entries());
            if let Some((name, node)) = entries.find(|(name, _)| !is_name(name)) {
                let message = format!("`{name}` cannot be the name of a {table}");
                return Err(Flaw::new(message).help(NAME_HELP).at(node.key));
            }
        }
        for (name, spec) in &self.plan.fakes {
            self.fake(name, spec)?;
        }
        self.no_shared_address()?;
        self.host_globs()
    }

    fn fake(&self, name: &str, spec: &FakeSpec) -> Result<(), Flaw> {
        if spec.port == Some(53) && spec.hosts.is_some() {
            let flaw = Flaw::new("on every host, port 53 is the sandbox's own name server");
            return Err(self.at(&["fake", name, "port"], flaw));
        }
        let Some(problem) = spec.validate(name).into_iter().next() else {
            return Ok(());
        };
        let path = problem.path.into_iter().map(|key| match key {
            Key::Name(name) => name,
            Key::Index(index) => index.to_string(),
        });
        let node = self.tree.nearest(&["fake", name]).nearest(&path.collect::<Vec<_>>());
        let mut flaw = Flaw::new(problem.message).at(node.whole_span());
        if spec.kind_of(name).is_none() {
            let meant = closest(name, Kind::ALL.into_iter().map(Kind::name));
            flaw.help = meant.map(|kind| format!("did you mean `[fake.{kind}]`?"));
        }
        Err(flaw)
    }

    /// Of two fakes at one address, the second would never be asked.
    fn no_shared_address(&self) -> Result<(), Flaw> {
        let mut owners = HashMap::new();
        for (name, spec) in &self.plan.fakes {
            // Forwarded TCP is told apart by its port.
            let port = spec.port.filter(|_| spec.protocol == Some(Protocol::Tcp));
            let hosts = spec.addresses_of(name).into_iter().map(|address| {
                ("hosts", Address { port: address.port.or(port), ..address }.to_string())
            });
            let listen = spec.listen.map(|port| ("listen", port.to_string()));
            let program = spec.program_of(name).map(|program| ("program", program.to_owned()));
            for (key, address) in hosts.chain(listen).chain(program) {
                let owner = *owners.entry((key, address.clone())).or_insert(name);
                if owner != name {
                    let flaw = Flaw::new(format!(
                        "the fakes `{owner}` and `{name}` both answer as `{address}`"
                    ));
                    return Err(self.at(
                        &["fake", name, key],
                        flaw.help(format!("give one of them other `{key}`")),
                    ));
                }
            }
        }
        Ok(())
    }

    /// Hosts are matched in lower case and without a port, so any other glob would match nothing.
    fn host_globs(&self) -> Result<(), Flaw> {
        let tables = |key| self.tree.get(key).into_iter().flat_map(Node::entries);
        let of_faults = tables("fault").filter_map(|(_, fault)| fault.get("host"));
        let of_credentials = tables("credential").filter_map(|(_, table)| table.get("hosts"));
        for host in of_faults.chain(of_credentials.flat_map(Node::items)) {
            let text = host.word().unwrap_or_default();
            let complaint = if text.contains('/') {
                "write a host name or a glob, such as \"*.example.com\", not a URL"
            } else if text.matches(':').count() == 1 {
                "a host is matched without its port; leave that out"
            } else if text.contains(char::is_uppercase) {
                "hosts are matched in lower case; write this one so"
            } else {
                continue;
            };
            return Err(host.flaw(complaint));
        }
        Ok(())
    }

    /// The names that `${{ credential.NAME }}` may use.
    pub(super) fn credential_names(&self) -> Vec<&str> {
        let of_fakes = self.plan.fakes.iter().filter_map(|(name, spec)| spec.credential_of(name));
        let mut names: Vec<_> =
            self.plan.credentials.keys().map(String::as_str).chain(of_fakes).collect();
        names.sort_unstable();
        names.dedup();
        names
    }
}

/// Why a fault can have no effect on the fake called `name`, if it cannot.
pub(super) fn misfit(fault: &NetworkFault, name: &str, spec: &FakeSpec) -> Option<&'static str> {
    let target = Target {
        kind: spec.kind_of(name)?,
        has_hosts: !spec.hosts_of(name).is_empty(),
        listens: spec.listen.is_some(),
        is_raw_tcp: spec.protocol == Some(Protocol::Tcp),
        is_executable: spec.program_of(name).is_some(),
    };
    let reason = fault.action.misfit(&target);
    if reason.is_some() || !target.is_raw_tcp {
        return reason;
    }
    if fault.when.is_some() {
        return Some("raw TCP has no requests for `when` to select");
    }
    let counts_events = matches!(fault.action.cut(), Some(Cut::Events(_)));
    counts_events.then_some("raw TCP has no events; use `after_bytes`")
}
