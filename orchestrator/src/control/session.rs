//! The scopes of one connection to one sandbox, and the dispatch of its requests.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::Error;
use super::messages::{self, Close, Closed, Findings, Handle, Hello, Kind, Output};
use super::rpc::{Outcome, Peer, parameters, result};
use super::tables::Tables;
use crate::audit::Status;
use crate::engine::{self, Audited, Engine};
use crate::model::ScopeId;
use crate::provenance::WhatRan;
use crate::run::{Booted, InnerRecord, Record};
use crate::scenario::Bindings;

const DEEPEST: usize = 100;
const MOST_OPEN: usize = 4096;
pub const ROOT: u64 = 1;

/// What all connections to a sandbox share.
pub(super) struct Sandbox {
    pub engine: Arc<Engine>,
    pub root: Arc<Scope>,
    /// With the credentials and variables of the boot.
    pub bindings: Bindings,
    pub is_traced: bool,
    pub place: Place,
    /// Held while credentials are added, whose names are for the whole sandbox.
    pub minting: tokio::sync::Mutex<()>,
    /// Those of closed scopes.
    pub records: Mutex<Vec<InnerRecord>>,
    /// Those that must end before the sandbox does.
    pub tasks: TaskTracker,
    keeps_all_records: bool,
    seed: u64,
}

/// Where the client is.
#[derive(Clone)]
pub(super) enum Place {
    /// In the sandbox, where it was started in this folder.
    Inside { folder: PathBuf },
    /// Its host paths start at this folder, if the engine is on its machine.
    Outside { folder: Option<PathBuf> },
}

pub(super) struct Scope {
    pub engine: Arc<engine::Scope>,
    pub outer: Option<Arc<Scope>>,
    pub tables: Mutex<Tables>,
    /// Steps take turns. It holds when the step under way began, which stays if that is dropped.
    pub step_began: tokio::sync::Mutex<Option<Instant>>,
    pub closing: CancellationToken,
    name: String,
    file: String,
    kind: Kind,
}

pub(super) struct Session {
    pub sandbox: Arc<Sandbox>,
    pub client: Peer,
    /// The client's id in the sandbox, if it is there.
    pid: Option<i32>,
    /// By handle, which is also the order of their opening.
    scopes: Mutex<BTreeMap<u64, Arc<Scope>>>,
}

impl Sandbox {
    pub fn new(booted: Booted<'_>, place: Place) -> Arc<Self> {
        let Booted { engine, job, plan, bindings } = booted;
        let root = Scope {
            tables: Mutex::new(Tables::of_boot(plan)),
            ..Scope::new(Arc::clone(engine.root()), job.scenario.name().to_owned())
        };
        Arc::new(Self {
            engine: Arc::clone(engine),
            root: Arc::new(root),
            bindings: bindings.clone(),
            is_traced: plan.sandbox.trace,
            place,
            minting: tokio::sync::Mutex::default(),
            records: Mutex::default(),
            tasks: TaskTracker::new(),
            keeps_all_records: job.options.describe,
            seed: job.options.seed,
        })
    }

    async fn close(&self, scope: &Scope) -> Result<Record, Error> {
        scope.end_step().await?;
        let Audited { verdict, journal } = self.engine.close_scope(&scope.engine).await?;
        let masked = |text| self.root.engine.journal().masker().text(text).into_owned();
        Ok(Record {
            name: masked(&scope.name),
            file: masked(&scope.file),
            description: None,
            repetition: None,
            seed: self.seed,
            verdict,
            what_ran: WhatRan::default(),
            journal,
            files: Vec::new(),
            inner: Vec::new(),
        })
    }

    fn keep(&self, scope: &Scope, inner: InnerRecord) {
        let verdict = &inner.record.verdict;
        let is_clean = verdict.status == Status::Passed && verdict.findings.is_empty();
        let is_wanted = self.keeps_all_records && (scope.kind == Kind::Test || !is_clean);
        if is_wanted || inner.fails_the_run {
            self.records.lock().push(inner);
        }
    }
}

impl Scope {
    fn new(engine: Arc<engine::Scope>, name: String) -> Self {
        Self {
            engine,
            outer: None,
            tables: Mutex::default(),
            step_began: tokio::sync::Mutex::default(),
            closing: CancellationToken::new(),
            name,
            file: String::new(),
            kind: Kind::Test,
        }
    }

    /// Innermost first.
    pub fn and_outer_scopes(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |scope| scope.outer.as_deref())
    }

    /// A step that is under way has run out of time.
    pub async fn end_step(&self) -> Result<(), Error> {
        self.closing.cancel();
        if let Some(began) = self.step_began.lock().await.take() {
            self.engine.time_out(&self.name, began.elapsed()).await.map_err(Error::own_failure)?;
        }
        Ok(())
    }
}

impl Session {
    pub fn new(sandbox: &Arc<Sandbox>, client: Peer, pid: Option<i32>) -> Arc<Self> {
        Arc::new(Self { sandbox: Arc::clone(sandbox), client, pid, scopes: Mutex::default() })
    }

