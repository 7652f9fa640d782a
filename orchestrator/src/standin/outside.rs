//! Meets each stand-in process as it starts, and tells it what to be.

use std::io;
use std::net::{SocketAddr, TcpStream};
use std::sync::{Arc, Weak};
use std::time::Duration;

use backlot_fakes::{Fake, FakeSpec, Ignored, Invocation, Launch};
use futures_util::future::OptionFuture;
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use rustix::net::{AddressFamily, SocketType, bind, listen};
use tokio::net::UnixListener;
use tokio::sync::{Semaphore, mpsc};
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use super::link::Link;
use super::stdio;
use super::wire::{self, Order, Report};
use crate::causes::Causes;
use crate::journal::{Attribution, RunEvent};
use crate::model::ScopeId;
use crate::sandbox::Sandbox;
use crate::world::World;

/// Further ones wait for their turn.
const MOST_PROCESSES: usize = 256;
/// What `opencode serve` tries first when it may choose.
const PREFERRED_PORT: u16 = 4096;
/// A stand-in whose input a fault holds up is not waited for any longer.
const SETTLING: Duration = Duration::from_secs(1);

/// Serves the sandbox's stand-ins until it is dropped. The default serves none.
#[derive(Default)]
pub struct StandIns(Option<(Arc<StandInServer>, AbortOnDropHandle<()>)>);

pub(super) struct StandInServer {
    causes: Causes,
    sandbox: Arc<Sandbox>,
    pub(super) world: Arc<World>,
    pub(super) line_budget: Arc<Semaphore>,
    links: Mutex<Vec<Weak<Link>>>,
}

impl StandIns {
    pub async fn serve(
        sandbox: &Arc<Sandbox>,
        world: &Arc<World>,
        causes: &Causes,
    ) -> io::Result<Self> {
        let listener = sandbox.socket(AddressFamily::UNIX, SocketType::SEQPACKET);
        let listener = listener.await.map_err(io::Error::other)?;
        bind(&listener, &wire::address()?)?;
        listen(&listener, libc::SOMAXCONN)?;
        let stand_ins = Arc::new(StandInServer {
            causes: causes.clone(),
            sandbox: Arc::clone(sandbox),
            world: Arc::clone(world),
            line_budget: stdio::line_budget(),
            links: Mutex::default(),
        });
        let task = tokio::spawn(
            Arc::clone(&stand_ins).accept_all(UnixListener::from_std(listener.into())?),
        );
        Ok(Self(Some((stand_ins, AbortOnDropHandle::new(task)))))
    }

    pub fn stop(&self) {
        self.0.iter().for_each(|(_, serving)| serving.abort());
    }

    /// Waits until all that the stand-ins have passed on so far is recorded.
    pub async fn settle(&self) {
        let Some((stand_ins, _)) = &self.0 else { return };
        let is_behind =
            || (stand_ins.links.lock().iter().filter_map(Weak::upgrade)).any(|it| it.has_unread());
        let caught_up = async {
            while is_behind() {
                tokio::time::sleep(Duration::from_millis(1)).await;
            }
        };
        let _ = tokio::time::timeout(SETTLING, caught_up).await;
    }
}

impl StandInServer {
    async fn accept_all(self: Arc<Self>, listener: UnixListener) {
        let mut processes = JoinSet::new();
        loop {
            let socket = tokio::select! {
                socket = listener.accept(), if processes.len() < MOST_PROCESSES => socket,
                Some(_) = processes.join_next() => continue,
            };
            match socket.map(|(socket, _)| Link::new(socket)) {
                Ok(link) => drop(processes.spawn(Arc::clone(&self).greet(Arc::new(link)))),
                Err(error) => return self.fail(&error),
            }
        }
    }

