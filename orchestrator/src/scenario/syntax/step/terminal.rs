//! The keys of steps that have a terminal, or act on one.

use backlot_terminal::{Key, Size};
use schemars::JsonSchema;
use serde::Deserialize;

use super::StepKeys;
use crate::scenario::problem::Flaw;
use crate::scenario::syntax::values::Either;
use crate::scenario::tree::Node;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SizeKeys {
    /// The width. Default in `tty`: 80.
    cols: Option<u16>,
    /// The height. Default in `tty`: 24.
    rows: Option<u16>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline, with = "String")]
pub struct KeyName(pub Key);

impl TryFrom<String> for KeyName {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        name.parse().map(Self)
    }
}

impl StepKeys {
    pub(super) fn terminal(&self, written: &Node) -> Result<Option<Size>, Flaw> {
        let default = Size::default();
        match &self.tty {
            None | Some(Either::Scalar(false)) => Ok(None),
            Some(Either::Scalar(true)) => Ok(Some(default)),
            Some(Either::Compound(SizeKeys { cols, rows })) => {
                let (cols, rows) = (cols.unwrap_or(default.cols), rows.unwrap_or(default.rows));
                size(cols, rows, written.nearest(&["tty"])).map(Some)
            }
        }
    }

    pub(super) fn new_size(&self, written: &Node) -> Result<Size, Flaw> {
        let keys = written.needed(self.size.as_ref(), "size", "resize")?;
        let written = written.nearest(&["size"]);
        let cols = written.needed(keys.cols, "cols", "size")?;
        size(cols, written.needed(keys.rows, "rows", "size")?, written)
    }

    /// The started step that this one drives through its screen or window. Nothing may type
    /// Ctrl-D there, as is done for a step that nobody sends to.
    pub(super) fn drives(&self, own_name: &str) -> Option<String> {
        let is_ready_by_screen = self.ready.as_ref().is_some_and(|ready| ready.screen.is_some());
        let watched = self.until.as_ref().or(self.stop.as_ref()).filter(|_| self.screen.is_some());
        let target = self.hangup.as_ref().or(self.resize.as_ref()).or(watched);
        target.cloned().or_else(|| is_ready_by_screen.then(|| own_name.to_owned()))
    }
}

fn size(cols: u16, rows: u16, written: &Node) -> Result<Size, Flaw> {
    for (key, value, range) in [("cols", cols, Size::COLS), ("rows", rows, Size::ROWS)] {
        let message = format!("`{key}` is from {} to {}", range.start(), range.end());
        written.refuse(key, !range.contains(&value), &message)?;
    }
    Ok(Size { cols, rows })
}