    pub async fn handle(self: Arc<Self>, method: String, params: Value) -> Outcome {
        // These wait for processes or for a step, and so for sandbox time.
        let may_skip = matches!(method.as_str(), "step" | "scope.close" | "process.read");
        let _real_time = (!may_skip).then(|| self.sandbox.engine.keep_real_time());
        match method.as_str() {
            "hello" => result(parameters::<Hello>(params)?.greet(Some(ROOT))?),
            "scope.open" => result(self.open(parameters(params)?).await?),
            "scope.join" => {
                self.join(&*self.scope(parameters::<Handle>(params)?.scope)?).await?;
                Ok(json!({}))
            }
            "scope.add" => result(self.add(parameters(params)?).await?),
            "scope.reset" => self.reset(parameters(params)?).await.map(|()| json!({})),
            "scope.audit" => {
                let scope = self.scope(parameters::<Handle>(params)?.scope)?;
                result(Findings { findings: scope.engine.settled_audit().await? })
            }
            "scope.close" => self.close(parameters(params)?).await,
            "fake.reply" => result(self.reply(parameters(params)?).await?),
            "fake.requests" => result(self.requests(parameters(params)?)?),
            "step" => result(self.step(parameters(params)?).await?),
            "process.read" => result(self.read_process(parameters(params)?).await?),
            "file.read" => result(self.read_file(parameters(params)?).await?),
            "output.search" => result(self.search_output(parameters(params)?)?),
            "sql" => result(self.query(parameters(params)?).await?),
            "sandbox.boot" => Err(Error::refused("only `backlot serve` boots sandboxes")),
            _ => Err(Error::no_such_method(&method)),
        }
    }

    pub fn scope(&self, handle: u64) -> Result<Arc<Scope>, Error> {
        match handle {
            ROOT => Ok(Arc::clone(&self.sandbox.root)),
            _ => self.scopes.lock().get(&handle).cloned().ok_or(Error::no_such_scope(handle)),
        }
    }

    /// Whoever started the sandbox set the root's terms, and nothing inside may loosen them.
    pub fn own_scope(&self, handle: u64) -> Result<Arc<Scope>, Error> {
        if handle == ROOT && matches!(self.sandbox.place, Place::Inside { .. }) {
            let message = "the root scope cannot be changed from inside; open a scope within it";
            return Err(Error::refused(message));
        }
        self.scope(handle)
    }

    async fn open(&self, params: messages::Open) -> Result<Handle, Error> {
        let messages::Open { outer, name, kind, file, join } = params;
        let outer = self.scope(outer)?;
        if outer.and_outer_scopes().count() > DEEPEST || self.scopes.lock().len() >= MOST_OPEN {
            return Err(Error::refused(format!(
                "a connection can have {MOST_OPEN} scopes open, and {DEEPEST} within each other"
            )));
        }
        if join {
            self.pid()?;
        }
        let opened = self.sandbox.engine.open_scope(&outer.engine)?;
        let handle = ROOT + u64::from(opened.id().number());
        let scope = Arc::new(Scope { outer: Some(outer), kind, file, ..Scope::new(opened, name) });
        self.scopes.lock().insert(handle, Arc::clone(&scope));
        if join {
            self.join(&scope).await?;
        }
        Ok(Handle { scope: handle })
    }

    fn pid(&self) -> Result<i32, Error> {
        self.pid.ok_or_else(|| Error::refused("only a process in the sandbox can join a scope"))
    }

    async fn join(&self, scope: &Scope) -> Result<(), Error> {
        Ok(scope.engine.join(self.pid()?).await?)
    }

    /// The root's verdict comes only with the record of the whole sandbox, so it has no result here.
    async fn close(self: Arc<Self>, mut close: Close) -> Outcome {
        let (handle, output) = (close.scope, close.output.take());
        let scope = self.own_scope(handle)?;
        let streams = match output {
            Some(Output::Text(text)) => BTreeMap::from([("output".to_owned(), text)]),
            Some(Output::Streams(streams)) => streams,
            None => BTreeMap::new(),
        };
        for (stream, text) in streams {
            scope.engine.see_output(&format!("captured {stream}"), &text);
        }
        if scope.engine.id() == ScopeId::ROOT {
            scope.closing.cancel();
            return Ok(Value::Null);
        }
        let lies_within =
            |it: &&Arc<Scope>| it.outer.as_ref().is_some_and(|it| Arc::ptr_eq(it, &scope));
        if let Some(inner) = self.scopes.lock().values().find(lies_within) {
            return Err(Error::refused(format!(
                "close `{}` first, which lies within it",
                inner.name
            )));
        }
        self.scopes.lock().remove(&handle).ok_or(Error::no_such_scope(handle))?;
        // A task, so that the findings are not lost if the client dies in the meantime.
        let tasks = self.sandbox.tasks.clone();
        let closed = tasks.spawn(async move {
            let mut record = self.sandbox.close(&scope).await?;
            let closed = Closed::of(&mut record, &close);
            let fails_the_run = !matches!(closed.status, Status::Passed | Status::Known);
            self.sandbox.keep(&scope, InnerRecord { record, fails_the_run, was_reported: true });
            result(closed)
        });
        closed.await.map_err(Error::own_failure)?
    }

    /// Closes what the client left open. Nobody hears those verdicts, so they go to the root's.
    pub async fn end(&self) {
        let pop = || self.scopes.lock().pop_last();
        while let Some((_, scope)) = pop() {
            // A test that has used up the clock's time has ended the run, and must not count as passed.
            let ran_out = self.sandbox.engine.has_run_out_of_time();
            if let Some(why) = ran_out.filter(|_| scope.kind == Kind::Test) {
                let recorded = scope.engine.run_out(&scope.name, why).await;
                engine::note(scope.engine.journal(), recorded);
            }
            match self.sandbox.close(&scope).await {
                Ok(record) => {
                    let fails_the_run =
                        !matches!(record.verdict.status, Status::Passed | Status::Known);
                    let inner = InnerRecord { record, fails_the_run, was_reported: false };
                    self.sandbox.keep(&scope, inner);
                }
                Err(error) => {
                    engine::note(self.sandbox.root.engine.journal(), Err(error.message));
                }
            }
        }
    }
}
