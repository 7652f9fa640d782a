//! Stand-ins for agents and the tools that they talk to.
//!
//! Each turns the beats of a scripted reply into its own protocol. What outlives a process, such
//! as a thread, belongs to the fake; the rest belongs to a connection.

mod acp;
mod beat;
mod codex;
mod command_line;
mod mcp;
mod opencode;
mod role;
#[cfg(test)]
mod tests;
mod validate;

use std::sync::Arc;

use crate::{Fake, FakeSpec, Kind, Setup};
use role::Role;
pub use validate::validate;

/// The only variables of its process that a stand-in reads.
pub const VARIABLES: &[&str] =
    &["HOME", "CODEX_HOME", "OPENCODE_SERVER_USERNAME", "OPENCODE_SERVER_PASSWORD"];

/// `None` for a kind that is no stand-in.
pub fn build(kind: Kind, spec: &FakeSpec, setup: Setup) -> Option<Arc<dyn Fake>> {
    let role = Role::new(spec, setup);
    Some(match kind {
        Kind::CodexAppServer => Arc::new(codex::Codex::new(role)),
        Kind::Acp => Arc::new(acp::Acp::new(role)),
        Kind::Mcp => Arc::new(mcp::Mcp::new(role)),
        Kind::OpencodeServer => Arc::new(opencode::Server::at_boot(role)),
        _ => return None,
    })
}
