//! Requests to the client, and the checking of its answers.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

use backlot_clock::Clock;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::oneshot;

use crate::{Matcher, Observation, Observer, Setup};

/// Says why the real program could not use a result.
pub(crate) type Shape = Box<dyn Fn(&Value) -> Result<(), String> + Send>;

pub(crate) fn shape_of<T: DeserializeOwned>() -> Shape {
    Box::new(|result| T::deserialize(result).map(drop).map_err(|e| e.to_string()))
}

/// What the scenario demands of an answer.
#[derive(Clone, Default)]
pub(crate) struct Expectation {
    pub(crate) result: Option<Matcher>,
    /// The client must answer with an error, which this matches.
    pub(crate) error: Option<Matcher>,
    pub(crate) within: Option<Duration>,
    /// Set once the answer was checked, or reported as late.
    pub(crate) judged: Arc<AtomicBool>,
}

impl Expectation {
    pub(crate) fn is_demanding(&self) -> bool {
        self.result.is_some() || self.error.is_some()
    }
}

struct Open {
    method: String,
    shape: Shape,
    expectation: Expectation,
    waiter: oneshot::Sender<Value>,
}

/// The requests of one connection that have no answer yet.
pub(crate) struct Asks {
    next_id: AtomicU64,
    open: Mutex<HashMap<u64, Open>>,
    observer: Observer,
    clock: Clock,
    checks_shape: bool,
}

impl Asks {
    pub(crate) fn new(setup: &Setup, checks_shape: bool) -> Self {
        let (observer, clock) = (setup.observer.clone(), setup.clock.clone());
        Self { next_id: AtomicU64::new(0), open: Mutex::default(), observer, clock, checks_shape }
    }

    /// Gives the id to ask under, and the result to come. That is `None` if the client answers
    /// with an error, wrongly or too late.
    pub(crate) fn open(
        &self,
        method: &str,
        shape: Shape,
        expectation: &Expectation,
    ) -> (u64, impl Future<Output = Option<Value>> + use<>) {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let (waiter, answer) = oneshot::channel();
        let open = Open { method: method.into(), shape, expectation: expectation.clone(), waiter };
        self.open.lock().insert(id, open);

        let (method, expectation) = (method.to_owned(), expectation.clone());
        let (observer, clock) = (self.observer.clone(), self.clock.clone());
        let result = async move {
            let Some(within) = expectation.within else {
                return answer.await.ok();
            };
            let answer = clock.within(Some(within), answer).await;
            if answer.is_none() {
                expectation.judged.store(true, Ordering::Relaxed);
                let within = humantime::format_duration(within);
                let message = format!("the client did not answer within {within}");
                observer(violation("ask.within", &method, message));
            }
            answer?.ok()
        };
        (id, result)
    }

    pub(crate) fn method_of(&self, id: u64) -> Option<String> {
        Some(self.open.lock().get(&id)?.method.clone())
    }

    /// Checks an answer at once, since the client may be gone before the turn goes on.
    pub(crate) fn resolve(&self, id: u64, outcome: Result<Value, Value>) {
        let Some(open) = self.open.lock().remove(&id) else {
            return;
        };
        open.expectation.judged.store(true, Ordering::Relaxed);
        let report = |rule, message| (self.observer)(violation(rule, &open.method, message));
        let compare = |matcher: &Option<Matcher>, answer: &Value| {
            if let Some(Err(mismatch)) = matcher.as_ref().map(|it| it.check_json(answer)) {
                let (expected, actual) = (mismatch.expected, mismatch.actual);
                report("ask.result", format!("expected {expected}, got {actual}"));
            }
        };
        let result = match outcome {
            Ok(result) => result,
            Err(error) if open.expectation.result.is_some() => {
                return report("ask.result", format!("expected a result, got {error}"));
            }
            Err(error) => return compare(&open.expectation.error, &error),
        };
        if open.expectation.error.is_some() {
            report("ask.result", format!("expected an error, got the result {result}"));
        }
        if let Err(why) = (open.shape)(&result) {
            report("ask.shape", format!("{result} is no valid answer: {why}"));
            // With that rule off, the scenario's own demand must still be judged.
            if !self.checks_shape {
                compare(&open.expectation.result, &result);
            }
            return;
        }
        compare(&open.expectation.result, &result);
        // The turn may have been cancelled meanwhile.
        let _ = open.waiter.send(result);
    }
}

fn violation(rule: &str, method: &str, message: String) -> Observation {
    Observation::Violation { rule: rule.into(), subject: method.into(), message }
}
