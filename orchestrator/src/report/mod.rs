//! Results: the folder that a run writes, and every view of it.
//!
//! A [`Reporter`] writes each scenario's files as it ends and keeps only its summary. Every view is
//! made from what is stored, so an old or merged run looks as a fresh one does. Text from the
//! sandbox or from a stored run passes through [`text`] before anyone sees it.

mod artifacts;
mod clean;
mod console;
mod diff;
mod error;
mod exchange;
mod explain;
mod folder;
mod github;
mod har;
mod html;
mod junit;
mod manifest;
mod merge;
mod merge_sweeps;
mod reporter;
mod review;
mod sarif;
mod stored;
mod summary;
pub mod text;

pub use clean::{Cleaning, clean};
pub use diff::diff;
pub use error::Error;
pub use explain::in_plain_words;
pub use merge::merge;
pub use reporter::{Display, Mode, Options, Reporter, RunInfo, new_run_id};
pub use stored::{Format, StoredRun};
pub use summary::{Grid, GridCell, GridRow, NotTried, Totals, json_schema, roughly};
