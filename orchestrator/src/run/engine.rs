//! The life of one scenario: boot, steps, teardown, verdict.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio_util::sync::CancellationToken;

use super::boot::{Running, boot};
use super::steps::Steps;
use super::watchers::{export, mark_time};
use super::{Job, KeptFile, Record};
use crate::audit::{self, Status};
use crate::credential::Masker;
use crate::journal::{Journal, RunEvent};
use crate::provenance::WhatRan;
use crate::sandbox::{self, Error, Starting};
use crate::scenario::Plan;

/// For the last look at a sandbox whose steps are over.
const WIND_DOWN_PATIENCE: Duration = Duration::from_secs(60);
const RELAY_PATIENCE: Duration = Duration::from_secs(2);

/// Needs a runtime from `cli::runtime`. After `interrupt`, it still tears down and gives a record.
pub async fn execute(starting: Starting, mut job: Job, interrupt: CancellationToken) -> Record {
    let draft = match job.scenario.draft() {
        Ok(draft) => Arc::new(draft),
        Err(problem) => {
            return Record::without_running(
                &job.scenario,
                &job.options,
                Status::Error,
                problem.to_string(),
            );
        }
    };
    // Before the boot, which takes the root's entries. The programs may be hundreds of megabytes.
    let (seed, live) = (job.options.seed, job.options.live.live);
    let describe = || WhatRan::before(&job.scenario, &draft, &job.root, seed, live);
    let what_ran = job.options.describe.then(|| tokio::task::block_in_place(describe));
    let journal = Journal::new(Masker::default());
    journal.record(RunEvent::Began { time: jiff::Timestamp::now() });
    let (plan, files) = match boot(starting, &mut job, &draft, &journal).await {
        Ok(running) => perform(running, &interrupt).await,
        Err(no_boot) => {
            journal.record(RunEvent::from(no_boot));
            (draft.clone(), Vec::new())
        }
    };
    let entries = journal.close();
    // Its rules and step names come from the scenario, where a secret may have been substituted.
    let verdict = journal
        .masker()
        .value(audit::judge(&job.scenario, &plan, &entries))
        .unwrap_or_else(|error| {
            audit::Verdict::without_running(
                Status::Error,
                format!("the verdict could not be masked: {error}"),
            )
        });
    Record {
        what_ran: what_ran.map(|known| known.after(&draft, &entries)).unwrap_or_default(),
        journal: entries,
        files,
        ..Record::new(&job.scenario, &job.options, verdict)
    }
}

/// Every stage is tried, whatever went wrong before it, and each error is recorded.
async fn perform(
    Running { stage, world, watchers }: Running,
    interrupt: &CancellationToken,
) -> (Arc<Plan>, Vec<KeptFile>) {
    let journal = &stage.journal;
    let note = |result: sandbox::Result<()>| {
        result
            .map_err(|error| journal.record(RunEvent::Error { message: error.to_string() }))
            .is_ok()
    };
    journal.record(RunEvent::Booted);
    let keep_since: Option<SystemTime> =
        if stage.options.keep { Some(mark_time().await) } else { None };

    let mut steps = Steps::new(&stage, &world, &watchers);
    let outcome = tokio::select! {
        biased;
        () = interrupt.cancelled() => {
            journal.record(RunEvent::Interrupted { reason: "backlot was interrupted".into() });
            Ok(Ok(()))
        }
        outcome = tokio::time::timeout(stage.timeout(), steps.run_all()) => outcome,
        error = stage.sandbox.died() => Ok(Err(error)),
    };
    let mut files = Vec::new();
    let wind_down = async {
        match outcome {
            Ok(result) => result?,
            Err(_elapsed) => steps.time_out().await?,
        }
        journal.set_current_step(None);
        steps.kill_the_rest().await?;
        watchers.after_processes(&stage).await?;
        files = export(&stage, keep_since).await?;
        Ok(())
    };
    let too_slow = |_| {
        Err(Error::new(format!("the sandbox could not be audited within {WIND_DOWN_PATIENCE:?}")))
    };
    note(tokio::time::timeout(WIND_DOWN_PATIENCE, wind_down).await.unwrap_or_else(too_slow));

    let is_gone = note(stage.sandbox.teardown().await);
    if is_gone {
        // Relayed output waits for whoever reads ours, and a signal must get past a stalled reader.
        let given_up = async {
            interrupt.cancelled().await;
            tokio::time::sleep(RELAY_PATIENCE).await;
        };
        tokio::select! {
            () = steps.record_output() => {}
            () = given_up => {}
        }
    }
    drop(steps);
    watchers.stand_ins.finish().await;
    world.finish().await;
    stage.live.save(&stage.scenario, journal);
    watchers.storage.stop();
    stage.faults.finish();
    stage.processes.finish();
    let cgroups = watchers.cgroups.into_inner();
    if let Some(usage) = Some(cgroups.usage()).filter(|usage| *usage != Default::default()) {
        journal.record(RunEvent::Usage { usage });
    }
    if note(cgroups.remove().map_err(Error::new)) && is_gone {
        journal.record(RunEvent::TornDown);
    }
    (stage.plan(), files)
}
