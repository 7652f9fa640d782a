//! The life of one scenario: boot, steps, teardown, verdict.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::maybe_done;
use tokio_util::sync::CancellationToken;

use super::live::Live;
use super::{Booted, Driver, InnerRecord, Job, Record, lower};
use crate::audit::Status;
use crate::engine::{
    self, Audited, BootError, Command, CommandError, Engine, KeptFile, Part, note,
};
use crate::journal::{Journal, RunEvent};
use crate::model::{Step, Unmet};
use crate::provenance::WhatRan;
use crate::sandbox::limits::Cgroups;
use crate::sandbox::{self, Starting};
use crate::scan::Secret;
use crate::scenario::{Bindings, Bound, Feature, Plan, Problem};
use crate::{runtime, storage};

/// For the last look at a sandbox whose steps are over.
const WIND_DOWN_PATIENCE: Duration = Duration::from_secs(60);
const RELAY_PATIENCE: Duration = Duration::from_secs(2);

/// A scenario whose sandbox has booted.
struct Running {
    engine: Arc<Engine>,
    driver: Option<Arc<dyn Driver>>,
    /// Those of the scopes that the driver has closed.
    inner: Vec<InnerRecord>,
    bound: Bound,
    live: Live,
    /// What is to be applied before the first step.
    setup: Vec<Command>,
}

/// Needs a runtime from `runtime::block_on`. After `interrupt`, it still tears down and gives a record.
pub async fn execute(
    starting: Starting,
    job: Job,
    driver: Option<Arc<dyn Driver>>,
    interrupt: CancellationToken,
) -> Record {
    let draft = job.scenario.draft();
    let has_clock = job.options.skip_time || draft.as_ref().is_ok_and(Plan::needs_clock);
    let (scenario, options) = (Arc::clone(&job.scenario), job.options.clone());
    // Boxed, since it is so large that copying it into each future around it slows the boot.
    let run = Box::pin(execute_here(starting, job, draft, driver, interrupt));
    if !has_clock {
        return run.await;
    }
    // Time jumps only while the sandbox's threads sleep, so it shares none with other scenarios.
    runtime::on_dedicated_threads(run).await.unwrap_or_else(|error| {
        Record::without_running(&scenario, &options, Status::Error, error.to_string())
    })
}

async fn execute_here(
    starting: Starting,
    mut job: Job,
    draft: Result<Plan, Problem>,
    driver: Option<Arc<dyn Driver>>,
    interrupt: CancellationToken,
) -> Record {
    let draft = match draft {
        Ok(draft) => draft,
        Err(problem) => {
            let reason = problem.to_string();
            return Record::without_running(&job.scenario, &job.options, Status::Error, reason);
        }
    };
    let mut what_ran = std::pin::pin!(maybe_done(describe(&job, &draft)));
    // Hashing would keep time from jumping, and must not see what is copied out.
    if job.options.skip_time || draft.needs_clock() || job.options.copy_out.is_some() {
        what_ran.as_mut().await;
    }
    let journal = Journal::begin();
    let booted = Running::boot(starting, &mut job, &draft, driver, &journal).await;
    let (terms, files, inner) = match booted {
        Ok(mut running) => {
            let files = running.perform(&job, &interrupt).await;
            (running.engine.root().terms(), files, running.inner)
        }
        Err(error) => {
            journal.record(RunEvent::from(error));
            (lower::terms(&draft), Vec::new(), Vec::new())
        }
    };
    let Audited { verdict, journal } = {
        let locate = job.scenario.locator();
        Audited::new(&journal, &terms, &|keys| Some(locate(keys)))
    };
    what_ran.as_mut().await;
    let what_ran = what_ran.take_output().flatten();
    let mut record = Record {
        what_ran: what_ran.map(|known| known.after(&draft, &journal)).unwrap_or_default(),
        journal,
        files,
        ..Record::new(&job.scenario, &job.options, verdict)
    };
    record.adopt(inner);
    record
}

