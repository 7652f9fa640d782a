//! The keys of `[fault.NAME]`. Each file in `actions` says which of them it takes.

use std::num::NonZeroU64;

use backlot_fakes::{ErrorReply, Selector, Span as Time};
use backlot_netns::fault::Cut;
use schemars::JsonSchema;
use serde::Deserialize;

use super::clock::{ClockName, SignedTime};
use super::values::{ErrnoName, OneOrMany, Rate, SignalName, Size};
use crate::actions::{self, Action, BadKey, Definition, REQUEST, Settings};
use crate::model::{
    Arming, Effect, Fault, FileOp, Glob, NetworkFault, PathGlob, Peer, SignalFault, Step,
    StorageFault, Trigger, TriggerEvent, Verb,
};
use crate::scenario::problem::{Flaw, one_of};
use crate::scenario::tree::Node;

/// One target, an action, and the keys that go with it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FaultKeys {
    /// What goes wrong.
    action: String,

    /// Target: the hosts that match this glob.
    host: Option<Glob>,
    /// Target: this fake.
    fake: Option<String>,
    /// Target: the files that match this glob.
    file: Option<PathGlob>,
    /// Target: the process of this step.
    step: Option<String>,
    /// Target: this clock of the program's.
    #[serde(rename = "clock")]
    _clock: Option<ClockName>,

    /// Only these requests. Default: the model calls.
    when: Option<Selector>,
    /// Only these operations on files.
    op: Option<OneOrMany<FileOp>>,
    /// The event that arms it. Default: the start, or the step that injects it.
    after: Option<TriggerKeys>,
    /// Which matches it fires on, from 1. Default: every one.
    nth: Option<OneOrMany<NonZeroU64>>,
    /// The chance that it fires on a match, drawn from `--seed`.
    probability: Option<f64>,
    /// How many content deltas get through first.
    after_events: Option<u64>,
    /// How many bytes of the body get through first.
    after_bytes: Option<u64>,

    /// How long it delays.
    duration: Option<Time>,
    /// For `offset`: how far ahead, such as "2h", or behind, such as "-20m".
    by: Option<SignedTime>,
    /// For `throttle`, such as "10KiB/s".
    rate: Option<Rate>,
    /// For `slice`: the size of each piece. Default: "1B".
    size: Option<Size>,
    /// For `error`. Default: `server`.
    error: Option<ErrorReply>,
    /// For `errno`, such as "EIO". For `short-write`: what the next write fails with.
    errno: Option<ErrnoName>,
    /// For `full`: the room that is left. Default: none.
    free: Option<Size>,
    /// For `power-loss`: what survives without a sync.
    keep: Option<Keep>,
    /// For `signal`: what to send. For `crash`: what the stand-in dies of.
    signal: Option<SignalName>,
    /// For `signal`: send it to the whole process group.
    group: Option<bool>,
    /// For `crash`: the exit code. Default: 1.
    exit: Option<u8>,
    /// For `crash`: the stand-in's last words.
    stderr: Option<String>,
}

#[derive(PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Keep {
    Nothing,
    /// New and renamed files keep their names, but not their data.
    Names,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct TriggerKeys {
    /// A request to this fake.
    fake: Option<String>,
    when: Option<Selector>,
    /// An operation on a file that matches this glob.
    file: Option<PathGlob>,
    op: Option<OneOrMany<FileOp>>,
    /// The start of a program whose command line matches this glob.
    exec: Option<Glob>,
    /// Which occurrence, from 1. Default: the first.
    nth: Option<NonZeroU64>,
}

impl FaultKeys {
    pub fn lower(mut self, name: String, written: &Node, steps: &[Step]) -> Result<Fault, Flaw> {
        let action = self.check_keys(written)?;
        let injects = |step: &Step| matches!(&step.verb, Verb::Inject { fault } if *fault == name);
        let arming = match (self.after.take(), steps.iter().any(injects)) {
            (Some(keys), is_injected) => {
                written.refuse(
                    "after",
                    is_injected,
                    "a step injects this fault, so it takes no `after`",
                )?;
                Arming::After(keys.lower(written.nearest(&["after"]))?)
            }
            (None, true) => Arming::Injected,
            (None, false) => Arming::FromStart,
        };
        let nth = non_empty(self.nth.take(), "nth", written)?;
        let probability = self.probability;
        let is_odd = probability.is_some_and(|chance| !(chance > 0.0 && chance <= 1.0));
        written.refuse("probability", is_odd, "a probability is above 0 and at most 1")?;
        Ok(Fault {
            name,
            action_name: action.name,
            nth: nth.into_iter().map(NonZeroU64::get).collect(),
            probability,
            effect: self.effect(action, &arming, written)?,
            arming,
        })
    }

