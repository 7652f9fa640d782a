//! Every name of a step, fake or fault leads to one that can be used there.

use std::collections::{HashMap, HashSet};

use super::Review;
use super::fakes::misfit;
use crate::model::{Arming, Check, Effect, Fault, Peer, Step, Trigger, TriggerEvent, Verb};
use crate::scenario::problem::Flaw;

/// What the steps so far have done to a started step.
#[derive(Clone, Copy, PartialEq)]
enum Life {
    Running,
    StdinClosed,
    Ended,
}

impl Review<'_> {
    pub(super) fn references(&self) -> Result<(), Flaw> {
        let mut names = HashSet::new();
        let mut started = HashMap::new();
        for step in &self.plan.steps {
            let index = step.index.to_string();
            if !names.insert(&step.name) {
                let flaw = Flaw::new(format!("two steps are called `{}`", step.name));
                return Err(self.at(&["step", &index, "name"], flaw));
            }
            self.step(step, &index, &mut started)?;
        }
        self.plan.faults.iter().try_for_each(|fault| self.fault(fault))?;
        for (list, rules) in [("allow", &self.plan.allow), ("known", &self.plan.known)] {
            for (index, rule) in rules.iter().enumerate() {
                if let Some(name) = &rule.step {
                    self.step_named(&[list, &index.to_string(), "step"], name)?;
                }
            }
        }
        Ok(())
    }

    fn step<'p>(
        &self,
        step: &'p Step,
        index: &str,
        started: &mut HashMap<&'p str, Life>,
    ) -> Result<(), Flaw> {
        let path = ["step", index, step.verb.key()];
        if let Some(fault) = step.verb.fault() {
            let faults = self.plan.faults.iter().map(|fault| fault.name.as_str());
            self.exists(&path, "fault", fault, faults)?;
        }
        self.has_terminal(step, index)?;
        let next = match &step.verb {
            Verb::Start { .. } => {
                started.insert(&step.name, Life::Running);
                None
            }
            Verb::Check { check: Check::Requests(check), .. } => {
                self.fake_named(&path, &check.fake)?;
                let Some(during) = &check.during else {
                    return Ok(());
                };
                let path = ["step", index, "during"];
                let target = self.step_named(&path, during)?;
                self.earlier(&path, target, step)?;
                return self.launches(&path, target);
            }
            Verb::Rewind { fake } => return self.fake_named(&path, fake),
            Verb::Send { eof: true, .. } => Some(Life::StdinClosed),
            verb => verb.ends_target().then_some(Life::Ended),
        };
        let Some(target) = step.verb.target() else {
            return Ok(());
        };
        if !started.contains_key(target) {
            self.earlier(&path, self.step_named(&path, target)?, step)?;
        }
        let complaint = match started.get_mut(target) {
            None => "is not a `start` step",
            Some(Life::Ended) => "has already been stopped or waited for",
            Some(Life::StdinClosed) if matches!(step.verb, Verb::Send { .. }) => {
                "has had its stdin closed"
            }
            Some(life) => {
                *life = next.unwrap_or(*life);
                return Ok(());
            }
        };
        Err(self.at(&path, Flaw::new(format!("`{target}` {complaint}"))))
    }

    fn has_terminal(&self, step: &Step, index: &str) -> Result<(), Flaw> {
        let launcher = step.verb.target().map_or(Some(step), |name| self.plan.step(name));
        let lacking = launcher.filter(|it| it.verb.launch().is_some_and(|it| it.tty.is_none()));
        let Some((key, Step { name, .. })) = step.verb.terminal_key().zip(lacking) else {
            return Ok(());
        };
        let flaw = Flaw::new(format!("`{key}` needs a terminal, and step `{name}` has none"));
        Err(self.at(&["step", index, key], flaw.help("give that step `tty = true`")))
    }

    fn fault(&self, fault: &Fault) -> Result<(), Flaw> {
        let name = fault.name.as_str();
        if let Arming::After(Trigger { event: TriggerEvent::Request { fake, .. }, .. }) =
            &fault.arming
        {
            self.fake_named(&["fault", name, "after", "fake"], fake)?;
        }
        match &fault.effect {
            Effect::Network(network) => {
                let Peer::Fake(fake) = &network.peer else {
                    return Ok(());
                };
                self.fake_named(&["fault", name, "fake"], fake)?;
                let spec = self.plan.fakes.get(fake);
                if let Some(reason) = spec.and_then(|spec| misfit(network, fake, spec)) {
                    let message =
                        format!("`{}` does not fit the fake `{fake}`: {reason}", fault.action_name);
                    return Err(self.at(&["fault", name, "action"], Flaw::new(message)));
                }
            }
            Effect::Signal(signal) => {
                let path = ["fault", name, "step"];
                self.launches(&path, self.step_named(&path, &signal.step)?)?;
            }
            Effect::Storage(_) | Effect::ClockOffset(_) => {}
        }
        Ok(())
    }

    pub(super) fn launches(&self, path: &[&str], step: &Step) -> Result<(), Flaw> {
        if step.verb.launch().is_some() {
            return Ok(());
        }
        let flaw = Flaw::new(format!("`{}` is not a `run` or `start` step", step.name));
        Err(self.at(path, flaw.help("name the step that starts the program")))
    }

    fn fake_named(&self, path: &[&str], name: &str) -> Result<(), Flaw> {
        self.exists(path, "fake", name, self.plan.fakes.keys().map(String::as_str))
    }

    fn step_named(&self, path: &[&str], name: &str) -> Result<&Step, Flaw> {
        self.plan.step(name).ok_or_else(|| {
            let names = self.plan.steps.iter().map(|step| step.name.as_str());
            let mut named = names.filter(|name| !name.starts_with('#')).peekable();
            let flaw = match named.peek() {
                Some(_) => Flaw::unknown("step", name, named),
                None => Flaw::unknown("step", name, named)
                    .help(format!("give a step `name = \"{name}\"`")),
            };
            self.at(path, flaw)
        })
    }

    fn earlier(&self, path: &[&str], target: &Step, step: &Step) -> Result<(), Flaw> {
        match target.index < step.index {
            true => Ok(()),
            false => Err(self
                .at(path, Flaw::new(format!("`{}` does not come before this step", target.name)))),
        }
    }
}
