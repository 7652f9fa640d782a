//! Requests, look-ups, raw traffic and output.

use http::header::CONTENT_ENCODING;
use http::request::Parts;

use super::{At, CredentialTracer};
use crate::journal::Attribution;
use crate::journal::credential::Channel;
use crate::model::StepId;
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
}

impl CredentialTracer {
    /// `body` is as it was sent, compressed or not.
    pub fn request_to(&self, place: &Place, head: &Parts, body: &[u8]) {
        if self.is_idle() {
            return;
        }
        let secrets = &self.0.secrets;
        let mut whole_head = format!("{} {}", head.method, head.uri).into_bytes();
        for (name, value) in &head.headers {
            whole_head.extend([b"\n", name.as_str().as_bytes(), b": ", value.as_bytes()].concat());
        }
        let Scan { found, incomplete } = secrets.scan(&whole_head);
        self.judge_at(place, &Scan { found: Vec::new(), incomplete }, None);
        for found in found {
            let holds = |text: &[u8]| secrets.scan(text).holds(&found.name);
            let detail = match head.headers.iter().find(|(_, value)| holds(value.as_bytes())) {
                Some((name, _)) => format!("the {name} header"),
                None => "the URL".into(),
            };
            self.judge_at(place, &found.into(), Some(&detail));
        }
        if !body.is_empty() {
            self.judge_at(place, &self.scan_body(head, body), Some("the body"));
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
        self.judge_at(&place, &self.0.secrets.scan(data), None);
    }

    pub fn watch(&self, place: Place) -> Watch {
        Watch {
            tracer: self.clone(),
            place,
            cause: Attribution::current().unwrap_or_default(),
            scanner: self.scanner(),
            reported: Scan::default(),
        }
    }

    fn judge_at(&self, place: &Place, scan: &Scan, detail: Option<&str>) {
        let (subject, step) = match place {
            Place::Host(subject) | Place::Cleartext(subject) | Place::Fake(subject) => {
                (subject, None)
            }
            Place::Output { step, name } => (name, Some(*step)),
        };
        self.judge(scan, &At { subject, step, detail }, |_, policy| match place {
            Place::Host(host) => (Channel::Host, policy.permits_host(host)),
            Place::Fake(name) => (Channel::Host, policy.permits_fake(name)),
            Place::Cleartext(_) => (Channel::Cleartext, false),
            Place::Output { .. } => (Channel::Output, false),
        });
    }
}

impl Watch {
    pub fn feed(&mut self, chunk: &[u8]) {
        self.scanner.feed(chunk);
        if *self.scanner.so_far() != self.reported {
            self.reported = self.scanner.so_far().clone();
            self.cause.of(|| self.tracer.judge_at(&self.place, &self.reported, None));
        }
    }

    /// The stream's bytes do not hold this credential, but a terminal has drawn it from them.
    pub fn shown(&self, found: Found) {
        if !self.reported.holds(&found.name) {
            self.cause
                .of(|| self.tracer.judge_at(&self.place, &found.into(), Some("on the screen")));
        }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let scan = self.scanner.finish();
        if scan != self.reported {
            self.cause.of(|| self.tracer.judge_at(&self.place, &scan, None));
        }
    }
}
