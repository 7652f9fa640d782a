//! Runs the engine in a container, a VM or a pod.

mod partition;

pub use partition::Partition;
