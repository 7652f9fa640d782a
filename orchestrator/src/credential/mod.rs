//! Credentials: minting them, seeing where they go, and keeping their values out of results.
//!
//! `form` and `search` recognise a value in one piece of text. `layer` applies that to a stream and
//! to what its encoded parts decode to (`compressed`, `runs`, `dump`). `scanner`, `mask`, `file` and
//! `body` are built on that, and `tracer` judges what they find.

mod body;
mod compressed;
mod decoder;
mod dump;
mod escape;
mod file;
mod fold;
mod form;
mod layer;
mod ledger;
mod mask;
mod mask_value;
mod mint;
mod policy;
mod runs;
mod scanner;
mod search;
mod secret;
mod signature;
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
