//! The keys of `[fault.NAME]`, and which of them go with which action.

use std::num::NonZeroU64;

use backlot_fakes::{ErrorKind, ErrorReply, Selector, Span as Time};
use schemars::JsonSchema;
use serde::Deserialize;

use super::values::{ErrnoName, OneOrMany, Rate, SignalName, Size};
use crate::model::{
    Arming, Cut, Effect, Fault, FileOp, Glob, NetworkAction, NetworkFault, PathGlob, Peer,
    SignalFault, Step, StorageAction, StorageFault, Trigger, TriggerEvent, Verb,
};
use crate::scenario::problem::{Flaw, one_of};
use crate::scenario::tree::Node;

type Keys = &'static [&'static str];

const PEER: Keys = &["host", "fake"];
const FAKE: Keys = &["fake"];
const FILE: Keys = &["file"];
const CHOOSE: Keys = &["nth", "probability"];
const REQUEST: Keys = &["when", "nth", "probability"];
const CUT: Keys = &["after_events", "after_bytes"];

/// Each action, the targets that it fits, and the keys that it takes besides `after`.
pub const ACTIONS: [(&str, Keys, &[Keys]); 30] = [
    ("nxdomain", PEER, &[CHOOSE]),
    ("servfail", PEER, &[CHOOSE]),
    ("dns-timeout", PEER, &[CHOOSE]),
    ("refuse", PEER, &[CHOOSE]),
    ("blackhole", PEER, &[CHOOSE]),
    ("offline", PEER, &[CHOOSE]),
    ("cert-expired", PEER, &[CHOOSE]),
    ("cert-wrong-host", PEER, &[CHOOSE]),
    ("cert-untrusted", PEER, &[CHOOSE]),
    ("error", PEER, &[&["error"], REQUEST]),
    ("hold", PEER, &[&["duration"], REQUEST]),
    ("latency", PEER, &[&["duration"], REQUEST]),
    ("throttle", PEER, &[&["rate"], REQUEST]),
    ("slice", PEER, &[&["size", "duration"], REQUEST]),
    ("expire", FAKE, &[REQUEST]),
    ("restart", FAKE, &[REQUEST]),
    ("reset", PEER, &[CUT, REQUEST]),
    ("truncate", PEER, &[CUT, REQUEST]),
    ("stall", PEER, &[CUT, &["duration"], REQUEST]),
    ("corrupt", PEER, &[CUT, REQUEST]),
    ("crash", FAKE, &[CUT, &["exit", "signal", "stderr"], REQUEST]),
    ("full", FILE, &[&["free"]]),
    ("read-only", FILE, &[]),
    ("replace", FILE, &[]),
    ("errno", FILE, &[&["op", "errno"], CHOOSE]),
    ("short-write", FILE, &[&["op"], CHOOSE]),
    ("slow", FILE, &[&["op", "duration"], CHOOSE]),
    ("kill", FILE, &[&["op"], CHOOSE]),
    ("power-loss", FILE, &[&["op", "keep"], CHOOSE]),
    ("signal", &["step"], &[&["signal", "group"]]),
];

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
    /// For `throttle`, such as "10KiB/s".
    rate: Option<Rate>,
    /// For `slice`: the size of each piece. Default: "1B".
    size: Option<Size>,
    /// For `error`. Default: `server`.
    error: Option<ErrorReply>,
    /// For `errno`, such as "EIO".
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
        let is_at_once = matches!(arming, Arming::FromStart)
            && REQUEST.iter().all(|key| written.get(key).is_none());
        let message = "this would fire before there is anything to forget; add `nth`, `after` or an `inject` step";
        written.refuse("action", is_at_once && ["expire", "restart"].contains(&action), message)?;
        Ok(Fault {
            name,
            action_name: action,
            nth: nth.into_iter().map(NonZeroU64::get).collect(),
            probability,
            effect: self.effect(&arming, written)?,
            arming,
        })
    }

    fn check_keys(&self, written: &Node) -> Result<&'static str, Flaw> {
        let target = written.only_one_of(&["host", "fake", "file", "step"], "a fault")?;
        let at = written.nearest(&["action"]).span;
        let Some((action, targets, keys)) = ACTIONS.iter().find(|(name, ..)| *name == self.action)
        else {
            let fitting = ACTIONS.iter().filter(|(_, targets, _)| targets.contains(&target));
            return Err(
                Flaw::unknown("action", &self.action, fitting.map(|(name, ..)| *name)).at(at)
            );
        };
        if !targets.contains(&target) {
            let help = format!("its target is {}", one_of(targets.iter().copied()));
            return Err(Flaw::new(format!("`{action}` does not act on a `{target}`"))
                .help(help)
                .at(at));
        }
        written.only_keys(action, &["action", "after", target], keys)?;
        Ok(action)
    }

    fn effect(mut self, arming: &Arming, written: &Node) -> Result<Effect, Flaw> {
        if let Some(path) = self.file.take() {
            return self.storage(path, arming, written).map(Effect::Storage);
        }
        if let Some(step) = self.step {
            return Ok(Effect::Signal(SignalFault {
                step,
                signal: written.needed(self.signal, "signal", "signal")?.0,
                group: self.group.unwrap_or_default(),
            }));
        }
        let peer = match self.host.take() {
            Some(host) => Peer::Host(host),
            None => Peer::Fake(self.fake.take().unwrap_or_default()),
        };
        Ok(Effect::Network(NetworkFault {
            peer,
            when: self.when.take(),
            action: self.network_action(written)?,
        }))
    }

    fn network_action(self, written: &Node) -> Result<NetworkAction, Flaw> {
        use NetworkAction::*;
        let duration = self.duration.map(|time| time.0);
        let both = self.after_events.is_some() && self.after_bytes.is_some();
        written.refuse("after_bytes", both, "give `after_events` or `after_bytes`, not both")?;
        let at = (self.after_events.map(Cut::Events)).or(self.after_bytes.map(Cut::Bytes));
        Ok(match self.action.as_str() {
            "nxdomain" => Nxdomain,
            "servfail" => Servfail,
            "dns-timeout" => DnsTimeout,
            "refuse" => Refuse,
            "blackhole" => Blackhole,
            "offline" => Offline,
            "cert-expired" => CertExpired,
            "cert-wrong-host" => CertWrongHost,
            "cert-untrusted" => CertUntrusted,
            "error" => {
                let error = self.error.unwrap_or_else(|| ErrorKind::Server.into());
                let problem = error.problem();
                written.refuse("error", problem.is_some(), &problem.unwrap_or_default())?;
                Error(error)
            }
            "hold" => Hold { duration },
            "latency" => Latency { duration: written.needed(duration, "duration", "latency")? },
            "throttle" => {
                Throttle { bytes_per_second: written.needed(self.rate, "rate", "throttle")?.0 }
            }
            "slice" => {
                let size = self.size.map_or(1, |size| size.0);
                written.refuse("size", size == 0, "a piece has at least one byte")?;
                Slice { size, pause: duration }
            }
            "expire" => Expire,
            "restart" => Restart,
            "reset" => Reset { at },
            "truncate" => Truncate { at },
            "stall" => Stall { at, duration },
            "corrupt" => Corrupt { at },
            _crash => {
                let both = self.exit.is_some() && self.signal.is_some();
                written.refuse("signal", both, "give `exit` or `signal`, not both")?;
                Crash {
                    at,
                    exit: self.exit.map_or(1, i32::from),
                    signal: self.signal.map(|name| name.0),
                    stderr: self.stderr,
                }
            }
        })
    }

    fn storage(
        self,
        path: PathGlob,
        arming: &Arming,
        written: &Node,
    ) -> Result<StorageFault, Flaw> {
        use StorageAction::*;
        let mut ops = non_empty(self.op, "op", written)?;
        let action = match self.action.as_str() {
            "full" => Full { free: self.free.map_or(0, |size| size.0) },
            "read-only" => ReadOnly,
            "replace" => Replace,
            "errno" => Errno(written.needed(self.errno, "errno", "errno")?.0),
            "short-write" => ShortWrite,
            "slow" => Slow(written.needed(self.duration, "duration", "slow")?.0),
            "kill" => Kill,
            _power_loss => PowerLoss { keep_names: self.keep == Some(Keep::Names) },
        };
        match action {
            Errno(_) | Slow(_) | Kill => _ = written.needed(ops.first(), "op", &self.action)?,
            ShortWrite => {
                let is_other = ops.iter().any(|op| *op != FileOp::Write);
                written.refuse("op", is_other, "only a `write` can be short")?;
                ops = vec![FileOp::Write];
            }
            PowerLoss { .. } if ops.is_empty() => {
                let message = "say when the power goes: with `op`, `after` or an `inject` step";
                written.refuse("action", matches!(arming, Arming::FromStart), message)?;
                for key in CHOOSE {
                    written.refuse(
                        key,
                        written.get(key).is_some(),
                        "without `op` there is nothing to choose among",
                    )?;
                }
            }
            _ => {}
        }
        Ok(StorageFault { path, ops, action })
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
