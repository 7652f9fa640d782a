//! The server behind `backlot serve`: boots sandboxes for one client, and leads its requests to them.
//!
//! Each sandbox has a wire of its own, here or through a carrier. A scope's handle holds the number
//! of its sandbox above the handle that it has on that wire.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::audit::Status;
use crate::carrier::{self, Backend};
use crate::control::messages::{Boot, Close, Closed, Handle, Hello};
use crate::control::rpc::{Outcome, Peer, Wire, parameters, result};
use crate::control::{self, Error};
use crate::report;
use crate::run::{NO_TIMEOUT, Options, Record, Turn};
use crate::scenario::{Problems, Scenario, check_programs, table_from_json};

const HANDLE_BITS: u32 = 21;
const ROOT: u64 = 1;

pub struct Server {
    client: Peer,
    /// Each sandbox starts from these.
    options: Options,
    sandboxes: Mutex<HashMap<u64, Sandbox>>,
    last_sandbox: AtomicU64,
    /// Cancelled when the client has gone.
    stop: CancellationToken,
    tasks: TaskTracker,
    /// Takes the record of each sandbox.
    keep: Box<dyn Fn(Record) + Send + Sync>,
}

#[derive(Clone)]
struct Sandbox {
    peer: Peer,
    /// Ready when the sandbox is gone. Whoever reports the record takes it.
    ended: Shared<BoxFuture<'static, Arc<Mutex<Option<Record>>>>>,
}

impl Server {
    /// Returns when the client has gone or `stop` is cancelled, and every sandbox has ended.
    pub async fn serve(
        wire: Wire,
        options: Options,
        stop: CancellationToken,
        keep: impl Fn(Record) + Send + Sync + 'static,
    ) {
        let server = Self {
            client: Peer::new(wire.outgoing),
            options,
            sandboxes: Mutex::default(),
            last_sandbox: AtomicU64::new(0),
            stop,
            tasks: TaskTracker::new(),
            keep: Box::new(keep),
        };
        let handle = |method, params| server.handle(method, params);
        server.stop.run_until_cancelled(server.client.answer(wire.incoming, handle)).await;
        server.stop.cancel();
        let left: Vec<_> = server.sandboxes.lock().keys().copied().collect();
        for number in left {
            server.conclude(number, &Close::default()).await;
        }
        server.tasks.close();
        server.tasks.wait().await;
    }

    async fn handle(&self, method: String, params: Value) -> Outcome {
        match method.as_str() {
            "hello" => result(parameters::<Hello>(params)?.greet(None)?),
            "sandbox.boot" => result(self.boot(parameters(params)?).await?),
            _ => self.pass_on(&method, params).await,
        }
    }

    async fn pass_on(&self, method: &str, mut params: Value) -> Outcome {
        let key = if method == "scope.open" { "outer" } else { "scope" };
        let Some(handle) = params.get(key).and_then(Value::as_u64) else {
            return Err(match control::json_schema()["methods"].get(method) {
                Some(_) => Error::bad_parameter(vec![key.into()], "give the number of a scope"),
                None => Error::no_such_method(method),
            });
        };
        let (number, own) = (handle >> HANDLE_BITS, handle % (1 << HANDLE_BITS));
        let sandbox = self.sandboxes.lock().get(&number).cloned();
        let sandbox = sandbox.ok_or(Error::no_such_scope(handle))?;
        params[key] = own.into();
        if method == "scope.close" && own == ROOT {
            let close: Close = parameters(params.clone())?;
            sandbox.peer.call(method, params).await;
            return result(
                self.conclude(number, &close).await.ok_or(Error::no_such_scope(handle))?,
            );
        }
        let Some(outcome) = sandbox.peer.call(method, params).await else {
            let record = sandbox.ended.await;
            let why = record.lock().as_ref().map(|it| report::in_plain_words(&it.verdict));
            return Err(Error::refused(
                format!("the sandbox has ended\n{}", why.unwrap_or_default()).trim_end(),
            ));
        };
        let mut result = outcome?;
        if method == "scope.open" {
            result["scope"] =
                result["scope"].as_u64().map(|own| number << HANDLE_BITS | own).into();
        }
        Ok(result)
    }

