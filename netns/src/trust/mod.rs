//! One certificate authority for each scenario, and what makes clients use the fake network.

mod authority;
mod files;
mod java;
mod nss;

pub use authority::{Authority, CertificateError, Flaw, crypto_provider};
pub use files::{GuestFile, variables};
pub use nss::NssObject;
