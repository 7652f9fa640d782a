//! backlot runs an unmodified program in a throwaway sandbox whose whole internet is fake.
//!
//! The offered interface is the command line, the scenario format and the result files. This
//! library is internal. `docs/architecture.md` is the map of the code.

mod ask;
pub mod audit;
pub mod carrier;
pub mod causes;
pub mod cli;
pub mod credential;
pub mod journal;
pub mod provenance;
pub mod report;
pub mod run;
pub mod sandbox;
pub mod scenario;
pub mod storage;
pub mod sweep;

use std::process::ExitCode;

/// The one executable plays several roles, told apart by how it was started.
pub fn main() -> ExitCode {
    sandbox::keep_large_buffers_off_the_heap();
    run::standin::run_if_invoked()
        .or_else(sandbox::run_if_invoked)
        .or_else(carrier::run_if_invoked)
        .unwrap_or_else(cli::main)
}
