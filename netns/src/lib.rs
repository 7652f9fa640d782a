//! The sandbox's network. Internal to backlot: this crate has no stable interface.
//!
//! [`init`] runs inside the sandbox's init and builds the namespaces' links and sockets.
//! [`trust`] makes the certificate authority and the files that make clients accept it.

pub mod init;
pub mod trust;
