//! Adds fakes, replies, faults, credentials and rules to a scope.

use std::sync::Arc;
use std::time::Duration;

use backlot_fakes::{Computed, CredentialChoice, FakeSpec, Kind, Reply, RequestView};
use indexmap::{IndexMap, IndexSet};
use serde_json::{Value, json};

use super::Error;
use super::messages::{Add, Added, Compute, Part, Replies, Reset, Table};
use super::session::{Place, Scope, Session};
use super::steps::describe_request;
use crate::credential::Credential;
use crate::engine::{self, Command};
use crate::model::{Fault, Step};
use crate::scenario::{Addition, Bindings, Plan, Surroundings};

/// In real time. A debugger may stop in the client's function.
const COMPUTING_PATIENCE: Duration = Duration::from_secs(600);

/// What a scope has declared itself, against which later additions are validated.
#[derive(Default)]
pub(super) struct Tables {
    fakes: IndexMap<String, FakeSpec>,
    faults: Vec<Fault>,
    /// `None` for one of the boot, which every process has had from its start.
    credentials: IndexMap<String, Option<Credential>>,
    pub steps: Vec<Step>,
    pub vars: IndexMap<String, String>,
}

impl Tables {
    pub fn of_boot(plan: &Plan) -> Self {
        Self {
            fakes: plan.fakes.clone(),
            faults: plan.faults.clone(),
            credentials: credential_names(plan).into_iter().map(|name| (name, None)).collect(),
            steps: plan.steps.clone(),
            vars: IndexMap::new(),
        }
    }
}

fn credential_names(plan: &Plan) -> IndexSet<String> {
    let asked_for = plan.fakes.iter().filter_map(|(name, fake)| fake.credential_of(name));
    asked_for.map(str::to_owned).chain(plan.credentials.keys().cloned()).collect()
}

impl Scope {
    pub fn fake(&self, name: &str) -> Option<FakeSpec> {
        self.and_outer_scopes().find_map(|scope| scope.tables.lock().fakes.get(name).cloned())
    }

    fn credential(&self, name: &str) -> Option<Option<Credential>> {
        self.and_outer_scopes().find_map(|it| it.tables.lock().credentials.get(name).cloned())
    }
}

impl Session {
    pub fn addition(&self, tables: Table) -> Result<Addition, Error> {
        Ok(match &self.sandbox.place {
            Place::Outside { folder } => Addition::new(tables, folder.as_deref())?,
            Place::Inside { folder } => Addition::new(tables, None)?.with_workspace(folder),
        })
    }

    /// What an addition to the scope may refer to.
    pub fn surroundings(&self, scope: &Scope) -> (Surroundings, Bindings) {
        let mut bindings = self.sandbox.bindings.clone();
        let mut around = Surroundings {
            steps: scope.tables.lock().steps.clone(),
            is_traced: self.sandbox.is_traced,
            ..Surroundings::default()
        };
        let scopes: Vec<_> = scope.and_outer_scopes().collect();
        for scope in scopes.into_iter().rev() {
            let tables = scope.tables.lock();
            around.fakes.extend(tables.fakes.clone());
            around.faults.extend(tables.faults.iter().cloned());
            around.credentials.extend(tables.credentials.keys().cloned());
            for (name, credential) in &tables.credentials {
                credential.iter().for_each(|it| bindings.set_credential(name, &it.minted.value));
            }
            tables.vars.iter().for_each(|(name, value)| bindings.set_var(name, value));
        }
        (around, bindings)
    }

    pub async fn add(&self, params: Add) -> Result<Added, Error> {
        let Add { scope, fake, fault, credential, env, allow, known } = params;
        let tables = [("fake", fake), ("fault", fault), ("credential", credential), ("env", env)];
        let tables = tables.into_iter().map(|(key, table)| (key, table.map(Value::from)));
        let lists = [("allow", allow.map(Value::from)), ("known", known.map(Value::from))];
        let given = tables.chain(lists).filter_map(|(key, value)| Some((key.to_owned(), value?)));
        self.add_tables(&*self.own_scope(scope)?, given.collect()).await
    }

    async fn add_tables(&self, scope: &Scope, tables: Table) -> Result<Added, Error> {
        let addition = self.addition(tables)?;
        let (around, bindings) = self.surroundings(scope);
        let draft = addition.draft(around, &bindings)?;
        let mut added = self.add_credentials(scope, &draft).await?;
        let plan = addition.bind(&self.surroundings(scope).1)?;
        for (name, spec) in plan.fakes {
            let mut renamed = spec.clone();
            let own = spec.credential_of(&name).and_then(|it| scope.credential(it)?);
            if let Some(own) = own {
                renamed.credential = Some(CredentialChoice::Named(own.name));
            }
            scope.engine.apply(Command::AddFake { name: name.clone(), spec: renamed }).await?;
            scope.tables.lock().fakes.insert(name, spec);
        }
        for fault in plan.faults {
            scope.engine.apply(Command::AddFault(fault.clone())).await?;
            scope.tables.lock().faults.push(fault);
        }
        scope.engine.apply(Command::AddRules { allow: plan.allow, known: plan.known }).await?;
        added.variables.extend(plan.env.clone());
        scope.engine.apply(Command::AddVariables(plan.env.into_iter().collect())).await?;
        Ok(added)
    }

