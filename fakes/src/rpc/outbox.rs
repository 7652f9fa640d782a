//! Writing an answer as straight-line code.

use futures_util::{FutureExt, StreamExt, stream};
use http::StatusCode;
use tokio::sync::mpsc;

use crate::{Answer, Frame};

/// Where the messages of one answer go.
pub(crate) struct Outbox(mpsc::Sender<Frame>);

impl Outbox {
    /// An answer whose frames `write` sends. It runs only while frames are asked for, so a fault
    /// that stalls the answer stalls the agent too, and one that cuts it ends the work.
    pub(crate) fn answer<F>(write: impl FnOnce(Self) -> F) -> Answer
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let (sender, mut receiver) = mpsc::channel(1);
        let frames = stream::poll_fn(move |context| receiver.poll_recv(context));
        let work = write(Self(sender)).into_stream();
        Answer {
            frames: stream::select(frames.map(Ok), work.filter_map(async |()| None)).boxed(),
            ..Answer::empty(StatusCode::OK)
        }
    }

    pub(crate) async fn send(&self, message: String) {
        self.hand_over(Frame::plain(message)).await;
    }

    /// Sends what `after_events` counts.
    pub(crate) async fn send_content(&self, message: String) {
        self.hand_over(Frame::event(message)).await;
    }

    async fn hand_over(&self, frame: Frame) {
        if self.0.send(frame).await.is_ok() {
            // There is room again once the frame was taken.
            let _ = self.0.reserve().await;
        }
    }
}
