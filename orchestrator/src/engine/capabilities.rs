//! The few things that must be known at boot.

use std::sync::Arc;
use std::time::Duration;

use backlot_fakes::FakeSpec;
use backlot_images::{Entry, RootPlan};

use super::CommandError;
use crate::model::{
    Arming, Check, ClockSpec, DEFAULT_GRACE, Effect, Fault, Step, Trigger, TriggerEvent, User, Verb,
};
use crate::sandbox::limits::Limits;
use crate::storage::{Demands, FileLayer};
use crate::world::{Build, NetworkSettings};

const A_CLOCK: &str = "a virtual clock (`[clock]` or `--skip-time`)";

pub struct Capabilities {
    pub root: RootPlan,
    /// Written last, so that they can replace any other file, such as the CA's.
    pub files: Vec<Entry>,
    /// The fakes whose executables `standin::install` has put into `root`.
    pub stand_ins: Vec<String>,
    pub user: User,
    /// Whether the home folder gets an NSS database that trusts the CA.
    pub nss: bool,
    pub limits: Limits,
    /// The size of everything writable, in bytes.
    pub disk: Option<u64>,
    pub trace: bool,
    /// How long a step's descendants may outlive it.
    pub grace: Duration,
    /// Whether a fault may be triggered by an `exec`, which must then wait for backlot.
    pub hold_execs: bool,
    /// Whether every process is remembered, for `processes` checks.
    pub process_history: bool,
    /// Whether processes may join scopes, which costs a stop for each file that is opened for writing.
    pub joinable: bool,
    pub network: NetworkSettings,
    pub file_layer: Demands,
    /// `None` is the machine's own time.
    pub clock: Option<ClockSpec>,
    /// For faults with a `probability`.
    pub seed: u64,
    /// Makes each fake. `--live` puts relays in the place of some.
    pub build_fake: Arc<Build>,
}

impl Capabilities {
    /// An ordinary user, traced, with no limits, and able to take any command but those that need
    /// a stand-in, a port, the file layer, or one of the two kinds of waiting that faults can need.
    pub fn new(root: RootPlan) -> Self {
        Self {
            root,
            files: Vec::new(),
            stand_ins: Vec::new(),
            user: User::default(),
            nss: false,
            limits: Limits::default(),
            disk: None,
            trace: true,
            grace: DEFAULT_GRACE,
            hold_execs: false,
            process_history: true,
            joinable: false,
            network: NetworkSettings::default(),
            file_layer: Demands::default(),
            clock: None,
            seed: 0,
            build_fake: Arc::new(backlot_fakes::build),
        }
    }

    /// Widens them so that this fake can be added later.
    pub fn foresee_fake(&mut self, spec: &FakeSpec) {
        self.network.ports.extend(spec.network_ports());
    }

    /// Widens them so that this fault can be added later.
    pub fn foresee_fault(&mut self, fault: &Fault) {
        self.hold_execs |= waits_for_an_exec(fault);
        self.network.can_stop_connections |= stops_connections(fault);
        self.file_layer.faults.push(fault.clone());
        if matches!(fault.effect, Effect::ClockOffset(_)) {
            self.clock.get_or_insert_default();
        }
    }
}

/// What the sandbox was booted to do. A command that needs more is refused, and never half done.
pub(super) struct Abilities {
    pub stand_ins: Vec<String>,
    pub hold_execs: bool,
    pub joinable: bool,
    pub network: NetworkSettings,
    pub file_layer: FileLayer,
    pub has_clock: bool,
    pub grace: Duration,
    /// What every step's environment starts from.
    pub env: Vec<(String, String)>,
}

impl Abilities {
    pub fn admit_fake(&self, name: &str, spec: &FakeSpec) -> Result<(), CommandError> {
        let is_installed = self.stand_ins.iter().any(|fake| fake == name);
        require(is_installed || spec.program_of(name).is_none(), "its executable")?;
        require(spec.network_ports().all(|port| self.network.ports.contains(&port)), "its port")
    }

    pub fn admit_fault(&self, fault: &Fault) -> Result<(), CommandError> {
        require(self.hold_execs || !waits_for_an_exec(fault), "triggers on `exec`")?;
        let can_stop = self.network.can_stop_connections;
        require(can_stop || !stops_connections(fault), "faults that stop connections")?;
        require(self.has_clock || !matches!(fault.effect, Effect::ClockOffset(_)), A_CLOCK)?;
        require(self.file_layer.can_carry(fault), "the file layer for its path")
    }

    pub fn admit_step(&self, step: &Step) -> Result<(), CommandError> {
        match &step.verb {
            Verb::Check { check: Check::Requests(check), .. } => {
                require(self.network.kept_requests.includes(&check.fake), "a log of these requests")
            }
            Verb::Advance { .. } => require(self.has_clock, A_CLOCK),
            _ => Ok(()),
        }
    }
}

fn require(is_there: bool, capability: &'static str) -> Result<(), CommandError> {
    if is_there { Ok(()) } else { Err(CommandError::NotAtBoot(capability)) }
}

fn waits_for_an_exec(fault: &Fault) -> bool {
    matches!(fault.arming, Arming::After(Trigger { event: TriggerEvent::Exec(_), .. }))
}

fn stops_connections(fault: &Fault) -> bool {
    matches!(&fault.effect, Effect::Network(it) if it.action.dial().is_some())
}
