//! Stand-in executables: real processes in the sandbox, whose protocol is spoken from outside.
//!
//! Each is this very executable, started through a script. It can be signalled, wedged and
//! orphaned like any process, while its messages take the same path as HTTP requests.

mod inside;
mod install;
mod link;
mod outside;
mod stdio;
mod wire;

pub use inside::run_if_invoked;
pub use install::install;
pub use outside::StandIns;
