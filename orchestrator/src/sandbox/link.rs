//! backlot's end of the control socket: pairs requests with replies, and passes notices on.

use std::collections::VecDeque;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::net::UnixStream;
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::channel::{Inbox, Outbox};
use super::error::Context;
use super::protocol::{Message, Notice, Reply, Request};
use super::{Error, Result};
use crate::ask::ask;

type Waiter = oneshot::Sender<Result<(Reply, Vec<OwnedFd>)>>;

/// Tasks do the reading and writing, so that a caller who gives up cannot cut a message in two.
pub(super) struct Link {
    requests: mpsc::UnboundedSender<(Outbox, Waiter)>,
    failure: Arc<Mutex<Option<Error>>>,
    closed: CancellationToken,
    _task: AbortOnDropHandle<()>,
}

impl Link {
    pub fn start(
        socket: UnixStream,
        inbox: Inbox,
        on_notice: impl FnMut(Notice) + Send + 'static,
    ) -> Self {
        let (requests, queue) = mpsc::unbounded_channel();
        let failure = Arc::new(Mutex::new(None));
        let closed = CancellationToken::new();
        let task = tokio::spawn({
            let (failure, on_exit) = (failure.clone(), closed.clone().drop_guard());
            async move {
                let waiters = Mutex::new(VecDeque::new());
                let error = tokio::select! {
                    error = write(&socket, queue, &waiters) => error,
                    error = read(&socket, inbox, &waiters, on_notice) => error,
                };
                *failure.lock() = Some(explain(error));
                drop(on_exit);
            }
        });
        Self { requests, failure, closed, _task: AbortOnDropHandle::new(task) }
    }

    pub async fn ask(&self, request: &Request) -> Result<(Reply, Vec<OwnedFd>)> {
        let outbox = Outbox::with(request, Vec::new()).cannot("encode a request to init")?;
        match ask(&self.requests, |waiter| (outbox, waiter)).await {
            Some(reply) => reply,
            None => Err(self.closed().await),
        }
    }

    /// Waits until init is no longer there to talk to, and says why.
    pub async fn closed(&self) -> Error {
        self.closed.cancelled().await;
        self.failure.lock().clone().unwrap_or_else(Error::gone)
    }
}

pub(super) fn explain(error: io::Error) -> Error {
    use io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
    match error.kind() {
        BrokenPipe | ConnectionReset | UnexpectedEof => Error::gone(),
        _ => Error::new(format!("cannot talk to the sandbox's init: {error}")),
    }
}

async fn write(
    socket: &UnixStream,
    mut queue: mpsc::UnboundedReceiver<(Outbox, Waiter)>,
    waiters: &Mutex<VecDeque<Waiter>>,
) -> io::Error {
    while let Some((mut outbox, waiter)) = queue.recv().await {
        waiters.lock().push_back(waiter);
        if let Err(error) = outbox.flush_async(socket).await {
            return error;
        }
    }
    io::ErrorKind::BrokenPipe.into()
}

async fn read(
    socket: &UnixStream,
    mut inbox: Inbox,
    waiters: &Mutex<VecDeque<Waiter>>,
    mut on_notice: impl FnMut(Notice),
) -> io::Error {
    loop {
        match inbox.receive_async(socket).await {
            Ok((Message::Notice(notice), _)) => on_notice(notice),
            Ok((Message::Reply(reply), fds)) => match (waiters.lock().pop_front(), reply) {
                (Some(waiter), reply) => drop(waiter.send(reply.map(|reply| (reply, fds)))),
                // Init's last words.
                (None, Err(error)) => return io::Error::other(error),
                (None, Ok(_)) => return io::ErrorKind::InvalidData.into(),
            },
            Ok((Message::Born { .. }, _)) => return io::ErrorKind::InvalidData.into(),
            Err(error) => return error,
        }
    }
}
