//! `docker-daemon:`, an image that a Docker or Podman engine holds.

use std::collections::BTreeMap;
use std::env;
use std::error::Error as _;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use bollard::Docker;
use bollard::errors::Error;
use futures_util::StreamExt;

use super::archive;
use super::contents::{Contents, invalid};
use super::stream::Budget;

const SYSTEM_SOCKET: &str = "/var/run/docker.sock";
const ANSWER_WITHIN: Duration = Duration::from_secs(20);
/// An engine may prepare a whole export before it sends the first byte.
const REQUEST_WITHIN: Duration = Duration::from_secs(600);

/// Connects to `DOCKER_HOST`, or else to a local Docker or Podman. The error holds the remedy.
pub async fn connect_to_docker() -> Result<Docker, String> {
    let named = env::var("DOCKER_HOST").ok().filter(|host| !host.is_empty());
    let host = named.unwrap_or_else(|| format!("unix://{}", local_socket().display()));
    let connect = async { Docker::connect_with_host(&host)?.negotiate_version().await };
    let reason = match tokio::time::timeout(ANSWER_WITHIN, connect).await {
        Ok(Ok(docker)) => return Ok(docker.with_timeout(REQUEST_WITHIN)),
        Ok(Err(error)) => explain_docker_error(&error),
        Err(_) => "it does not answer".to_owned(),
    };
    Err(format!(
        "cannot reach a container engine at {host}: {reason}\n\
         Start Docker or `podman system service`, check that you may use its socket, or set DOCKER_HOST."
    ))
}

fn local_socket() -> PathBuf {
    let of_the_user = env::var_os("XDG_RUNTIME_DIR").map(PathBuf::from).into_iter();
    let of_the_user =
        of_the_user.flat_map(|run| [run.join("docker.sock"), run.join("podman/podman.sock")]);
    let mut sockets = [SYSTEM_SOCKET.into()]
        .into_iter()
        .chain(of_the_user)
        .chain(["/run/podman/podman.sock".into()]);
    sockets.find(|socket| socket.exists()).unwrap_or_else(|| SYSTEM_SOCKET.into())
}

/// The innermost cause, which is the part that means something to a user.
pub fn explain_docker_error(error: &Error) -> String {
    match (error, std::iter::successors(error.source(), |&cause| cause.source()).last()) {
        (Error::DockerResponseServerError { message, .. }, _) => message.clone(),
        (_, Some(cause)) => cause.to_string(),
        (_, None) => error.to_string(),
    }
}

/// What the name meant to the engine when this process first asked.
pub(super) fn id(name: &str) -> io::Result<String> {
    static IDS: Mutex<BTreeMap<String, String>> = Mutex::new(BTreeMap::new());
    let mut ids = IDS.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(id) = ids.get(name) {
        return Ok(id.clone());
    }
    let id = with_engine(async |docker| inspect(&docker, name).await)?;
    Ok(ids.entry(name.to_owned()).or_insert(id).clone())
}

pub(super) fn open(name: &str, scratch: &Path) -> io::Result<Contents> {
    let mut saved = tempfile::tempfile_in(scratch)?;
    let (id, budget) = (id(name)?, Budget::for_an_image()?);
    with_engine(async |docker| {
        // By id, because a name without a tag would export every tag.
        let mut chunks = docker.export_image(&id);
        while let Some(chunk) = chunks.next().await {
            let chunk = chunk.map_err(|error| io::Error::other(explain_docker_error(&error)))?;
            budget.spend(chunk.len() as u64)?;
            saved.write_all(&chunk)?;
        }
        Ok(())
    })?;
    archive::open(saved, None, scratch)
}

async fn inspect(docker: &Docker, name: &str) -> io::Result<String> {
    match docker.inspect_image(name).await {
        Ok(image) => image.id.ok_or_else(|| io::Error::other("the engine gave it no id")),
        Err(Error::DockerResponseServerError { status_code: 404, .. }) => {
            Err(invalid("the engine has no such image; build or pull it first"))
        }
        Err(error) => Err(io::Error::other(explain_docker_error(&error))),
    }
}

fn with_engine<T>(work: impl AsyncFnOnce(Docker) -> io::Result<T>) -> io::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async { work(connect_to_docker().await.map_err(io::Error::other)?).await })
}
