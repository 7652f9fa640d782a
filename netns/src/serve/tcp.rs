//! A connection whose raw bytes the handler takes.

use std::io;
use std::sync::{Arc, OnceLock};
use std::task::Poll;

use futures_util::{StreamExt, stream};
use tokio::io::AsyncWriteExt;
use tokio_util::io::ReaderStream;

use super::framing::{Framing, Relayed};
use super::leftover::Leftover;
use super::tap::Tap;
use super::wire::Wire;
use super::{Connection, Shared};
use crate::{Break, Conversation};

const CHUNK_BYTES: usize = 16 << 10;

pub(super) async fn serve(
    shared: &Arc<Shared>,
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
    let framing = Relayed::new(Leftover::new(shared, connection));
    let (mut tap, lent) = Tap::pair(connection, Wire::new(connection), framing);
    let chunks = ReaderStream::with_capacity(lent, CHUNK_BYTES);
    let incoming = chunks.filter_map(|chunk| std::future::ready(chunk.ok()));
    let mut frames = conversation(incoming.chain(end).boxed());
    while let Some(frame) = frames.next().await {
        match frame {
            Ok(frame) => {
                tap.write_all(&frame.bytes).await?;
                // A tunnel may run through TLS, which buffers.
                tap.flush().await?;
            }
            Err(Break::Reset) => return connection.reset(|| tap.read_out()).await,
            Err(Break::Truncate | Break::Crash(_)) => break,
        }
    }
    tap.with_framing(Relayed::parser_stopped);
    drop((frames, answering));
    tap.shutdown().await?;
    // Closing with unread bytes would turn the clean end into a reset.
    tokio::io::copy(&mut tap, &mut tokio::io::sink()).await?;
    Ok(())
}
