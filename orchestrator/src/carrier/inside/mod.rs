//! The roles that the executable plays for a back end. None of them is for users to start.

mod boot;
mod confine;
mod inputs;
mod serve;
mod worker;

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Signal, getppid, set_parent_process_death_signal};

/// Where a pod's carrier waits for the process that the caller starts with `exec`.
const RELAY_SOCKET: &str = "/tmp/carrier";
/// A pod that nobody comes for must not stay: its caller may have been killed.
const FIRST_CONTACT: Duration = Duration::from_secs(8);

#[derive(Clone, Copy, Debug)]
pub enum Role {
    /// Process 1 of a container. Its channel is stdio.
    Container,
    /// Process 1 of a VM. Its channel is a virtio port.
    Machine,
    /// Process 1 of a pod. Its channel comes through a [`Role::Relay`].
    Pod,
    Relay,
    /// The child of any of those three that runs the engine for one scenario.
    Worker,
    /// On the caller's machine: becomes QEMU, tied to the life of backlot.
    Tether,
}

impl Role {
    const ALL: [Self; 6] =
        [Self::Container, Self::Machine, Self::Pod, Self::Relay, Self::Worker, Self::Tether];

    pub fn argument(self) -> String {
        format!("--as-carrier={self:?}")
    }
}

/// Plays the role that the first argument names, if it names one.
pub fn run_if_invoked() -> Option<ExitCode> {
    let mut arguments = std::env::args_os().skip(1);
    let first = arguments.next()?;
    let outcome = match Role::ALL.into_iter().find(|role| first == *role.argument())? {
        // These change /dev and mount things, which is harmless only where they are all there is.
        Role::Container | Role::Machine | Role::Pod if std::process::id() != 1 => {
            Err(io::Error::other("a carrier must be process 1 of its container or VM"))
        }
        Role::Container => stdio().and_then(|(input, output)| serve::serve(input, output)),
        Role::Machine => boot::boot().and_then(|port| serve::serve(port.try_clone()?, port)),
        Role::Pod => serve_relayed(),
        Role::Relay => relay(),
        Role::Worker => worker::work(),
        Role::Tether => tether(arguments),
    };
    Some(outcome.map_or_else(complain, |()| ExitCode::SUCCESS))
}

fn complain(error: io::Error) -> ExitCode {
    let _ = writeln!(io::stderr(), "backlot: {error}");
    ExitCode::FAILURE
}

/// Unbuffered.
fn stdio() -> io::Result<(File, File)> {
    let (input, output) =
        (io::stdin().as_fd().try_clone_to_owned()?, io::stdout().as_fd().try_clone_to_owned()?);
    Ok((input.into(), output.into()))
}

fn serve_relayed() -> io::Result<()> {
    let listener = UnixListener::bind(RELAY_SOCKET)?;
    let wait = Timespec::try_from(FIRST_CONTACT).map_err(io::Error::other)?;
    if poll(&mut [PollFd::new(&listener, PollFlags::IN)], Some(&wait))? == 0 {
        // A success, or the Job would start another.
        return Ok(());
    }
    let stream = File::from(std::os::fd::OwnedFd::from(listener.accept()?.0));
    drop(listener);
    serve::serve(stream.try_clone()?, stream)
}

fn relay() -> io::Result<()> {
    let (input, output) = stdio()?;
    let from_carrier = UnixStream::connect(RELAY_SOCKET)?;
    let to_carrier = from_carrier.try_clone()?;
    std::thread::spawn(move || {
        let _ = pass_on(input, &to_carrier);
        to_carrier.shutdown(std::net::Shutdown::Write)
    });
    pass_on(&from_carrier, output)
}

/// `io::copy` would splice, which holds a pipe's lock while it waits for the socket.
fn pass_on(mut from: impl Read, mut to: impl Write) -> io::Result<()> {
    let mut buffer = vec![0; 256 << 10];
    while let count @ 1.. = from.read(&mut buffer)? {
        to.write_all(&buffer[..count])?;
    }
    Ok(())
}

/// The arguments are backlot's process id and a command.
fn tether(mut arguments: impl Iterator<Item = OsString>) -> io::Result<()> {
    set_parent_process_death_signal(Some(Signal::KILL))?;
    let parent = getppid().map(|parent| parent.as_raw_pid().to_string().into());
    match (arguments.next() == parent, arguments.next()) {
        (true, Some(program)) => Err(Command::new(program).args(arguments).exec()),
        _ => Err(io::Error::other("backlot has already exited")),
    }
}
