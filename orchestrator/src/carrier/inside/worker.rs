//! Runs the engine for one scenario. Its stdin is a socket to the carrier.

use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;

use backlot_images::RootPlan;
use bytes::Bytes;
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use crate::carrier::protocol::{self, FromCarrier};
use crate::carrier::work::Work;
use crate::control::Outside;
use crate::control::rpc::Wire;
use crate::provenance::WhatRan;
use crate::run::{self, Driver, Job, Record};
use crate::sandbox::Starting;

pub fn work() -> io::Result<()> {
    let mut carrier = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let work = protocol::read::<Work>(&mut carrier)?;
    let (is_driven, job) = (work.is_driven, work.unpack()?);

    let (ours, Wire { mut incoming, outgoing }) = Wire::pair();
    let interrupt = CancellationToken::new();
    let (mut input, on_its_end) = (carrier.try_clone()?, interrupt.clone().drop_guard());
    std::thread::spawn(move || {
        while let Ok(message) = protocol::read::<Bytes>(&mut input) {
            let _ = outgoing.blocking_send(message.into());
        }
        drop(on_its_end);
    });
    let output = Arc::new(Mutex::new(carrier));
    let telling = Arc::clone(&output);
    std::thread::spawn(move || {
        std::iter::from_fn(|| incoming.blocking_recv())
            .try_for_each(|message| send(&telling, &FromCarrier::Told(message.into())))
    });

    let driver = is_driven.then(|| Arc::new(Outside::new(ours, None)) as Arc<dyn Driver>);
    let record = crate::runtime::block_on(execute(job, driver, interrupt));
    let record = record.map_err(|failure| io::Error::other(format!("{failure:?}")))?;
    send(&output, &FromCarrier::Done(Ok(serde_json::to_vec(&record)?.into())))
}

fn send(carrier: &Mutex<UnixStream>, message: &FromCarrier) -> io::Result<()> {
    carrier.lock().write_all(&protocol::encode(message)?)
}

/// Leaves the root out of `what_ran`. Hashing it here would fetch all of it; the caller does that.
async fn execute(
    mut job: Job,
    driver: Option<Arc<dyn Driver>>,
    interrupt: CancellationToken,
) -> Record {
    let (scenario, describe) = (job.scenario.clone(), std::mem::take(&mut job.options.describe));
    let mut record = run::execute(Starting::now(), job, driver, interrupt).await;
    if describe && let Ok(plan) = scenario.draft() {
        let known = WhatRan::before(&scenario, &plan, &RootPlan::default(), record.seed, false);
        record.what_ran = known.after(&plan, &record.journal);
    }
    record
}
