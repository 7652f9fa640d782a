//! From a job to a sandbox that is ready for its first step.

use std::ffi::OsString;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStringExt;
use std::sync::{Arc, OnceLock, Weak};

use backlot_fakes::Kind;
use backlot_images::{Entry, RootPlan};
use backlot_netns::trust::{self, Authority};
use parking_lot::Mutex;
use rustix::net::{AddressFamily, SocketType};

use super::faults::Faults;
use super::live::Live;
use super::process::{Budget, Processes};
use super::standin::StandIns;
use super::watchers::Watchers;
use super::world::{self, Wiring, World};
use super::{Job, Stage, forward};
use crate::causes::Causes;
use crate::credential::{Credentials, Secret, Tracer};
use crate::journal::{Journal, RunEvent};
use crate::sandbox::limits::{Cgroups, Limits};
use crate::sandbox::{self, Boot, Booted, Notice, Starting};
use crate::scenario::{
    Arming, Bindings, Check, Effect, Feature, FileContent, HOME, Plan, TriggerEvent, User, Verb,
};
use crate::storage::{self, Storage};

const DEFAULT_DISK_BYTES: u64 = 2 << 30;
const ORDINARY_USER_ID: u32 = 1000;

/// Why there is no sandbox to run steps in.
pub(super) enum NoBoot {
    NotRun(String),
    Error(String),
}

impl<E: std::error::Error> From<E> for NoBoot {
    fn from(error: E) -> Self {
        Self::Error(error.to_string())
    }
}

impl From<NoBoot> for RunEvent {
    fn from(no_boot: NoBoot) -> Self {
        match no_boot {
            NoBoot::NotRun(reason) => Self::NotRun { reason },
            NoBoot::Error(message) => Self::Error { message },
        }
    }
}

pub(super) struct Running {
    pub stage: Arc<Stage>,
    pub world: Arc<World>,
    pub watchers: Watchers,
}

/// Those who act on notices and exist only after the boot. No notice comes before the first step.
type Latecomers = Arc<OnceLock<(Weak<Stage>, Weak<Storage>)>>;

/// Takes the entries out of the job's root.
pub(super) async fn boot(
    starting: Starting,
    job: &mut Job,
    draft: &Plan,
    journal: &Journal,
) -> Result<Running, NoBoot> {
    check_features(draft)?;
    job.forwarded
        .iter()
        .for_each(|(name, value)| journal.masker().add(Secret::variable(name, value.as_str())));
    let credentials = Credentials::mint(draft, journal.masker())?;
    let mut bindings = Bindings::new(&job.options.run_id);
    credentials.bind(&mut bindings);
    let plan = Arc::new(job.scenario.bind(&bindings)?);
    let disks = storage::plan(&plan).map_err(NoBoot::NotRun)?;
    let live = Live::prepare(&job.options.live, &plan, journal).map_err(NoBoot::NotRun)?;
    let authority = Authority::new()?;
    let cgroups = Cgroups::create(Limits {
        memory: plan.sandbox.memory,
        pids: plan.sandbox.pids,
        cpus: plan.sandbox.cpus,
    })?;

    let causes = Causes::default();
    let tracer = Tracer::new(&plan, &credentials, journal, &causes);
    let has_process_checks = plan
        .steps
        .iter()
        .any(|step| matches!(step.verb, Verb::Check { check: Check::Processes(_), .. }));
    let processes =
        Processes::new(journal.clone(), tracer.clone(), plan.sandbox.trace, has_process_checks);
    let hold_execs = plan.faults.iter().any(|fault| matches!(&fault.arming, Arming::After(trigger) if matches!(trigger.event, TriggerEvent::Exec(_))));
    let boot = Boot {
        root: root_entries(&mut job.root, &plan, &credentials, &authority),
        disk_bytes: plan.sandbox.disk.unwrap_or(DEFAULT_DISK_BYTES),
        user_id: if plan.sandbox.user == User::Root { 0 } else { ORDINARY_USER_ID },
        trace: plan.sandbox.trace,
        hold_execs,
        ports: world::ports(&plan),
        storage: disks.clone(),
        open_files: sandbox::callers_open_files(),
        assume_oldest_kernel: std::env::var_os("BACKLOT_TEST_OLDEST_KERNEL").is_some(),
    };
    let latecomers = Latecomers::default();
    let on_notice =
        notice_handler(processes.clone(), causes.clone(), hold_execs, latecomers.clone());
    let Booted { sandbox, network, storage, ports, warnings } =
        starting.boot(boot, cgroups.entrances()?, on_notice).await?;
    if plan.sandbox.trace {
        causes.use_ports(ports);
    }
    for warning in warnings {
        anstream::eprintln!("warning: {warning}");
    }

    let stage = Arc::new(Stage {
        base_env: base_env(job, &plan, &credentials),
        scenario: job.scenario.clone(),
        options: job.options.clone(),
        journal: journal.clone(),
        faults: Arc::new(Faults::new(&plan, job.options.seed, journal.clone())),
        credentials,
        tracer,
        causes,
        sandbox,
        live,
        processes,
        output_budget: Budget::default(),
        bound: Mutex::new((bindings, plan)),
    });
    let world = start_world(&stage, authority, network).await?;
    let stand_ins = StandIns::serve(&stage, &world).await?;
    let storage = Arc::new(Storage::start(stage.clone(), &disks, storage)?);
    latecomers.get_or_init(|| (Arc::downgrade(&stage), Arc::downgrade(&storage)));
    signal_on_cue(&stage);
    Ok(Running {
        stage,
        world,
        watchers: Watchers {
            storage,
            stand_ins,
            last_look: Mutex::default(),
            cgroups: Mutex::new(cgroups),
        },
    })
}

