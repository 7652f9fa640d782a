//! Waits until a started step is ready.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use backlot_clock::Clock;
use rustix::net::{AddressFamily, SocketType};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpSocket;

use super::until::{Mark, Wanted};
use super::{Pace, Steps};
use crate::journal::RunEvent;
use crate::model::Unmet;
use crate::model::{Captures, Ready, ReadyWhen, Step};
use crate::process::Launched;
use crate::sandbox::{Errand, FileState, Protocol, Result};

/// A server that accepts before it serves gets asked again after this.
const HTTP_PATIENCE: Duration = Duration::from_secs(5);
const LOOPBACKS: [(AddressFamily, IpAddr); 2] = [
    (AddressFamily::INET, IpAddr::V4(Ipv4Addr::LOCALHOST)),
    (AddressFamily::INET6, IpAddr::V6(Ipv6Addr::LOCALHOST)),
];

impl Steps {
    /// Fails the step if it does not.
    pub(super) async fn becomes_ready(
        &self,
        step: &Step,
        launched: &Launched,
        ready: &Ready,
    ) -> Result<bool> {
        let watch = async {
            let mut pace = Pace::new();
            loop {
                let had_ended = launched.has_ended();
                if self.is_ready(launched, &ready.when).await? {
                    return Result::Ok(true);
                }
                *self.awaited.lock() = Some(self.unready(launched, &ready.when, "none").await);
                if had_ended {
                    return Ok(false);
                }
                pace.pause(&self.machinery.clock).await;
            }
        };
        let (actual, stuck) = match self
            .machinery
            .clock
            .within(ready.within, watch)
            .await
            .transpose()?
        {
            Some(true) => {
                if let ReadyWhen::Output(matcher) = &ready.when {
                    let printed = launched.printed().await;
                    let wanted = Wanted {
                        output: Some(matcher),
                        screen: None,
                        capture: &Captures::new(),
                        since: None,
                    };
                    self.mark(step, Mark::end_of_match(wanted, 0..printed.borrow().end()));
                }
                if let ReadyWhen::Screen(_) = &ready.when {
                    self.mark(step, Mark::At(launched.printed().await.borrow().end()));
                }
                return Ok(true);
            }
            Some(false) => {
                let ending = launched.settled().await?;
                self.journal.record(RunEvent::StepExited { step: step.index, exit: ending.into() });
                (launched.start_problem()?.unwrap_or_else(|| format!("{ending} before that")), None)
            }
            None => (
                format!("none after {:?}", ready.within.unwrap_or_default()),
                Some(self.stuck().await?),
            ),
        };
        let unmet = self.unready(launched, &ready.when, &actual).await;
        self.fail(step.index, &launched.command, unmet, stuck);
        Ok(false)
    }

    /// Says what is missing, and for `output` what came instead.
    async fn unready(&self, launched: &Launched, when: &ReadyWhen, outcome: &str) -> Unmet {
        if let ReadyWhen::Output(matcher) = when
            && let Err(mismatch) = launched.printed().await.borrow().check(matcher, None)
        {
            let unmet = Unmet::mismatch("ready", mismatch);
            let came = match unmet.actual.as_str() {
                "" => "it printed nothing".to_owned(),
                printed => format!("it printed:\n{printed}"),
            };
            return Unmet { actual: format!("{outcome}; {came}"), ..unmet };
        }
        if let ReadyWhen::Screen(matcher) = when
            && let Err(mismatch) = launched.printed().await.borrow().check_screen(matcher)
        {
            return Unmet::new("ready", format!("a screen with {}", mismatch.expected), outcome);
        }
        Unmet::new("ready", awaited(when), outcome)
    }

    async fn is_ready(&self, launched: &Launched, when: &ReadyWhen) -> Result<bool> {
        Ok(match when {
            ReadyWhen::Port(port) => self.listens(launched, *port).await?,
            ReadyWhen::Http { port, path } => {
                self.listens(launched, *port).await? && self.answers(*port, path).await?
            }
            ReadyWhen::Output(matcher) => {
                launched.printed().await.borrow().check(matcher, None).is_ok()
            }
            ReadyWhen::Screen(matcher) => {
                let printed = launched.printed().await;
                let printed = printed.borrow();
                let is_drawn = !printed.is_mid_frame() || launched.has_ended();
                is_drawn && printed.check_screen(matcher).is_ok()
            }
            ReadyWhen::File(path) => {
                let found = self
                    .machinery
                    .sandbox
                    .errand::<FileState>(Errand::Inspect { path: path.clone(), read_limit: 0 })
                    .await?;
                found.is_ok_and(|found| !found.is_empty())
            }
        })
    }

    /// Looks instead of connecting: a connection would use up a server that accepts only one, and
    /// could be answered by what an earlier step leaked.
    async fn listens(&self, launched: &Launched, port: u16) -> Result<bool> {
        let census = self.machinery.sandbox.census().await?;
        let mut listeners = census
            .iter()
            .filter(|process| process.step == Some(launched.step))
            .flat_map(|process| process.listeners());
        Ok(listeners.any(|socket| socket.protocol == Protocol::Tcp && socket.port() == Some(port)))
    }

    async fn answers(&self, port: u16, path: &str) -> Result<bool> {
        for (family, address) in LOOPBACKS {
            // A kernel may be built without IPv6.
            let Ok(socket) = self.machinery.sandbox.socket(family, SocketType::STREAM).await else {
                continue;
            };
            let get = succeeds(
                TcpSocket::from_std_stream(socket.into()),
                SocketAddr::new(address, port),
                path,
                &self.machinery.clock,
            );
            if let Some(Ok(true)) = self.machinery.clock.within(Some(HTTP_PATIENCE), get).await {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

async fn succeeds(
    socket: TcpSocket,
    address: SocketAddr,
    path: &str,
    clock: &Clock,
) -> io::Result<bool> {
    let mut stream = socket.connect(address).await?;
    stream
        .write_all(
            format!("GET {path} HTTP/1.1\r\nHost: {address}\r\nConnection: close\r\n\r\n")
                .as_bytes(),
        )
        .await?;
    let mut status_line = [0; "HTTP/1.1 200".len()];
    stream.read_exact(&mut status_line).await?;
    // Hanging up on the rest would show in the server's log as a broken pipe.
    clock
        .within(
            Some(Duration::from_millis(100)),
            tokio::io::copy(&mut stream, &mut tokio::io::sink()),
        )
        .await;
    Ok(status_line.starts_with(b"HTTP/") && matches!(status_line[9], b'2' | b'3'))
}

fn awaited(when: &ReadyWhen) -> String {
    match when {
        ReadyWhen::Port(port) => format!("a listener on port {port}"),
        ReadyWhen::Http { port, path } => {
            format!("a 2xx or 3xx answer to GET {path} on port {port}")
        }
        ReadyWhen::Output(_) => "output that matches".into(),
        ReadyWhen::Screen(_) => "a screen that matches".into(),
        ReadyWhen::File(path) => format!("a file at {}", path.display()),
    }
}
