//! The caller's end of the channel to one carrier.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use backlot_images::RootPlan;
use bytes::Bytes;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::exports::Exports;
use super::protocol::{self, FromCarrier, PING_EVERY, ToCarrier, Unfit};
use super::work::Work;
use crate::control::rpc::Wire;

const LOG_BYTES: usize = 2000;

/// A byte stream to a carrier that has just started, as an engine provides it.
pub struct Channel {
    pub input: Pin<Box<dyn AsyncWrite + Send>>,
    pub output: Pin<Box<dyn AsyncRead + Send>>,
    pub log: Log,
    /// How long the carrier may take to answer a ping.
    pub patience: Duration,
    /// Ends the carrier and waits until it is gone. Unawaited, the carrier ends with the stream.
    pub remove: BoxFuture<'static, ()>,
}

/// The first complaints of a carrier or its engine.
#[derive(Clone, Default)]
pub struct Log(Arc<Mutex<Vec<u8>>>);

impl Log {
    pub fn following(mut stream: impl AsyncRead + Send + Unpin + 'static) -> Self {
        let (log, mut buffer) = (Self::default(), [0; LOG_BYTES]);
        let writer = log.clone();
        tokio::spawn(async move {
            while let Ok(count @ 1..) = stream.read(&mut buffer).await {
                writer.push(&buffer[..count]);
            }
        });
        log
    }

    pub fn push(&self, bytes: &[u8]) {
        let mut kept = self.0.lock();
        let room = LOG_BYTES.saturating_sub(kept.len());
        kept.extend(bytes.iter().take(room));
    }

    fn after(&self, reason: &str) -> String {
        let text = String::from_utf8_lossy(&self.0.lock()).into_owned();
        let text = text.replace(|c: char| c.is_control() && c != '\n', "");
        // A guest's kernel answers the exit of its first process with a dump that explains nothing.
        let lines = text.lines().take_while(|line| !line.contains("Attempted to kill init"));
        lines.fold(reason.to_owned(), |text, line| text + "\n" + line)
    }
}

/// A carrier that is ready for work.
pub struct Link {
    outgoing: mpsc::UnboundedSender<ToCarrier>,
    /// Everything but requests for inputs and pongs, and last of all why the channel ended.
    incoming: mpsc::Receiver<io::Result<FromCarrier>>,
    exports: Arc<Mutex<Exports>>,
    log: Log,
    remove: Mutex<BoxFuture<'static, ()>>,
    pump: AbortOnDropHandle<()>,
    ended: CancellationToken,
}

/// Why a carrier gave no record.
pub enum Mishap {
    /// The carrier is gone, perhaps for reasons that have nothing to do with the scenario.
    Lost(String),
    Failed(String),
}

impl Link {
    pub async fn open(channel: Channel, build: &str) -> Result<Self, Unfit> {
        let mut link = Self::start(channel);
        link.send(ToCarrier::Hello { build: build.into() });
        let (reason, needs_privilege) = match link.next().await {
            Ok(FromCarrier::Ready) => return Ok(link),
            Ok(FromCarrier::Unfit(unfit)) => (unfit.reason, unfit.needs_privilege),
            Ok(_) => ("the carrier is not this build of backlot".to_owned(), false),
            Err(reason) => (format!("the carrier did not start: {reason}"), false),
        };
        let reason = link.close_because(&reason).await;
        Err(Unfit { reason, needs_privilege })
    }

    fn start(Channel { input, output, log, patience, remove }: Channel) -> Self {
        let (outgoing, queue) = mpsc::unbounded_channel();
        let (inbox, incoming) = mpsc::channel(1);
        let (exports, ended) = (Arc::default(), CancellationToken::new());
        let reader = Reader {
            exports: Arc::clone(&exports),
            outgoing: outgoing.clone(),
            inbox: inbox.clone(),
            patience,
        };
        let on_exit = ended.clone().drop_guard();
        let pump = AbortOnDropHandle::new(tokio::spawn(async move {
            // A carrier that refuses says why before it exits, so only reading decides the end.
            let write = async { (write(input, queue).await, std::future::pending::<()>().await) };
            tokio::select! {
                Err(error) = reader.read(output) => drop((on_exit, inbox.send(Err(error)).await)),
                _ = write => {}
            }
        }));
        Self { outgoing, incoming, exports, log, remove: Mutex::new(remove), pump, ended }
    }

