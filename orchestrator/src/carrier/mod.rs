//! Runs the engine in a container, a VM or a pod.
//!
//! A carrier is this same executable as process 1 of one of those, with one byte stream to the
//! caller. Over it go a prepared job, the host files that the job turns out to read, and the
//! record. A back end only has to start a carrier and provide the stream.
//!
//! Everything under [`inside`] runs in the carrier; the rest runs in the caller.

mod backend;
#[cfg(feature = "docker")]
mod docker;
mod exports;
mod inside;
#[cfg(feature = "kubernetes")]
mod kubernetes;
mod link;
mod partition;
mod payload;
mod protocol;
mod vm;
mod work;

use futures_util::future::BoxFuture;

pub use backend::{Backend, Options};
pub use inside::run_if_invoked;
use link::Link;
pub use partition::Partition;
pub use payload::Payload;

/// A source of carriers. Errors are for the user, and hold the remedy.
trait Carrier: Send + Sync {
    /// A carrier that is ready for one scenario.
    fn acquire(&self) -> BoxFuture<'_, Result<Link, String>>;

    /// Takes back a carrier whose scenario has ended.
    fn release(&self, link: Link) -> BoxFuture<'_, ()> {
        Box::pin(link.close())
    }

    /// In how many carriers a scenario is tried, if they are lost.
    fn attempts(&self) -> u32 {
        1
    }

    /// Whether the engine can make cgroups in there.
    fn enforces_limits(&self) -> bool {
        false
    }

    fn shut_down(&self) -> BoxFuture<'_, ()> {
        Box::pin(async {})
    }
}
