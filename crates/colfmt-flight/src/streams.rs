//! How many requests may run at once, in all and for one token.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit};
use tonic::Status;

use crate::grants::Caller;
use crate::lock;
use crate::token::Sha256;

pub struct Streams {
    limit: u16,
    free: Arc<Semaphore>,
    free_by_token: Mutex<HashMap<Sha256, Arc<Semaphore>>>,
}

/// The right of one request to run.
pub struct Stream {
    _of_token: Option<OwnedSemaphorePermit>,
    _of_server: OwnedSemaphorePermit,
}

impl Streams {
    pub fn new(limit: u16) -> Self {
        let free = Arc::new(Semaphore::new(limit.into()));
        Self { limit, free, free_by_token: Mutex::default() }
    }

    /// One for `caller`, who must leave a quarter of them to the other tokens.
    pub fn take(&self, caller: &Caller) -> Result<Stream, Status> {
        let refusal = |streams: String| {
            Status::resource_exhausted(format!("all {streams} are in use; try again later"))
        };
        let of_server = self.free.clone().try_acquire_owned();
        let of_server = of_server.map_err(|_| refusal(format!("{} streams", self.limit)))?;
        let share = self.limit - self.limit / 4;
        let mut by_token = lock(&self.free_by_token);
        let own =
            by_token.entry(caller.token).or_insert_with(|| Semaphore::new(share.into()).into());
        match own.clone().try_acquire_owned().ok() {
            None if !caller.is_alone => Err(refusal(format!("{share} streams of this token"))),
            of_token => Ok(Stream { _of_token: of_token, _of_server: of_server }),
        }
    }

    /// Waits until no request runs.
    pub async fn take_all(&self) -> Option<SemaphorePermit<'_>> {
        self.free.acquire_many(self.limit.into()).await.ok()
    }
}
