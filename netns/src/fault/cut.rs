//! Finds the point in a reply where a fault strikes.

use futures_util::{StreamExt, stream};
use tokio_util::sync::CancellationToken;

use crate::Frames;

/// How much of a reply gets through first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cut {
    Events(u64),
    Bytes(u64),
}

impl Cut {
    /// Passes `frames` on up to the cut, and then whatever `strike` makes of the rest.
    /// `strike` is never called on a reply that ends sooner, or once the fault is `healed`.
    pub(super) fn then(
        self,
        frames: Frames,
        healed: CancellationToken,
        strike: impl FnOnce(Frames) -> Frames + Send + 'static,
    ) -> Frames {
        let strike = move |rest| if healed.is_cancelled() { rest } else { strike(rest) };
        let parts = stream::unfold(Some((self, frames, strike)), |state| async move {
            let (cut, mut frames, strike) = state?;
            if matches!(cut, Self::Events(0) | Self::Bytes(0)) {
                return Some((strike(frames), None));
            }
            let frame = match frames.next().await? {
                Ok(frame) => frame,
                Err(end) => return Some((stream::iter([Err(end)]).boxed(), None)),
            };
            let (front, rest, cut) = match cut {
                Self::Events(left) => {
                    let left = left - u64::from(frame.is_event);
                    (frame, None, Self::Events(left))
                }
                Self::Bytes(left) => {
                    let (front, rest) = frame.split(usize::try_from(left).unwrap_or(usize::MAX));
                    let left = left - front.bytes.len() as u64;
                    (front, rest, Self::Bytes(left))
                }
            };
            if let Some(rest) = rest {
                frames = stream::iter([Ok(rest)]).chain(frames).boxed();
            }
            let front = stream::iter([Ok(front)]).boxed();
            Some((front, Some((cut, frames, strike))))
        });
        parts.flatten().boxed()
    }
}
