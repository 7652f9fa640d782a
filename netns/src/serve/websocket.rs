//! WebSocket, upgraded from HTTP/1.1.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, SinkExt, StreamExt};
use http::header::{CONNECTION, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_KEY, UPGRADE};
use http::{HeaderMap, HeaderValue, Response, StatusCode};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, ReadBuf};
use tokio::sync::mpsc;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;
use tokio_tungstenite::tungstenite::protocol::frame::coding::{CloseCode, Data, OpCode};
use tokio_tungstenite::tungstenite::protocol::frame::{CloseFrame, Frame};
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};
use tokio_tungstenite::tungstenite::{Error, Message};

use super::budget::Budget;
use super::{Connection, Reservation, Shared};
use crate::{Break, Conversation, Form, Frames, Limit, Observation};

const READ_BUFFER: usize = 8 << 10;

/// A client's offer to upgrade.
pub(super) struct Upgrade {
    accept_key: HeaderValue,
    stream: OnUpgrade,
}

impl Upgrade {
    pub fn of<B>(request: &mut http::Request<B>) -> Option<Self> {
        let key = request.headers().get(SEC_WEBSOCKET_KEY)?;
        Some(Self {
            accept_key: derive_accept_key(key.as_bytes()).try_into().ok()?,
            stream: request.extensions_mut().remove()?,
        })
    }

    pub fn accept(
        self,
        shared: &Arc<Shared>,
        connection: &Arc<Connection>,
        mut headers: HeaderMap,
        conversation: Conversation<crate::Frame>,
    ) -> Response<()> {
        let (network, client) = (Arc::clone(shared), Arc::clone(connection));
        shared.spawn(&connection.stop, async move {
            if let Ok(stream) = self.stream.await {
                serve(&network, &client, TokioIo::new(stream), conversation).await;
            }
        });
        headers.insert(CONNECTION, HeaderValue::from_static("upgrade"));
        headers.insert(UPGRADE, HeaderValue::from_static("websocket"));
        headers.insert(SEC_WEBSOCKET_ACCEPT, self.accept_key);
        let mut response = Response::new(());
        *response.status_mut() = StatusCode::SWITCHING_PROTOCOLS;
        *response.headers_mut() = headers;
        response
    }
}

async fn serve(
    shared: &Shared,
    connection: &Connection,
    stream: TokioIo<hyper::upgrade::Upgraded>,
    conversation: Conversation<crate::Frame>,
) {
    let (reader, writer) = tokio::io::split(stream);
    let message_ended = Arc::new(AtomicBool::new(false));
    let reader = Metered {
        reader,
        budget: shared.budget.clone(),
        message_ended: Arc::clone(&message_ended),
        paid: std::future::ready(shared.budget.reserve()).boxed(),
    };
    let config = WebSocketConfig::default()
        .read_buffer_size(READ_BUFFER)
        .max_frame_size(Some(Limit::BODY))
        .max_message_size(Some(Limit::BODY));
    let stream = tokio::io::join(reader, writer);
    let socket = WebSocketStream::from_raw_socket(stream, Role::Server, Some(config)).await;
    let (mut sink, mut messages) = socket.split();

    // Reading goes on while a reply is held up, so that pings are answered.
    let (sender, mut receiver) = mpsc::channel(1);
    let read = async {
        while let Some(message) = messages.next().await {
            match message.map(crate::Frame::of_message) {
                Ok(Some(message)) => {
                    let _ = sender.send(message).await;
                    // Room again means that the conversation has taken the message.
                    let _ = sender.reserve().await;
                }
                Ok(None) => {}
                Err(Error::Capacity(_)) => {
                    let limit = Observation::Limit(Limit::Body, &connection.peer);
                    return shared.handler.observe(limit);
                }
                Err(_) => return,
            }
            message_ended.store(true, Ordering::Relaxed);
        }
    };
    let incoming = futures_util::stream::poll_fn(move |context| receiver.poll_recv(context));
    let write = async {
        let mut frames = conversation(incoming.boxed());
        if !matches!(write(connection, &mut frames, &mut sink).await, Ok(false)) {
            // The socket is closing, but what it sent before that still counts.
            while frames.next().await.is_some() {}
        }
        drop(frames);
        std::future::pending().await
    };
    tokio::select! {
        () = read => {}
        () = write => {}
        () = connection.abandoned() => {}
    }
}

/// Gives whether one of the frames closed the socket.
async fn write(
    connection: &Connection,
    frames: &mut Frames,
    sink: &mut (impl futures_util::Sink<Message, Error = Error> + Unpin),
) -> Result<bool, Error> {
    let mut is_mid_message = false;
    while let Some(frame) = frames.next().await {
        match frame {
            Ok(frame) => {
                let kind = match frame.form {
                    Form::Close(_) => return sink.send(frame.into_message()).await.map(|()| true),
                    _ if is_mid_message => Data::Continue,
                    Form::Text => Data::Text,
                    Form::Binary => Data::Binary,
                };
                let is_last = frame.ends_message;
                let fragment = Frame::message(frame.bytes, OpCode::Data(kind), is_last);
                sink.send(Message::Frame(fragment)).await?;
                is_mid_message = !is_last;
            }
            Err(Break::Reset | Break::Crash(_)) => {
                return Ok(connection.reset(|| ()).await.map(|()| false)?);
            }
            Err(Break::Truncate) => break,
        }
    }
    let close = CloseFrame { code: CloseCode::Normal, reason: "".into() };
    sink.send(Message::Close(Some(close))).await.map(|()| false)
}

impl crate::Frame {
    /// `None` for a ping or a pong, which the library answers itself.
    pub fn of_message(message: Message) -> Option<Self> {
        let (bytes, form) = match message {
            Message::Text(text) => (text.into(), Form::Text),
            Message::Binary(bytes) => (bytes, Form::Binary),
            Message::Close(close) => {
                let close = close.map(|it| (it.code.into(), it.reason.to_string()));
                (Bytes::new(), Form::Close(close))
            }
            Message::Ping(_) | Message::Pong(_) | Message::Frame(_) => return None,
        };
        let is_event = !matches!(form, Form::Close(_));
        Some(Self { form, ..Self::new(bytes, is_event) })
    }

    /// For a frame that is a whole message.
    pub fn into_message(self) -> Message {
        match self.form {
            Form::Text => {
                Message::Frame(Frame::message(self.bytes, OpCode::Data(Data::Text), true))
            }
            Form::Binary => Message::Binary(self.bytes),
            Form::Close(close) => Message::Close(
                close.map(|(code, reason)| CloseFrame { code: code.into(), reason: reason.into() }),
            ),
        }
    }
}

/// Charges what is read to the message that is arriving, and reads no further until that is paid.
struct Metered<R> {
    reader: R,
    budget: Budget,
    message_ended: Arc<AtomicBool>,
    paid: BoxFuture<'static, Reservation>,
}

impl<R: AsyncRead + Unpin> AsyncRead for Metered<R> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let mut reservation = match self.message_ended.swap(false, Ordering::Relaxed) {
            true => self.budget.reserve(),
            false => ready!(self.paid.poll_unpin(context)),
        };
        let before = buffer.filled().len();
        let outcome = Pin::new(&mut self.reader).poll_read(context, buffer);
        let length = buffer.filled().len() - before;
        self.paid = Box::pin(async move {
            // tungstenite enforces the limit on one message itself.
            let _ = reservation.grow(length).await;
            reservation
        });
        outcome
    }
}
