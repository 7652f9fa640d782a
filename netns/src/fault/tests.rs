use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::{FutureExt, StreamExt, stream};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tokio_util::sync::CancellationToken;

use super::*;
use crate::{Break, Frame, Frames};

/// Parts that start with `data` are events.
fn frames(parts: &[impl AsRef<[u8]>]) -> Frames {
    let frame = |part: &[u8]| Frame::new(part.to_vec().into(), part.starts_with(b"data"));
    let frames: Vec<_> = parts.iter().map(|part| Ok(frame(part.as_ref()))).collect();
    stream::iter(frames).boxed()
}

/// Everything that can be read without waiting.
fn read(frames: &mut Frames) -> (Vec<u8>, Option<Break>) {
    let mut bytes = Vec::new();
    loop {
        match frames.next().now_or_never().flatten() {
            Some(Ok(frame)) => bytes.extend(frame.bytes),
            Some(Err(end)) => return (bytes, Some(end)),
            None => return (bytes, None),
        }
    }
}

fn unhealed() -> CancellationToken {
    CancellationToken::new()
}

#[test]
fn only_events_count_towards_a_cut() {
    let reply = frames(&["start ", "data1 ", "ping ", "data2 ", "data3"]);
    let (bytes, end) = read(&mut stop(reply, Cut::Events(2), Break::Reset, unhealed(), || ()));
    assert_eq!(bytes, b"start data1 ping data2 ");
    assert_eq!(end, Some(Break::Reset));
}

#[test]
fn a_stalled_reply_goes_on_where_it_stopped() {
    let (resume, silence) = tokio::sync::oneshot::channel::<()>();
    let mut reply = stall(frames(&["abc", "def"]), Cut::Bytes(4), unhealed(), silence.map(drop));
    assert_eq!(read(&mut reply).0, b"abcd");
    resume.send(()).unwrap();
    assert_eq!(read(&mut reply).0, b"ef");
}

#[test]
fn a_corrupt_event_keeps_its_framing() {
    let reply = frames(&["data: [1]\n\n", "data: [1234]\n\n", "data: [3]\n\n"]);
    let (bytes, _) = read(&mut corrupt(reply, Cut::Events(1), unhealed(), || ()));
    assert_eq!(bytes, b"data: [1]\n\ndata: [1\x01\x01\x01\x01\n\ndata: [3]\n\n");
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_cut_passes_exactly_its_bytes_or_never_strikes(
        parts in prop::collection::vec(prop::collection::vec(any::<u8>(), 0..9), 0..6),
        at in 0_usize..40,
    ) {
        let whole = parts.concat();
        let struck = Arc::new(AtomicBool::new(false));
        let mark = Arc::clone(&struck);
        let strike = move || mark.store(true, Ordering::Relaxed);
        let mut reply = stop(frames(&parts), Cut::Bytes(at as u64), Break::Truncate, unhealed(), strike);
        let (bytes, end) = read(&mut reply);
        prop_assert_eq!(&bytes[..], &whole[..at.min(whole.len())]);
        prop_assert_eq!(end.is_some(), at <= whole.len());
        prop_assert_eq!(struck.load(Ordering::Relaxed), end.is_some());
    }

    #[test]
    fn slices_add_up_to_the_same_messages(
        parts in prop::collection::vec("(data)?[a-z]{0,9}", 0..6),
        size in 1_usize..6,
    ) {
        let pieces = slice::pieces(frames(&parts), size as u64, unhealed()).map(Result::unwrap);
        let pieces: Vec<_> = pieces.collect().now_or_never().unwrap();
        prop_assert!(pieces.iter().all(|piece| piece.bytes.len() <= size));
        let messages: Vec<_> = pieces.split_inclusive(|piece| piece.ends_message).collect();
        prop_assert_eq!(messages.len(), parts.len());
        for (message, part) in messages.iter().zip(&parts) {
            let bytes: Vec<u8> = message.iter().flat_map(|piece| piece.bytes.clone()).collect();
            prop_assert_eq!(bytes, part.as_bytes());
            let events = message.iter().filter(|piece| piece.is_event).count();
            prop_assert_eq!(events, usize::from(part.starts_with("data")));
        }
    }
}
