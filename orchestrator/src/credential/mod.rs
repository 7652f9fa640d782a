//! Credentials: making them up, and judging each place where one is seen.

mod ledger;
mod mint;
mod policy;
mod tracer;

pub use mint::Credential;
pub use tracer::{CredentialTracer, Exec, Lineage, Place, Watch};
