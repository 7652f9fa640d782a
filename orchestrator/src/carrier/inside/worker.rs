//! Runs the engine for one scenario. Its stdin is a socket to the carrier.

use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;

use backlot_images::RootPlan;
use bytes::Bytes;
use tokio_util::sync::CancellationToken;

use crate::carrier::protocol;
use crate::carrier::work::Work;
use crate::provenance::WhatRan;
use crate::run::{self, Job, Record};
use crate::sandbox::Starting;

pub fn work() -> io::Result<()> {
    let mut carrier = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let job = protocol::read::<Work>(&mut carrier)?.unpack()?;

    let interrupt = CancellationToken::new();
    let (mut input, on_its_end) = (carrier.try_clone()?, interrupt.clone().drop_guard());
    std::thread::spawn(move || (io::copy(&mut input, &mut io::sink()), drop(on_its_end)));

    let record = crate::runtime::block_on(execute(job, interrupt));
    let record = record.map_err(|failure| io::Error::other(format!("{failure:?}")))?;
    carrier.write_all(&protocol::encode(&Bytes::from(serde_json::to_vec(&record)?))?)
}

/// Leaves the root out of `what_ran`. Hashing it here would fetch all of it; the caller does that.
async fn execute(mut job: Job, interrupt: CancellationToken) -> Record {
    let (scenario, describe) = (job.scenario.clone(), std::mem::take(&mut job.options.describe));
    let mut record = run::execute(Starting::now(), job, interrupt).await;
    if describe && let Ok(plan) = scenario.draft() {
        let known = WhatRan::before(&scenario, &plan, &RootPlan::default(), record.seed, false);
        record.what_ran = known.after(&plan, &record.journal);
    }
    record
}
