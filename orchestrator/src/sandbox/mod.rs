//! The native sandbox.
