//! Carries what a client goes on sending from the network to a `forward` fake.

use std::sync::Arc;

use backlot_netns::Upload;
use futures_util::TryStreamExt;
use parking_lot::Mutex;

/// An extension of the request. Its copies share one stream.
#[derive(Clone)]
pub struct Rest(Arc<Mutex<Option<Upload>>>);

impl Rest {
    pub fn new(upload: Upload) -> Self {
        Self(Arc::new(Mutex::new(Some(upload))))
    }

    /// Shows `see` each chunk on its way to the server.
    pub fn inspect(&self, see: impl Fn(&[u8]) + Send + 'static) {
        let mut upload = self.0.lock();
        *upload =
            upload.take().map(|it| Box::pin(it.inspect_ok(move |chunk| see(chunk))) as Upload);
    }

    pub(super) fn take<B>(request: &http::Request<B>) -> Option<Upload> {
        request.extensions().get::<Self>()?.0.lock().take()
    }
}
