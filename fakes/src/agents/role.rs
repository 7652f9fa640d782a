//! What every stand-in has: its table, its scripts and a way to report.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};

use backlot_clock::Clock;
use bytes::Bytes;
use http::Request;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::instruction::{Cue, Instruction};
use super::members;
use super::rules::UNKNOWN_MEMBER;
use crate::date::unix_ms;
use crate::rpc::{self, Deferred, Refusal};
use crate::{
    Answer, Call, Class, ErrorKind, ErrorReply, Fake, FakeSpec, Invocation, Launch, Observation,
    ReplyId, ReplyList, RequestView, Script, Served, Setup, Unused,
};

/// How much of its clients' sessions and prompts a stand-in remembers.
const MEMORY: usize = 256 << 20;
/// What remembering a request costs beyond its body.
const OVERHEAD: usize = 4 << 10;

pub(super) struct Role {
    pub(super) setup: Setup,
    spec: Arc<Mutex<Arc<FakeSpec>>>,
    /// Whether it was started as a server, or sent a request.
    was_used: AtomicBool,
    script: Script,
    tools: BTreeMap<String, Script>,
    /// The `request` events with a `result` in replies that were served, by position.
    demands: Mutex<Vec<Demand>>,
    serial: AtomicU64,
    remembered: AtomicUsize,
}

struct Demand {
    reply: ReplyId,
    position: usize,
    method: String,
    judged: Arc<AtomicBool>,
}

impl Role {
    pub(super) fn new(spec: &FakeSpec, mut setup: Setup) -> Self {
        let shared = Arc::new(Mutex::new(Arc::new(spec.clone())));
        let (table, name, observer) = (Arc::clone(&shared), setup.name.clone(), setup.observer);
        // What cannot be served is still refused when its rule is off, but is no finding.
        setup.observer = Arc::new(move |observation| {
            let is_off = matches!(&observation, Observation::Violation { rule, .. }
                if !table.lock().enforces(&name, rule));
            if !is_off {
                observer(observation);
            }
        });
        let tools = spec.mcp.tools.iter().map(|(name, tool)| {
            let script = Script::for_tool(name, &tool.replies, setup.observer.clone());
            (name.clone(), script)
        });
        Self {
            spec: shared,
            was_used: AtomicBool::new(false),
            script: Script::new(spec, setup.observer.clone()),
            tools: tools.collect(),
            demands: Mutex::default(),
            serial: AtomicU64::new(1),
            remembered: AtomicUsize::new(0),
            setup,
        }
    }

    pub(super) fn spec(&self) -> Arc<FakeSpec> {
        Arc::clone(&self.spec.lock())
    }

    pub(super) fn version_or(&self, usual: &str) -> String {
        self.spec().version.as_deref().unwrap_or(usual).into()
    }

    pub(super) fn models_or(&self, usual: &str) -> Vec<String> {
        let models = self.spec().models.clone();
        models.unwrap_or_else(|| vec![usual.into()])
    }

    pub(super) fn clock(&self) -> &Clock {
        &self.setup.clock
    }

    pub(super) fn now_ms(&self) -> i64 {
        unix_ms(self.clock())
    }

    /// A number that this fake has not given out before.
    pub(super) fn serial(&self) -> u64 {
        self.serial.fetch_add(1, Ordering::Relaxed)
    }

    /// The class of a call that the script answers.
    pub(super) fn prompt_class(&self, view: &RequestView) -> Class {
        match self.script.is_side(view) {
            true => Class::Side,
            false => Class::Model,
        }
    }

    /// Uses up the reply to a prompt.
    pub(super) fn cue(&self, view: &RequestView) -> Cue {
        self.stage(self.script.take(view))
    }

    pub(super) fn tool_cue(&self, tool: &str, view: &RequestView) -> Cue {
        self.stage(self.tools.get(tool).and_then(|script| script.take(view)))
    }

    fn stage(&self, served: Option<Served>) -> Cue {
        let Some(Served { id, reply }) = served else {
            let message = "backlot: the scenario has no reply for this call";
            return Cue::failure(ErrorReply::new(ErrorKind::InvalidRequest, message));
        };
        let mut cue = Cue::new(id.clone(), reply);
        let asks = cue.instructions.iter_mut().flat_map(Instruction::asks_mut);
        let mut demands = self.demands.lock();
        for (position, ask) in asks.filter(|it| it.expects.is_demanding()).enumerate() {
            // One that a fault cut short is made up for by the retry.
            demands.retain(|earlier| earlier.reply != id || earlier.position != position);
            demands.push(Demand {
                reply: id.clone(),
                position,
                method: ask.name().into(),
                judged: Arc::clone(&ask.expects.judged),
            });
        }
        cue
    }

    /// Whether a side reply names this call's method, to answer in place of the stand-in.
    pub(super) fn is_overridden(&self, view: &RequestView) -> bool {
        let spec = self.spec();
        let mut selectors = spec.side.iter().filter_map(|reply| reply.when.as_ref());
        selectors.any(|when| (when.method.is_some() || when.path.is_some()) && when.matches(view))
            && self.script.is_side(view)
    }

    /// The `json` or the `error` of the side reply that overrides a call.
    pub(super) fn take_override(&self, view: &RequestView) -> Option<Result<Value, ErrorReply>> {
        let served = self.is_overridden(view).then(|| self.script.take(view))??;
        let result = served.reply.json.unwrap_or_else(|| json!({}));
        Some(served.reply.error.map_or(Ok(result), Err))
    }

