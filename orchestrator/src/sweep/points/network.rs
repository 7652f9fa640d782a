//! Each look-up, connection, request and stream event.

use std::collections::{HashMap, HashSet};

use toml::{Table, Value};

use super::{Point, Worth, number, table, text};
use crate::journal::fake::{Class, Observation};
use crate::journal::network::{Protocol, Request, Response};
use crate::journal::{Entry, Event, NetworkEvent};
use crate::model::Glob;
use crate::scenario::Plan;
use crate::sweep::fault::Kind::{self, *};

struct Finder<'a> {
    plan: &'a Plan,
    responses: HashMap<u64, &'a Response>,
    /// By series.
    counts: HashMap<String, u64>,
    /// The fakes that have issued a token so far.
    issuers: HashSet<&'a str>,
    /// By credential, the aim at the latest request to a fake that issues or accepts it.
    latest_use: HashMap<&'a str, Table>,
    points: Vec<Point>,
}

pub fn find(plan: &Plan, journal: &[Entry]) -> Vec<Point> {
    let events = journal.iter().filter_map(|entry| match &entry.event {
        Event::Network(event) => Some((entry, event)),
        _ => None,
    });
    let responses = events.clone().filter_map(|(_, event)| match event {
        NetworkEvent::Response(response) => Some((response.id, response)),
        _ => None,
    });
    let mut finder = Finder {
        plan,
        responses: responses.collect(),
        counts: HashMap::new(),
        issuers: HashSet::new(),
        latest_use: HashMap::new(),
        points: Vec::new(),
    };
    for (entry, event) in events {
        match event {
            NetworkEvent::Lookup { name, fake } => {
                finder.host(entry, "look up", name, fake.is_some(), &[Nxdomain, Servfail]);
            }
            NetworkEvent::Connection { host, fake, .. } => {
                finder.host(entry, "connect to", host, fake.is_some(), &[Refuse]);
            }
            NetworkEvent::Request(request) => finder.request(entry, request),
            NetworkEvent::Observed { fake, observation: Observation::TokenIssued { .. } } => {
                finder.issuers.insert(fake);
            }
            _ => {}
        }
    }
    finder.points
}

impl<'a> Finder<'a> {
    fn count(&mut self, series: &str) -> u64 {
        *self.counts.entry(series.to_owned()).and_modify(|nth| *nth += 1).or_insert(1)
    }

    fn host(&mut self, entry: &Entry, what: &str, host: &str, is_faked: bool, fitting: &[Kind]) {
        let series = format!("{what} {host}");
        let (nth, host) = (self.count(&series), ("host", text(&Glob::escape(host))));
        let aim = table([host.clone(), ("nth", number(nth))]);
        let worth = if is_faked { Worth::Connection } else { Worth::Minor };
        let mut point = Point::new(entry, series, nth, aim, fitting, worth);
        if fitting.contains(&Refuse) && nth == 1 {
            point.add_kind(Outage, table([("action", "refuse".into()), host]));
        }
        self.points.push(point);
    }

    fn request(&mut self, entry: &Entry, request: &'a Request) {
        let Some(mut point) = self.whole_request(entry, request) else {
            return;
        };
        self.add_expiry(&mut point, request);
        let Some(&response) = self.responses.get(&request.id) else {
            return;
        };
        let is_message = matches!(request.protocol, Protocol::Stdio | Protocol::WebSocket);
        if is_message && response.bytes == 0 {
            // A notification has no reply to damage.
            return;
        }
        // The clean run does without it.
        if request.class != Class::Model && response.status.is_some_and(|status| status >= 400) {
            point.worth = Worth::Minor;
        }
        let cuts = cuts(&point, request, response);
        self.points.extend([point].into_iter().chain(cuts));
    }

