//! `slice`: the reply arrives in small pieces, which split its lines and characters.

use std::time::Duration;

use backlot_clock::Clock;
use futures_util::{FutureExt, StreamExt, stream};
use tokio_util::sync::CancellationToken;

use crate::Frames;

/// What is left of the reply flows freely once `healed` is cancelled.
pub fn slice(
    frames: Frames,
    size: u64,
    pause: Option<Duration>,
    healed: CancellationToken,
    clock: Clock,
) -> Frames {
    let paced = pieces(frames, size, healed.clone()).then(move |piece| {
        let clock = clock.clone();
        let wait = async move {
            match pause {
                Some(pause) => clock.sleep(pause).await,
                // The transport flushes while it waits, so each piece is a write of its own.
                None => tokio::task::yield_now().await,
            }
        };
        healed.clone().run_until_cancelled_owned(wait).map(|_| piece)
    });
    paced.boxed()
}

/// The same bytes, in frames of at most `size` until `healed` is cancelled.
pub(super) fn pieces(frames: Frames, size: u64, healed: CancellationToken) -> Frames {
    let size = usize::try_from(size).unwrap_or(usize::MAX).max(1);
    let split = frames.flat_map(move |frame| {
        let (mut left, healed) = (Some(frame), healed.clone());
        stream::iter(std::iter::from_fn(move || {
            Some(left.take()?.map(|frame| {
                let (piece, rest) =
                    frame.split(if healed.is_cancelled() { usize::MAX } else { size });
                left = rest.map(Ok);
                piece
            }))
        }))
    });
    split.boxed()
}
