//! Credentials: minting them, seeing where they go, and keeping their values out of results.
//!
//! `form` and `search` recognise a value in one piece of text. `scanner` and `mask` apply that to
//! streams, compressed ones included, and `file` to files. `tracer` judges what they find.

mod compressed;
mod decoder;
mod escape;
mod file;
mod form;
mod ledger;
mod mask;
mod mask_value;
mod mint;
mod policy;
mod scanner;
mod search;
mod secret;
mod sqlite;
#[cfg(test)]
mod tests;
mod tracer;

pub use file::{FilePart, FileReport, FileScanner};
pub use form::Encoding;
pub use mask::{MaskedStream, Masker};
pub use mint::Credentials;
pub use scanner::{Found, Scan, Scanner};
pub use secret::{Secret, Secrets};
pub use tracer::{Exec, Place, Tracer, Watch};
