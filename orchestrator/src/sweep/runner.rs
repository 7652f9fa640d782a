//! Runs one scenario to its record, on the back end that was chosen.

use std::path::PathBuf;
use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use crate::audit::Status;
use crate::carrier::Backend;
use crate::control::Inside;
use crate::run::{self, Options, Record, Turn};
use crate::scenario::Scenario;

#[derive(Clone)]
pub struct Runner {
    pub backend: Backend,
    pub options: Options,
    pub interrupt: CancellationToken,
    /// With `--control`, the folder from which the command was given.
    pub control: Option<PathBuf>,
}

impl Runner {
    pub async fn run(&self, scenario: &Scenario) -> Record {
        let scenario = match &self.control {
            Some(folder) => scenario.clone().with_workspace(folder),
            None => scenario.clone(),
        };
        let mut turn = Turn { scenario: Arc::new(scenario), options: self.options.clone() };
        let driver = self.control.as_deref().map(Inside::new);
        // Only then are the records of scopes that pass kept.
        turn.options.describe |= driver.is_some();
        let (backend, own, interrupt) =
            (self.backend.clone(), turn.clone(), self.interrupt.clone());
        let finished = tokio::spawn(async move {
            match driver {
                Some(driver) => super::scopes::flatten(
                    run::run_driven(own, Some(Arc::new(driver)), interrupt).await,
                ),
                None => backend.run(own, interrupt).await,
            }
        })
        .await;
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
