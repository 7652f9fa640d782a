//! Confinement, limits and teardown.
