//! A question to a task that may end at any moment.

use tokio::sync::{mpsc, oneshot};

/// Queues a message that carries the way back, and waits. `None` if the task ends without answering.
///
/// Waiting for the answer alone can hang: a message that is sent while the queue's receiver is being
/// dropped stays in the queue, and keeps the way back open.
pub async fn ask<M, T>(
    queue: &mpsc::UnboundedSender<M>,
    message: impl FnOnce(oneshot::Sender<T>) -> M,
) -> Option<T> {
    let (way_back, mut answer) = oneshot::channel();
    queue.send(message(way_back)).ok()?;
    tokio::select! {
        answered = &mut answer => answered.ok(),
        () = queue.closed() => answer.try_recv().ok(),
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn a_message_left_in_a_closed_queue_ends_the_wait() {
        let (queue, mut receiver) = mpsc::unbounded_channel::<oneshot::Sender<()>>();
        let mut asking = pin!(ask(&queue, |way_back| way_back));
        assert_eq!(asking.as_mut().now_or_never(), None);
        receiver.close();
        assert_eq!(asking.now_or_never(), Some(None));
    }

    #[test]
    fn a_tasks_last_answer_arrives() {
        // `select!` picks its first branch at random.
        for _ in 0..64 {
            let (queue, mut receiver) = mpsc::unbounded_channel::<oneshot::Sender<u8>>();
            let mut asking = pin!(ask(&queue, |way_back| way_back));
            assert_eq!(asking.as_mut().now_or_never(), None);
            receiver.try_recv().unwrap().send(7).unwrap();
            drop(receiver);
            assert_eq!(asking.now_or_never(), Some(Some(7)));
        }
    }
}