    /// Model calls go by their number. The others, such as token exchanges, by method and path.
    fn whole_request(&mut self, entry: &Entry, request: &Request) -> Option<Point> {
        let fake = request.fake.as_deref()?;
        // A fake that a test declares does not exist yet when the fault is added.
        let is_declared = self.plan.fakes.contains_key(fake);
        let (name, mut target) = match request.host.as_str() {
            _ if is_declared => (fake, table([("fake", text(fake))])),
            "" => return None,
            host => (host, table([("host", text(&Glob::escape(host)))])),
        };
        let path = request.path.split('?').next().unwrap_or_default();
        let route = format!("{name} {} {path}", request.method).trim_end().to_owned();
        let nth_of_route = self.count(&route);
        let (series, nth, worth) = if request.class == Class::Model {
            let series = format!("{name} request");
            (series.clone(), self.count(&series), Worth::ModelCall)
        } else if request.method.is_empty() {
            return None;
        } else {
            let mut when = table([("method", text(&request.method))]);
            when.extend((!path.is_empty()).then(|| ("path".into(), text(&Glob::escape(path)))));
            target.insert("when".into(), when.into());
            let is_minor = matches!(request.class, Class::Side | Class::Prewarm);
            (route.clone(), nth_of_route, if is_minor { Worth::Minor } else { Worth::Request })
        };
        let is_tcp = request.protocol == Protocol::Tcp;
        let fitting = &[LostReply, NoReply, Error, RateLimit][..if is_tcp { 2 } else { 4 }];
        let mut point =
            Point::new(entry, series, nth, with(&target, "nth", number(nth)), fitting, worth);
        point.group = without_numbers(&route);
        match nth {
            _ if is_tcp => {}
            1 => point.add_kind(Outage, target),
            _ if is_declared => {
                let before = with(&target, "nth", number(nth - 1));
                point.add_kind(Outage, with(&target, "after", before.into()));
            }
            _ => {}
        }
        Some(point)
    }

    /// The token expires right after the request before this one, which may be the one for it.
    fn add_expiry(&mut self, point: &mut Point, request: &'a Request) {
        let credential_of = |name: &'a str| self.plan.fakes.get(name)?.credential_of(name);
        let Some(credential) = request.fake.as_deref().and_then(credential_of) else {
            return;
        };
        let can_expire = |name: &str| {
            let kind = self.plan.fakes.get(name).and_then(|spec| spec.kind_of(name));
            kind.is_some_and(|kind| kind.descriptor().issues_tokens)
        };
        let mut issuers = self.issuers.iter().copied();
        let issuer =
            issuers.find(|name| can_expire(name) && credential_of(name) == Some(credential));
        let before = self.latest_use.insert(credential, point.aim.clone());
        let Some((issuer, before)) = issuer.zip(before).filter(|_| request.class == Class::Model)
        else {
            return;
        };
        let aim = match request.fake.as_deref() == Some(issuer) {
            true => point.aim.clone(),
            false => table([("fake", text(issuer)), ("after", before.into())]),
        };
        point.add_kind(ExpiredToken, aim);
    }
}

/// The places within the reply to `whole`.
fn cuts(whole: &Point, request: &Request, response: &Response) -> Vec<Point> {
    let cut = |place: String, key: &str, at: u64, fitting: &[Kind]| Point {
        label: format!("{}, {place}", whole.label),
        series: format!("{}, within the reply", whole.label),
        group: format!("{}, within the reply", whole.label),
        within: Some(whole.label.clone()),
        aim: with(&whole.aim, key, number(at)),
        own_aims: Vec::new(),
        fitting: fitting.to_vec(),
        ..whole.clone()
    };
    // No clean end here: a body that has a length cannot have one too soon.
    if response.events == 0 && response.bytes > 1 && request.class == Class::Model {
        return vec![cut("mid-reply".into(), "after_bytes", response.bytes / 2, &[Reset, Stall])];
    }
    let after =
        |event| cut(format!("event {event}"), "after_events", event, &[Reset, Truncate, Stall]);
    (1..=response.events).map(after).collect()
}

fn with(keys: &Table, key: &str, value: Value) -> Table {
    let mut keys = keys.clone();
    keys.insert(key.to_owned(), value);
    keys
}

/// `/orders/17` and `/orders/18` are alike.
fn without_numbers(route: &str) -> String {
    let is_id = |part: &str| part.starts_with(|letter: char| letter.is_ascii_digit());
    let parts = route.split('/').enumerate();
    let parts = parts.map(|(index, part)| if index > 0 && is_id(part) { "*" } else { part });
    parts.collect::<Vec<_>>().join("/")
}