/// Begins at once, beside the run, since the programs to hash may be hundreds of megabytes.
fn describe(job: &Job, draft: &Plan) -> impl Future<Output = Option<WhatRan>> + use<> {
    let hashing = job.options.describe.then(|| {
        let (scenario, draft, root) = (Arc::clone(&job.scenario), draft.clone(), job.root.clone());
        let (seed, live) = (job.options.seed, job.options.live.live);
        tokio::task::spawn_blocking(move || WhatRan::before(&scenario, &draft, &root, seed, live))
    });
    async { hashing?.await.ok() }
}

impl Running {
    /// Takes the root out of the job.
    async fn boot(
        starting: Starting,
        job: &mut Job,
        draft: &Plan,
        driver: Option<Arc<dyn Driver>>,
        journal: &Journal,
    ) -> Result<Self, BootError> {
        check_features(draft)?;
        let credentials = lower::mint_credentials(draft)?;
        let mut bindings = Bindings::new(&job.options.run_id);
        for (name, value) in &job.forwarded {
            journal.masker().add(Secret::variable(name, value.as_str()));
        }
        for credential in &credentials {
            bindings.set_credential(&credential.name, &credential.minted.value);
            // Already now, since an error of the boot may quote a path that holds one.
            credential.secrets().for_each(|secret| journal.masker().add(secret));
        }
        let bound = Bound::new(Arc::clone(&job.scenario), bindings)?;
        let plan = bound.plan();
        let live =
            Live::prepare(&job.options.live, plan, journal).map_err(BootError::Unavailable)?;

        let mut capabilities =
            lower::capabilities(plan, std::mem::take(&mut job.root), &credentials);
        let relays = live.clone();
        capabilities.build_fake = Arc::new(move |spec, setup| relays.build(spec, setup));
        capabilities.seed = job.options.seed;
        driver.iter().for_each(|driver| driver.widen(&mut capabilities));
        if job.options.skip_time {
            capabilities.clock.get_or_insert_default().skip = true;
        }
        if let Some(clock) = &mut capabilities.clock {
            live.keep_real_time(clock, journal).map_err(BootError::Unavailable)?;
        }
        let engine = Arc::new(Engine::boot(starting, capabilities, journal).await?);
        let setup = lower::setup(plan, credentials, &job.forwarded);
        Ok(Self { engine, driver, inner: Vec::new(), setup, bound, live })
    }

    /// Tears the sandbox down whatever happens, and gives the files that were copied out.
    async fn perform(&mut self, job: &Job, interrupt: &CancellationToken) -> Vec<KeptFile> {
        let journal = self.engine.root().journal().clone();
        let mut files = Vec::new();
        if note(&journal, self.set_up().await) {
            journal.record(RunEvent::Booted);
            files = self.run_to_the_end(job, interrupt).await;
        }
        job.options.tearing_down.cancel();
        // A signal must get past a stalled reader of the relayed output.
        let give_up = async {
            interrupt.cancelled().await;
            tokio::time::sleep(RELAY_PATIENCE).await;
        };
        self.engine.tear_down(give_up).await;
        self.live.save(&job.scenario, &journal);
        files
    }

    async fn set_up(&mut self) -> Result<(), CommandError> {
        for command in std::mem::take(&mut self.setup) {
            self.engine.root().apply(command).await?;
        }
        Ok(())
    }