    /// A fake's own credential lasts as long as the sandbox, since a client that one test made is
    /// often kept for the next. A declared one belongs to the scope.
    async fn add_credentials(&self, scope: &Scope, draft: &Plan) -> Result<Added, Error> {
        let (_minting, mut added) = (self.sandbox.minting.lock().await, Added::default());
        for name in credential_names(draft) {
            let declared = draft.credentials.get(&name);
            let credential = match (scope.credential(&name), declared) {
                (Some(_), Some(_)) => {
                    return Err(Error::refused(format!("there is a credential `{name}` already")));
                }
                (Some(existing), None) => existing,
                (None, _) => {
                    let spec = declared.cloned().unwrap_or_default();
                    let minted = Credential::mint(&name, spec, &draft.fakes);
                    let mut credential = minted.map_err(Error::own_failure)?;
                    let owner = if declared.is_some() { scope } else { &self.sandbox.root };
                    // A test beside this one has declared the same name.
                    if self.sandbox.engine.has_credential(&name) {
                        credential.name = format!("{name}-{}", scope.engine.id().number());
                    }
                    owner.engine.apply(Command::AddCredential(credential.clone())).await?;
                    self.sandbox.engine.place_files(&credential).await?;
                    owner.tables.lock().credentials.insert(name, Some(credential.clone()));
                    Some(credential)
                }
            };
            added.variables.extend(credential.iter().flat_map(Credential::variables));
        }
        Ok(added)
    }

    pub async fn reply(&self, params: Replies) -> Result<Added, Error> {
        let Replies { scope, fake: name, mut replies } = params;
        let scope = self.own_scope(scope)?;
        let table = |fake: Value| Table::from_iter([("fake".to_owned(), json!({ &name: fake }))]);
        let mut added = Added::default();
        if scope.fake(&name).is_none() && Kind::named(&name).is_some_and(Kind::is_vendor) {
            added = self.add_tables(&scope, table(json!({}))).await?;
        }
        let spec = scope.fake(&name).ok_or_else(|| no_such_fake(&name))?;
        let callbacks = replies.iter_mut().enumerate().map(take_callback);
        let callbacks = callbacks.collect::<Result<Vec<_>, _>>()?;
        let kind = spec.kind_of(&name).map(Kind::name);
        let addition = self.addition(table(json!({ "kind": kind, "replies": replies })))?;
        let (around, bindings) = self.surroundings(&scope);
        let mut replies = addition.replies(&name, around, &bindings)?;
        let spec = Arc::new(FakeSpec { replies: Vec::new(), ..spec });
        for (reply, callback) in replies.iter_mut().zip(callbacks) {
            reply.computed = callback.map(|it| computed(self, it, &name, &spec));
        }
        scope.engine.apply(Command::AddReplies { fake: name, replies }).await?;
        Ok(added)
    }

    pub async fn reset(&self, Reset { scope, part }: Reset) -> Result<(), Error> {
        let scope = self.own_scope(scope)?;
        let part = match part {
            Part::Fakes => {
                scope.tables.lock().fakes.clear();
                engine::Part::Fakes
            }
            Part::Faults => {
                scope.tables.lock().faults.clear();
                engine::Part::Faults
            }
            Part::Credentials => {
                scope.tables.lock().credentials.clear();
                engine::Part::Credentials
            }
            Part::Replies => engine::Part::Replies,
            Part::Rules => engine::Part::Rules,
        };
        scope.engine.apply(Command::Reset(part)).await?;
        Ok(())
    }
}

pub(super) fn no_such_fake(name: &str) -> Error {
    Error::bad_parameter(
        vec!["fake".into()],
        format!("there is no fake `{name}`; declare it first"),
    )
}

/// Leaves a reply that can be validated in the place of one that the client computes.
fn take_callback((index, reply): (usize, &mut Value)) -> Result<Option<Value>, Error> {
    let Some((callback, reply)) =
        reply.as_object_mut().and_then(|it| Some((it.remove("callback")?, it)))
    else {
        return Ok(None);
    };
    if let Some(key) = reply.keys().find(|key| !["times", "when"].contains(&key.as_str())) {
        let path = vec!["replies".into(), index.to_string(), key.clone()];
        return Err(Error::bad_parameter(path, "only `times` and `when` go with `callback`"));
    }
    reply.insert("text".into(), "the result of a function".into());
    Ok(Some(callback))
}

fn computed(session: &Session, callback: Value, name: &str, spec: &Arc<FakeSpec>) -> Computed {
    let (client, name, spec) = (session.client.clone(), name.to_owned(), Arc::clone(spec));
    // The clock sees the threads of a client inside, whose function may sleep in sandbox time.
    let is_outside = matches!(session.sandbox.place, Place::Outside { .. });
    let engine = is_outside.then(|| Arc::downgrade(&session.sandbox.engine));
    Computed(Arc::new(move |view: &RequestView| {
        let _real_time = engine.as_ref().and_then(|it| Some(it.upgrade()?.keep_real_time()));
        let params = Compute { callback: callback.clone(), request: describe_request(view, None) };
        let call = client.call("reply.compute", json!(params));
        let call = async { tokio::time::timeout(COMPUTING_PATIENCE, call).await };
        // A fake takes its reply without awaiting. The runtime moves its other tasks away meanwhile.
        let outcome =
            tokio::task::block_in_place(|| tokio::runtime::Handle::current().block_on(call));
        let value = outcome.ok().flatten().ok_or("the client gave no answer")?;
        let reply: Reply = serde_json::from_value(value.map_err(|error| error.message)?)
            .map_err(|error| error.to_string())?;
        let with_reply = FakeSpec { replies: vec![reply.clone()], ..FakeSpec::clone(&spec) };
        with_reply.validate(&name).into_iter().next().map_or(Ok(reply), |it| Err(it.message))
    }))
}
