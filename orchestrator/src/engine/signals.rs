//! Carries out `signal` faults.

use std::sync::Arc;

use nix::sys::signal::Signal;

use crate::faults::{Declared, Faults};
use crate::model::{Effect, SignalFault};
use crate::process::Processes;
use crate::sandbox::Sandbox;

fn as_signal(fault: &Declared) -> Option<&SignalFault> {
    match &fault.effect {
        Effect::Signal(signal) => Some(signal),
        Effect::Network(_) | Effect::Storage(_) | Effect::ClockOffset(_) => None,
    }
}

/// Fires each armed fault whose step is running.
pub(super) async fn send_due(faults: &Faults, processes: &Processes, sandbox: &Sandbox) {
    for (step, name, pid) in processes.running_steps() {
        let is_aimed_here = |fault: &Declared| {
            fault.scope() == step.scope && as_signal(fault).is_some_and(|it| it.step == name)
        };
        for drawn in faults.draw_once(is_aimed_here) {
            faults.fired(&drawn.fault, format!("step `{name}`"));
            let Some(fault) = as_signal(&drawn.fault) else {
                continue;
            };
            match processes.console(step).filter(|_| fault.by_terminal) {
                Some(console) if fault.signal == Signal::SIGINT => console.press_ctrl_c(),
                Some(console) => console.hang_up(),
                // It fails only if init is gone, which ends the sandbox by itself.
                None => drop(sandbox.signal(pid, fault.group, fault.signal).await),
            }
        }
    }
}

/// Makes whatever arms a `signal` fault wait until the signal has been sent.
pub(super) fn send_when_armed(faults: &Faults, processes: &Processes, sandbox: &Arc<Sandbox>) {
    let (all, processes, sandbox) = (faults.clone(), processes.clone(), Arc::downgrade(sandbox));
    let runtime = tokio::runtime::Handle::current();
    faults.on_change(Box::new(move || {
        let has_signals = all.all().iter().any(|fault| as_signal(fault).is_some());
        if let Some(sandbox) = sandbox.upgrade().filter(|_| has_signals) {
            tokio::task::block_in_place(|| runtime.block_on(send_due(&all, &processes, &sandbox)));
        }
    }));
}