    async fn run_to_the_end(&mut self, job: &Job, interrupt: &CancellationToken) -> Vec<KeptFile> {
        let Self { engine, bound, driver, inner, .. } = self;
        let (root, journal) = (engine.root(), engine.root().journal());
        let wants_changes = job.options.keep || job.options.copy_out.is_some();
        let began = if wants_changes { Some(engine::mark_time().await) } else { None };
        let keep_since = began.filter(|_| job.options.keep);
        let timeout = job.options.timeout.unwrap_or(bound.plan().timeout);
        let steps = async {
            run_steps(engine, bound, job, driver.as_deref()).await?;
            // Before the services stop, which its scopes may still be using.
            end_driver(driver.as_deref(), inner).await;
            Ok::<_, CommandError>(root.stop_steps().await?)
        };
        let outcome = tokio::select! {
            biased;
            () = interrupt.cancelled() => {
                journal.record(RunEvent::Interrupted { reason: "backlot was interrupted".into() });
                Ok(Ok(()))
            }
            outcome = tokio::time::timeout(timeout, steps) => outcome.map_err(|_elapsed| None),
            why = engine.runs_out_of_time() => Err(Some(why)),
            error = engine.died() => Ok(Err(error.into())),
        };
        let mut files = Vec::new();
        let wind_down = async {
            end_driver(driver.as_deref(), inner).await;
            match outcome {
                Ok(result) => result?,
                Err(None) => root.time_out(job.scenario.name(), timeout).await?,
                Err(Some(why)) => root.run_out(job.scenario.name(), why).await?,
            }
            journal.set_current_step(None);
            engine.kill_all().await?;
            files = engine.export(&bound.plan().evidence, keep_since).await?;
            if let Some((copy_out, since)) = job.options.copy_out.as_ref().zip(began) {
                copy_out.perform(engine, since).await?;
            }
            Ok::<_, CommandError>(())
        };
        let too_slow = |_| {
            let message = format!("the sandbox could not be audited within {WIND_DOWN_PATIENCE:?}");
            Err(sandbox::Error::new(message).into())
        };
        note(
            journal,
            tokio::time::timeout(WIND_DOWN_PATIENCE, wind_down).await.unwrap_or_else(too_slow),
        );
        files
    }
}

/// May be dropped at any point, when time runs out.
async fn run_steps(
    engine: &Arc<Engine>,
    bound: &mut Bound,
    job: &Job,
    driver: Option<&dyn Driver>,
) -> Result<(), CommandError> {
    let (root, attach_last) = (engine.root(), job.options.attach_last_step);
    let count = bound.plan().steps.len();
    let drivers_turn = match driver.is_some_and(Driver::serves_the_steps) {
        _ if attach_last => count.saturating_sub(1),
        true => bound.plan().services,
        false => count,
    };
    for index in 0..=count {
        let is_drivers_turn = index == drivers_turn;
        if let Some(driver) = driver.filter(|_| is_drivers_turn && !root.has_failed()) {
            driver
                .begin(Booted { engine, job, plan: bound.plan(), bindings: bound.bindings() })
                .await?;
        }
        let is_due = |step: &Step| step.always || !root.has_failed();
        // Taken anew each time, since a capture changes later steps.
        let Some(step) = bound.step(index).filter(is_due) else {
            continue;
        };
        let attach = attach_last && index + 1 == count;
        for (name, value) in root.apply(Command::Step { step, attach }).await?.captured {
            set_var(root, bound, index, &name, &value).await?;
        }
    }
    Ok(())
}

async fn end_driver(driver: Option<&dyn Driver>, records: &mut Vec<InnerRecord>) {
    if let Some(driver) = driver {
        records.extend(driver.end().await);
    }
}

async fn set_var(
    root: &engine::Scope,
    bound: &mut Bound,
    step: usize,
    name: &str,
    value: &str,
) -> Result<(), CommandError> {
    let changed = match bound.set_var(name, value) {
        Ok(changed) => changed,
        Err(problem) => {
            let expected = format!("a value that fits where `var.{name}` is used");
            root.fail_step(step, Unmet::new("capture", expected, problem)).await;
            return Ok(());
        }
    };
    for name in changed.fakes {
        if let Some(spec) = bound.plan().fakes.get(&name).cloned() {
            root.apply(Command::UpdateFake { name, spec }).await?;
        }
    }
    if changed.rules {
        root.apply(Command::Reset(Part::Rules)).await?;
        root.apply(lower::rules(bound.plan())).await?;
    }
    Ok(())
}

fn check_features(plan: &Plan) -> Result<(), BootError> {
    let problem = plan.requires.features.iter().find_map(|feature| match feature {
        Feature::Fuse => storage::fuse_problem(),
        Feature::Cgroups => Cgroups::probe().err().map(|error| error.to_string()),
    });
    problem.map_or(Ok(()), |problem| Err(BootError::Unavailable(problem)))
}