async fn start_world(
    stage: &Arc<Stage>,
    authority: Authority,
    sockets: Vec<OwnedFd>,
) -> Result<Arc<World>, NoBoot> {
    let (builder, dialler) = (stage.clone(), stage.clone());
    let wiring = Wiring {
        plan: stage.plan(),
        journal: stage.journal.clone(),
        faults: stage.faults.clone(),
        credentials: stage.credentials.clone(),
        tracer: stage.tracer.clone(),
        causes: stage.causes.clone(),
        processes: stage.processes.clone(),
        build: Box::new(move |spec, setup| match spec.kind_of(&setup.name) {
            Some(Kind::Forward) => Ok(forward::fake(&builder, spec)),
            _ => builder.live.build(spec, setup),
        }),
        connect: Box::new(move |port| Box::pin(forward::connect(dialler.clone(), port))),
    };
    let world = World::start(wiring, authority, sockets)?;
    world
        .listen(|| async {
            stage
                .sandbox
                .socket(AddressFamily::INET, SocketType::STREAM)
                .await
                .map_err(io::Error::other)
        })
        .await?;
    Ok(world)
}

fn check_features(plan: &Plan) -> Result<(), NoBoot> {
    let problem = plan.requires.features.iter().find_map(|feature| match feature {
        Feature::Fuse => storage::fuse_problem(),
        Feature::Cgroups => Cgroups::probe().err().map(|error| error.to_string()),
    });
    problem.map_or(Ok(()), |problem| Err(NoBoot::NotRun(problem)))
}

/// The scenario's own files come last, so that they can replace any other.
fn root_entries(
    root: &mut RootPlan,
    plan: &Plan,
    credentials: &Credentials,
    authority: &Authority,
) -> Vec<Entry> {
    let file = |path: &std::path::Path, mode, content: Vec<u8>| Entry::File {
        path: path.to_owned(),
        mode,
        content,
        mtime: None,
    };
    let is_declared = |entry: &Entry| matches!(entry, Entry::File { path, .. } if plan.files.iter().any(|file| file.path == *path));
    let (copied, mut entries): (Vec<_>, Vec<_>) =
        std::mem::take(&mut root.entries).into_iter().partition(is_declared);
    entries.extend(
        authority
            .files(sandbox::HOSTNAME)
            .into_iter()
            .map(|guest| file(guest.path.as_ref(), 0o644, guest.content)),
    );
    entries.extend(
        credentials
            .files()
            .map(|minted| file(minted.path.as_ref(), 0o600, minted.content.clone().into())),
    );
    entries.extend(copied);
    entries.extend(plan.files.iter().filter_map(|declared| match &declared.content {
        FileContent::Text(text) => {
            Some(file(&declared.path, declared.mode.unwrap_or(0o644), text.clone().into()))
        }
        FileContent::From(_) => None,
    }));
    entries
}

fn base_env(job: &Job, plan: &Plan, credentials: &Credentials) -> Vec<(String, String)> {
    let user = if plan.sandbox.user == User::Root { "root" } else { "user" };
    let path: Vec<_> = job.root.path.iter().map(|folder| folder.to_string_lossy()).collect();
    let basics = [
        ("PATH", &*path.join(":")),
        ("HOME", HOME),
        ("USER", user),
        ("LOGNAME", user),
        ("LANG", "C.UTF-8"),
    ]
    .map(|(name, value)| (name.to_owned(), value.to_owned()));
    let from_the_image = job.root.env.iter().filter(|(name, _)| name != "HOME").cloned();
    basics
        .into_iter()
        .chain(from_the_image)
        .chain(trust::variables())
        .chain(credentials.variables())
        .chain(job.forwarded.clone())
        .collect()
}

fn notice_handler(
    processes: Processes,
    causes: Causes,
    hold_execs: bool,
    latecomers: Latecomers,
) -> impl FnMut(Notice) + Send + 'static {
    move |notice| match notice {
        Notice::Forked { pid, parent, step } => processes.forked(pid, parent, step),
        Notice::Executed { pid, argv, env } => {
            let command = processes.executed(pid, &argv, env);
            if let Some(stage) =
                latecomers.get().filter(|_| hold_execs).and_then(|(stage, _)| stage.upgrade())
            {
                // Apart, because the effects of a fault may need answers that this handler delivers.
                tokio::spawn(async move {
                    stage.faults.exec_event(&command);
                    stage.sandbox.resume(pid).await
                });
            }
        }
        Notice::Signalled { pid, signal, sender } => processes.signalled(pid, signal, sender),
        Notice::Unstartable { pid, problem } => processes.unstartable(pid, problem),
        Notice::Exited { pid, status } => processes.exited(pid, status),
        Notice::Listening { pid, socket } => processes.listening(pid, &socket),
        Notice::Writing { step, path } => causes.wrote(step, OsString::from_vec(path).into()),
        Notice::Refused(refusal) => {
            if let Some(storage) = latecomers.get().and_then(|(_, storage)| storage.upgrade()) {
                storage.refused(refusal);
            }
        }
    }
}

/// Whatever arms a `signal` fault waits until the signal has been sent.
fn signal_on_cue(stage: &Arc<Stage>) {
    if !stage.plan().faults.iter().any(|fault| matches!(fault.effect, Effect::Signal(_))) {
        return;
    }
    let (weak, runtime) = (Arc::downgrade(stage), tokio::runtime::Handle::current());
    stage.faults.on_change(Box::new(move || {
        if let Some(stage) = weak.upgrade() {
            tokio::task::block_in_place(|| runtime.block_on(stage.send_due_signals()));
        }
    }));
}
