//! What every test needs: a project folder, a user to run as, and the results of a run.

mod outcome;
mod project;
mod tools;

pub use outcome::Outcome;
pub use project::{Project, User, each_user};
pub use tools::{missing, tool};
