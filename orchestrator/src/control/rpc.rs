//! JSON-RPC 2.0 between two peers, each of which may call the other.

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::{mpsc, oneshot};

use super::Error;

pub const LONGEST_MESSAGE: u64 = 64 << 20;
const MOST_IN_FLIGHT: usize = 1024;
const QUEUED_MESSAGES: usize = 4;

pub type Outcome = Result<Value, Error>;

/// One end of a two-way stream of messages, none of which holds a newline.
pub struct Wire {
    pub incoming: mpsc::Receiver<Vec<u8>>,
    pub outgoing: mpsc::Sender<Vec<u8>>,
}

impl Wire {
    pub fn pair() -> (Self, Self) {
        let ((to_right, from_left), (to_left, from_right)) =
            (mpsc::channel(QUEUED_MESSAGES), mpsc::channel(QUEUED_MESSAGES));
        (
            Self { incoming: from_right, outgoing: to_right },
            Self { incoming: from_left, outgoing: to_left },
        )
    }

    /// Joins this end to a byte stream, until the other end has been dropped and all is written.
    pub async fn carry(self, input: impl AsyncRead + Unpin, mut output: impl AsyncWrite + Unpin) {
        let Self { mut incoming, outgoing } = self;
        let write = async {
            while let Some(mut message) = incoming.recv().await {
                message.push(b'\n');
                output.write_all(&message).await?;
                output.flush().await?;
            }
            std::io::Result::Ok(())
        };
        let read = async {
            read_lines(BufReader::new(input), outgoing).await;
            std::future::pending::<()>().await;
        };
        tokio::select! {
            _ = write => {}
            () = read => {}
        }
    }
}

/// Of a line that is too long, one byte more than the limit is passed on, and the rest is skipped.
async fn read_lines(mut input: impl AsyncBufReadExt + Unpin, lines: mpsc::Sender<Vec<u8>>) {
    let mut is_skipping = false;
    loop {
        let mut line = Vec::new();
        let read = (&mut input).take(LONGEST_MESSAGE + 1).read_until(b'\n', &mut line).await;
        let Ok(1..) = read else { return };
        let is_whole = line.pop_if(|byte| *byte == b'\n').is_some();
        let is_wanted = !std::mem::replace(&mut is_skipping, !is_whole);
        if is_wanted && !line.trim_ascii().is_empty() && lines.send(line).await.is_err() {
            return;
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "one JSON-RPC message, which is an object")]
struct Message {
    jsonrpc: String,
    #[serde(default)]
    id: Value,
    method: Option<String>,
    params: Option<Value>,
    #[serde(default)]
    result: Value,
    error: Option<Error>,
}

/// The other end of a wire.
#[derive(Clone)]
pub struct Peer {
    outgoing: mpsc::Sender<Vec<u8>>,
    calls: Arc<Mutex<Calls>>,
}

#[derive(Default)]
struct Calls {
    waiting: HashMap<u64, oneshot::Sender<Outcome>>,
    last_id: u64,
    has_ended: bool,
}

/// Fails the calls that wait, when nothing more will be read.
struct Reading<'a>(&'a Peer);

impl Drop for Reading<'_> {
    fn drop(&mut self) {
        *self.0.calls.lock() = Calls { has_ended: true, ..Calls::default() };
    }
}

impl Peer {
    pub fn new(outgoing: mpsc::Sender<Vec<u8>>) -> Self {
        Self { outgoing, calls: Arc::default() }
    }

