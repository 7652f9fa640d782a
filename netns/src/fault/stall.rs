//! `stall`: the reply goes quiet, and the connection stays open.

use futures_util::{FutureExt, StreamExt};
use tokio_util::sync::CancellationToken;

use super::Cut;
use crate::Frames;

/// `silence` is first polled at the cut. The rest of the reply follows when it completes.
pub fn stall(
    frames: Frames,
    at: Cut,
    healed: CancellationToken,
    silence: impl Future<Output = ()> + Send + 'static,
) -> Frames {
    at.then(frames, healed, |rest| silence.map(|()| rest).flatten_stream().boxed())
}
