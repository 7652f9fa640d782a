//! Runs the engine for one scenario. Its stdin is a socket to the carrier.

use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use bytes::Bytes;
use tokio_util::sync::CancellationToken;

use crate::carrier::protocol;
use crate::carrier::work::Work;

pub fn work() -> io::Result<()> {
    let mut carrier = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let job = protocol::read::<Work>(&mut carrier)?.unpack()?;

    let interrupt = CancellationToken::new();
    let (mut input, on_its_end) = (carrier.try_clone()?, interrupt.clone().drop_guard());
    std::thread::spawn(move || (io::copy(&mut input, &mut io::sink()), drop(on_its_end)));

    let record = crate::cli::block_on(crate::run::execute(job, interrupt));
    let record = record.map_err(|failure| io::Error::other(format!("{failure:?}")))?;
    carrier.write_all(&protocol::encode(&Bytes::from(serde_json::to_vec(
        &record,
    )?))?)
}
