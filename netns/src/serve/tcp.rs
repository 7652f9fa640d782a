//! A connection whose raw bytes the handler takes.

use std::io;
use std::sync::{Arc, OnceLock};
use std::task::Poll;

use futures_util::{StreamExt, stream};
use tokio::io::AsyncWriteExt;
use tokio_util::io::ReaderStream;

use super::Connection;
use super::wire::Wire;
use crate::{Break, Conversation};

const CHUNK_BYTES: usize = 16 << 10;

pub(super) async fn serve(
    connection: &Arc<Connection>,
    conversation: Conversation,
) -> io::Result<()> {
    // Once all that the client sent has been taken, the connection only waits for its reply.
    let answering = Arc::new(OnceLock::new());
    let (read_out, client) = (Arc::clone(&answering), Arc::clone(connection));
    let end = stream::poll_fn(move |_| {
        read_out.get_or_init(|| client.answering());
        Poll::Ready(None)
    });
    let chunks = ReaderStream::with_capacity(Wire::new(connection), CHUNK_BYTES);
    let incoming = chunks.filter_map(|chunk| std::future::ready(chunk.ok()));
    let mut frames = conversation(incoming.chain(end).boxed());
    let mut wire = Wire::new(connection);
    while let Some(frame) = frames.next().await {
        match frame {
            Ok(frame) => wire.write_all(&frame.bytes).await?,
            Err(Break::Reset) => return connection.reset().await,
            Err(Break::Truncate | Break::Crash(_)) => break,
        }
    }
    drop((frames, answering));
    wire.shutdown().await?;
    // Closing with unread bytes would turn the clean end into a reset.
    tokio::io::copy(&mut wire, &mut tokio::io::sink()).await?;
    Ok(())
}
