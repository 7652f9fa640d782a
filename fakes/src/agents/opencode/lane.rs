//! Starting, queueing and aborting turns.

use std::sync::Arc;

use futures_util::{StreamExt, stream};
use http::StatusCode;
use serde_json::{Value, json};
use tokio::sync::{Mutex, watch};

use super::routes::Rejection;
use super::turn::Turn;
use super::{Process, payload};
use crate::agents::instruction::Cue;
use crate::{Answer, Frame, RequestView};

/// The turns of one session, which run one after another.
#[derive(Default)]
pub(super) struct Lane {
    running: Mutex<()>,
    /// Each turn, running or queued, holds a receiver.
    aborts: watch::Sender<()>,
}

impl Process {
    pub(super) fn prompt(
        self: Arc<Self>,
        session: &str,
        view: &RequestView,
        waits: bool,
    ) -> Result<Answer, Rejection> {
        let prompt: payload::Prompt = self.read(view)?;
        if (prompt.message_id.as_ref()).is_some_and(|id| !id.starts_with("msg")) {
            return Err(self.bad_payload(view, "`messageID` must start with \"msg\""));
        }
        let directory = self.with_session(session, |it| it.info["directory"].clone())?;
        self.remember(view)?;
        let no_reply = prompt.no_reply == Some(true);
        let turn = Turn::new(Arc::clone(&self), session, prompt, directory, view);
        if no_reply {
            return Ok(match waits {
                true => Answer::json(StatusCode::OK, &turn.message),
                false => Answer::empty(StatusCode::NO_CONTENT),
            });
        }

        let cue = self.store.role.cue(view);
        let reply = cue.id.clone();
        let task = tokio::spawn(self.queue(turn, cue, view.body().len()));
        let body = stream::once(task)
            .filter_map(async |message| Some(Frame::plain(message.ok()??.to_string())));
        let answer = match waits {
            true => Answer::stream("application/json", body),
            false => Answer::empty(StatusCode::NO_CONTENT),
        };
        Ok(Answer { reply, ..answer })
    }

    /// Gives the turn's last message, unless the server stops first.
    fn queue(
        &self,
        mut turn: Turn,
        cue: Cue,
        prompt_length: usize,
    ) -> impl Future<Output = Option<Value>> + use<> {
        let lane = Arc::clone(self.lanes.lock().entry(turn.session.clone()).or_default());
        let (aborts, stopped) = (lane.aborts.subscribe(), self.stopped());
        let play = async move {
            let _running = lane.running.lock().await;
            turn.play(cue, prompt_length, aborts).await;
            turn.message
        };
        async move {
            tokio::select! {
                biased;
                () = stopped => None,
                message = play => Some(message),
            }
        }
    }

    pub(super) fn busy_sessions(&self) -> Value {
        let lanes = self.lanes.lock();
        let busy = lanes.iter().filter(|(_, it)| it.aborts.receiver_count() > 0);
        busy.map(|(id, _)| (id, json!({ "type": "busy" }))).collect()
    }

    /// Whether there was a turn to interrupt.
    pub(super) fn interrupt(&self, session: &str) -> bool {
        let lanes = self.lanes.lock();
        lanes.get(session).is_some_and(|it| it.aborts.send(()).is_ok())
    }

    pub(super) fn abort(&self, session: &str) -> Value {
        if !self.interrupt(session) {
            self.announce_idle(session);
        }
        true.into()
    }

    pub(super) fn announce(&self, session: &str, status: Value) {
        self.publish("session.status", json!({ "sessionID": session, "status": status }));
    }

    pub(super) fn announce_idle(&self, session: &str) {
        self.announce(session, json!({ "type": "idle" }));
        self.publish("session.idle", json!({ "sessionID": session }));
    }
}
