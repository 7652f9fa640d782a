//! Credential tracing and masking.
