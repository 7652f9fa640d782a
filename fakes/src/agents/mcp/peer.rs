//! One client: a process's stdio, an HTTP session, or one stateless HTTP request.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::{Arc, OnceLock, Weak};

use futures_util::StreamExt;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::Notify;

use super::{CAPABILITIES_KEY, REVISION_KEY, STATELESS, Server};
use crate::agents::role::overlay;
use crate::agents::rules::INITIALIZED;
use crate::rpc::{Asks, Dialect, Outbox, Refusal, Request, Service};
use crate::{Answer, Class, ErrorReply, RequestView};

pub(super) const RESOURCE_UPDATED: &str = "notifications/resources/updated";
/// The member of `subscriptions/listen` that asks for each notification.
const SUBSCRIPTIONS: [(&str, &str); 4] = [
    ("toolsListChanged", "notifications/tools/list_changed"),
    ("promptsListChanged", "notifications/prompts/list_changed"),
    ("resourcesListChanged", "notifications/resources/list_changed"),
    ("resourceSubscriptions", RESOURCE_UPDATED),
];

pub(super) struct Peer {
    pub(super) server: Arc<Server>,
    /// The client's, from the handshake.
    pub(super) capabilities: Mutex<Option<Value>>,
    /// Set by `notifications/initialized`.
    confirmed: OnceLock<()>,
    /// What cancels each request under way, by its id.
    under_way: Mutex<BTreeMap<String, Weak<Notify>>>,
    pub(super) asks: Asks,
}

impl Service for Peer {
    const DIALECT: Dialect = Dialect::Standard;

    fn class(&self, view: &RequestView) -> Class {
        let continues = |call: &Value| call["params"]["requestState"].is_string();
        match view.method == "tools/call" && !view.json().is_some_and(continues) {
            true => Class::Model,
            false => Class::Other,
        }
    }

    fn asks(&self) -> &Asks {
        &self.asks
    }

    fn vet(&self, view: &RequestView) -> Result<(), Refusal> {
        self.server.role.check_members("mcp", view)
    }

    fn request(self: Arc<Self>, request: Request) -> Result<Answer, Refusal> {
        match self.is_stateless(&request) {
            true => self.serve_stateless(request),
            false => self.serve_in_session(request),
        }
    }

    fn notification(&self, method: &str, params: &Value) {
        if method == "notifications/initialized" && self.capabilities.lock().is_some() {
            self.confirmed.get_or_init(|| ());
        }
        let id = params["requestId"].to_string();
        if method == "notifications/cancelled"
            && let Some(cancel) = self.under_way.lock().get(&id).and_then(Weak::upgrade)
        {
            cancel.notify_one();
        }
    }

    fn word(error: &ErrorReply) -> Refusal {
        Refusal::scripted(error, Refusal::INTERNAL_ERROR, error.kind().usual_message())
    }

    fn report(&self, view: &RequestView, refusal: &Refusal) {
        self.server.role.report(view, refusal);
    }
}

impl Peer {
    pub(super) fn new(server: &Arc<Server>) -> Arc<Self> {
        Arc::new(Self {
            server: Arc::clone(server),
            capabilities: Mutex::default(),
            confirmed: OnceLock::new(),
            under_way: Mutex::default(),
            asks: server.role.new_asks(),
        })
    }

    pub(super) fn is_stateless(&self, request: &Request) -> bool {
        let message = request.view.json();
        message.is_some_and(|message| self.server.is_stateless(message))
    }

    /// Notified when the client cancels the request.
    pub(super) fn cancellation(&self, request: &Request) -> Arc<Notify> {
        let cancel = Arc::new(Notify::new());
        let mut under_way = self.under_way.lock();
        under_way.retain(|_, other| other.strong_count() > 0);
        under_way.insert(request.id.to_string(), Arc::downgrade(&cancel));
        cancel
    }

    fn serve_in_session(self: Arc<Self>, request: Request) -> Result<Answer, Refusal> {
        let result = match request.method.as_str() {
            "initialize" => self.initialize(request.params())?,
            "ping" => json!({}),
            // A client's probe for the newer generation.
            "server/discover" => return Err(no_such_method()),
            _ => return self.serve_after_handshake(request),
        };
        Ok(request.answer(result))
    }

    fn serve_after_handshake(self: Arc<Self>, request: Request) -> Result<Answer, Refusal> {
        let role = &self.server.role;
        let early = |message: &str| Refusal::new(Refusal::INVALID_PARAMS, message);
        role.check("mcp.handshake", || {
            let message = "Received request before initialization was complete";
            self.capabilities.lock().is_none().then(|| early(message))
        })?;
        role.check(INITIALIZED, || {
            let message = "Received request before `notifications/initialized`";
            self.confirmed.get().is_none().then(|| early(message))
        })?;
        let result = match request.method.as_str() {
            "tools/call" => return self.call(request),
            "tools/list" => json!({ "tools": self.server.tools() }),
            "logging/setLevel" => json!({}),
            _ => self.look_up(&request, false)?,
        };
        Ok(request.answer(result))
    }

