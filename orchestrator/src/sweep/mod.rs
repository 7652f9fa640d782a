//! Tries every fault at every point of a passing scenario.
