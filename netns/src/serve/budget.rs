//! Bounds the memory that request bodies take, however many arrive at once.
//!
//! Bodies draw on one pool. When it is empty, one body at a time may grow to the full limit and
//! the others wait, so that large uploads queue instead of starving each other half-read.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::Limit;

const POOL_BYTES: usize = 16 << 20;

#[derive(Clone)]
pub(super) struct Budget {
    requests: Arc<Semaphore>,
    pool: Arc<Semaphore>,
    turn: Arc<Semaphore>,
}

impl Budget {
    pub fn new() -> Self {
        Self {
            requests: Arc::new(Semaphore::new(Limit::REQUESTS)),
            pool: Arc::new(Semaphore::new(POOL_BYTES)),
            turn: Arc::new(Semaphore::new(1)),
        }
    }

    /// A place among the requests in flight.
    pub fn enter(&self) -> Result<OwnedSemaphorePermit, Limit> {
        let place = Arc::clone(&self.requests).try_acquire_owned();
        place.map_err(|_| Limit::Requests)
    }

    pub fn reserve(&self) -> Reservation {
        Reservation { budget: self.clone(), bytes: 0, pooled: None, turn: None }
    }
}

/// The memory that one body holds.
pub struct Reservation {
    budget: Budget,
    bytes: usize,
    pooled: Option<OwnedSemaphorePermit>,
    turn: Option<OwnedSemaphorePermit>,
}

impl Reservation {
    pub(super) async fn grow(&mut self, bytes: usize) -> Result<(), Limit> {
        self.bytes = self.bytes.saturating_add(bytes);
        if self.bytes > Limit::BODY {
            return Err(Limit::Body);
        }
        if self.turn.is_some() {
            return Ok(());
        }
        let bytes = u32::try_from(bytes).map_err(|_| Limit::Body)?;
        let Budget { pool, turn, .. } = self.budget.clone();
        tokio::select! {
            biased;
            Ok(more) = pool.acquire_many_owned(bytes) => match &mut self.pooled {
                Some(pooled) => pooled.merge(more),
                None => self.pooled = Some(more),
            },
            turn = turn.acquire_owned() => {
                self.turn = turn.ok();
                self.pooled = None;
            }
        }
        Ok(())
    }
}
