//! `--live` and `--record`: the one place where backlot connects to anything outside.
//!
//! The program keeps its throwaway credential. The real key is put in its place here, outside
//! the sandbox, and is masked in whatever comes back.

mod dial;
mod key;
mod recording;
mod relay;

use std::path::PathBuf;
use std::sync::Arc;

use backlot_fakes::live::RealKey;
use backlot_fakes::{BuildError, Fake, FakeSpec, Setup};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::journal::{Journal, RunEvent};
use crate::model::ClockSpec;
use crate::scan::{Masker, Secret};
use crate::scenario::{Plan, Scenario};
use dial::Dialer;
use key::Environment;
use recording::Tape;

#[derive(Clone, Debug, Default, clap::Args, Serialize, Deserialize)]
#[group(id = "live-options")]
pub struct Options {
    /// Relay the fakes marked `live = true` to the real vendors, with your own keys
    #[arg(long)]
    pub live: bool,
    /// Write what the vendors answered as NAME.recorded.scenario.toml, which replays offline
    #[arg(long, requires = "live")]
    pub record: bool,
    /// Read real keys from this file before the environment
    #[arg(long, value_name = "FILE", requires = "live")]
    pub env_file: Option<PathBuf>,
}

/// The fakes of one scenario that are relayed. Without `--live` there are none.
#[derive(Clone, Default)]
pub struct Live(IndexMap<String, Arc<Vendor>>);

/// The real vendor behind one fake.
struct Vendor {
    /// `None` for a fake that asks for no credential.
    key: Option<Box<dyn RealKey>>,
    /// Knows the real key alone: the program may see its own.
    masker: Masker,
    dialer: Arc<Dialer>,
    tape: Option<Tape>,
    journal: Journal,
}

impl Live {
    /// Finds the real keys and has the journal mask them. The error is why the scenario cannot run.
    pub fn prepare(options: &Options, plan: &Plan, journal: &Journal) -> Result<Self, String> {
        let is_live = |(_, spec): &(&String, &FakeSpec)| options.live && spec.live == Some(true);
        let fakes: Vec<_> = plan.fakes.iter().filter(is_live).collect();
        if fakes.is_empty() {
            return Ok(Self::default());
        }
        let environment = Environment::read(options.env_file.as_deref())?;
        let dialer = Arc::new(Dialer::new()?);
        let mut vendors = IndexMap::new();
        for (name, spec) in fakes {
            let vendor = Vendor {
                key: key::find(name, spec, plan, &environment)?,
                masker: Masker::default(),
                dialer: Arc::clone(&dialer),
                tape: spec.kind_of(name).filter(|_| options.record).map(Tape::new),
                journal: journal.clone(),
            };
            for part in vendor.key.iter().flat_map(|key| key.variables()) {
                let secret = Secret::variable(&part.name, part.value.as_str());
                vendor.masker.add(secret.clone());
                journal.masker().add(secret);
            }
            vendor.refuse_to_forward(plan)?;
            vendors.insert(name.clone(), Arc::new(vendor));
        }
        Ok(Self(vendors))
    }

    /// A real vendor answers in real time, which is then not skipped. The error is why the scenario
    /// cannot run.
    pub fn keep_real_time(&self, clock: &mut ClockSpec, journal: &Journal) -> Result<(), String> {
        if self.0.is_empty() {
            return Ok(());
        }
        if clock.start.is_some() {
            return Err("with `--live`, the clock cannot `start` at another date".into());
        }
        if std::mem::take(&mut clock.skip) {
            let message = "no time is skipped with `--live`, since vendors keep real time".into();
            journal.record(RunEvent::ClockHindered { message });
        }
        Ok(())
    }

    /// As [`backlot_fakes::build`], but a live fake comes with a relay in front of it.
    pub fn build(&self, spec: &FakeSpec, setup: Setup) -> Result<Arc<dyn Fake>, BuildError> {
        match self.0.get(&setup.name) {
            Some(vendor) => relay::build(Arc::clone(vendor), spec, setup),
            None => backlot_fakes::build(spec, setup),
        }
    }

    /// Writes the recording, if one was asked for and a vendor answered.
    pub fn save(&self, scenario: &Scenario, journal: &Journal) {
        let vendors = self.0.iter();
        let tapes: Vec<_> = vendors
            .filter_map(|(name, vendor)| Some((name.as_str(), vendor.tape.as_ref()?)))
            .collect();
        if let Err(message) = recording::save(scenario, &tapes, journal.masker()) {
            journal.record(RunEvent::Error { message });
        }
    }
}

impl Vendor {
    fn refuse_to_forward(&self, plan: &Plan) -> Result<(), String> {
        let holds_key = |name: &&String| {
            std::env::var(name).is_ok_and(|value| self.masker.text(&value) != value)
        };
        match plan.sandbox.forward_env.iter().find(holds_key) {
            Some(name) => Err(format!(
                "`forward_env` would put the real key in the sandbox: remove {name} from it"
            )),
            None => Ok(()),
        }
    }
}
