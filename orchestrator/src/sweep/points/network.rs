//! Each look-up, connection, request and stream event.

use std::collections::HashMap;

use toml::Table;

use super::{Point, number, table, text};
use crate::journal::network::{Protocol, Request, Response};
use crate::journal::{Entry, Event, NetworkEvent};
use crate::model::Glob;
use crate::sweep::fault::Kind::*;

pub fn find(journal: &[Entry]) -> Vec<Point> {
    let events = journal.iter().filter_map(|entry| match &entry.event {
        Event::Network(event) => Some((entry, event)),
        _ => None,
    });
    let responses = events.clone().filter_map(|(_, event)| match event {
        NetworkEvent::Response(response) => Some((response.id, response)),
        _ => None,
    });
    let responses: HashMap<u64, &Response> = responses.collect();

    let mut counts = HashMap::<String, u64>::new();
    let mut count =
        |what: &str| *counts.entry(what.to_owned()).and_modify(|nth| *nth += 1).or_insert(1);
    let mut points = Vec::new();
    for (entry, event) in events {
        let (what, host, fitting) = match event {
            NetworkEvent::Lookup { name, .. } => ("look up", name, &[Nxdomain, Servfail][..]),
            NetworkEvent::Connection { host, .. } => ("connect to", host, &[Refuse][..]),
            NetworkEvent::Request(request) => {
                if let Some((label, aim)) = aim_at(request, &mut count)
                    && let Some(response) = responses.get(&request.id)
                {
                    points.extend(of_request(entry, request, response, &label, &aim));
                }
                continue;
            }
            _ => continue,
        };
        let nth = count(&format!("{what} {host}"));
        let aim = table([("host", text(&Glob::escape(host))), ("nth", number(nth))]);
        points.push(Point::new(entry, format!("{what} {host} #{nth}"), aim, fitting));
    }
    points
}

/// Model calls go by their number. The others, such as token exchanges, by method and path.
fn aim_at(request: &Request, count: &mut impl FnMut(&str) -> u64) -> Option<(String, Table)> {
    let fake = request.fake.as_deref()?;
    let path = request.path.split('?').next().unwrap_or_default();
    let route = format!("{fake} {} {path}", request.method).trim_end().to_owned();
    let nth_of_route = count(&route);
    if let Some(nth) = request.nth {
        return Some((
            format!("{fake} request #{nth}"),
            table([("fake", text(fake)), ("nth", number(nth))]),
        ));
    }
    if request.method.is_empty() {
        return None;
    }
    let mut when = table([("method", text(&request.method))]);
    if !path.is_empty() {
        when.insert("path".into(), text(&Glob::escape(path)));
    }
    let aim = table([("fake", text(fake)), ("when", when.into()), ("nth", number(nth_of_route))]);
    Some((format!("{route} #{nth_of_route}"), aim))
}

fn of_request(
    entry: &Entry,
    request: &Request,
    response: &Response,
    label: &str,
    aim: &Table,
) -> Vec<Point> {
    let is_message = matches!(request.protocol, Protocol::Stdio | Protocol::WebSocket);
    if is_message && response.bytes == 0 {
        // A notification has no reply to damage.
        return Vec::new();
    }
    let cut = |label: String, key: &str, at: u64, fitting: &[_]| {
        let mut aim = aim.clone();
        aim.insert(key.to_owned(), number(at));
        Point::new(entry, label, aim, fitting)
    };
    let whole = match request.protocol {
        Protocol::Tcp => &[LostReply, NoReply][..],
        _ => &[Error, RateLimit, LostReply, NoReply][..],
    };
    let mut points = vec![Point::new(entry, label.to_owned(), aim.clone(), whole)];
    for event in 1..=response.events {
        points.push(cut(
            format!("{label}, event {event}"),
            "after_events",
            event,
            &[Reset, Truncate, Stall],
        ));
    }
    // No clean end here: a body that has a length cannot have one too soon.
    if response.events == 0 && response.bytes > 1 && request.nth.is_some() {
        points.push(cut(
            format!("{label}, mid-reply"),
            "after_bytes",
            response.bytes / 2,
            &[Reset, Stall],
        ));
    }
    points
}
