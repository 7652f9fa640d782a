//! Finds secrets in data, and masks them.
//!
//! `form` and `search` recognise a value in one piece of text. `layer` applies that to a stream and
//! to what its encoded parts decode to (`compressed`, `runs`, `dump`). `scanner`, `mask`, `file` and
//! `body` are built on that. Whether a secret may be where it was found is for `credential` to say.

mod align;
mod body;
mod compressed;
mod decoder;
mod dump;
mod escape;
mod file;
mod fold;
mod form;
mod layer;
mod mask;
mod mask_value;
mod rows;
mod runs;
mod scanner;
mod search;
mod secret;
mod signature;
mod sqlite;
#[cfg(test)]
mod tests;

pub use file::{FilePart, FileReport, FileScanner, Stamp};
pub use form::Encoding;
pub use mask::{MaskedStream, Masker};
pub use scanner::{Found, Scan, Scanner};
pub use secret::{Secret, Secrets};