    /// Answers a request that is no prompt: from a side reply, or else by `usual`.
    pub(super) fn override_or(
        &self,
        request: &rpc::Request,
        word: fn(&ErrorReply) -> Refusal,
        usual: impl FnOnce() -> Result<Answer, Refusal>,
    ) -> Result<Answer, Refusal> {
        match self.take_override(&request.view) {
            Some(Ok(result)) => Ok(request.answer(result)),
            Some(Err(error)) => Err(word(&error)),
            None => usual(),
        }
    }

    /// Accounts for keeping what a request brought.
    pub(super) fn remember(&self, view: &RequestView) -> Result<(), Refusal> {
        let cost = view.body().len() + OVERHEAD;
        if self.remembered.fetch_add(cost, Ordering::Relaxed) < MEMORY {
            return Ok(());
        }
        let message = format!("backlot: a stand-in remembers {} MiB", MEMORY >> 20);
        Err(Refusal::new(Refusal::INTERNAL_ERROR, message).breaks("stand-in.memory"))
    }

    pub(super) fn new_asks(&self) -> rpc::Asks {
        rpc::Asks::new(&self.setup, self.enforces("ask.shape"))
    }

    pub(super) fn enforces(&self, rule: &str) -> bool {
        self.spec().enforces(&self.setup.name, rule)
    }

    /// Refuses with what `breach` finds, if the rule is on.
    pub(super) fn check(
        &self,
        rule: &'static str,
        breach: impl FnOnce() -> Option<Refusal>,
    ) -> Result<(), Refusal> {
        self.enforces(rule).then(breach).flatten().map_or(Ok(()), |it| Err(it.breaks(rule)))
    }

    /// Under `strict`, refuses a message with a member that `protocol` does not have.
    pub(super) fn check_members(&self, protocol: &str, view: &RequestView) -> Result<(), Refusal> {
        self.check(UNKNOWN_MEMBER, || {
            let why = members::unknown_in_message(protocol, view.json()?)?;
            Some(Refusal::new(Refusal::INVALID_PARAMS, why))
        })
    }

    pub(super) fn violation(&self, rule: &str, view: &RequestView, message: &str) {
        (self.setup.observer)(Observation::Violation {
            rule: rule.into(),
            subject: view.subject(),
            message: message.into(),
        });
    }

    pub(super) fn report(&self, view: &RequestView, refusal: &Refusal) {
        if let Some(rule) = refusal.rule {
            self.violation(rule, view, refusal.message());
        }
    }

    /// Reports that a reply needs a tool or a capability that the client did not offer.
    pub(super) fn undeclared(&self, reply: Option<&ReplyId>, tool: &str, declared: Vec<String>) {
        if let Some(reply) = reply {
            (self.setup.observer)(Observation::UndeclaredTool {
                reply: reply.clone(),
                tool: tool.into(),
                declared,
            });
        }
    }

    fn scripts(&self) -> impl Iterator<Item = &Script> {
        std::iter::once(&self.script).chain(self.tools.values())
    }

    fn never_started(&self) -> Option<Unused> {
        (self.spec().strict && !self.was_used.load(Ordering::Relaxed)).then(|| Unused {
            reply: ReplyId { list: ReplyList::Strict, index: 0 },
            summary: "it is `strict`, and nothing started it or sent it a request".into(),
            served: 0,
            expected: 1,
        })
    }

    fn unjudged(&self) -> Vec<Unused> {
        let demands = self.demands.lock();
        let open = demands.iter().filter(|it| !it.judged.load(Ordering::Relaxed));
        let unused = |demand: &Demand| Unused {
            reply: demand.reply.clone(),
            summary: format!("its `{}` request got no answer to check", demand.method),
            served: 0,
            expected: 1,
        };
        open.map(unused).collect()
    }
}

/// What differs between stand-ins.
pub(super) trait Agent: Send + Sync + 'static {
    fn role(&self) -> &Role;
    fn start(self: Arc<Self>, invocation: &Invocation) -> Launch;
    fn forget_sessions(&self);

    fn serve(self: Arc<Self>, view: RequestView) -> Box<dyn Call> {
        Box::new(Deferred {
            view,
            class: Class::Other,
            answer: |_: &RequestView| Answer::error(&ErrorKind::NotFound.into()),
            fail: |_, error| Answer::error(error),
        })
    }
}

impl<A: Agent> Fake for A {
    fn receive(self: Arc<Self>, request: Request<Bytes>) -> Box<dyn Call> {
        self.role().was_used.store(true, Ordering::Relaxed);
        self.serve(RequestView::from_http(&request))
    }

    fn launch(self: Arc<Self>, invocation: &Invocation) -> Launch {
        let launch = Arc::clone(&self).start(invocation);
        let is_started = !matches!(launch, Launch::Exit { .. });
        self.role().was_used.fetch_or(is_started, Ordering::Relaxed);
        launch
    }

    fn restart(&self) {
        self.forget_sessions();
    }

    fn rebind(&self, spec: &FakeSpec) {
        *self.role().spec.lock() = Arc::new(spec.clone());
        self.role().scripts().for_each(|it| it.rebind(spec));
    }

    fn unused(&self) -> Vec<Unused> {
        let unserved = self.role().scripts().flat_map(Script::unused);
        unserved.chain(self.role().unjudged()).chain(self.role().never_started()).collect()
    }

    fn serve_again(&self, reply: &ReplyId) {
        self.role().scripts().for_each(|it| it.serve_again(reply));
    }
}

/// `own` with the members of `scripted` laid over it, table by table.
pub(super) fn overlay(mut own: Value, scripted: &Value) -> Value {
    let (Some(members), Some(changes)) = (own.as_object_mut(), scripted.as_object()) else {
        return if scripted.is_null() { own } else { scripted.clone() };
    };
    for (key, change) in changes {
        let member = members.entry(key).or_insert(Value::Null);
        *member = overlay(member.take(), change);
    }
    own
}
