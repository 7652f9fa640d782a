//! Credentials: minting them, seeing where they go, and keeping their values out of results.

mod compressed;
mod decoder;
mod escape;
mod form;
mod mask;
mod mask_value;
mod scanner;
mod search;
mod secret;
#[cfg(test)]
mod tests;

pub use form::Encoding;
pub use mask::{MaskedStream, Masker};
pub use scanner::{Found, Scan, Scanner};
pub use secret::{MIN_SECRET_LEN, Secret, SecretKind, Secrets};
