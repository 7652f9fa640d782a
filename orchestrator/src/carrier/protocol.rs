//! What the caller and a carrier say to each other, over one byte stream.
//!
//! Each message is a big-endian length and that many bytes of postcard. The caller speaks first.

use std::ffi::OsString;
use std::io::{self, Read};
use std::time::Duration;

use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt};

use super::work::Work;

/// A scenario with its inputs, or its record with the kept files, travels as one message.
const MESSAGE_BYTES: u32 = 2 << 30;

pub const PING_EVERY: Duration = Duration::from_secs(5);
/// A connection can break without ending. After this long a silence, the other side is gone.
pub const SILENCE: Duration = Duration::from_secs(60);

/// Where the caller's exports appear in a carrier, each under its node's number.
pub const INPUTS: &str = "/.inputs";
/// The node that lists the exports. FUSE fixes its number.
pub const ROOT_NODE: u64 = 1;

/// `Hello` stays the first variant and keeps its shape, so that any two builds can tell that they
/// differ. The same holds for [`FromCarrier::Ready`] and [`FromCarrier::Unfit`].
#[derive(Serialize, Deserialize)]
pub enum ToCarrier {
    Hello {
        build: String,
    },
    Ping,
    Run(Work),
    /// Ends the running scenario early, with a record.
    Cancel,
    Listing(Result<Vec<Node>, i32>),
    Data(Result<Bytes, i32>),
    /// A message from the client that drives the scenario.
    Tell(Bytes),
}

#[derive(Serialize, Deserialize)]
pub enum FromCarrier {
    Ready,
    Unfit(Unfit),
    Pong,
    List {
        node: u64,
    },
    Read {
        node: u64,
        offset: u64,
        length: u32,
    },
    /// The encoded record, or why there is none.
    Done(Result<Bytes, String>),
    /// A message to the client that drives the scenario.
    Told(Bytes),
}

/// Why a carrier cannot run anything.
#[derive(Debug, Serialize, Deserialize)]
pub struct Unfit {
    pub reason: String,
    /// Its host keeps user namespaces from processes without `CAP_SYS_ADMIN`.
    pub needs_privilege: bool,
}

/// A file, folder or link in an export.
#[derive(Clone, Serialize, Deserialize)]
pub struct Node {
    pub number: u64,
    pub name: OsString,
    pub kind: NodeKind,
    pub mode: u16,
    pub size: u64,
    pub modified: Duration,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum NodeKind {
    File,
    Folder,
    Link(OsString),
}

pub fn encode(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut frame = postcard::to_io(message, vec![0; 4]).map_err(io::Error::other)?;
    let length = checked(u32::try_from(frame.len() - 4).unwrap_or(u32::MAX))?;
    frame[..4].copy_from_slice(&length.to_be_bytes());
    Ok(frame)
}

pub fn read<T: DeserializeOwned>(input: &mut impl Read) -> io::Result<T> {
    let (mut length, mut body) = ([0; 4], Vec::new());
    input.read_exact(&mut length)?;
    let length = checked(u32::from_be_bytes(length))?;
    input.take(length.into()).read_to_end(&mut body)?;
    decode(&body, length)
}

pub async fn receive<T: DeserializeOwned>(input: &mut (impl AsyncRead + Unpin)) -> io::Result<T> {
    let length = checked(input.read_u32().await?)?;
    let mut body = Vec::new();
    input.take(length.into()).read_to_end(&mut body).await?;
    decode(&body, length)
}

fn checked(length: u32) -> io::Result<u32> {
    let too_long = || io::Error::other("a scenario's inputs or results exceed 2 GiB");
    (length <= MESSAGE_BYTES).then_some(length).ok_or_else(too_long)
}

fn decode<T: DeserializeOwned>(body: &[u8], length: u32) -> io::Result<T> {
    if body.len() < length as usize {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    postcard::from_bytes(body).map_err(io::Error::other)
}
