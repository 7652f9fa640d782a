//! A carrier's life: it answers the caller until the channel ends, and then exits, which ends
//! every other process of its container or VM.
//!
//! It serves the inputs but never touches them; a process that does both cannot be killed.

use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Child, Command};
use std::sync::{Arc, mpsc};
use std::thread;

use fuser::{Config, Session, SessionACL};
use parking_lot::Mutex;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::Role;
use super::confine::confine;
use super::inputs::Inputs;
use crate::carrier::payload::{EXECUTABLE, build_id};
use crate::carrier::protocol::{self, FromCarrier, SILENCE, ToCarrier, Unfit};
use crate::carrier::work::Work;

/// The way to the caller, for any thread.
#[derive(Clone)]
pub struct Caller(Arc<Mutex<File>>);

impl Caller {
    pub fn send(&self, message: &FromCarrier) -> io::Result<()> {
        let frame = protocol::encode(message)?;
        self.0.lock().write_all(&frame)
    }
}

/// Reports the end of a stream that has been silent for too long.
struct Impatient(File);

impl Read for Impatient {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let wait = Timespec::try_from(SILENCE).map_err(io::Error::other)?;
        match poll(&mut [PollFd::new(&self.0, PollFlags::IN)], Some(&wait))? {
            0 => Ok(0),
            _ => self.0.read(buffer),
        }
    }
}

pub fn serve(input: File, output: File) -> io::Result<()> {
    let mut input = BufReader::with_capacity(64 << 10, Impatient(input));
    match converse(&mut input, &Caller(Arc::new(Mutex::new(output)))) {
        Err(error) if is_the_end(&error) => Ok(()),
        other => other,
    }
}

fn is_the_end(error: &io::Error) -> bool {
    use io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
    matches!(error.kind(), BrokenPipe | ConnectionReset | UnexpectedEof)
}

fn converse(input: &mut impl Read, caller: &Caller) -> io::Result<()> {
    let is_same_build =
        matches!(protocol::read(input)?, ToCarrier::Hello { build } if build == build_id()?);
    let another_build = || {
        Unfit {
        reason: "the carrier image holds another build of backlot; make it anew with `backlot image carrier`".into(),
        needs_privilege: false,
    }
    };
    let device = match is_same_build.then(confine).unwrap_or_else(|| Err(another_build())) {
        Ok(device) => device,
        Err(unfit) => {
            caller.send(&FromCarrier::Unfit(unfit))?;
            // An engine may drop the output of a process that has exited.
            return io::copy(input, &mut io::sink()).map(drop);
        }
    };
    let (answers, answered) = mpsc::channel();
    let inputs = Session::from_fd(
        Inputs::new(caller.clone(), answered),
        device,
        SessionACL::All,
        Config::default(),
    )?;
    thread::spawn(|| inputs.run());
    caller.send(&FromCarrier::Ready)?;

    let mut worker: Option<UnixStream> = None;
    loop {
        match protocol::read(input)? {
            ToCarrier::Ping => caller.send(&FromCarrier::Pong)?,
            ToCarrier::Run(work) => match start_worker(&work, caller) {
                Ok(socket) => worker = Some(socket),
                Err(error) => caller
                    .send(&FromCarrier::Done(Err(format!("cannot start the engine: {error}"))))?,
            },
            // A worker takes the end of its input for that. It may have finished already.
            ToCarrier::Cancel => {
                drop(worker.take().map(|socket| socket.shutdown(std::net::Shutdown::Write)))
            }
            ToCarrier::Tell(message) => {
                if let Some(worker) = &mut worker {
                    let _ = worker.write_all(&protocol::encode(&message)?);
                }
            }
            answer => {
                answers.send(answer).map_err(|_| io::Error::other("the inputs were unmounted"))?
            }
        }
    }
}

fn start_worker(work: &Work, caller: &Caller) -> io::Result<UnixStream> {
    let (mut ours, theirs) = UnixStream::pair()?;
    let mut command = Command::new(EXECUTABLE);
    let child = command
        .arg(Role::Worker.argument())
        .env_clear()
        .stdin(OwnedFd::from(theirs))
        .stdout(io::stderr())
        .spawn()?;
    drop(command);
    ours.write_all(&protocol::encode(work)?)?;
    let (results, caller) = (ours.try_clone()?, caller.clone());
    thread::spawn(move || caller.send(&outcome(child, results, &caller)));
    Ok(ours)
}

fn outcome(mut worker: Child, mut results: UnixStream, caller: &Caller) -> FromCarrier {
    let done = loop {
        match protocol::read(&mut results) {
            // If the caller has gone, the carrier is about to exit.
            Ok(told @ FromCarrier::Told(_)) => drop(caller.send(&told)),
            done => break done,
        }
    };
    let status = worker.wait().map_or_else(|error| error.to_string(), |status| status.to_string());
    done.unwrap_or_else(|_| {
        FromCarrier::Done(Err(format!("the engine ended without a result ({status})")))
    })
}
