//! Images: every source but `host` ends up as a folder that holds a root file system.
//!
//! A source yields [`contents::Contents`]; [`unpack`] applies its layers; the [`Cache`] keeps the
//! result under the digest of the image's configuration.

mod archive;
mod cache;
mod contents;
#[cfg(feature = "docker")]
mod daemon;
mod digest;
mod fetch;
mod layout;
#[cfg(feature = "registry")]
mod registry;
mod root;
mod stream;
#[cfg(test)]
mod tests;
mod unpack;

pub use cache::{Cache, CachedImage, Pruned};
pub use contents::architecture;
#[cfg(feature = "docker")]
pub use daemon::{connect_to_docker, explain_docker_error};
pub use digest::Digest;
pub(crate) use root::Root;
pub use stream::decompressed;
