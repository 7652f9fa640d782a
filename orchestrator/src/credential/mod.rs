//! Credentials: minting them, seeing where they go, and keeping their values out of results.
//!
//! `form` and `search` recognise a value in one piece of text. `scanner` and `mask` apply that to
//! streams, compressed ones included, and `file` to files. `tracer` judges what they find.

mod compressed;
mod decoder;
mod escape;
mod file;
mod form;
mod mask;
mod mask_value;
mod scanner;
mod search;
mod secret;
mod sqlite;
#[cfg(test)]
mod tests;

pub use file::{FilePart, FileReport, FileScanner};
pub use form::Encoding;
pub use mask::{MaskedStream, Masker};
pub use scanner::{Found, Scan, Scanner};
pub use secret::{MIN_SECRET_LEN, Secret, SecretKind, Secrets};
