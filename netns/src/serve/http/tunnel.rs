//! CONNECT on HTTP/1.1: the connection goes on as a stream of other bytes.

use std::sync::Arc;

use futures_util::{FutureExt, StreamExt, stream};
use http::{Method, Version};
use hyper::upgrade::OnUpgrade;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::upload;
use crate::serve::{Connection, Shared, listener, tcp};
use crate::{Conversation, Frames, Messages, Upload};

/// Marks the response after which the connection is no longer HTTP.
#[derive(Clone)]
pub(super) struct Opened;

/// A client's request for a tunnel.
pub(super) struct Tunnel {
    stream: OnUpgrade,
    /// Takes the client's bytes, if the handler is to relay them.
    relay: Option<oneshot::Sender<Messages>>,
}

impl Tunnel {
    pub fn of<B>(request: &mut http::Request<B>) -> Option<Self> {
        if request.method() != Method::CONNECT || request.version() == Version::HTTP_2 {
            return None;
        }
        Some(Self { stream: request.extensions_mut().remove()?, relay: None })
    }

    /// What the client will send through the tunnel. It is empty unless [`Self::relay`] follows.
    pub fn upload(&mut self, shared: &Arc<Shared>, connection: &Arc<Connection>) -> Upload {
        let (sender, incoming) = oneshot::channel::<Messages>();
        self.relay = Some(sender);
        let chunks = incoming.map(stream::iter).flatten_stream().flatten().map(Ok);
        upload::pass_on(shared, connection, &[], chunks.boxed())
    }

    pub fn is_relayed(&self) -> bool {
        self.relay.is_some()
    }

    /// Sends `frames` through the tunnel as they are.
    pub fn relay(self, shared: &Arc<Shared>, inner: Arc<Connection>, frames: Frames) {
        let Self { stream, relay } = self;
        let conversation: Conversation = Box::new(move |incoming| {
            // Once the reply is over, the transport reads the rest itself.
            let over = CancellationToken::new();
            if let Some(relay) = relay {
                let _ = relay.send(incoming.take_until(over.clone().cancelled_owned()).boxed());
            }
            let over = over.drop_guard();
            let frames = frames.inspect(move |_| {
                let _held_until_the_frames_are_dropped = &over;
            });
            frames.boxed()
        });
        let network = Arc::clone(shared);
        shared.spawn(&inner.stop.clone(), async move {
            if let Ok(stream) = stream.await {
                inner.read_through(stream);
                let _ = tcp::serve(&network, &inner, conversation).await;
            }
        });
    }

    /// Serves the tunnel as if the client had dialled the peer of `inner` itself.
    pub fn serve(self, shared: &Arc<Shared>, inner: Arc<Connection>) {
        let network = Arc::clone(shared);
        shared.spawn(&inner.stop.clone(), async move {
            if let Ok(stream) = self.stream.await {
                inner.read_through(stream);
                let conversation = Arc::clone(&network.handler).accept(&inner);
                listener::serve(&network, &inner, conversation).await;
            }
        });
    }
}
