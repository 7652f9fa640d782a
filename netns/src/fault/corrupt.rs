//! `corrupt`: a few bytes are overwritten. The length stays, and the rest arrives.

use futures_util::StreamExt;
use tokio_util::sync::CancellationToken;

use super::Cut;
use crate::Frames;

const DAMAGED_BYTES: usize = 4;

pub fn corrupt(
    frames: Frames,
    at: Cut,
    healed: CancellationToken,
    struck: impl FnOnce() + Send + 'static,
) -> Frames {
    at.then(frames, healed.clone(), move |rest| {
        let mut struck = Some(struck);
        let damaged = rest.map(move |frame| {
            let mut frame = frame?;
            if let Some(struck) =
                struck.take_if(|_| !frame.bytes.is_empty() && !healed.is_cancelled())
            {
                struck();
                frame.bytes = damage(frame.bytes.to_vec(), at).into();
            }
            Ok(frame)
        });
        damaged.boxed()
    })
}

fn damage(mut bytes: Vec<u8>, at: Cut) -> Vec<u8> {
    let start = match at {
        Cut::Bytes(_) => 0,
        // An event is damaged at its end. A client skips an event-stream line whose field name it
        // does not know, so damage at the start would only look like a lost event.
        Cut::Events(_) => bytes.trim_ascii_end().len().saturating_sub(DAMAGED_BYTES),
    };
    for byte in bytes.iter_mut().skip(start).take(DAMAGED_BYTES) {
        // Control characters are valid nowhere in JSON, not even within a string.
        *byte = if *byte == 1 { 2 } else { 1 };
    }
    bytes
}
