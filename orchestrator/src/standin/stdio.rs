//! A stand-in that speaks on stdio, one message a line.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use backlot_fakes::{BODY_LIMIT, Session};
use backlot_netns::Break;
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::link::Link;
use super::outside::StandInServer;
use super::wire::{Order, Report};
use crate::journal::RunEvent;

/// After the end of stdin, a reply that is silent for this long is given up, so that a stand-in
/// in the middle of a `pause` or a `stall` still exits within the default `grace`.
const LINGER: Duration = Duration::from_millis(300);

/// The room for unfinished lines, which all stand-ins of a scenario share.
pub(super) fn line_budget() -> Arc<Semaphore> {
    Arc::new(Semaphore::new(BODY_LIMIT))
}

pub(super) async fn converse(
    stand_ins: &Arc<StandInServer>,
    link: &Arc<Link>,
    fake: &str,
    session: Box<dyn Session>,
    ignores_eof: bool,
) {
    let input_ended = CancellationToken::new();
    let lines = Lines {
        stand_ins: Arc::clone(stand_ins),
        link: Arc::clone(link),
        whole: VecDeque::new(),
        partial: Vec::new(),
        room: None,
        open: Some(input_ended.clone().drop_guard()),
    };
    let mut frames =
        stand_ins.world.converse(fake, session, stream::unfold(lines, Lines::next).boxed());
    let clock = stand_ins.world.clock();
    let given_up = async || {
        input_ended.cancelled().await;
        tokio::select! {
            () = link.closed() => {}
            () = clock.sleep(LINGER), if !ignores_eof => {}
        }
    };

    link.order(Order::RelayStdin).await;
    loop {
        let frame = tokio::select! {
            biased;
            frame = frames.next() => frame,
            () = given_up() => None,
        };
        match frame {
            Some(Ok(frame)) => {
                let end: &[u8] = if frame.ends_message { b"\n" } else { b"" };
                link.write(Order::Stdout, &[&frame.bytes, end].concat()).await;
            }
            Some(Err(Break::Crash(crash))) => return link.crash(crash).await,
            Some(Err(Break::Truncate)) => return link.exit(0, "").await,
            // A pipe has no reset. The nearest thing is a process that lives on without it.
            Some(Err(Break::Reset)) => break link.order(Order::CloseStdout).await,
            None => break,
        }
    }
    drop(frames);
    if !ignores_eof {
        link.input_ended().await;
        link.exit(0, "").await;
    }
}

struct Lines {
    stand_ins: Arc<StandInServer>,
    link: Arc<Link>,
    whole: VecDeque<Bytes>,
    partial: Vec<u8>,
    /// What `partial` has taken of the budget.
    room: Option<OwnedSemaphorePermit>,
    /// Dropped at the end of the input.
    open: Option<DropGuard>,
}

impl Lines {
    async fn next(mut self) -> Option<(Bytes, Self)> {
        while self.whole.is_empty() && self.open.is_some() {
            match self.link.receive().await {
                Some((Report::Stdin(chunk), _)) if self.make_room(chunk.len()) => {
                    self.split(&chunk)
                }
                Some((Report::Stdin(_), _)) => self.overflow().await,
                Some((Report::StdinEnded, _)) => {
                    self.split(b"\n");
                    self.open = None;
                }
                _ => self.open = None,
            }
        }
        Some((self.whole.pop_front()?, self))
    }

    fn make_room(&mut self, length: usize) -> bool {
        let length = u32::try_from(length).unwrap_or(u32::MAX);
        let Ok(mut room) = Arc::clone(&self.stand_ins.line_budget).try_acquire_many_owned(length)
        else {
            return false;
        };
        if let Some(earlier) = self.room.take() {
            room.merge(earlier);
        }
        self.room = Some(room);
        true
    }

    fn split(&mut self, mut chunk: &[u8]) {
        while let Some(end) = memchr::memchr(b'\n', chunk) {
            let mut line = std::mem::take(&mut self.partial);
            line.extend_from_slice(&chunk[..end]);
            line.truncate(line.trim_ascii_end().len());
            self.whole.extend((!line.is_empty()).then(|| line.into()));
            self.room = None;
            chunk = &chunk[end + 1..];
        }
        self.partial.extend_from_slice(chunk);
    }

    async fn overflow(&mut self) {
        let mebibytes = BODY_LIMIT >> 20;
        let message = format!("the stand-ins were sent over {mebibytes} MiB without a newline");
        self.link.exit(1, &format!("backlot: {message}\n")).await;
        let limit = "stand-in input".into();
        self.stand_ins.world.current_journal().record(RunEvent::LimitHit { limit, message });
        self.open = None;
    }
}
