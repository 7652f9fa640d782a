//! What every test needs: a project folder, a user to run as, and the results of a run.

mod outcome;
mod project;
mod tools;

pub use outcome::Outcome;
pub use project::{Project, User, each_user};
pub use tools::{missing, tool};

/// The id of the one process that `parent` has started, from whichever thread.
pub fn only_child_of(parent: &std::process::Child) -> u32 {
    let threads = std::fs::read_dir(format!("/proc/{}/task", parent.id())).unwrap();
    let children = threads
        .filter_map(|thread| std::fs::read_to_string(thread.ok()?.path().join("children")).ok());
    children.collect::<String>().trim().parse().unwrap()
}