    fn check_keys(&self, written: &Node) -> Result<&'static Definition, Flaw> {
        let target = written.only_one_of(&["host", "fake", "file", "step", "clock"], "a fault")?;
        let at = written.nearest(&["action"]).span;
        let Some(action) = actions::all().find(|action| action.name == self.action) else {
            let fitting = actions::all().filter(|action| action.targets.contains(&target));
            return Err(Flaw::unknown("action", &self.action, fitting.map(|it| it.name)).at(at));
        };
        if !action.targets.contains(&target) {
            let help = format!("its target is {}", one_of(action.targets.iter().copied()));
            let message = format!("`{}` does not act on a `{target}`", action.name);
            return Err(Flaw::new(message).help(help).at(at));
        }
        written.only_keys(action.name, &["action", "after", target], action.keys)?;
        Ok(action)
    }

    fn effect(self, action: &Definition, arming: &Arming, written: &Node) -> Result<Effect, Flaw> {
        let both = self.after_events.is_some() && self.after_bytes.is_some();
        written.refuse("after_bytes", both, "give `after_events` or `after_bytes`, not both")?;
        let mut settings = Settings {
            is_armed_from_start: matches!(arming, Arming::FromStart),
            narrowed_by: REQUEST.iter().copied().filter(|key| written.get(key).is_some()).collect(),
            cut: (self.after_events.map(Cut::Events)).or(self.after_bytes.map(Cut::Bytes)),
            ops: non_empty(self.op, "op", written)?,
            duration: self.duration.map(|time| time.0),
            by: self.by.map(|time| time.0),
            rate: self.rate.map(|rate| rate.0),
            size: self.size.map(|size| size.0),
            error: self.error,
            errno: self.errno.map(|name| name.0),
            free: self.free.map(|size| size.0),
            keep_names: self.keep == Some(Keep::Names),
            signal: self.signal.map(|name| name.0),
            group: self.group,
            exit: self.exit,
            stderr: self.stderr,
        };
        let built = (action.build)(&mut settings).or_else(|bad| match bad {
            BadKey::Missing(key) => written.needed(None, key, action.name),
            BadKey::Refused(key, message) => {
                Err(Flaw::new(message).at(written.nearest(&[key]).whole_span()))
            }
        })?;
        Ok(match built {
            Action::Network(action) => {
                let peer = match self.host {
                    Some(host) => Peer::Host(host),
                    None => Peer::Fake(self.fake.unwrap_or_default()),
                };
                Effect::Network(NetworkFault { peer, when: self.when, action })
            }
            Action::Storage(storage) => Effect::Storage(StorageFault {
                path: written.needed(self.file, "file", action.name)?,
                ops: settings.ops,
                action: storage,
            }),
            Action::ClockOffset(by) => Effect::ClockOffset(by),
            Action::Signal { signal, group, by_terminal } => {
                let step = written.needed(self.step, "step", action.name)?;
                Effect::Signal(SignalFault { step, signal, group, by_terminal })
            }
        })
    }
}

impl TriggerKeys {
    fn lower(self, written: &Node) -> Result<Trigger, Flaw> {
        written.only_one_of(&["fake", "file", "exec"], "`after`")?;
        let event = if let Some(path) = self.file {
            written.only_keys("file", &["file"], &[&["op", "nth"]])?;
            let ops = non_empty(self.op, "op", written)?;
            TriggerEvent::File { path, ops }
        } else if let Some(command) = self.exec {
            written.only_keys("exec", &["exec"], &[&["nth"]])?;
            TriggerEvent::Exec(command)
        } else {
            written.only_keys("fake", &["fake"], &[&["when", "nth"]])?;
            let (fake, when) = (self.fake.unwrap_or_default(), self.when);
            TriggerEvent::Request { fake, when }
        };
        let nth = self.nth.map_or(1, NonZeroU64::get);
        Ok(Trigger { event, nth })
    }
}

/// An absent key means "any", which an empty list must not be taken for.
fn non_empty<T>(value: Option<OneOrMany<T>>, key: &str, table: &Node) -> Result<Vec<T>, Flaw> {
    let list = value.map(OneOrMany::into_vec);
    table.refuse(key, list.as_ref().is_some_and(Vec::is_empty), "this list is empty")?;
    Ok(list.unwrap_or_default())
}
