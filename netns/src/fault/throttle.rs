//! `throttle`: the reply arrives no faster than a rate.

use std::time::Duration;

use backlot_clock::Clock;
use futures_util::StreamExt;
use tokio_util::sync::CancellationToken;

use super::slice::pieces;
use crate::Frames;

const WRITES_PER_SECOND: u64 = 20;
/// Timers fire late. This much lateness is made up for; a longer pause earns no burst.
const CATCH_UP: Duration = Duration::from_millis(50);

/// What is left of the reply flows freely once `healed` is cancelled.
pub fn throttle(
    frames: Frames,
    bytes_per_second: u64,
    healed: CancellationToken,
    clock: Clock,
) -> Frames {
    let rate = bytes_per_second.max(1);
    let mut due = clock.now();
    let paced = pieces(frames, rate / WRITES_PER_SECOND, healed.clone()).then(move |piece| {
        let length = piece.as_ref().map_or(0, |piece| piece.bytes.len());
        if clock.now().saturating_sub(due) > CATCH_UP {
            due = clock.now();
        }
        due += Duration::from_secs_f64(length as f64 / rate as f64);
        let (sleep, healed) = (clock.sleep_until(due), healed.clone());
        async move {
            healed.run_until_cancelled(sleep).await;
            piece
        }
    });
    paced.boxed()
}
