//! The diagnostic log, which `BACKLOT_LOG` turns on.
//!
//! Only the areas below are ever shown, because libraries log headers and bodies unmasked. A line
//! of `journal` is an event that has been masked. A line of `engine` must hold no user's text.

use std::env::{self, VarError};
use std::io;

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::time::Uptime;
use tracing_subscriber::layer::SubscriberExt;

use crate::exit::Failure;

const AREAS: [&str; 2] = ["engine", "journal"];

/// Without the variable nothing is installed, and no line is ever formatted.
pub(super) fn start() -> Result<(), Failure> {
    let setting = match env::var("BACKLOT_LOG") {
        Ok(setting) => setting,
        Err(VarError::NotPresent) => String::new(),
        Err(VarError::NotUnicode(setting)) => setting.to_string_lossy().into_owned(),
    };
    if setting.is_empty() {
        return Ok(());
    }
    let filter = parse(&setting).ok_or_else(|| {
        Failure::usage(format!(
            "BACKLOT_LOG={setting:?} is not understood: write a level (off, error, warn, info, \
             debug or trace), or levels by area, such as engine=debug,journal=trace"
        ))
    })?;
    let lines = tracing_subscriber::fmt::layer()
        .with_timer(Uptime::default())
        .with_writer(io::stderr)
        // It would report a closed stderr on stderr, and panic.
        .log_internal_errors(false);
    let subscriber = tracing_subscriber::registry().with(filter).with(lines);
    tracing::subscriber::set_global_default(subscriber).map_err(Failure::engine)
}

/// Of two levels for one area, the later holds.
fn parse(setting: &str) -> Option<Targets> {
    let mut filter = Targets::new();
    for part in setting.split(',').map(str::trim) {
        let (areas, level) = match part.split_once('=') {
            Some((area, level)) => (vec![AREAS.into_iter().find(|known| *known == area)?], level),
            None => (AREAS.to_vec(), part),
        };
        let level: LevelFilter = level.parse().ok().filter(|_| !level.is_empty())?;
        filter = filter.with_targets(areas.iter().map(|area| (format!("backlot::{area}"), level)));
    }
    Some(filter)
}
