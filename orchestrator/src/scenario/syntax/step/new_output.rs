//! Which output an `until` looks at: all of it, or only what came since an earlier step.

use backlot_matchers::Matcher;

use crate::model::{Capture, Captures, Ready, ReadyWhen, Step, Verb};

/// What a step waits for in a started step's output.
struct Awaited<'a> {
    output: Option<&'a Matcher>,
    capture: &'a Captures,
}

/// Gives an `until` the index of the step since which output counts.
pub fn mark_new_output(verb: &mut Verb, earlier: &[Step]) {
    let Verb::Until { step: target, output, capture, new, since, .. } = verb else {
        return;
    };
    let target = target.as_str();
    let own = Awaited { output: output.as_ref(), capture };
    let is_send = |step: &&Step| matches!(&step.verb, Verb::Send { step, .. } if step == target);
    let mut latest_first = earlier.iter().rev();
    let found = match *new {
        Some(false) => None,
        Some(true) => latest_first.find(|step| is_send(step) || awaited(step, target).is_some()),
        None => latest_first
            .skip_while(|step| !is_send(step))
            .find(|step| awaited(step, target).is_some_and(|earlier| own.repeats(&earlier)))
            .and_then(|repeated| earlier[repeated.index..].iter().find(is_send)),
    };
    *since = found.map(|step| step.index);
}

fn awaited<'a>(step: &'a Step, target: &str) -> Option<Awaited<'a>> {
    match &step.verb {
        Verb::Until { step, output, capture, .. } if step == target => {
            Some(Awaited { output: output.as_ref(), capture })
        }
        Verb::Start { ready, expect, .. } if step.name == target => {
            let output = match ready {
                Some(Ready { when: ReadyWhen::Output(output), .. }) => Some(output),
                _ => None,
            };
            Some(Awaited { output, capture: &expect.capture })
        }
        _ => None,
    }
}

impl Awaited<'_> {
    fn repeats(&self, earlier: &Self) -> bool {
        let was_captured = |own: &Capture| {
            earlier.capture.values().any(|other| other.to_string() == own.to_string())
        };
        match self.output {
            Some(_) => self.output == earlier.output,
            None => self.capture.values().all(was_captured),
        }
    }
}
