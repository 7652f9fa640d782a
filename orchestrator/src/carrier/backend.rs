//! `--backend`: takes each scenario to where it runs, and brings its record back.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clap::{Args, FromArgMatches};
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use super::link::{Link, Mishap};
use super::work::Work;
use super::{Carrier, Payload, vm};
use crate::audit::Status;
use crate::control::Outside;
use crate::control::rpc::Wire;
use crate::run::{self, Job, Record, Turn};
use crate::scenario::Plan;

/// How long Ctrl-C waits for a carrier to hand over what it has.
const LAST_RECORD_WITHIN: Duration = Duration::from_secs(20);

#[derive(clap::Args, Clone, Debug)]
#[group(id = "carrier")]
pub struct Options {
    /// Where the scenarios run
    #[arg(long, value_enum, env = "BACKLOT_BACKEND", default_value_t = Kind::Native)]
    backend: Kind,
    #[command(flatten)]
    vm: vm::Options,
    #[cfg(feature = "kubernetes")]
    #[command(flatten)]
    kubernetes: super::kubernetes::Options,
}

#[derive(clap::ValueEnum, Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    /// In namespaces on this machine
    Native,
    /// In a container each, on Docker or Podman
    Docker,
    /// In a QEMU VM each
    Vm,
    /// In the pods of a Job, as many as --jobs
    Kubernetes,
}

impl Options {
    /// What `--backend NAME` and no other flag give. The variables of the flags count.
    pub fn named(backend: Option<&str>) -> Result<Self, String> {
        let command = Self::augment_args(clap::Command::new("backlot").no_binary_name(true));
        let matches = command.try_get_matches_from(backend.map(|name| format!("--backend={name}")));
        let options = matches.and_then(|matches| Self::from_arg_matches(&matches));
        options.map_err(|error| error.to_string().lines().take(2).collect())
    }

    /// Real keys never leave this process, and a carrier has no network to use them on.
    pub fn allow(&self, live: &run::live::Options) -> Result<(), String> {
        match self.carrier_name() {
            Some(name) if live.live => Err(format!("--live needs --backend native, not {name}")),
            _ => Ok(()),
        }
    }

    pub fn rerun_flag(&self) -> Option<String> {
        self.carrier_name().map(|name| format!("--backend={name}"))
    }

    fn carrier_name(&self) -> Option<&'static str> {
        match self.backend {
            Kind::Native => None,
            Kind::Docker => Some("docker"),
            Kind::Vm => Some("vm"),
            Kind::Kubernetes => Some("kubernetes"),
        }
    }
}

#[derive(Clone)]
pub struct Backend(Option<Carried>);

#[derive(Clone)]
struct Carried {
    name: &'static str,
    carrier: Arc<dyn Carrier>,
}

impl Backend {
    /// Fails with the remedy if the engine is missing. `at_once` scenarios will run at a time.
    pub async fn connect(options: &Options, at_once: usize) -> Result<Self, String> {
        let Some(name) = options.carrier_name().filter(|_| at_once > 0) else {
            return Ok(Self(None));
        };
        let payload = Payload::of_this_build()
            .map_err(|error| format!("cannot copy backlot itself: {error}"))?;
        let carrier: Arc<dyn Carrier> = match (options.backend, at_once) {
            #[cfg(feature = "docker")]
            (Kind::Docker, _) => Arc::new(super::docker::Containers::connect(payload).await?),
            #[cfg(feature = "kubernetes")]
            (Kind::Kubernetes, pods) => Arc::new(
                super::kubernetes::Pods::connect(&options.kubernetes, payload, pods).await?,
            ),
            (Kind::Vm, _) => {
                let options = options.vm.clone();
                let prepared =
                    spawn_blocking(move || vm::Machines::prepare(&options, payload)).await;
                Arc::new(prepared.map_err(|error| error.to_string())??)
            }
            _ => return Err(format!("this build of backlot lacks the `{name}` feature")),
        };
        Ok(Self(Some(Carried { name, carrier })))
    }

    /// Every turn ends in a record, whatever happens to its carrier.
    pub async fn run(self, turn: Turn, interrupt: CancellationToken) -> Record {
        match &self.0 {
            Some(carried) => carried.run(turn, None, interrupt).await,
            None => run::run_natively(turn, interrupt).await,
        }
    }

