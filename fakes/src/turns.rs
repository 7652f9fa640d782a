//! Keeps the replies on one WebSocket in order, also when a fault holds one of them up.

use futures_util::{FutureExt, StreamExt};
use parking_lot::Mutex;
use tokio::sync::oneshot;

use crate::Frames;

/// Holds what completes when the latest reply is dropped.
#[derive(Default)]
pub struct Turns(Mutex<Option<oneshot::Receiver<()>>>);

impl Turns {
    /// `frames`, which begin when those of the previous call are over.
    pub fn after_the_last(&self, frames: Frames) -> Frames {
        let (turn, over) = oneshot::channel();
        let previous = self.0.lock().replace(over);
        let in_turn = async move {
            if let Some(previous) = previous {
                let _ = previous.await;
            }
            frames.inspect(move |_| {
                let _held_until_the_frames_are_dropped = &turn;
            })
        };
        in_turn.flatten_stream().boxed()
    }
}
