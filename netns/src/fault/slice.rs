//! `slice`: the reply arrives in small pieces, which split its lines and characters.

use std::time::Duration;

use futures_util::{StreamExt, stream};

use crate::Frames;

pub fn slice(frames: Frames, size: u64, pause: Option<Duration>) -> Frames {
    let paced = pieces(frames, size).then(move |piece| async move {
        match pause {
            Some(pause) => tokio::time::sleep(pause).await,
            // The transport flushes while it waits, so each piece is a write of its own.
            None => tokio::task::yield_now().await,
        }
        piece
    });
    paced.boxed()
}

/// The same bytes, in frames of at most `size`.
pub(super) fn pieces(frames: Frames, size: u64) -> Frames {
    let size = usize::try_from(size).unwrap_or(usize::MAX).max(1);
    let split = frames.flat_map(move |frame| {
        let mut left = Some(frame);
        stream::iter(std::iter::from_fn(move || {
            Some(left.take()?.map(|frame| {
                let (piece, rest) = frame.split(size);
                left = rest.map(Ok);
                piece
            }))
        }))
    });
    split.boxed()
}
