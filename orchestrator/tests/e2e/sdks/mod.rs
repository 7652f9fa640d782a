//! The official SDKs against the vendor fakes.
