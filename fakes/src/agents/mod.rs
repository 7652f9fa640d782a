//! Stand-ins for agents and the tools that they talk to.
//!
//! Each turns the instructions of a scripted reply into its own protocol. What outlives a process,
//! such as a thread, belongs to the fake; the rest belongs to a connection.

pub(crate) mod acp;
pub(crate) mod codex;
mod command_line;
mod instruction;
pub(crate) mod mcp;
mod members;
pub(crate) mod opencode;
mod role;
mod rules;
#[cfg(test)]
mod tests;
mod validate;

pub(crate) use validate::Dialect;
pub use validate::validate;

/// The only variables of its process that a stand-in reads.
pub const VARIABLES: &[&str] =
    &["HOME", "CODEX_HOME", "OPENCODE_SERVER_USERNAME", "OPENCODE_SERVER_PASSWORD"];