    fn look_up(&self, request: &Request, is_stateless: bool) -> Result<Value, Refusal> {
        self.server.role.spec().mcp.look_up(request, is_stateless).ok_or_else(no_such_method)?
    }

    fn initialize(&self, params: &Value) -> Result<Value, Refusal> {
        let (requested, client) = (&params["protocolVersion"], &params["clientInfo"]);
        let texts = [requested, &client["name"], &client["version"]];
        if !texts.into_iter().all(Value::is_string) || !params["capabilities"].is_object() {
            return Err(invalid_params(
                "`initialize` needs `protocolVersion`, `capabilities`, and `clientInfo` with \
                 `name` and `version`",
            ));
        }
        let mut spoken = self.server.revisions();
        spoken.retain(|revision| *revision != STATELESS);
        let agreed = spoken.iter().find(|it| requested == **it).or(spoken.first());
        let agreed = agreed.ok_or_else(|| self.server.unsupported(requested))?;
        *self.capabilities.lock() = Some(params["capabilities"].clone());
        let capabilities = self.server.role.spec().mcp.capabilities();
        Ok(json!({
            "protocolVersion": agreed,
            "capabilities": overlay(capabilities, &json!({ "logging": {} })),
            "serverInfo": self.server.info(),
        }))
    }

    fn serve_stateless(self: Arc<Self>, request: Request) -> Result<Answer, Refusal> {
        let meta = &request.params()["_meta"];
        if !meta[REVISION_KEY].is_string() || !meta[CAPABILITIES_KEY].is_object() {
            let message = format!("params._meta needs `{REVISION_KEY}` and `{CAPABILITIES_KEY}`");
            return Err(Refusal::new(Refusal::INVALID_PARAMS, message).breaks("mcp.envelope"));
        }
        if meta[REVISION_KEY] != STATELESS {
            return Err(self.server.unsupported(&meta[REVISION_KEY]));
        }
        let listing = match request.method.as_str() {
            "tools/call" => return self.call(request),
            "subscriptions/listen" => return Ok(self.listen(&request)),
            "tools/list" => json!({ "tools": self.server.tools() }),
            "server/discover" => json!({
                "supportedVersions": self.server.revisions(),
                "capabilities": self.server.role.spec().mcp.capabilities(),
                "_meta": { "io.modelcontextprotocol/serverInfo": self.server.info() },
            }),
            _ => self.look_up(&request, true)?,
        };
        let caching = match request.method.as_str() {
            "prompts/get" => json!({ "resultType": "complete" }),
            _ => json!({ "resultType": "complete", "ttlMs": 0, "cacheScope": "private" }),
        };
        Ok(request.answer(overlay(listing, &caching)))
    }

    /// The stateless generation's event stream: a request that is never answered.
    fn listen(&self, request: &Request) -> Answer {
        let asked = &request.params()["notifications"];
        let members = SUBSCRIPTIONS.map(|(member, _)| (member, asked[member].clone()));
        let is_on = |(_, value): &(&str, Value)| *value == true || value.is_array();
        let honoured: Value = members.into_iter().filter(is_on).collect();
        let tag = json!({ "_meta": { "io.modelcontextprotocol/subscriptionId": request.id } });
        let tagged = move |method: &str, params| {
            Dialect::Standard.notification(method, overlay(params, &tag))
        };
        let (changes, cancel) = (self.server.follow_changes(), self.cancellation(request));
        Outbox::answer(|out| async move {
            let acknowledged = "notifications/subscriptions/acknowledged";
            out.send(tagged(acknowledged, json!({ "notifications": honoured }))).await;
            let mut changes = pin!(changes.take_until(cancel.notified()));
            while let Some((method, params)) = changes.next().await {
                let is_wanted = |(member, known): &(&str, &str)| {
                    let uris = honoured[member].as_array();
                    let has_uri = uris.is_some_and(|uris| uris.contains(&params["uri"]));
                    *known == method && (honoured[member] == true || has_uri)
                };
                if SUBSCRIPTIONS.iter().any(is_wanted) {
                    out.send_content(tagged(&method, params)).await;
                }
            }
        })
    }
}

fn no_such_method() -> Refusal {
    Refusal::new(Refusal::METHOD_NOT_FOUND, "Method not found")
}

pub(super) fn invalid_params(message: impl Into<String>) -> Refusal {
    Refusal::new(Refusal::INVALID_PARAMS, message).breaks("mcp.params")
}
