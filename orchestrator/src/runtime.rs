//! The threads on which sandboxes are served.

use std::io;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use tokio::runtime::{Builder, Runtime};

use crate::exit::Failure;
use crate::model::DEDICATED_THREADS;

fn builder() -> Builder {
    let mut builder = Builder::new_multi_thread();
    // A carrier's process dies with the thread that started it, so no thread may be retired.
    builder.enable_all().thread_keep_alive(Duration::from_secs(u32::MAX.into()));
    builder
}

/// Runs a command's future, and does not wait for work that it abandoned.
pub fn block_on<T>(future: impl Future<Output = T>) -> Result<T, Failure> {
    let runtime = builder().build();
    let runtime =
        runtime.map_err(|error| Failure::engine(format!("cannot start threads: {error}")))?;
    let output = runtime.block_on(future);
    runtime.shutdown_background();
    Ok(output)
}

/// Runs `future`, and all that it spawns, on threads that do nothing else and end with it.
pub async fn on_dedicated_threads<T: Send + 'static>(
    future: impl Future<Output = T> + Send + 'static,
) -> io::Result<T> {
    static COUNT: AtomicU32 = AtomicU32::new(0);
    // The kernel keeps 15 bytes of a thread's name.
    let name = format!("{DEDICATED_THREADS}{}", COUNT.fetch_add(1, Ordering::Relaxed) % 10_000_000);
    let runtime = builder().worker_threads(1).thread_name(name).build()?;
    let (task, _dedicated) = (runtime.spawn(future), Dedicated(Some(runtime)));
    Ok(task.await?)
}

/// A runtime that may be dropped within another.
struct Dedicated(Option<Runtime>);

impl Drop for Dedicated {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