    async fn boot(&self, params: Boot) -> Result<Handle, Error> {
        let number = self.last_sandbox.fetch_add(1, Ordering::Relaxed) + 1;
        let backend = carrier::Options::named(params.backend.as_deref());
        let backend = backend.map_err(|it| Error::bad_parameter(vec!["backend".into()], it))?;
        let (turn, folder) = self.load(params, number)?;

        let (ours, theirs) = Wire::pair();
        let (peer, client) = (Peer::new(ours.outgoing), self.client.clone());
        let (reader, stop) = (peer.clone(), self.stop.clone());
        let fallback = turn.clone();
        let running = self.tasks.spawn(async move {
            let call_back = |method: String, params| {
                let client = client.clone();
                async move {
                    let outcome = client.call(&method, params).await;
                    outcome.unwrap_or_else(|| Err(Error::refused("the client has gone")))
                }
            };
            let mut running = std::pin::pin!(run(&backend, turn, theirs, folder, stop));
            tokio::select! {
                // First, so that it has begun when it is dropped, and fails the calls that wait.
                biased;
                () = reader.answer(ours.incoming, call_back) => running.await,
                record = &mut running => record,
            }
        });
        let ended = running.map(move |record| {
            let bug = |error| {
                fallback
                    .without_running(Status::Error, format!("this is a bug in backlot: {error}"))
            };
            Arc::new(Mutex::new(Some(record.unwrap_or_else(bug))))
        });
        let sandbox = Sandbox { peer: peer.clone(), ended: ended.boxed().shared() };
        self.sandboxes.lock().insert(number, sandbox);

        if peer.call("hello", json!({ "protocol": control::VERSION })).await.is_some() {
            return Ok(Handle { scope: number << HANDLE_BITS | ROOT });
        }
        let closed = self.conclude(number, &Close::default()).await;
        let closed = closed.ok_or_else(|| Error::refused("the sandbox has been closed"))?;
        let code = match closed.status {
            Status::NotRun => Error::NOT_RUN,
            Status::Error => Error::OWN_FAILURE,
            _ => Error::REFUSED,
        };
        Err(Error {
            data: json!({ "findings": closed.findings }),
            ..Error::new(code, closed.report.trim_end())
        })
    }

    fn load(&self, params: Boot, number: u64) -> Result<(Turn, PathBuf), Error> {
        let folder = std::path::absolute(params.folder.unwrap_or_else(|| ".".into()));
        let folder = folder.map_err(|error| Error::bad_parameter(vec!["folder".into()], error))?;
        let name = params.name.unwrap_or_else(|| format!("sandbox {number}"));
        let table = table_from_json(params.scenario);
        let invalid = |problems: Problems| Error::bad_parameter(vec!["scenario".into()], problems);
        let scenario = Scenario::from_text(&name, &table.to_string(), &folder).map_err(invalid)?;
        check_programs(std::slice::from_ref(&scenario)).map_err(invalid)?;
        let options = Options {
            seed: params.seed.unwrap_or_else(|| fastrand::u32(..).into()),
            // A preset's timeout is a default for scenario files, which the client did not write.
            timeout: (!table.contains_key("timeout")).then_some(NO_TIMEOUT),
            ..self.options.clone()
        };
        Ok((Turn { scenario: Arc::new(scenario), options }, folder))
    }

    /// Waits for a sandbox's end, and stores its record.
    async fn conclude(&self, number: u64, close: &Close) -> Option<Closed> {
        let ended = self.sandboxes.lock().get(&number)?.ended.clone();
        let mut record = ended.await.lock().take()?;
        self.sandboxes.lock().remove(&number);
        let closed = Closed::of(&mut record, close);
        (self.keep)(record);
        Some(closed)
    }
}

async fn run(
    backend: &carrier::Options,
    turn: Turn,
    wire: Wire,
    folder: PathBuf,
    stop: CancellationToken,
) -> Record {
    match Backend::connect(backend, 1).await {
        Ok(backend) => {
            let record = backend.run_driven(turn, wire, folder, stop).await;
            backend.shut_down().await;
            record
        }
        Err(reason) => turn.without_running(Status::NotRun, reason),
    }
}
