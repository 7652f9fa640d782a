//! Arms, counts and records faults.
