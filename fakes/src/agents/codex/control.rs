//! Starting, steering and interrupting turns.

use std::sync::Arc;

use serde_json::{Value, json};
use tokio::sync::Notify;

use super::params::{Interrupt, OnThread, StartTurn, Steer};
use super::turn::{Turn, describe};
use super::{AppServer, invalid, read};
use crate::rpc::{Outbox, Refusal, Request};
use crate::{Answer, Finish};

/// Exists for as long as its turn runs.
pub(super) struct Running {
    pub(super) id: String,
    pub(super) interrupt: Notify,
}

impl AppServer {
    pub(super) fn start_turn(self: Arc<Self>, request: Request) -> Result<Answer, Refusal> {
        let StartTurn { thread_id, settings, .. } = read(&request)?;
        self.with_thread(&thread_id, |thread| thread.apply(settings))?;
        if let Some(running) = self.running(&thread_id) {
            // Input that comes during a turn joins it.
            return Ok(request.answer(json!({ "turn": describe(&running.id) })));
        }
        self.codex.role.remember(&request.view)?;
        let running = self.begin(&thread_id);
        let cue = self.codex.role.cue(&request.view);
        Ok(cue.answer(|cue, out| async move {
            let accepted = json!({ "turn": describe(&running.id) });
            out.send(request.result(accepted)).await;
            let mut turn = Turn::start(self, thread_id, running, out).await;
            turn.echo(&request.params()["input"]).await;
            turn.play(cue, request.view.body().len()).await;
        }))
    }

    pub(super) fn compact(self: Arc<Self>, request: &Request) -> Result<Answer, Refusal> {
        let OnThread { thread_id, .. } = read(request)?;
        self.with_thread(&thread_id, |_| ())?;
        self.codex.role.remember(&request.view)?;
        let (running, accepted) = (self.begin(&thread_id), request.result(json!({})));
        Ok(Outbox::answer(|out| async move {
            out.send(accepted).await;
            let mut turn = Turn::start(self, thread_id, running, out).await;
            let item = turn.start_item(json!({ "type": "contextCompaction" })).await;
            turn.complete_item(item).await;
            turn.end(Ok(Finish::Stop)).await;
        }))
    }

    pub(super) fn interrupt(&self, params: Interrupt) -> Result<Value, Refusal> {
        let running = self.expect_turn(&params.thread_id, &params.turn_id, "interrupt")?;
        running.interrupt.notify_one();
        Ok(json!({}))
    }

    pub(super) fn steer(&self, params: Steer) -> Result<Value, Refusal> {
        let running = self.expect_turn(&params.thread_id, &params.expected_turn_id, "steer")?;
        Ok(json!({ "turnId": running.id }))
    }

    /// No finding if it fails, since a turn may end just as the client turns to it.
    fn expect_turn(&self, thread: &str, turn: &str, verb: &str) -> Result<Arc<Running>, Refusal> {
        self.with_thread(thread, |_| ())?;
        match self.running(thread) {
            Some(running) if running.id == turn => Ok(running),
            Some(other) => {
                Err(invalid(format!("expected active turn id {turn} but found {}", other.id)))
            }
            None => Err(invalid(format!("no active turn to {verb}"))),
        }
    }

    fn running(&self, thread: &str) -> Option<Arc<Running>> {
        self.loaded.lock().get(thread)?.upgrade()
    }

    fn begin(&self, thread: &str) -> Arc<Running> {
        let running = Arc::new(Running { id: self.codex.new_id(), interrupt: Notify::new() });
        let slot = Arc::downgrade(&running);
        self.loaded.lock().insert(thread.into(), slot);
        running
    }
}
