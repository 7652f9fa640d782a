//! The one path of a request: recorded, given to its fake, and answered through the faults.

use std::sync::Arc;

use backlot_fakes::{Answer, Call, Class, Flow, RequestView, Session};
use backlot_netns::{Break, Frames, Trailers};
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt};
use http::{HeaderMap, StatusCode};

use super::delivery::OpenRequest;
use super::reply_fault::ReplyFault;
use super::router::{Origin, Router};
use super::{frame, relay};
use crate::actions::{Dial, FaultedReply, NetworkAction};
use crate::faults::{Declared, Drawn, is_steady, selects};
use crate::journal::network::{Protocol, ResponseEnd};
use crate::model::{Effect, Fault, NetworkFault, Peer};

/// A reply that is ready to go.
pub(super) struct Outcome {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub frames: Frames,
    pub trailers: Option<Trailers>,
    pub flow: Flow,
    pub session: Option<Box<dyn Session>>,
}

/// Takes a request in. It counts and takes effect before this returns, so requests keep their
/// order. The future gives `None` if the connection is to be reset without a reply.
pub(super) fn begin(
    router: &Arc<Router>,
    origin: Origin,
    protocol: Protocol,
    opened: impl FnOnce(&OpenRequest),
    receive: impl Fn() -> Box<dyn Call>,
) -> BoxFuture<'static, Option<Outcome>> {
    let mut call = receive();
    let request = OpenRequest::new(router, origin, protocol, &*call);
    opened(&request);
    let forgetting = router
        .faults
        .draw_once(|fault| request.is_selected_by(fault, &*call).is_some_and(makes_forget));
    if !forgetting.is_empty() {
        forgetting.iter().for_each(|drawn| router.forget(drawn, Some(request.id)));
        call = receive();
    }
    let applied = router.faults.armed_now();
    answer(request, call)
        .map(|reply| {
            reply.map(|(request, mut outcome)| {
                if outcome.flow == Flow::Lasting {
                    let client_spoke = Arc::default();
                    outcome.frames =
                        relay::with_late_faults(&request, outcome.frames, applied, client_spoke);
                }
                outcome.frames = request.deliver(outcome.status, &outcome.headers, outcome.frames);
                outcome
            })
        })
        .boxed()
}

/// Draws the faults on a call, and lets it take effect unless one of them forbids that.
pub(super) fn answer(
    request: Arc<OpenRequest>,
    call: Box<dyn Call>,
) -> BoxFuture<'static, Option<(Arc<OpenRequest>, Outcome)>> {
    let faults = &request.router.faults;
    let outage =
        |fault: &Declared| request.origin.is_aim_of(fault).is_some_and(|it| is_outage(fault, it));
    // A connection that was open before the outage began is not spared.
    let mut outages = faults.draw_all(outage).into_iter();
    if let Some(fault) = outages.find_map(|drawn| ReplyFault::new(&request, drawn)) {
        return through_outage(fault, request, call).boxed();
    }
    let drawn = faults.draw_all(|fault| {
        request.is_selected_by(fault, &*call).is_some_and(|action| action.counts_requests())
    });
    let drawn: Vec<_> = drawn.into_iter().filter_map(|it| ReplyFault::new(&request, it)).collect();

    let (class, view) = (call.class(), call.view().clone());
    let error = drawn.iter().find_map(|fault| Some((fault, fault.action.fail_call()?)));
    let answer = match error {
        Some((fault, error)) => {
            fault.record();
            call.fail(error).ready()
        }
        None => call.answer(),
    };
    finish(request, answer, drawn, class, view).boxed()
}

async fn through_outage(
    fault: ReplyFault,
    request: Arc<OpenRequest>,
    call: Box<dyn Call>,
) -> Option<(Arc<OpenRequest>, Outcome)> {
    match fault.action.dial()? {
        Dial::Unanswered => {
            fault.block(None).await;
            answer(request, call).await
        }
        Dial::Refused | Dial::Unreachable => {
            fault.record();
            request.end(ResponseEnd::Reset);
            None
        }
    }
}

async fn finish(
    request: Arc<OpenRequest>,
    answer: BoxFuture<'static, Answer>,
    drawn: Vec<ReplyFault>,
    class: Class,
    view: RequestView,
) -> Option<(Arc<OpenRequest>, Outcome)> {
    let mut answer = answer.await;
    request.carries(answer.reply.take());
    if let Some(service) = &request.origin.service {
        let faults = &request.router.faults;
        faults.request_event(&service.name, class, &view);
    }
    drop(view);

    if answer.is_unreachable {
        request.end(ResponseEnd::Reset);
        return None;
    }
    let frames = answer.frames.map(|frame| match frame {
        Ok(frame) => Ok(frame::for_the_network(frame)),
        Err(_broken) => Err(Break::Reset),
    });
    let mut frames = frames.boxed();
    for fault in &drawn {
        fault.before_reply().await;
    }
    for fault in drawn {
        if fault.head(&mut answer.headers).is_break() {
            request.end(ResponseEnd::Reset);
            return None;
        }
        if answer.flow != Flow::Tunnel {
            frames = fault.frames(frames);
        }
    }
    let Answer { status, headers, trailers, flow, session, .. } = answer;
    Some((request, Outcome { status, headers, frames, trailers, flow, session }))
}

pub(super) fn is_outage(fault: &Fault, network: &NetworkFault) -> bool {
    is_steady(fault) && network.action.dial().is_some()
}

fn makes_forget(action: &dyn NetworkAction) -> bool {
    action.forget().is_some()
}

impl OpenRequest {
    /// The action of `fault`, if this call is one of its matches.
    fn is_selected_by<'a>(
        &self,
        fault: &'a Fault,
        call: &dyn Call,
    ) -> Option<&'a dyn NetworkAction> {
        let fault = self.origin.is_aim_of(fault)?;
        // An undeclared host has no model calls, so there every request counts.
        let class = match self.origin.service {
            Some(_) => call.class(),
            None => Class::Model,
        };
        selects(fault.when.as_ref(), class, call.view()).then_some(&*fault.action)
    }
}

impl Router {
    /// Carries out the `expire` and `restart` faults that wait for no request.
    pub fn make_fakes_forget(&self) {
        let due = self.faults.draw_once(|fault| {
            fault.scope() == self.journal.scope()
                && matches!(&fault.effect, Effect::Network(network)
                if makes_forget(&*network.action) && network.when.is_none() && is_steady(fault))
        });
        due.iter().for_each(|drawn| self.forget(drawn, None));
    }

    fn forget(&self, drawn: &Drawn, request: Option<u64>) {
        let Effect::Network(fault) = &drawn.fault.effect else {
            return;
        };
        let Some(forget) = fault.action.forget() else {
            return;
        };
        let services = self.services();
        let aims = services.iter().filter(|service| match &fault.peer {
            Peer::Fake(name) => service.name == *name,
            Peer::Host(glob) => service.has_host_in(glob),
        });
        for service in aims {
            for fake in self.fakes_of(service) {
                forget(&*fake);
            }
            let hit = format!("fake `{}`", service.name);
            self.faults.fired_on(&drawn.fault, hit, request);
        }
    }
}
