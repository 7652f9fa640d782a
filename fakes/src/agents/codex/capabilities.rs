//! What a client's handshake allows it, and the checks that come before any method.

use serde::Deserialize;
use serde_json::Value;

use super::params::SandboxPolicy;
use super::{AppServer, invalid};
use crate::agents::members;
use crate::agents::rules::INITIALIZED;
use crate::rpc::{Refusal, Request};

impl AppServer {
    pub(super) fn admit(&self, request: &Request) -> Result<(), Refusal> {
        let role = &self.codex.role;
        if request.method == "initialize" {
            return Ok(());
        }
        role.check("codex.handshake", || {
            self.client.get().is_none().then(|| invalid("Not initialized"))
        })?;
        role.check(INITIALIZED, || {
            let message = "Not initialized: send the `initialized` notification first";
            self.confirmed.get().is_none().then(|| invalid(message))
        })?;
        role.check("codex.sandbox-policy", || {
            let policy = &request.params()["sandboxPolicy"];
            let is_read = request.method == "turn/start" && !policy.is_null();
            let why = SandboxPolicy::deserialize(policy).err().filter(|_| is_read)?;
            Some(invalid(format!("Invalid request: {why}")))
        })?;
        role.check("codex.experimental", || {
            let is_allowed = self.capabilities.get().is_some_and(|it| it.experimental_api);
            let feature = experimental_feature(request).filter(|_| !is_allowed)?;
            Some(invalid(format!("{feature} requires experimentalApi capability")))
        })
    }

    /// Whether the client has left this notification switched on.
    pub(super) fn wants(&self, method: &str) -> bool {
        let lists = self.capabilities.get().and_then(|it| it.opt_out_notification_methods.as_ref());
        !lists.is_some_and(|unwanted| unwanted.iter().any(|it| it == method))
    }
}

fn experimental_feature(request: &Request) -> Option<String> {
    let (method, params) = (&request.method, request.params());
    let is_used = |name: &&str| !matches!(params[*name], Value::Null | Value::Bool(false));
    let member = members::experimental(method).find(is_used);
    let is_granular = params["approvalPolicy"].get("granular").is_some();
    let granular = is_granular.then(|| "askForApproval.granular".into());
    granular.or(member.map(|name| format!("{method}.{name}")))
}
