//! The journal's lines in the diagnostic log.

use super::Event;
use crate::model::ScopeId;

const TARGET: &str = "backlot::journal";

/// `event` must be masked already. Headers and bodies are left out, as from all shared evidence.
pub(super) fn event(scope: ScopeId, event: &Event) {
    let json = || serde_json::to_string(event).unwrap_or_default();
    match event {
        Event::Network(event) if event.is_private() => {}
        Event::Run(_) | Event::Fault(_) => tracing::debug!(target: TARGET, ?scope, "{}", json()),
        _ => tracing::trace!(target: TARGET, ?scope, "{}", json()),
    }
}
