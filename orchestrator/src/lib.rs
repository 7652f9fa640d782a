//! backlot runs an unmodified program in a throwaway sandbox whose whole internet is fake.
//!
//! The offered interface is the command line, the scenario format and the result files. This
//! library is internal. `docs/architecture.md` is the map of the code.

// The floors, lowest first. A module may use only those of earlier floors, and `tests/floors.rs`
// holds it to that. A blank line starts a floor.

pub mod actions;

mod ask;
pub mod exit;
pub mod model;
pub mod scan;

pub mod runtime;
pub mod sandbox;

pub mod journal;

pub mod audit;
pub mod causes;
pub mod faults;

pub mod credential;

pub mod process;

pub mod storage;
pub mod world;

pub mod standin;

pub mod engine;
pub mod scenario;

pub mod provenance;

pub mod run;

pub mod review;

pub mod report;

pub mod control;

pub mod carrier;

pub mod serve;
pub mod sweep;

pub mod cli;

use std::process::ExitCode;

/// The one executable plays several roles, told apart by how it was started.
pub fn main() -> ExitCode {
    sandbox::keep_large_buffers_off_the_heap();
    if let Some(exit) = standin::run_if_invoked().or_else(sandbox::run_if_invoked) {
        return exit;
    }
    let _keeper = match cli::boots_sandboxes() {
        true => sandbox::Keeper::now(),
        false => sandbox::Keeper::on_demand(),
    };
    carrier::run_if_invoked().unwrap_or_else(cli::main)
}
