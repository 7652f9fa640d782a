//! The threads on which sandboxes are served.

use std::time::Duration;

use crate::exit::Failure;

fn runtime() -> Result<tokio::runtime::Runtime, Failure> {
    tokio::runtime::Builder::new_multi_thread()
        .enable_all()
        // A sandbox dies with the thread that started it, so no thread may be retired.
        .thread_keep_alive(Duration::from_secs(u32::MAX.into()))
        .build()
        .map_err(|error| Failure::engine(format!("cannot start threads: {error}")))
}

/// Runs a command's future, and does not wait for work that it abandoned.
pub fn block_on<T>(future: impl Future<Output = T>) -> Result<T, Failure> {
    let runtime = runtime()?;
    let output = runtime.block_on(future);
    runtime.shutdown_background();
    Ok(output)
}
