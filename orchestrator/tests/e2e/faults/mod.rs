//! Network and process faults.
