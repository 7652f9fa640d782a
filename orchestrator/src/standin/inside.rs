//! The stand-in process. It runs in the sandbox, knows no protocol and does as it is told.

use std::ffi::{CString, OsString};
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::process::ExitCode;
use std::sync::Arc;
use std::{env, thread};

use backlot_fakes::agents::VARIABLES;
use nix::spawn::{PosixSpawnAttr, PosixSpawnFileActions, PosixSpawnFlags, posix_spawnp};
use nix::sys::signal::{SigSet, Signal, raise};
use nix::sys::wait::waitpid;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::net::{AddressFamily, SocketFlags, SocketType, connect, socket_with};
use tokio::signal::unix::{SignalKind, signal};

use super::install::fake_named_in;
use super::wire::{self, CHUNK, Order, Report};
use crate::process::stand_in::EXECUTABLE;

/// Plays the stand-in, if that is how this executable was started.
pub fn run_if_invoked() -> Option<ExitCode> {
    let mut argv = env::args_os();
    if argv.next()? != EXECUTABLE {
        return None;
    }
    Some(run(&argv.collect::<Vec<_>>()).unwrap_or_else(|error| {
        let _ = writeln!(io::stderr(), "backlot stand-in: {error}");
        ExitCode::FAILURE
    }))
}

/// `argv` starts with the script that was executed.
fn run(argv: &[OsString]) -> io::Result<ExitCode> {
    // Signals wait until it is known which of them to ignore.
    SigSet::all().thread_set_mask()?;
    let socket = Arc::new(introduce(argv)?);
    while let Some((order, _)) = wire::receive(&socket)? {
        match order {
            Order::Settle { ignored_signals, child } => settle(&ignored_signals, &child)?,
            Order::RelayStdin => in_background(&socket, relay_stdin)?,
            Order::Listen(addresses) => listen(&socket, &addresses)?,
            // A reader that has gone is no reason to stop: the end of stdin decides that.
            Order::Stdout(bytes) => drop(write_now(io::stdout(), &bytes)),
            Order::Stderr(bytes) => drop(write_now(io::stderr(), &bytes)),
            Order::CloseStdout => rustix::stdio::dup2_stdout(null()?)?,
            Order::Exit(status) => return Ok(ExitCode::from(status)),
            Order::DieOf(signal) => return die_of(signal),
        }
    }
    Err(io::Error::other("backlot closed the connection"))
}

fn introduce(argv: &[OsString]) -> io::Result<OwnedFd> {
    let script = fs::read_to_string(argv.first().ok_or(io::ErrorKind::InvalidInput)?)?;
    let variable = |&name: &&str| Some((name.to_owned(), env::var(name).ok()?));
    let started = Report::Started {
        fake: fake_named_in(&script).to_owned(),
        argv: argv.iter().map(|word| word.display().to_string()).collect(),
        env: VARIABLES.iter().filter_map(variable).collect(),
        cwd: env::current_dir().unwrap_or_default().display().to_string(),
        step: crate::sandbox::own_step(),
    };
    let (family, kind) = (AddressFamily::UNIX, SocketType::SEQPACKET);
    let socket = socket_with(family, kind, SocketFlags::CLOEXEC, None)?;
    connect(&socket, &wire::address()?).map_err(|error| {
        io::Error::other(format!(
            "cannot reach backlot ({error}); was this started in a network namespace of its own?"
        ))
    })?;
    wire::send(&socket, &started, None)?;
    Ok(socket)
}

fn settle(ignored_signals: &[i32], child: &[String]) -> io::Result<()> {
    if let Some(program) = child.first() {
        spawn_in_own_session(child)
            .map_err(|error| io::Error::other(format!("cannot spawn {program}: {error}")))?;
    }
    if !ignored_signals.is_empty() {
        ignore(ignored_signals)?;
    }
    Ok(SigSet::empty().thread_set_mask()?)
}

/// With a handler that does nothing. Left blocked, a signal would not show in the trace.
fn ignore(signals: &[i32]) -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let _entered = runtime.enter();
    // The handler stays when its listener is dropped.
    let catch = |&raw: &i32| signal(SignalKind::from_raw(raw)).map(drop);
    signals.iter().try_for_each(catch)
}

