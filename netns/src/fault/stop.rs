//! `reset`, `truncate` and `crash`: the reply ends early. The transport gives each end its form.

use futures_util::{StreamExt, stream};
use tokio_util::sync::CancellationToken;

use super::Cut;
use crate::{Break, Frames};

pub fn stop(
    frames: Frames,
    at: Cut,
    end: Break,
    healed: CancellationToken,
    struck: impl FnOnce() + Send + 'static,
) -> Frames {
    at.then(frames, healed, move |_lost| {
        struck();
        stream::iter([Err(end)]).boxed()
    })
}
