//! Mints credentials, traces where they go, and masks them.
