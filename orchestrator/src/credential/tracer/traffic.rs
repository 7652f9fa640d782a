//! Requests, look-ups, raw traffic and output.

use std::sync::Arc;

use http::HeaderName;
use http::header::CONTENT_ENCODING;
use http::request::Parts;

use super::{At, Circumstances, CredentialTracer, Lineage};
use crate::journal::Attribution;
use crate::journal::credential::{Channel, RequestPlace};
use crate::model::{RequestPart, StepId};
use crate::scan::{Found, Scan, Scanner, Secret};

/// A program can make up new spellings without end.
const MAX_MASKED: usize = 500;

/// Where some bytes are going.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Place {
    /// To this host, under TLS.
    Host(String),
    /// To this host or address, readable by anyone on the way.
    Cleartext(String),
    /// To the fake of this name, over stdio or loopback.
    Fake(String),
    /// To the stdout or stderr of this step.
    Output { step: StepId, name: String },
}

/// Watches one stream, until it is dropped.
pub struct Watch {
    tracer: CredentialTracer,
    place: Place,
    cause: Attribution,
    scanner: Scanner,
    reported: Scan,
    by: Lineage,
    within: Option<RequestPlace>,
}

impl CredentialTracer {
    /// `body` is as it was sent, compressed or not.
    pub fn request_to(&self, place: &Place, by: &[Arc<str>], head: &Parts, body: &[u8]) {
        if self.is_idle() {
            return;
        }
        let secrets = &self.0.secrets;
        let within = |part, header: Option<&HeaderName>| {
            let (method, path) = (head.method.to_string(), head.uri.path().to_owned());
            let header = header.map(ToString::to_string);
            Circumstances { by, place: Some(RequestPlace { place: part, header, method, path }) }
        };
        let first_line = format!("{} {}", head.method, head.uri).into_bytes();
        let headers = head.headers.iter();
        let lines: Vec<_> = headers
            .map(|(name, value)| {
                (name, [name.as_str().as_bytes(), b": ", value.as_bytes()].concat())
            })
            .collect();
        let mut whole_head = first_line.clone();
        for (_, line) in &lines {
            whole_head.extend([b"\n", &line[..]].concat());
        }
        let Scan { found, incomplete } = secrets.scan(&whole_head);
        let unread = Scan { found: Vec::new(), incomplete };
        self.judge_at(place, &Circumstances::default(), &unread);
        for found in found {
            let in_line =
                |line: &[u8]| secrets.scan(line).found.into_iter().find(|it| it.name == found.name);
            let in_headers = lines.iter().filter_map(|(name, line)| Some((*name, in_line(line)?)));
            let mut is_in_a_header = false;
            for (name, found) in in_headers {
                is_in_a_header = true;
                self.judge_at(place, &within(RequestPart::Header, Some(name)), &found.into());
            }
            // One that is cut across lines counts as part of the URL.
            if let Some(found) = in_line(&first_line).or((!is_in_a_header).then_some(found)) {
                self.judge_at(place, &within(RequestPart::Url, None), &found.into());
            }
        }
        if !body.is_empty() {
            self.judge_at(place, &within(RequestPart::Body, None), &self.scan_body(head, body));
        }
    }

    fn scan_body(&self, head: &Parts, body: &[u8]) -> Scan {
        let headers = head.headers.get_all(CONTENT_ENCODING).iter();
        let codings: Vec<_> =
            headers.map(|value| String::from_utf8_lossy(value.as_bytes())).collect();
        self.0.secrets.scan_body(&codings.join(","), body)
    }

    /// A name that was looked up, or sent as a TLS server name. Call this before recording it.
    pub fn dns_name(&self, name: &str) {
        for (found, spelling) in self.0.secrets.find_in_name(name) {
            // Cut into labels or in another case, the value is new to the masker.
            for spelling in [spelling, &spelling.to_ascii_lowercase()] {
                if self.0.masker.len() < MAX_MASKED {
                    self.0.masker.add(Secret::credential(&found.name, spelling));
                }
            }
            let at = At { subject: name, step: None, detail: None };
            self.judge(&found.into(), &at, |_, _| (Channel::Dns, false));
        }
    }

    /// One whole message or datagram.
    pub fn see(&self, place: Place, data: &[u8]) {
        self.judge_at(&place, &Circumstances::default(), &self.0.secrets.scan(data));
    }

    pub fn watch(&self, place: Place) -> Watch {
        Watch {
            tracer: self.clone(),
            place,
            cause: Attribution::current().unwrap_or_default(),
            scanner: self.scanner(),
            reported: Scan::default(),
            by: Lineage::new(),
            within: None,
        }
    }

    fn judge_at(&self, place: &Place, circumstances: &Circumstances, scan: &Scan) {
        if scan.is_clean() {
            return;
        }
        let part = circumstances.place.as_ref().map(|it| it.place);
        let detail = circumstances.place.as_ref().map(RequestPlace::part_in_words);
        let (subject, step) = match place {
            Place::Host(subject) | Place::Cleartext(subject) | Place::Fake(subject) => {
                (subject, None)
            }
            Place::Output { step, name } => (name, Some(*step)),
        };
        let at = At { subject, step, detail: detail.as_deref() };
        self.judge_in(circumstances, scan, &at, |_, policy| match place {
            Place::Host(host) => {
                (Channel::Host, policy.permits_host(host) && policy.permits_part(part))
            }
            Place::Fake(name) => {
                (Channel::Host, policy.permits_fake(name) && policy.permits_part(part))
            }
            Place::Cleartext(_) => (Channel::Cleartext, false),
            Place::Output { .. } => (Channel::Output, false),
        });
    }
}

impl Watch {
    pub fn sent_by(mut self, by: Lineage) -> Self {
        self.by = by;
        self
    }

    /// The stream is of messages, which count as the body of the request to `path` that began it.
    pub fn of_messages(mut self, path: &str) -> Self {
        let (method, path) = ("message".into(), path.into());
        self.within = Some(RequestPlace { place: RequestPart::Body, header: None, method, path });
        self
    }

    fn judge(&self, scan: &Scan) {
        let circumstances = Circumstances { by: &self.by, place: self.within.clone() };
        self.cause.of(|| self.tracer.judge_at(&self.place, &circumstances, scan));
    }

    pub fn feed(&mut self, chunk: &[u8]) {
        self.scanner.feed(chunk);
        if *self.scanner.so_far() != self.reported {
            self.reported = self.scanner.so_far().clone();
            self.judge(&self.reported);
        }
    }

    /// The stream's bytes do not hold this credential, but a terminal has drawn it from them.
    pub fn shown(&self, found: Found) {
        if let Place::Output { step, name } = &self.place
            && !self.reported.holds(&found.name)
        {
            let at = At { subject: name, step: Some(*step), detail: Some("on the screen") };
            self.cause
                .of(|| self.tracer.judge(&found.into(), &at, |_, _| (Channel::Output, false)));
        }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let scan = self.scanner.finish();
        if scan != self.reported {
            self.judge(&scan);
        }
    }
}
