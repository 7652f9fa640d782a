//! A request with all that the journal says about it.

use indexmap::IndexMap;

use crate::journal::network::{Content, Protocol, Request, Response};
use crate::journal::{Entry, Event, NetworkEvent};

pub(super) struct Exchange<'a> {
    pub began_us: u64,
    pub request: &'a Request,
    /// With the time at which it was over.
    pub response: Option<(u64, &'a Response)>,
    pub sent: Option<&'a Content>,
    pub received: Option<&'a Content>,
}

pub(super) fn exchanges(journal: &[Entry]) -> Vec<Exchange<'_>> {
    let mut by_id = IndexMap::new();
    let events = || {
        journal.iter().filter_map(|entry| {
            if let Event::Network(event) = &entry.event { Some((entry.at_us, event)) } else { None }
        })
    };
    for (began_us, event) in events() {
        if let NetworkEvent::Request(request) = event {
            by_id.insert(
                request.id,
                Exchange { began_us, request, response: None, sent: None, received: None },
            );
        }
    }
    for (at_us, event) in events() {
        match event {
            NetworkEvent::Response(response) => {
                by_id.entry(response.id).and_modify(|it| it.response = Some((at_us, response)))
            }
            NetworkEvent::RequestContent(content) => {
                by_id.entry(content.id).and_modify(|it| it.sent = Some(content))
            }
            NetworkEvent::ResponseContent(content) => {
                by_id.entry(content.id).and_modify(|it| it.received = Some(content))
            }
            _ => continue,
        };
    }
    by_id.into_values().collect()
}

impl Exchange<'_> {
    pub fn is_http(&self) -> bool {
        matches!(self.request.protocol, Protocol::Http1 | Protocol::Http2)
    }

    pub fn url(&self) -> String {
        let Request { tls, host, port, path, .. } = self.request;
        // The path of a CONNECT is the host and port that it asks for.
        if self.request.method == "CONNECT" {
            return format!("https://{path}");
        }
        let (scheme, usual_port) = if *tls { ("https", 443) } else { ("http", 80) };
        let port = port.filter(|port| *port != usual_port).map(|port| format!(":{port}"));
        format!("{scheme}://{host}{}{path}", port.unwrap_or_default())
    }
}