    async fn greet(self: Arc<Self>, link: Arc<Link>) {
        self.track(&link);
        if let Some((Report::Started { fake, argv, env, cwd, step }, _)) = link.receive().await {
            // Its own mark names the step of a process that has since joined another scope.
            let traced = OptionFuture::from(link.pid().map(|pid| self.sandbox.step_of(pid))).await;
            let attribution = Attribution::from(traced.and_then(Result::ok).flatten().or(step));
            let act_as_fake =
                self.act_as_fake(link, attribution.scope, fake, Invocation { argv, env, cwd });
            attribution.of_future(act_as_fake).await;
        }
    }

    async fn act_as_fake(
        self: Arc<Self>,
        link: Arc<Link>,
        scope: ScopeId,
        name: String,
        invocation: Invocation,
    ) {
        let (Some(spec), Some(fake)) =
            (self.world.spec(scope, &name), self.world.fake(scope, &name))
        else {
            return;
        };
        match fake.launch(&invocation) {
            Launch::Exit { stdout, stderr, code } => {
                link.write(Order::Stdout, stdout.as_bytes()).await;
                link.exit(code, &stderr).await;
            }
            Launch::Session(session) => {
                link.order(settling(&spec)).await;
                let ignores_eof = spec.ignore.contains(&Ignored::Eof);
                stdio::converse(&self, &link, &name, session, ignores_eof).await;
            }
            Launch::Serve { address, banner, server } => {
                link.order(settling(&spec)).await;
                self.serve(&link, &name, server, address, &banner).await;
            }
        }
        // Closing first would cost the process the orders that it has not read yet.
        link.closed().await;
    }

    fn fail(&self, error: &io::Error) {
        let message = format!("cannot serve a stand-in: {error}");
        self.world.current_journal().record(RunEvent::Error { message });
    }

    fn track(&self, link: &Arc<Link>) {
        let mut links = self.links.lock();
        links.retain(|other| other.strong_count() > 0);
        links.push(Arc::downgrade(link));
    }

    /// Answers the connections that the process accepts, for as long as it lives.
    async fn serve(
        &self,
        link: &Link,
        name: &str,
        server: Arc<dyn Fake>,
        address: SocketAddr,
        banner: &str,
    ) {
        let preferred =
            (address.port() == 0).then(|| SocketAddr::new(address.ip(), PREFERRED_PORT));
        let addresses = preferred.into_iter().chain([address]).collect();
        link.order(Order::Listen(addresses)).await;
        let Some((Report::Listening { port }, _)) = link.receive().await else {
            return;
        };
        if let Err(error) = self.causes.serve_on_loopback(port) {
            return self.fail(&error);
        }
        let banner = banner.replace("{port}", &port.to_string());
        link.write(Order::Stdout, banner.as_bytes()).await;

        let (accepted, mut connections) = mpsc::channel::<TcpStream>(1);
        let (crashed, mut crashes) = mpsc::channel(1);
        let connections = stream::poll_fn(move |context| connections.poll_recv(context));
        let on_crash = move |crash| drop(crashed.try_send(crash));
        let _serving = self.world.serve_accepted(connections.boxed(), name, server, on_crash);
        loop {
            tokio::select! {
                report = link.receive() => match report {
                    Some((Report::Accepted, Some(socket))) => drop(accepted.send(socket.into()).await),
                    _ => return,
                },
                Some(crash) = crashes.recv() => link.crash(crash).await,
            }
        }
    }
}

fn settling(spec: &FakeSpec) -> Order {
    let signal = |ignored: &Ignored| match ignored {
        Ignored::Term => Some(libc::SIGTERM),
        Ignored::Int => Some(libc::SIGINT),
        Ignored::Hup => Some(libc::SIGHUP),
        Ignored::Quit => Some(libc::SIGQUIT),
        Ignored::Pipe => Some(libc::SIGPIPE),
        Ignored::Eof => None,
    };
    Order::Settle {
        ignored_signals: spec.ignore.iter().filter_map(signal).collect(),
        child: spec.spawn.clone().unwrap_or_default(),
    }
}