fn spawn_in_own_session(argv: &[String]) -> io::Result<()> {
    let argv = argv.iter().map(|word| CString::new(word.as_str()));
    let argv = argv.collect::<Result<Vec<_>, _>>()?;
    let env = env::vars_os()
        .map(|(name, value)| CString::new([name.into_vec(), value.into_vec()].join(&b'=')))
        .collect::<Result<Vec<_>, _>>()?;

    // With our stdout, the child would keep the host from seeing this process end.
    let null = null()?;
    let mut actions = PosixSpawnFileActions::init()?;
    for stdio in 0..=2 {
        actions.add_dup2(null.as_raw_fd(), stdio)?;
    }
    let mut attributes = PosixSpawnAttr::init()?;
    attributes.set_sigmask(&SigSet::empty())?;
    attributes.set_sigdefault(&SigSet::from(Signal::SIGPIPE))?;
    attributes.set_flags(
        PosixSpawnFlags::from_bits_retain(libc::POSIX_SPAWN_SETSID.into())
            | PosixSpawnFlags::POSIX_SPAWN_SETSIGMASK
            | PosixSpawnFlags::POSIX_SPAWN_SETSIGDEF,
    )?;
    let program = argv.first().ok_or(io::ErrorKind::InvalidInput)?;
    let child = posix_spawnp(program, &actions, &attributes, &argv, &env)?;
    thread::Builder::new().spawn(move || waitpid(child, None))?;
    Ok(())
}

fn in_background(
    socket: &Arc<OwnedFd>,
    work: impl FnOnce(&OwnedFd) -> io::Result<()> + Send + 'static,
) -> io::Result<()> {
    let socket = Arc::clone(socket);
    thread::Builder::new().spawn(move || work(&socket))?;
    Ok(())
}

fn relay_stdin(socket: &OwnedFd) -> io::Result<()> {
    let mut buffer = vec![0; CHUNK];
    loop {
        match io::stdin().read(&mut buffer) {
            Ok(length @ 1..) => {
                wire::send(socket, &Report::Stdin(buffer[..length].to_vec().into()), None)?
            }
            Err(error) if is_temporary(&error) => wait_for(io::stdin(), PollFlags::IN),
            Ok(0) | Err(_) => return wire::send(socket, &Report::StdinEnded, None),
        }
    }
}

fn write_now(stream: impl AsFd, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match rustix::io::write(&stream, bytes).map_err(io::Error::from) {
            Ok(length) => bytes = &bytes[length..],
            Err(error) if is_temporary(&error) => wait_for(&stream, PollFlags::OUT),
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// A host may hand over descriptors that do not block.
fn is_temporary(error: &io::Error) -> bool {
    use io::ErrorKind::{Interrupted, WouldBlock};
    matches!(error.kind(), Interrupted | WouldBlock)
}

fn wait_for(stream: impl AsFd, readiness: PollFlags) {
    // Whatever went wrong shows in the read or write that follows.
    let _ = poll(&mut [PollFd::new(&stream, readiness)], None);
}

/// The listener stays in this process, so the port is taken for exactly as long as it lives.
fn listen(socket: &Arc<OwnedFd>, addresses: &[SocketAddr]) -> io::Result<()> {
    let listener = TcpListener::bind(addresses)
        .map_err(|error| io::Error::other(format!("cannot listen on {addresses:?}: {error}")))?;
    let port = listener.local_addr()?.port();
    wire::send(socket, &Report::Listening { port }, None)?;
    in_background(socket, move |socket| {
        loop {
            let (connection, _) = listener.accept()?;
            wire::send(socket, &Report::Accepted, Some(connection.as_fd()))?;
        }
    })
}

fn die_of(raw: i32) -> io::Result<ExitCode> {
    let signal = Signal::try_from(raw)?;
    SigSet::from(signal).thread_unblock()?;
    // Rust's own handler takes the first SEGV or BUS, and steps aside.
    raise(signal)?;
    raise(signal)?;
    Ok(ExitCode::FAILURE)
}

fn null() -> io::Result<File> {
    File::options().read(true).write(true).open("/dev/null")
}
