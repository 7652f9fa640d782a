//! A WebSocket or a stand-in's stdio: each message is a request, and their replies interleave.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use backlot_fakes::Session;
use backlot_netns::{Break, Form, Frame, Frames, Messages};
use futures_util::{FutureExt, Stream, StreamExt, stream};

use super::exchange::{self, Outcome};
use super::router::{Origin, Router};
use crate::journal::network::Protocol;

/// With this many replies unfinished, the session reads no further.
const OPEN_REPLIES: usize = 256;

/// `greeting` is the reply to a WebSocket's handshake.
pub(super) fn converse(
    router: &Arc<Router>,
    origin: Origin,
    protocol: Protocol,
    path: &str,
    (session, greeting): (Box<dyn Session>, Option<Frames>),
    incoming: Messages<Frame>,
) -> Frames {
    let router = Arc::clone(router);
    let watch = router.wiring.tracer.watch(origin.place());
    let mut watch = watch.sent_by(router.client_of(&origin)).of_messages(path);
    let replies = incoming.map(move |Frame { bytes, form, .. }| {
        if let Form::Close(close) = form {
            session.close(close);
            return stream::empty().boxed();
        }
        watch.feed(&bytes);
        let receive = || match form {
            Form::Binary => session.receive_binary(bytes.clone()),
            _ => session.receive(bytes.clone()),
        };
        let outcome = exchange::begin(&router, origin.clone(), protocol, |_| (), receive);
        outcome.map(frames_of).flatten_stream().boxed()
    });
    let open = greeting.into_iter().collect();
    Interleaved { replies: replies.boxed().fuse(), open, is_mid_message: false }.boxed()
}

fn frames_of(outcome: Option<Outcome>) -> Frames {
    outcome.map_or_else(|| stream::iter([Err(Break::Reset)]).boxed(), |it| it.frames)
}

/// The frames of all open replies as they come, oldest reply first, and never one message
/// within another.
struct Interleaved {
    replies: stream::Fuse<stream::BoxStream<'static, Frames>>,
    open: VecDeque<Frames>,
    /// The first open reply has sent part of a message.
    is_mid_message: bool,
}

impl Interleaved {
    fn poll_open(&mut self, context: &mut Context<'_>) -> Option<Result<Frame, Break>> {
        let mut index = 0;
        while let Some(reply) = self.open.get_mut(index) {
            match reply.poll_next_unpin(context) {
                Poll::Ready(Some(frame)) => {
                    self.is_mid_message = frame.as_ref().is_ok_and(|frame| !frame.ends_message);
                    if self.is_mid_message {
                        self.open.make_contiguous()[..=index].rotate_right(1);
                    }
                    return Some(frame);
                }
                Poll::Ready(None) => {
                    self.open.remove(index);
                    self.is_mid_message = false;
                }
                Poll::Pending if self.is_mid_message => break,
                Poll::Pending => index += 1,
            }
        }
        None
    }
}

impl Stream for Interleaved {
    type Item = Result<Frame, Break>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        loop {
            if let Some(frame) = self.poll_open(context) {
                if frame.is_err() {
                    self.open.clear();
                    self.replies = stream::empty().boxed().fuse();
                }
                return Poll::Ready(Some(frame));
            }
            if self.open.len() >= OPEN_REPLIES {
                return Poll::Pending;
            }
            match ready!(self.replies.poll_next_unpin(context)) {
                Some(reply) => self.open.push_back(reply),
                None if self.open.is_empty() => return Poll::Ready(None),
                None => return Poll::Pending,
            }
        }
    }
}
