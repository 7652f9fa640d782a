//! From a sandbox that waits for its orders to one that has booted.

use std::os::fd::OwnedFd;

use tokio::net::UnixStream;

use super::channel::{Inbox, MOST_DESCRIPTORS, Outbox, into_async};
use super::error::Context;
use super::handle::out_of_turn;
use super::identity::Ids;
use super::keeper::{self, Ordered};
use super::link::{self, Link};
use super::protocol::{Boot, Message, Notice, Reply, Setup};
use super::{Error, PortOwners, Result, Sandbox, inputs};

pub struct Booted {
    pub sandbox: Sandbox,
    pub network: Vec<OwnedFd>,
    pub storage: Vec<OwnedFd>,
    pub ports: PortOwners,
    /// For [`VirtualClock::connect`](super::VirtualClock::connect).
    pub clock: Option<[OwnedFd; 2]>,
    /// Where this kernel makes the sandbox differ from a real machine.
    pub warnings: Vec<String>,
}

/// Namespaces and networks, which are made while their root is being worked out. Each is used once.
pub struct Starting(Result<Ordered>);

/// A sandbox whose init has built the root.
struct Ready {
    control: UnixStream,
    inbox: Inbox,
    host: Ids,
    init: OwnedFd,
    network: Vec<OwnedFd>,
    /// Those of storage, then the table of ports, then the clock's.
    other_fds: Vec<OwnedFd>,
    warnings: Vec<String>,
}

impl Starting {
    pub fn now() -> Self {
        Self(keeper::take_sandbox())
    }

    /// `on_notice` sees each notice before any later reply is delivered, and must not block.
    pub async fn boot(
        self,
        boot: Boot,
        cgroups: Vec<OwnedFd>,
        on_notice: impl FnMut(Notice) + Send + 'static,
    ) -> Result<Booted> {
        let Ordered { control, was_made_ahead } = self.0?;
        let has_clock = boot.clock.is_some();
        let ready = match set_up(control, &boot, &cgroups).await {
            // It may have been killed while it waited, or what was in its way may be gone by now.
            Err(_) if was_made_ahead => set_up(keeper::order_sandbox()?, &boot, &cgroups).await,
            ready => ready,
        };
        let Ready { control, inbox, host, init, network, other_fds: mut storage, warnings } =
            ready?;
        let clock = has_clock.then(|| Some([storage.pop()?, storage.pop()?])).flatten();
        let ports = storage.pop().ok_or_else(out_of_turn)?.into();
        let link = Link::start(control, inbox, on_notice);
        let sandbox = Sandbox { link, init, host_ids: (host.uid, host.gid) };
        Ok(Booted { sandbox, network, storage, ports, clock, warnings })
    }
}

async fn set_up(
    control: std::os::unix::net::UnixStream,
    boot: &Boot,
    cgroups: &[OwnedFd],
) -> Result<Ready> {
    let (control, mut inbox) = (into_async(control.into())?, Inbox::default());
    let (host, fds) = match inbox.receive_async(&control).await.map_err(link::explain)? {
        (Message::Born { uid, gid }, fds) => (Ids { uid, gid }, fds),
        (other, _) => return Err(refusal(other)),
    };
    let [init, users]: [OwnedFd; 2] = fds.try_into().map_err(|_| out_of_turn())?;
    let mut mapped = match host == Ids::of_caller() {
        true => Vec::new(),
        false => inputs::map(&boot.root, users).await,
    };
    while !mapped.is_empty() {
        let (indices, mounts) = mapped.drain(..mapped.len().min(MOST_DESCRIPTORS)).unzip();
        tell(&control, Setup::Mapped(indices), mounts).await?;
    }
    let cgroups = cgroups.iter().map(OwnedFd::try_clone).collect::<std::io::Result<_>>();
    tell(&control, Setup::Boot(boot), cgroups.cannot("pass the cgroups on")?).await?;

    match inbox.receive_async(&control).await.map_err(link::explain)? {
        (Message::Reply(Ok(Reply::Booted { network_fds, warnings })), mut network)
            if network_fds <= network.len() =>
        {
            let other_fds = network.split_off(network_fds);
            Ok(Ready { control, inbox, host, init, network, other_fds, warnings })
        }
        (other, _) => Err(refusal(other)),
    }
}

async fn tell(control: &UnixStream, setup: Setup<&Boot>, fds: Vec<OwnedFd>) -> Result<()> {
    let mut outbox = Outbox::with(&setup, fds).cannot("encode the root file system")?;
    // An init that gave up has left its reason to be read.
    let _ = outbox.flush_async(control).await;
    Ok(())
}

fn refusal(message: Message) -> Error {
    match message {
        Message::Reply(Err(error)) => error,
        _ => out_of_turn(),
    }
}
