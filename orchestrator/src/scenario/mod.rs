//! Scenario files, from text to the typed [`Plan`] that says what they mean.
//!
//! ```text
//! load ──► tree (use, matrix) ──► template ──► syntax ──► Plan ──► validate
//! ```
//!
//! Everything that can be wrong with a file is found while it is loaded. After that a [`Scenario`]
//! never touches the file system, so it can be bound in a carrier.

mod addition;
mod bound;
mod load;
mod loaded;
mod plan;
mod problem;
mod programs;
mod selection;
mod source;
mod syntax;
mod template;
#[cfg(test)]
mod tests;
mod tree;
mod validate;

pub use addition::{Addition, Misfit, Surroundings, table_from_json};
pub use bound::{Bound, Changed};
pub use load::host_path::relocate;
pub use load::{PRESETS, SUFFIX, load};
pub use loaded::Scenario;
pub use plan::*;
pub use problem::{Problem, Problems};
pub use programs::check_programs;
pub use selection::Selection;
pub use source::Source;
pub use syntax::json_schema;
pub use template::{Bindings, literal};
