//! Showing parts of the host.

mod folder;
mod links;
mod system;
mod view;

pub(crate) use folder::{Folder, MountTable, WRITABLE_FILE_BYTES, children};
pub(crate) use links::Trail;
pub(crate) use system::{SYSTEM_PATH, show_system};
pub(crate) use view::View;
