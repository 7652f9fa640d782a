//! End-to-end tests: the real binary against the real kernel.

// A panic is how a test fails, in its helpers too.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod agents;
mod carriers;
mod checks;
mod clock;
mod credentials;
mod engine;
mod faults;
mod files;
mod forward;
mod guarantee;
mod images;
mod network;
mod node_client;
mod oauth;
mod onboarding;
mod protocol;
mod python;
mod released;
mod results;
mod review;
mod sdks;
mod services;
mod standins;
mod storage;
pub mod support;
mod sweep;
mod terminals;
mod verdicts;
