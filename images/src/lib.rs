//! The root file systems of backlot: the host view, declared programs and mounts, and images.
//!
//! [`plan_root`] runs outside the sandbox, as the caller. It turns a [`RootSpec`] into a
//! [`RootPlan`], which is plain data that the sandbox's init carries out.
//!
//! Internal to backlot: this crate has no stable interface.

mod accounts;
mod error;
mod exclude;
mod host;
mod image;
mod linking;
mod mounts;
mod plan;
mod planner;
mod programs;
mod raw_path;
mod source;
mod spec;

pub use error::Error;
pub use exclude::check_exclude;
pub use image::{Cache, CachedImage, Digest, Pruned, architecture, decompressed};
#[cfg(feature = "docker")]
pub use image::{connect_to_docker, explain_docker_error};
pub use linking::{Library, Runtime, own_runtime};
pub use plan::{Entry, Owner, Program, RootPlan};
use planner::Caller;
pub use planner::plan_root;
pub use programs::find_program;
pub use source::{ImageSource, SourceError};
pub use spec::{MountSpec, RootSpec};
