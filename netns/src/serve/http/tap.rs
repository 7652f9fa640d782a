//! Keeps the first bytes of a connection until they have parsed as a request. Whatever else a
//! program says on a web port may carry a credential too.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::io::InspectReader;

const KEPT_BYTES: usize = 16 << 10;
const HTTP2_PREFACE: &[u8] = b"PRI * HTTP/2.0";

/// Holds `None` once a request has parsed.
#[derive(Clone)]
pub(super) struct Tap(Arc<Mutex<Option<Vec<u8>>>>);

impl Default for Tap {
    fn default() -> Self {
        Self(Arc::new(Mutex::new(Some(Vec::new()))))
    }
}

impl Tap {
    pub fn on<S>(&self, stream: S) -> impl AsyncRead + AsyncWrite + Send + Unpin + use<S>
    where
        S: AsyncRead + AsyncWrite + Send + Unpin,
    {
        let tap = self.clone();
        InspectReader::new(stream, move |bytes: &[u8]| {
            if let Some(kept) = tap.0.lock().as_mut() {
                kept.extend(bytes.iter().take(KEPT_BYTES - kept.len()));
            }
        })
    }

    pub fn parsed(&self) {
        *self.0.lock() = None;
    }

    pub fn unparsed(&self) -> Vec<u8> {
        let kept = self.0.lock().take();
        kept.filter(|kept| !kept.starts_with(HTTP2_PREFACE)).unwrap_or_default()
    }
}