    /// `None` if the connection ends first. Somebody must be running [`Self::answer`].
    pub async fn call(&self, method: &str, params: Value) -> Option<Outcome> {
        let (sender, outcome) = oneshot::channel();
        let id = {
            let mut calls = self.calls.lock();
            calls.last_id += 1;
            let id = Some(calls.last_id).filter(|_| !calls.has_ended)?;
            calls.waiting.insert(id, sender);
            id
        };
        self.send(json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params })).await;
        outcome.await.ok()
    }

    /// Begins each request in the order of arrival. Those that are still under way when the peer
    /// goes are dropped.
    pub async fn answer<F: Future<Output = Outcome>>(
        &self,
        mut incoming: mpsc::Receiver<Vec<u8>>,
        handle: impl Fn(String, Value) -> F,
    ) {
        let _reading = Reading(self);
        let mut in_flight = FuturesUnordered::new();
        loop {
            let line = tokio::select! {
                biased;
                Some(()) = in_flight.next() => continue,
                // Not while the peer leaves its answers unread, which would pile up.
                line = incoming.recv(), if in_flight.len() < MOST_IN_FLIGHT => line,
            };
            let Some(line) = line else { return };
            let (id, work) = match read(&line) {
                Ok(Message { id, method: Some(method), params, .. }) => {
                    let is_notification = id.is_null();
                    let work = handle(method, params.unwrap_or_else(|| json!({})));
                    (Some(id).filter(|_| !is_notification), Ok(work))
                }
                Ok(response) => {
                    self.take_response(response);
                    continue;
                }
                Err((id, error)) => (Some(id), Err(*error)),
            };
            in_flight.push(async move {
                let outcome = match work {
                    Ok(work) => work.await,
                    Err(error) => Err(error),
                };
                match (id, outcome) {
                    (None, _) => {}
                    (Some(id), Ok(it)) => {
                        self.send(json!({ "jsonrpc": "2.0", "id": id, "result": it })).await;
                    }
                    (Some(id), Err(it)) => {
                        self.send(json!({ "jsonrpc": "2.0", "id": id, "error": it })).await;
                    }
                }
            });
        }
    }

    fn take_response(&self, Message { id, result, error, .. }: Message) {
        if let Some(waiting) = id.as_u64().and_then(|id| self.calls.lock().waiting.remove(&id)) {
            // The caller may have given up.
            let _ = waiting.send(error.map_or(Ok(result), Err));
        }
    }

    async fn send(&self, message: Value) {
        // If the peer has gone, reading finds that out.
        let _ = self.outgoing.send(message.to_string().into_bytes()).await;
    }
}

/// A mistake comes with the id of its message, if that can be told.
fn read(line: &[u8]) -> Result<Message, (Value, Box<Error>)> {
    let not_a_request = |reason: String| Box::new(Error::new(Error::NOT_A_REQUEST, reason));
    if line.len() as u64 > LONGEST_MESSAGE {
        let reason = format!("a message may have {} MiB at most", LONGEST_MESSAGE >> 20);
        return Err((Value::Null, not_a_request(reason)));
    }
    let not_json = |error| Error::new(Error::NOT_JSON, format!("this is not JSON: {error}"));
    let value: Value =
        serde_json::from_slice(line).map_err(|it| (Value::Null, Box::new(not_json(it))))?;
    let id = value.get("id").cloned().unwrap_or_default();
    let is_complete = ["method", "result", "error"].iter().any(|key| value.get(key).is_some());
    let reason = match serde_json::from_value::<Message>(value) {
        _ if !is_complete => "send one object a line, with a `method`".to_owned(),
        Ok(message) if message.jsonrpc == "2.0" => return Ok(message),
        Ok(_) => "`jsonrpc` must be \"2.0\"".to_owned(),
        Err(error) => error.to_string(),
    };
    Err((id, not_a_request(reason)))
}

/// Reads a request's parameters. A key whose value is null counts as left out.
pub fn parameters<T: DeserializeOwned>(params: Value) -> Result<T, Error> {
    let Value::Object(mut params) = params else {
        return Err(Error::bad_parameter(Vec::new(), "`params` must be an object"));
    };
    params.retain(|_, value| !value.is_null());
    serde_path_to_error::deserialize(Value::Object(params)).map_err(|error| {
        let path = error.path().iter().map(ToString::to_string).collect();
        Error::bad_parameter(path, error.into_inner())
    })
}

pub fn result(result: impl Serialize) -> Outcome {
    serde_json::to_value(result).map_err(Error::own_failure)
}