    /// Serves the plan's host paths from now on, and rewrites it to what the carrier sees.
    pub fn export(&self, plan: &mut RootPlan) -> io::Result<()> {
        self.exports.lock().take_over(plan)
    }

    /// Returns the encoded record. Until then, messages pass between the carrier and `client`.
    pub async fn run(
        &mut self,
        work: Work,
        client: Option<Wire>,
        cancel: &CancellationToken,
    ) -> Result<Bytes, Mishap> {
        self.send(ToCarrier::Run(work));
        let Wire { mut incoming, outgoing } = client.unwrap_or_else(|| Wire::pair().0);
        let to_carrier = self.outgoing.clone();
        let _passing_on = AbortOnDropHandle::new(tokio::spawn(async move {
            while let Some(message) = incoming.recv().await {
                let _ = to_carrier.send(ToCarrier::Tell(message.into()));
            }
        }));
        let mut is_cancelled = false;
        loop {
            let message = tokio::select! {
                message = self.next() => message.map_err(Mishap::Lost)?,
                () = cancel.cancelled(), if !is_cancelled => {
                    is_cancelled = true;
                    self.send(ToCarrier::Cancel);
                    continue;
                }
            };
            match message {
                FromCarrier::Done(outcome) => return outcome.map_err(Mishap::Failed),
                FromCarrier::Told(message) => drop(outgoing.send(message.into()).await),
                _ => return Err(Mishap::Failed("the carrier spoke out of turn".into())),
            }
        }
    }

    /// Is cancelled once the channel has ended.
    #[cfg_attr(not(feature = "kubernetes"), allow(dead_code))]
    pub fn ended(&self) -> &CancellationToken {
        &self.ended
    }

    pub async fn close(self) {
        drop(self.pump);
        self.remove.into_inner().await;
    }

    /// Returns `reason` with the carrier's last words.
    pub async fn close_because(self, reason: &str) -> String {
        let log = self.log.clone();
        self.close().await;
        log.after(reason)
    }

    fn send(&self, message: ToCarrier) {
        // If the channel has ended, the next read says why.
        let _ = self.outgoing.send(message);
    }

    async fn next(&mut self) -> Result<FromCarrier, String> {
        match self.incoming.recv().await {
            Some(Ok(message)) => Ok(message),
            Some(Err(error)) if error.kind() != io::ErrorKind::UnexpectedEof => {
                Err(error.to_string())
            }
            _ => Err("it exited".to_owned()),
        }
    }
}

async fn write(
    mut input: impl AsyncWrite + Unpin,
    mut queue: mpsc::UnboundedReceiver<ToCarrier>,
) -> io::Result<()> {
    let mut pings = tokio::time::interval_at(tokio::time::Instant::now() + PING_EVERY, PING_EVERY);
    pings.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    loop {
        let message = tokio::select! {
            biased;
            Some(message) = queue.recv() => message,
            _ = pings.tick() => ToCarrier::Ping,
        };
        input.write_all(&protocol::encode(&message)?).await?;
        input.flush().await?;
    }
}

struct Reader {
    exports: Arc<Mutex<Exports>>,
    outgoing: mpsc::UnboundedSender<ToCarrier>,
    inbox: mpsc::Sender<io::Result<FromCarrier>>,
    patience: Duration,
}

impl Reader {
    async fn read(self, output: impl AsyncRead + Unpin) -> io::Result<()> {
        let mut output = BufReader::with_capacity(64 << 10, output);
        loop {
            let silent = |_| io::Error::other(format!("it was silent for {:?}", self.patience));
            let message =
                timeout(self.patience, protocol::receive(&mut output)).await.map_err(silent)??;
            let exports = Arc::clone(&self.exports);
            let errno = |error: io::Error| error.raw_os_error().unwrap_or(libc::EIO);
            let answer = match message {
                FromCarrier::Pong => continue,
                FromCarrier::List { node } => tokio::task::spawn_blocking(move || {
                    ToCarrier::Listing(exports.lock().list(node).map_err(errno))
                }),
                FromCarrier::Read { node, offset, length } => {
                    tokio::task::spawn_blocking(move || {
                        ToCarrier::Data(exports.lock().read(node, offset, length).map_err(errno))
                    })
                }
                other => {
                    self.inbox.send(Ok(other)).await.map_err(|_| io::ErrorKind::BrokenPipe)?;
                    continue;
                }
            };
            self.outgoing.send(answer.await?).map_err(|_| io::ErrorKind::UnexpectedEof)?;
        }
    }
}
