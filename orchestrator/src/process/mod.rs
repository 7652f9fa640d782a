//! The steps' processes, seen from outside: who started whom, what they print, what outlives them.

mod history;
mod input;
mod launched;
mod launcher;
mod output;
mod passthrough;
mod relay;
pub mod stand_in;
mod supervisor;
mod survivors;
mod table;
mod terminal;

pub use launched::{Attachment, Launched};
pub use launcher::Launcher;
pub use output::{Budget, Printed};
pub use relay::{has_callers_terminal, pass_on_hangup};
pub use survivors::command_of;
pub use table::Processes;
pub use terminal::{Console, Display};

use crate::model::Ending;
use crate::scan::Masker;

/// The journal keeps this much of a command line.
const COMMAND_BYTES: usize = 4096;

/// A command line as reports show it.
pub fn shown(command: &str, masker: &Masker) -> String {
    shorten(&masker.text(command), COMMAND_BYTES)
}

/// Mask first: half a secret is not recognised.
pub fn shorten(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        text.to_owned()
    } else {
        format!("{}…", &text[..text.floor_char_boundary(bytes)])
    }
}

fn ending(wait_status: i32) -> Ending {
    if libc::WIFSIGNALED(wait_status) {
        Ending::Signal(libc::WTERMSIG(wait_status))
    } else {
        Ending::Code(libc::WEXITSTATUS(wait_status))
    }
}
