//! The root file systems of backlot: the host view, declared programs and mounts, and images.
//!
//! [`plan_root`] runs outside the sandbox, as the caller. It turns a [`RootSpec`] into a
//! [`RootPlan`], which is plain data that the sandbox's init carries out.
//!
//! Internal to backlot: this crate has no stable interface.

mod plan;
mod source;
mod spec;

pub use plan::{Entry, Owner, Program, RootPlan};
pub use source::{ImageSource, SourceError};
pub use spec::{MountSpec, RootSpec};
