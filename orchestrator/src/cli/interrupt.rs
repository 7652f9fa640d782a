//! Turns SIGINT, SIGTERM and SIGHUP into an orderly end.

use std::sync::{Arc, OnceLock};

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::exit::Failure;

#[derive(Clone, Default)]
pub struct Interrupt {
    pub token: CancellationToken,
    signal: Arc<OnceLock<i32>>,
}

impl Interrupt {
    /// Call it on the runtime.
    pub fn watch() -> Result<Self, Failure> {
        Self::watch_all(false)
    }

    /// For a command on the caller's terminal, which gets the hangup and is then audited as usual.
    pub fn watch_attached() -> Result<Self, Failure> {
        Self::watch_all(crate::process::has_callers_terminal())
    }

    fn watch_all(passes_on_hangup: bool) -> Result<Self, Failure> {
        let interrupt = Self::default();
        for number in [libc::SIGINT, libc::SIGTERM, libc::SIGHUP] {
            // `nohup` asks for exactly this.
            if number == libc::SIGHUP && crate::sandbox::ignores_signal(number) {
                continue;
            }
            let mut arrivals = signal(SignalKind::from_raw(number))
                .map_err(|error| Failure::engine(format!("cannot watch for signals: {error}")))?;
            let interrupt = interrupt.clone();
            tokio::spawn(async move {
                arrivals.recv().await;
                interrupt.signal.get_or_init(|| number);
                if number == libc::SIGHUP && passes_on_hangup {
                    crate::process::pass_on_hangup();
                } else {
                    interrupt.token.cancel();
                }
            });
        }
        Ok(interrupt)
    }

    /// The first signal that came.
    pub fn signal(&self) -> Option<i32> {
        self.signal.get().copied()
    }
}
