//! Stand-ins, as processes and as protocols, and relays to live vendors.

mod executables;
mod faults;
mod live;
mod real_peers;
mod rules;

use crate::support::{Project, each_user, tool};

#[test]
fn the_example_hosts_pass() {
    each_user(|project| {
        project.examples("standins/hosts").passes();
    });
}

#[test]
fn a_client_that_keeps_its_dead_mcp_session_is_caught() {
    let outcome = Project::default().examples("standins/dead-session");
    let statuses: Vec<_> = outcome.passes().scenarios().iter().map(|it| &it["status"]).collect();
    assert_eq!(statuses, ["known", "passed"]);
}

#[test]
fn real_hermes_meets_the_codex_and_acp_stand_ins() {
    let Some(agents) = tool("agents/bin") else {
        return;
    };
    let outcome = Project::default().on_path(agents).examples("standins/hermes");
    assert_eq!(outcome.passes().scenarios().len(), 7);
}
