//! Runs one scenario to its record, on the back end that was chosen.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use crate::audit::Status;
use crate::carrier::Backend;
use crate::run::{Options, Record, Turn};
use crate::scenario::Scenario;

#[derive(Clone)]
pub struct Runner {
    pub backend: Backend,
    pub options: Options,
    pub interrupt: CancellationToken,
}

impl Runner {
    pub async fn run(&self, scenario: &Scenario) -> Record {
        let turn = Turn { scenario: Arc::new(scenario.clone()), options: self.options.clone() };
        let (backend, own, interrupt) =
            (self.backend.clone(), turn.clone(), self.interrupt.clone());
        let finished = tokio::spawn(async move { backend.run(own, interrupt).await }).await;
        finished.unwrap_or_else(|error| {
            turn.without_running(Status::Error, format!("this is a bug in backlot: {error}"))
        })
    }

    /// For the runs whose records are kept, which say what ran.
    pub fn describing(&self) -> Self {
        Self { options: Options { describe: true, ..self.options.clone() }, ..self.clone() }
    }

    pub fn is_interrupted(&self) -> bool {
        self.interrupt.is_cancelled()
    }
}
