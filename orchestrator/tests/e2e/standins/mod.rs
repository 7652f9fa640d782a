//! Stand-in executables and servers.
