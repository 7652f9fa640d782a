//! Waits until an HTTP/2 client has taken in all that was sent, before its connection is reset.
//!
//! Such a client writes while it reads. If a write meets the reset first, it drops what it has not
//! yet read, and the same fault would let a different number of events through in each run.

use std::io;
use std::time::Duration;

use backlot_clock::Clock;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

/// Length 8, type PING, no flags, stream 0, and the payload that the client sends back.
const PING: &[u8] = b"\0\0\x08\x06\0\0\0\0\0backlot?";
const PONG: &[u8] = b"\0\0\x08\x06\x01\0\0\0\0backlot?";
/// For a client that is not reading.
const PATIENCE: Duration = Duration::from_secs(2);

/// hyper has no way to send a ping on demand, so this uses its stream once it is no longer polled.
pub(super) async fn ping(stream: impl AsyncRead + AsyncWrite + Unpin, clock: &Clock) {
    clock.within(Some(PATIENCE), exchange_pings(stream)).await;
}

async fn exchange_pings(mut stream: impl AsyncRead + AsyncWrite + Unpin) -> io::Result<()> {
    stream.write_all(PING).await?;
    stream.flush().await?;
    let mut heard = Vec::with_capacity(4096);
    while !heard.windows(PONG.len()).any(|window| window == PONG) {
        heard.drain(..heard.len().saturating_sub(PONG.len()));
        if stream.read_buf(&mut heard).await? == 0 {
            break;
        }
    }
    Ok(())
}
