//! From capabilities to a sandbox that is ready for its first command.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::sync::{Arc, OnceLock, Weak};

use backlot_clock::Clock;
use backlot_images::{Entry, RootPlan};
use backlot_netns::trust::{self, Authority};
use parking_lot::Mutex;

use super::capabilities::Abilities;
use super::inspection::Inspector;
use super::members::Members;
use super::{BootError, Capabilities, Engine, Machinery, Scope, signals};
use crate::causes::Causes;
use crate::credential::CredentialTracer;
use crate::faults::Faults;
use crate::journal::{Journal, RunEvent};
use crate::model::{HOME, ScopeId, User};
use crate::process::Processes;
use crate::sandbox::limits::Cgroups;
use crate::sandbox::{self, Boot, Booted, Notice, Sandbox, Starting, VirtualClock};
use crate::standin::StandIns;
use crate::storage::{self, FileLayer, Storage};
use crate::world::{self, World};

const DEFAULT_DISK_BYTES: u64 = 2 << 30;
const ORDINARY_USER_ID: u32 = 1000;

/// Passes init's notices on to the parts that act on them.
#[derive(Clone)]
struct NoticeHandler {
    processes: Processes,
    causes: Causes,
    faults: Faults,
    journal: Journal,
    members: Arc<Members>,
    hold_execs: bool,
    /// The handler is installed before boot, but needs these two, which are created after it.
    /// No notice comes before the first step.
    after_boot: Arc<OnceLock<(Weak<Sandbox>, Weak<Storage>)>>,
}

impl Engine {
    /// `journal` becomes the root scope's. Needs a runtime from `runtime::block_on`.
    pub async fn boot(
        starting: Starting,
        capabilities: Capabilities,
        journal: &Journal,
    ) -> Result<Self, BootError> {
        let Capabilities { root, user, disk, trace, hold_execs, network, clock, .. } = capabilities;
        tracing::info!("booting");
        let file_layer = FileLayer::plan(capabilities.file_layer, disk, trace);
        let file_layer = file_layer.map_err(BootError::Unavailable)?;
        let virtual_clock = clock.map(|spec| super::clock::start(spec, trace)).transpose()?;
        let clock = virtual_clock.clone().map_or_else(Clock::real, |it| Clock::new(Arc::new(it)));
        journal.follow(&clock);
        let authority = Authority::new(&clock)?;
        let cgroups = Cgroups::create(capabilities.limits)?;
        let causes = Causes::default();
        let faults = Faults::new(capabilities.seed);
        let tracer = CredentialTracer::new(journal, &causes, trace);
        let processes =
            Processes::new(journal, tracer.clone(), trace, capabilities.process_history);

        let nss = capabilities.nss.then(|| super::nss::database(&authority)).transpose();
        let nss = nss?.into_iter().collect();
        let env = base_environment(&root, user);
        let boot = Boot {
            root: [root.entries, trust_files(&authority), nss, capabilities.files]
                .into_iter()
                .flatten()
                .collect(),
            disk_bytes: disk.unwrap_or(DEFAULT_DISK_BYTES),
            user_id: if user == User::Root { 0 } else { ORDINARY_USER_ID },
            trace,
            hold_execs,
            clock: virtual_clock.as_ref().map(VirtualClock::date_offset),
            ports: network.ports.clone(),
            storage: file_layer.setup.clone(),
            open_files: sandbox::callers_open_files(),
            assume_oldest_kernel: std::env::var_os("BACKLOT_TEST_OLDEST_KERNEL").is_some(),
        };
        let handler = NoticeHandler {
            processes: processes.clone(),
            causes: causes.clone(),
            faults: faults.clone(),
            journal: journal.clone(),
            hold_execs,
            members: Arc::default(),
            after_boot: Arc::default(),
        };
        let (after_boot, members) = (Arc::clone(&handler.after_boot), Arc::clone(&handler.members));
        let booting =
            starting.boot(boot, cgroups.entrances()?, move |notice| handler.handle(notice));
        let Booted {
            sandbox,
            network: sockets,
            storage: disks,
            ports,
            clock: clock_ends,
            warnings,
        } = booting.await?;
        tracing::debug!("init has built the root");
        let sandbox = Arc::new(sandbox);
        if let Some((clock, ends)) = virtual_clock.as_ref().zip(clock_ends) {
            let all = faults.clone();
            clock.connect(ends, move || super::clock::drops_connections(&all))?;
            super::clock::skew_when_armed(&faults, clock, &sandbox);
        }
        if trace {
            causes.use_ports(ports);
        }
        for warning in warnings {
            anstream::eprintln!("warning: {warning}");
        }

        let wiring = world::Wiring {
            sandbox: Arc::clone(&sandbox),
            tracer: tracer.clone(),
            causes: causes.clone(),
            processes: processes.clone(),
            clock: clock.clone(),
            build: capabilities.build_fake,
        };
        let root_faults = faults.of_scope(ScopeId::ROOT);
        let world = World::start(wiring, (journal, &root_faults), &network, authority, sockets)?;
        tracing::debug!("the network is served");
        let world = Arc::new(world);
        let stand_ins = match capabilities.stand_ins.is_empty() {
            true => StandIns::default(),
            false => StandIns::serve(&sandbox, &world, &causes).await?,
        };
        let wiring = storage::Wiring {
            sandbox: Arc::clone(&sandbox),
            faults: faults.clone(),
            processes: processes.clone(),
            tracer: tracer.clone(),
            clock: clock.clone(),
            journal: journal.clone(),
        };
        let storage = Arc::new(Storage::start(wiring, file_layer.clone(), disks)?);
        after_boot.get_or_init(|| (Arc::downgrade(&sandbox), Arc::downgrade(&storage)));
        signals::send_when_armed(&faults, &processes, &sandbox);

        let machinery = Arc::new(Machinery {
            abilities: Abilities {
                stand_ins: capabilities.stand_ins,
                hold_execs,
                network,
                file_layer,
                has_clock: virtual_clock.is_some(),
                grace: capabilities.grace,
                joinable: capabilities.joinable,
                env,
            },
            inspector: Inspector {
                sandbox: Arc::clone(&sandbox),
                storage: Arc::clone(&storage),
                processes: processes.clone(),
                tracer: tracer.clone(),
                stand_ins,
                cgroups: Mutex::new(Some(cgroups)),
                last_look: Mutex::default(),
            },
            sandbox,
            world,
            storage,
            processes,
            tracer,
            causes,
            faults,
            members,
            clock,
            virtual_clock,
        });
        let root = Arc::new(Scope::new(&machinery, None, journal.clone()));
        tracing::info!("booted");
        Ok(Self { machinery, root, last_scope: Mutex::new(ScopeId::ROOT) })
    }
}

