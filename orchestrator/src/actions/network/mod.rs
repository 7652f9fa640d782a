//! The actions on hosts and fakes, and the hooks through which they act.
//!
//! To add one, write its file and name it in the list below.

super::register! {
    nxdomain,
    servfail,
    dns_timeout,
    refuse,
    blackhole,
    offline,
    cert_expired,
    cert_wrong_host,
    cert_untrusted,
    error,
    hold,
    latency,
    throttle,
    slice,
    expire,
    restart,
    reset,
    truncate,
    stall,
    corrupt,
    crash,
}

use std::fmt::Debug;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use backlot_clock::Clock;
use backlot_fakes::{ErrorReply, Fake, Kind};
use backlot_netns::fault::{self, Cut};
use backlot_netns::trust::Flaw;
use backlot_netns::{Break, Frames, LookupFault};
use futures_util::future::BoxFuture;
use http::HeaderMap;
use tokio_util::sync::CancellationToken;

/// The hooks, in the order in which traffic meets them. Each lets it pass unless it is overridden.
pub trait NetworkAction: Debug + Send + Sync {
    /// Whether its matches are requests. If so, `fail_call` and the hooks below it are called.
    fn counts_requests(&self) -> bool;

    /// Why it can have no effect on this fake, if it cannot.
    fn misfit(&self, _target: &Target) -> Option<&'static str> {
        None
    }

    /// How much of a reply's body gets through first, if the scenario says so.
    fn cut(&self) -> Option<Cut> {
        None
    }

    /// A steady fault fires on every match.
    fn look_up(&self, _is_steady: bool) -> Option<LookupFault> {
        None
    }

    /// A steady fault with this hook is an outage. It also meets the requests on connections that
    /// were open before it began, and has `frames` called for those that carry raw TCP.
    fn dial(&self) -> Option<Dial> {
        None
    }

    fn certificate(&self) -> Option<Flaw> {
        None
    }

    /// What it makes a fake forget, once, before that sees the request.
    fn forget(&self) -> Option<fn(&dyn Fake)> {
        None
    }

    /// The error to answer with. The call then has no effect.
    fn fail_call(&self) -> Option<&ErrorReply> {
        None
    }

    /// The call has taken effect, and its reply waits for this.
    fn before_reply<'a>(&self, _reply: &'a dyn FaultedReply) -> BoxFuture<'a, ()> {
        Box::pin(async {})
    }

    /// Whether, on raw TCP, `before_reply` holds up the first answer to each thing that the client
    /// says. Such an action leaves the frames alone.
    fn delays_every_turn(&self) -> bool {
        false
    }

    /// A break resets the connection before the head is sent.
    fn head(&self, _headers: &mut HeaderMap, _reply: &dyn FaultedReply) -> ControlFlow<()> {
        ControlFlow::Continue(())
    }

    /// A fault whose cut is never reached, or only after its healing, has not fired.
    fn frames(&self, frames: Frames, _reply: Arc<dyn FaultedReply>) -> Frames {
        frames
    }
}

/// What becomes of an attempt to connect.
#[derive(Clone, Copy)]
pub enum Dial {
    Refused,
    Unreachable,
    /// Until the fault is healed.
    Unanswered,
}

/// The reply that a fault was drawn for, as its action sees it.
pub trait FaultedReply: Send + Sync {
    fn healed(&self) -> CancellationToken;

    fn clock(&self) -> Clock;

    /// Records that the fault has fired.
    fn record(&self);

    /// Records that it has fired, and that the reply cannot arrive whole.
    fn record_loss(&self);

    /// Waits for `duration`, or for good, unless the fault is healed first.
    fn wait(&self, duration: Option<Duration>) -> BoxFuture<'_, ()>;

    /// Records that it has fired, and waits with the reply marked as held up.
    fn block(&self, duration: Option<Duration>) -> BoxFuture<'_, ()>;
}

/// What decides whether an action fits a fake.
pub struct Target {
    pub kind: Kind,
    pub has_hosts: bool,
    pub listens: bool,
    pub is_raw_tcp: bool,
    pub is_executable: bool,
}

impl Target {
    fn lacks_names(&self) -> Option<&'static str> {
        (!self.has_hosts).then_some("it has no `hosts`")
    }

    fn lacks_connections(&self) -> Option<&'static str> {
        (!self.has_hosts && !self.listens).then_some("it has no `hosts` or `listen`")
    }

    fn lacks_tls(&self) -> Option<&'static str> {
        (!self.has_hosts || self.is_raw_tcp).then_some("it is not reached over TLS")
    }
}

/// An action with no cut acts before any of the body.
const START: Cut = Cut::Bytes(0);

fn break_off(frames: Frames, at: Option<Cut>, end: Break, reply: Arc<dyn FaultedReply>) -> Frames {
    fault::stop(frames, at.unwrap_or(START), end, reply.healed(), move || reply.record_loss())
}
