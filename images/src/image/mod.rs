//! Images: every source but `host` ends up as a folder that holds a root file system.

mod root;

pub(crate) use root::Root;
