//! A WebSocket to the server behind a `forward`.
//!
//! Each message of the client is a call. Its reply is all that the server sends until the client's
//! next message, and the handshake's is what comes before the first.

use std::io;
use std::sync::Arc;

use backlot_fakes::{
    Answer, BODY_LIMIT, Broken, Call, Class, ErrorReply, Flow, Form, Frame, RequestView, Session,
    Turns,
};
use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::{SinkExt, StreamExt, stream};
use http::header::{CONNECTION, SEC_WEBSOCKET_EXTENSIONS, UPGRADE};
use http::{HeaderValue, Request, StatusCode};
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::net::TcpStream;
use tokio::sync::mpsc;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};
use tokio_util::sync::CancellationToken;

use super::exchange::{answer, ask_for_upgrade};
use super::{Issuer, upstream};
use crate::world::frame;

pub(super) async fn open(
    server: TcpStream,
    request: Request<Bytes>,
    handshake: RequestView,
    issuer: Option<Arc<Issuer>>,
) -> io::Result<Answer> {
    let mut request = upstream::for_next_hop(request);
    let headers = request.headers_mut();
    headers.insert(CONNECTION, HeaderValue::from_static("Upgrade"));
    headers.insert(UPGRADE, HeaderValue::from_static("websocket"));
    // Compressed messages could be neither checked nor searched.
    headers.remove(SEC_WEBSOCKET_EXTENSIONS);
    let mut response = ask_for_upgrade(server, request).await?;
    if response.status() != StatusCode::SWITCHING_PROTOCOLS {
        return Ok(answer(response, false, ()));
    }
    let stream = hyper::upgrade::on(&mut response).await.map_err(io::Error::other)?;
    let config = WebSocketConfig::default()
        .max_frame_size(Some(BODY_LIMIT))
        .max_message_size(Some(BODY_LIMIT));
    let socket = WebSocketStream::from_raw_socket(TokioIo::new(stream), Role::Client, Some(config));
    let (mut sink, messages) = socket.await.split();

    // A task of its own, so that the client's last words arrive after the session is dropped.
    let (to_server, mut outgoing) = mpsc::channel(1);
    tokio::spawn(async move {
        while let Some(message) = outgoing.recv().await {
            // A server that has gone shows on the reading side.
            let _ = sink.send(message).await;
        }
    });
    let from_server = messages.filter_map(move |message| {
        let frame = message.map(backlot_netns::Frame::of_message).transpose();
        if let (Some(issuer), Some(Ok(frame))) = (&issuer, &frame) {
            issuer.search(&frame.bytes, true);
        }
        let frame = frame.map(|it| it.map(frame::for_fakes).map_err(|it| Broken(it.to_string())));
        std::future::ready(frame)
    });
    let socket = Arc::new(Socket {
        handshake,
        to_server,
        from_server: Arc::new(tokio::sync::Mutex::new(from_server.boxed())),
        turns: Turns::default(),
        latest: Mutex::default(),
    });
    let greeting = socket.next_reply();
    let (head, _) = response.into_parts();
    let session = Some(Box::new(Relayed(socket)) as Box<dyn Session>);
    Ok(Answer { status: head.status, headers: head.headers, session, ..greeting })
}

struct Socket {
    handshake: RequestView,
    to_server: mpsc::Sender<Message>,
    from_server: Arc<tokio::sync::Mutex<backlot_fakes::Frames>>,
    turns: Turns,
    /// Cancelled to end the latest reply.
    latest: Mutex<CancellationToken>,
}

impl Socket {
    fn next_reply(&self) -> Answer {
        let over = CancellationToken::new();
        std::mem::replace(&mut *self.latest.lock(), over.clone()).cancel();
        let frames = stream::unfold(Arc::clone(&self.from_server), |messages| async move {
            let message = messages.lock().await.next().await?;
            Some((message, messages))
        });
        let frames = self.turns.after_the_last(frames.take_until(over.cancelled_owned()).boxed());
        Answer { frames, flow: Flow::Lasting, ..Answer::empty(StatusCode::OK) }
    }
}

struct Relayed(Arc<Socket>);

impl Relayed {
    fn call(&self, message: Bytes, form: Form) -> Box<dyn Call> {
        let view = self.0.handshake.socket_message(message.clone());
        let frame = Frame { form, ..Frame::plain(message) };
        Box::new(Sent { socket: Arc::clone(&self.0), view, frame })
    }
}

impl Session for Relayed {
    fn receive(&self, message: Bytes) -> Box<dyn Call> {
        self.call(message, Form::Text)
    }

    fn receive_binary(&self, message: Bytes) -> Box<dyn Call> {
        self.call(message, Form::Binary)
    }

    fn close(&self, close: Option<(u16, String)>) {
        let frame = Frame { form: Form::Close(close), ..Frame::plain("") };
        let (to_server, message) = (self.0.to_server.clone(), message_of(frame));
        tokio::spawn(async move { to_server.send(message).await });
    }
}

fn message_of(frame: Frame) -> Message {
    frame::for_the_network(frame).into_message()
}

struct Sent {
    socket: Arc<Socket>,
    view: RequestView,
    frame: Frame,
}

impl Call for Sent {
    fn class(&self) -> Class {
        Class::Model
    }

    fn view(&self) -> &RequestView {
        &self.view
    }

    fn answer(self: Box<Self>) -> BoxFuture<'static, Answer> {
        let Self { socket, frame, .. } = *self;
        let to_server = socket.to_server.clone();
        Box::pin(async move {
            // Until the server has room, the previous reply takes what it sends.
            let room = to_server.reserve().await;
            let reply = socket.next_reply();
            if let Ok(room) = room {
                room.send(message_of(frame));
            }
            reply
        })
    }

    fn fail(self: Box<Self>, error: &ErrorReply) -> Answer {
        Answer::error(error)
    }
}
