//! The two ways in which a client gets at a running sandbox.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::Semaphore;

use super::rpc::{Peer, Wire};
use super::session::{Place, Sandbox, Session};
use crate::engine::{self, Capabilities, CommandError};
use crate::run::{Booted, Driver, InnerRecord};
use crate::world::KeptRequests;

pub const SOCKET: &str = "/run/backlot.sock";
pub const SOCKET_VARIABLE: &str = "BACKLOT_CONTROL";
/// Further ones wait for their turn.
const MOST_CONNECTIONS: usize = 256;

/// Serves the processes of the sandbox, at [`SOCKET`].
pub struct Inside {
    folder: PathBuf,
    sandbox: Running,
}

/// Serves the one client at the other end of a wire, until it closes the root scope.
pub struct Outside {
    wire: Mutex<Option<Wire>>,
    folder: Option<PathBuf>,
    sandbox: Running,
}

#[derive(Default)]
struct Running(Mutex<Option<Arc<Sandbox>>>);

impl Inside {
    /// Relative paths in requests start at `folder`.
    pub fn new(folder: &Path) -> Self {
        Self { folder: folder.to_owned(), sandbox: Running::default() }
    }
}

impl Outside {
    /// Host paths start at `folder`. Without one they are refused.
    pub fn new(wire: Wire, folder: Option<PathBuf>) -> Self {
        Self { wire: Mutex::new(Some(wire)), folder, sandbox: Running::default() }
    }
}

/// Nobody knows yet what the client will ask for.
fn widen(capabilities: &mut Capabilities) {
    capabilities.process_history = true;
    capabilities.network.kept_requests = KeptRequests::All;
    capabilities.network.can_stop_connections = true;
    let file_layer = &mut capabilities.file_layer;
    file_layer.open_to_faults = file_layer.watch.iter().map(|it| it.literal_prefix()).collect();
}

impl Driver for Inside {
    fn widen(&self, capabilities: &mut Capabilities) {
        widen(capabilities);
        capabilities.joinable = true;
    }

    fn serves_the_steps(&self) -> bool {
        true
    }

    fn begin<'a>(&'a self, booted: Booted<'a>) -> BoxFuture<'a, Result<(), CommandError>> {
        let sandbox = self.sandbox.begin(booted, Place::Inside { folder: self.folder.clone() });
        async move {
            let listener = sandbox.engine.listen_at(SOCKET.as_ref()).await?;
            sandbox.tasks.spawn(accept_all(Arc::clone(&sandbox), listener));
            Ok(())
        }
        .boxed()
    }

    fn end(&self) -> BoxFuture<'_, Vec<InnerRecord>> {
        self.sandbox.end().boxed()
    }
}

impl Driver for Outside {
    fn widen(&self, capabilities: &mut Capabilities) {
        widen(capabilities);
    }

    fn begin<'a>(&'a self, booted: Booted<'a>) -> BoxFuture<'a, Result<(), CommandError>> {
        let sandbox = self.sandbox.begin(booted, Place::Outside { folder: self.folder.clone() });
        let wire = self.wire.lock().take();
        let serving = wire.map(|wire| sandbox.tasks.spawn(serve(Arc::clone(&sandbox), wire, None)));
        async move {
            if let Some(serving) = serving {
                serving.await.map_err(std::io::Error::other)?;
            }
            Ok(())
        }
        .boxed()
    }

    fn end(&self) -> BoxFuture<'_, Vec<InnerRecord>> {
        self.sandbox.end().boxed()
    }
}

impl Running {
    fn begin(&self, booted: Booted<'_>, place: Place) -> Arc<Sandbox> {
        Arc::clone(self.0.lock().insert(Sandbox::new(booted, place)))
    }

    async fn end(&self) -> Vec<InnerRecord> {
        let Some(sandbox) = self.0.lock().clone() else {
            return Vec::new();
        };
        sandbox.root.closing.cancel();
        sandbox.tasks.close();
        sandbox.tasks.wait().await;
        let ended = sandbox.root.end_step().await.map_err(|error| error.message);
        engine::note(sandbox.root.engine.journal(), ended);
        std::mem::take(&mut sandbox.records.lock())
    }
}

async fn accept_all(sandbox: Arc<Sandbox>, listener: UnixListener) {
    let places = Arc::new(Semaphore::new(MOST_CONNECTIONS));
    let accept = async {
        while let Ok(place) = Arc::clone(&places).acquire_owned().await {
            let (stream, _) = listener.accept().await?;
            let connection = serve_connection(Arc::clone(&sandbox), stream);
            sandbox.tasks.spawn(connection.map(|()| drop(place)));
        }
        std::io::Result::Ok(())
    };
    if let Some(ended) = sandbox.root.closing.run_until_cancelled(accept).await {
        engine::note(sandbox.root.engine.journal(), ended);
    }
}

async fn serve_connection(sandbox: Arc<Sandbox>, stream: UnixStream) {
    let pid = stream.peer_cred().ok().and_then(|peer| sandbox.engine.pid_inside(peer.pid()?));
    let ((ours, theirs), (input, output)) = (Wire::pair(), stream.into_split());
    let _carrying =
        tokio_util::task::AbortOnDropHandle::new(tokio::spawn(theirs.carry(input, output)));
    serve(sandbox, ours, pid).await;
}

async fn serve(sandbox: Arc<Sandbox>, wire: Wire, pid: Option<i32>) {
    let session = Session::new(&sandbox, Peer::new(wire.outgoing), pid);
    let handle = |method, params| Arc::clone(&session).handle(method, params);
    sandbox.root.closing.run_until_cancelled(session.client.answer(wire.incoming, handle)).await;
    session.end().await;
}
