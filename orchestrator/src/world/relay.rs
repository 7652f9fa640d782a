//! A TCP `forward`. The whole connection is one request, and all that the server says its reply.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use backlot_fakes::{Answer, Broken, Call, Class, ErrorReply, Frame, RequestView};
use backlot_netns::{Break, Frames, Messages};
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt, stream};
use http::StatusCode;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio_util::io::ReaderStream;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::delivery::OpenRequest;
use super::exchange::{self, is_outage};
use super::reply_fault::ReplyFault;
use super::router::{Origin, Router};
use crate::faults::{Declared, FaultId, is_steady};
use crate::journal::network::Protocol;

const CHUNK_BYTES: usize = 16 << 10;

pub(super) fn relay(router: Arc<Router>, origin: Origin, port: u16, incoming: Messages) -> Frames {
    let client_spoke = Arc::new(AtomicBool::new(false));
    let (spoke, mut watch) = (
        Arc::clone(&client_spoke),
        router.wiring.tracer.watch(origin.place()).sent_by(router.client_of(&origin)),
    );
    let incoming = incoming.inspect(move |chunk| {
        watch.feed(chunk);
        spoke.store(true, Ordering::Relaxed);
    });
    let mut view = RequestView::default();
    (view.method, view.host) = ("TCP".into(), origin.label());
    let call =
        Box::new(Upstream { view, router: Arc::clone(&router), port, incoming: incoming.boxed() });

    let applied = router.faults.armed_now();
    let request = OpenRequest::new(&router, origin, Protocol::Tcp, &*call);
    let frames = exchange::answer(request, call).map(|reply| {
        let Some((request, outcome)) = reply else {
            return stream::iter([Err(Break::Reset)]).boxed();
        };
        let frames = with_late_faults(&request, outcome.frames, applied, client_spoke);
        request.deliver(outcome.status, &outcome.headers, frames)
    });
    frames.flatten_stream().boxed()
}

/// A connection may outlast many steps, so a fault that is armed later must reach it too.
pub(super) fn with_late_faults(
    request: &Arc<OpenRequest>,
    frames: Frames,
    applied: HashMap<FaultId, CancellationToken>,
    client_spoke: Arc<AtomicBool>,
) -> Frames {
    let request = Arc::clone(request);
    let open = Open { request, frames, applied, client_spoke, has_replied: false };
    stream::unfold(open, Open::next).boxed()
}

struct Open {
    request: Arc<OpenRequest>,
    frames: Frames,
    /// The faults that have had their turn, each until it is healed.
    applied: HashMap<FaultId, CancellationToken>,
    client_spoke: Arc<AtomicBool>,
    has_replied: bool,
}

impl Open {
    async fn next(mut self) -> Option<(Result<backlot_netns::Frame, Break>, Self)> {
        let frame = self.frames.next().await?;
        let is_new_turn = self.client_spoke.swap(false, Ordering::Relaxed) && self.has_replied;
        self.has_replied = true;

        let faults = &self.request.router.faults;
        self.applied.retain(|_, healed| !healed.is_cancelled());
        let late = faults.draw_all(|fault| self.is_due(fault, is_new_turn));
        if late.is_empty() {
            return Some((frame, self));
        }
        let mut frame = Some(frame);
        for drawn in late {
            self.applied.insert(drawn.fault.id, drawn.healed.clone());
            let Some(fault) = ReplyFault::new(&self.request, drawn) else {
                continue;
            };
            fault.before_reply().await;
            if !fault.action.delays_every_turn() {
                let rest = stream::iter(frame.take()).chain(self.frames);
                self.frames = fault.frames(rest.boxed());
            }
        }
        match frame {
            Some(frame) => Some((frame, self)),
            None => Some((self.frames.next().await?, self)),
        }
    }

    fn is_due(&self, fault: &Declared, is_new_turn: bool) -> bool {
        let Some(network) = self.request.origin.is_aim_of(fault) else {
            return false;
        };
        let repeats = is_new_turn && network.action.delays_every_turn();
        let fits = network.action.counts_requests() || is_outage(fault, network);
        let is_new = !self.applied.contains_key(&fault.id);
        is_steady(fault) && network.when.is_none() && fits && (is_new || repeats)
    }
}

struct Upstream {
    view: RequestView,
    router: Arc<Router>,
    port: u16,
    incoming: Messages,
}

impl Call for Upstream {
    fn class(&self) -> Class {
        Class::Model
    }

    fn view(&self) -> &RequestView {
        &self.view
    }

    fn answer(self: Box<Self>) -> BoxFuture<'static, Answer> {
        Box::pin(async move {
            match super::forward::connect(&self.router.wiring.sandbox, self.port).await {
                Ok(server) => pump(server, self.incoming),
                Err(_) => Answer::unreachable(),
            }
        })
    }

    fn fail(self: Box<Self>, _: &ErrorReply) -> Answer {
        // TCP has no errors to answer with.
        Answer::unreachable()
    }
}

/// The client's bytes flow in a task of their own: they take effect while a reply is held up.
pub(super) fn pump(
    server: impl AsyncRead + AsyncWrite + Send + 'static,
    mut incoming: Messages,
) -> Answer {
    let (reader, mut writer) = tokio::io::split(server);
    let sending = AbortOnDropHandle::new(tokio::spawn(async move {
        while let Some(chunk) = incoming.next().await {
            // What the server no longer takes is still read, and so still traced.
            let _ = writer.write_all(&chunk).await;
        }
        let _ = writer.shutdown().await;
    }));
    let frames = ReaderStream::with_capacity(reader, CHUNK_BYTES).map(move |chunk| {
        let _kept_running = &sending;
        chunk.map(Frame::plain).map_err(|error| Broken(error.to_string()))
    });
    Answer { frames: frames.boxed(), ..Answer::empty(StatusCode::OK) }
}