fn trust_files(authority: &Authority) -> Vec<Entry> {
    let files = authority.files(sandbox::HOSTNAME).into_iter();
    files.map(|file| Entry::text(file.path, 0o644, file.content)).collect()
}

fn base_environment(root: &RootPlan, user: User) -> Vec<(String, String)> {
    let user = if user == User::Root { "root" } else { "user" };
    let path: Vec<_> = root.path.iter().map(|folder| folder.to_string_lossy()).collect();
    let basics = [
        ("PATH", &*path.join(":")),
        ("HOME", HOME),
        ("USER", user),
        ("LOGNAME", user),
        ("LANG", "C.UTF-8"),
    ]
    .map(|(name, value)| (name.to_owned(), value.to_owned()));
    let from_the_image = root.env.iter().filter(|(name, _)| name != "HOME").cloned();
    basics.into_iter().chain(from_the_image).chain(trust::variables()).collect()
}

impl NoticeHandler {
    fn handle(&self, notice: Notice) {
        let processes = &self.processes;
        match notice {
            Notice::Forked { pid, parent, step } => processes.forked(pid, parent, step),
            Notice::Executed { pid, argv, env } => {
                let (command, step) = processes.executed(pid, &argv, env);
                if self.hold_execs {
                    let scope = step.map(|step| step.scope).unwrap_or_default();
                    self.release_exec(pid, scope, command);
                }
            }
            Notice::Signalled { pid, signal, sender } => processes.signalled(pid, signal, sender),
            Notice::Unstartable { pid, problem } => processes.unstartable(pid, problem),
            Notice::Exited { pid, status } => {
                self.members.forget(pid);
                self.causes.forget(pid);
                processes.exited(pid, status);
            }
            Notice::Listening { pid, socket } => processes.listening(pid, &socket),
            Notice::Reading { pid, path, content } => {
                processes.reading(pid, OsStr::from_bytes(&path).as_ref(), content.as_deref())
            }
            Notice::ReadsHidden { pid } => processes.hid_reads(pid),
            Notice::Writing { step, pid, path } => {
                processes.writing(pid, OsStr::from_bytes(&path).as_ref());
                self.causes.wrote(step, OsString::from_vec(path).into())
            }
            Notice::ClockHindered(obstacle) => {
                self.journal
                    .record(RunEvent::ClockHindered { message: processes.describe(&obstacle) });
            }
            Notice::Refused(refusal) => {
                if let Some(storage) = self.after_boot.get().and_then(|(_, it)| it.upgrade()) {
                    storage.refused(refusal);
                }
            }
        }
    }

    fn release_exec(&self, pid: i32, scope: ScopeId, command: String) {
        let Some(sandbox) = self.after_boot.get().and_then(|(sandbox, _)| sandbox.upgrade()) else {
            return;
        };
        let faults = self.faults.of_scope(scope);
        // Spawned, since firing a fault can wait for a reply from init, and this handler delivers
        // those replies.
        tokio::spawn(async move {
            faults.exec_event(&command);
            sandbox.resume(pid).await
        });
    }
}
