//! The one path of a request: recorded, given to its fake, and answered through the faults.

use std::sync::Arc;

use backlot_fakes::{Answer, Call, Class, RequestView, Session};
use backlot_netns::{Break, Frame, Frames, Reservation};
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt, stream};
use http::header::CONTENT_LENGTH;
use http::{HeaderMap, StatusCode};

use super::delivery::Ticket;
use super::router::{Origin, Router};
use super::strike::{self, Strike};
use crate::faults::{Declared, Drawn, is_steady, selects};
use crate::journal::network::{Protocol, ResponseEnd};
use crate::model::{Effect, Fault, NetworkAction as Action, NetworkFault, Peer};

/// A reply that is ready to go.
pub(super) struct Outcome {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub frames: Frames,
    pub session: Option<Box<dyn Session>>,
}

/// Takes a request in. It counts and takes effect before this returns, so requests keep their
/// order. The future gives `None` if the connection is to be reset without a reply.
pub(super) fn begin(
    router: &Arc<Router>,
    origin: Origin,
    protocol: Protocol,
    reservation: Option<Reservation>,
    receive: impl Fn() -> Box<dyn Call>,
) -> BoxFuture<'static, Option<Outcome>> {
    let mut call = receive();
    let ticket = Ticket::issue(router, origin, protocol, &*call);
    ticket.holds(reservation);
    let forgetting = router
        .faults
        .draw_once(|fault| ticket.is_selected_by(fault, &*call).is_some_and(makes_forget));
    if !forgetting.is_empty() {
        forgetting.iter().for_each(|drawn| router.forget(drawn, Some(ticket.id)));
        call = receive();
    }
    answer(ticket, call)
        .map(|reply| {
            reply.map(|(ticket, mut outcome)| {
                outcome.frames = ticket.deliver(outcome.status, &outcome.headers, outcome.frames);
                outcome
            })
        })
        .boxed()
}

/// Draws the faults on a call, and lets it take effect unless one of them forbids that.
pub(super) fn answer(
    ticket: Arc<Ticket>,
    call: Box<dyn Call>,
) -> BoxFuture<'static, Option<(Arc<Ticket>, Outcome)>> {
    let faults = &ticket.router.faults;
    let outage =
        |fault: &Declared| ticket.origin.is_aim_of(fault).is_some_and(|it| is_outage(fault, it));
    // A connection that was open before the outage began is not spared.
    if let Some(drawn) = faults.draw_all(outage).into_iter().next() {
        return through_outage(Strike::new(&ticket, drawn), ticket, call).boxed();
    }
    let drawn = faults
        .draw_all(|fault| ticket.is_selected_by(fault, &*call).is_some_and(strike::acts_on_reply));
    let strikes: Vec<_> = drawn.into_iter().map(|drawn| Strike::new(&ticket, drawn)).collect();

    let (class, view) = (call.class(), call.view().clone());
    let error = strikes.iter().find_map(|strike| match strike.action() {
        Some(Action::Error(error)) => Some((strike, error)),
        _ => None,
    });
    let answer = match error {
        Some((strike, error)) => {
            strike.record();
            call.fail(error).ready()
        }
        None => call.answer(),
    };
    finish(ticket, answer, strikes, class, view).boxed()
}

async fn through_outage(
    strike: Strike,
    ticket: Arc<Ticket>,
    call: Box<dyn Call>,
) -> Option<(Arc<Ticket>, Outcome)> {
    if matches!(strike.action(), Some(Action::Blackhole)) {
        strike.block(None).await;
        return answer(ticket, call).await;
    }
    strike.record();
    ticket.end(ResponseEnd::Reset);
    None
}

async fn finish(
    ticket: Arc<Ticket>,
    answer: BoxFuture<'static, Answer>,
    strikes: Vec<Strike>,
    class: Class,
    view: RequestView,
) -> Option<(Arc<Ticket>, Outcome)> {
    let mut answer = answer.await;
    ticket.carries(answer.reply.take());
    if let Some(service) = &ticket.origin.service {
        let faults = &ticket.router.faults;
        faults.request_event(&service.name, class, &view);
    }
    drop(view);

    if is_unreachable(&mut answer) {
        ticket.end(ResponseEnd::Reset);
        return None;
    }
    let frames = answer.frames.map(|frame| match frame {
        Ok(frame) => Ok(Frame::new(frame.bytes, frame.is_event)),
        Err(_broken) => Err(Break::Reset),
    });
    let mut frames = frames.boxed();
    for strike in &strikes {
        strike.delay().await;
    }
    for strike in strikes {
        match strike.action() {
            Some(Action::Reset { at: None }) if !strike.is_healed() => {
                strike.destroy();
                ticket.end(ResponseEnd::Reset);
                return None;
            }
            // With a length, a short body would be an error and not a clean end.
            Some(Action::Truncate { .. }) => drop(answer.headers.remove(CONTENT_LENGTH)),
            _ => {}
        }
        frames = strike.damage(frames);
    }
    let outcome =
        Outcome { status: answer.status, headers: answer.headers, frames, session: answer.session };
    Some((ticket, outcome))
}

/// A relay says that its server is down with a 502 that breaks at once. No head is sent for that.
fn is_unreachable(answer: &mut Answer) -> bool {
    if answer.status != StatusCode::BAD_GATEWAY {
        return false;
    }
    let mut frames = std::mem::replace(&mut answer.frames, stream::empty().boxed()).fuse();
    let first = frames.next().now_or_never().flatten();
    let is_broken = matches!(first, Some(Err(_)));
    answer.frames = stream::iter(first).chain(frames).boxed();
    is_broken
}

pub(super) fn is_outage(fault: &Fault, network: &NetworkFault) -> bool {
    is_steady(fault)
        && matches!(network.action, Action::Refuse | Action::Blackhole | Action::Offline)
}

fn makes_forget(action: &Action) -> bool {
    matches!(action, Action::Expire | Action::Restart)
}

impl Ticket {
    /// The action of `fault`, if this call is one of its matches.
    fn is_selected_by<'a>(&self, fault: &'a Fault, call: &dyn Call) -> Option<&'a Action> {
        let fault = self.origin.is_aim_of(fault)?;
        // An undeclared host has no model calls, so there every request counts.
        let class = match self.origin.service {
            Some(_) => call.class(),
            None => Class::Model,
        };
        selects(fault.when.as_ref(), class, call.view()).then_some(&fault.action)
    }
}

impl Router {
    /// Carries out the `expire` and `restart` faults that wait for no request.
    pub fn make_fakes_forget(&self) {
        let due = self.faults.draw_once(|fault| {
            fault.scope() == self.journal.scope()
                && matches!(&fault.effect, Effect::Network(network)
                if makes_forget(&network.action) && network.when.is_none() && is_steady(fault))
        });
        due.iter().for_each(|drawn| self.forget(drawn, None));
    }

    fn forget(&self, drawn: &Drawn, request: Option<u64>) {
        let Effect::Network(fault) = &drawn.fault.effect else {
            return;
        };
        let services = self.services();
        let aims = services.iter().filter(|service| match &fault.peer {
            Peer::Fake(name) => service.name == *name,
            Peer::Host(glob) => service.has_host_in(glob),
        });
        for service in aims {
            for fake in self.fakes_of(service) {
                match fault.action {
                    Action::Expire => fake.expire(),
                    _ => fake.restart(),
                }
            }
            let hit = format!("fake `{}`", service.name);
            self.faults.fired_on(&drawn.fault, hit, request);
        }
    }
}