    /// As [`Self::run`], with commands from a client whose host paths start at `folder`.
    pub async fn run_driven(
        &self,
        turn: Turn,
        client: Wire,
        folder: PathBuf,
        interrupt: CancellationToken,
    ) -> Record {
        match &self.0 {
            Some(carried) => carried.run(turn, Some(client), interrupt).await,
            None => {
                let driver = Arc::new(Outside::new(client, Some(folder)));
                run::run_driven(turn, Some(driver), interrupt).await
            }
        }
    }

    pub async fn shut_down(&self) {
        if let Some(Carried { carrier, .. }) = &self.0 {
            carrier.shut_down().await;
        }
    }
}

impl Carried {
    async fn run(&self, turn: Turn, client: Option<Wire>, interrupt: CancellationToken) -> Record {
        match turn.prepare(&interrupt).await {
            Ok(job) => {
                let outcome = self.execute(job, client, &interrupt).await;
                outcome.unwrap_or_else(|(status, reason)| turn.without_running(status, reason))
            }
            Err(record) => *record,
        }
    }

    async fn execute(
        &self,
        job: Job,
        client: Option<Wire>,
        interrupt: &CancellationToken,
    ) -> Result<Record, (Status, String)> {
        let error = |reason: String| (Status::Error, reason);
        let plan = job.scenario.draft().map_err(|problem| error(problem.to_string()))?;
        if let Some(key) = limit_of(&plan).filter(|_| !self.carrier.enforces_limits()) {
            let reason =
                format!("--backend {} cannot enforce `{key}`; native and vm can", self.name);
            return Err((Status::NotRun, reason));
        }
        let mut record = self.try_carriers(&job, &plan, client, interrupt).await?;
        let name = self.name;
        let described = spawn_blocking(move || {
            if job.options.describe {
                record.what_ran.carried_by(name, &plan, &job.root);
            }
            record
        });
        described.await.map_err(|panic| error(panic.to_string()))
    }

    async fn try_carriers(
        &self,
        job: &Job,
        plan: &Plan,
        mut client: Option<Wire>,
        interrupt: &CancellationToken,
    ) -> Result<Record, (Status, String)> {
        let interrupted = || (Status::NotRun, "backlot was interrupted".to_owned());
        let mut last_loss = String::new();
        // What a client has said cannot be said again.
        let attempts = if client.is_some() { 1 } else { self.carrier.attempts() };
        for _ in 0..attempts {
            let acquired = interrupt.run_until_cancelled(self.carrier.acquire()).await;
            let mut link =
                acquired.ok_or_else(interrupted)?.map_err(|reason| (Status::Error, reason))?;
            let out_of_patience = async {
                interrupt.cancelled().await;
                tokio::time::sleep(LAST_RECORD_WITHIN).await;
            };
            let outcome = tokio::select! {
                outcome = carry(&mut link, job.clone(), plan, client.take(), interrupt) => outcome,
                () = out_of_patience => Err(Mishap::Lost("it did not stop in time".into())),
            };
            match outcome {
                Ok(record) => {
                    self.carrier.release(link).await;
                    return Ok(record);
                }
                Err(Mishap::Failed(reason)) => {
                    return Err((Status::Error, link.close_because(&reason).await));
                }
                Err(Mishap::Lost(reason)) => last_loss = link.close_because(&reason).await,
            }
        }
        Err((Status::Error, format!("the carrier was lost: {last_loss}")))
    }
}

async fn carry(
    link: &mut Link,
    mut job: Job,
    plan: &Plan,
    client: Option<Wire>,
    interrupt: &CancellationToken,
) -> Result<Record, Mishap> {
    let packed = link.export(&mut job.root).and_then(|()| Work::pack(job, plan, client.is_some()));
    let work =
        packed.map_err(|error| Mishap::Failed(format!("cannot send the scenario: {error}")))?;
    let record = serde_json::from_slice(&link.run(work, client, interrupt).await?);
    record.map_err(|error| Mishap::Failed(format!("the carrier's record is malformed: {error}")))
}

fn limit_of(plan: &Plan) -> Option<&'static str> {
    let sandbox = &plan.sandbox;
    let limits = [
        sandbox.memory.map(|_| "memory"),
        sandbox.pids.map(|_| "pids"),
        sandbox.cpus.map(|_| "cpus"),
    ];
    limits.into_iter().flatten().next()
}
