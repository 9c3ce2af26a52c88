//! Writes one object: in one request if it is small, else in parts that go out side by side.

use std::collections::VecDeque;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use colfmt_common::sync::lock;
use colfmt_common::{ErrorKind, Result};
use futures_util::TryFutureExt;
use object_store::client::{HttpError, HttpErrorKind};
use object_store::multipart::PartId;
use object_store::path::Path;
use object_store::{
    Attribute, Attributes, GetOptions, MultipartId, ObjectStoreExt, PutMode, PutMultipartOptions,
    PutOptions, PutPayload,
};

use super::bucket::{Service, Store};
use super::runtime::{Pending, run, start};
use super::{Object, ask, causes, if_present, translate};
use crate::storage::output::{Staged, already_exists};
use crate::storage::{Backend, IfExists};

/// Parts start at this size, and double after each thousand: an upload may have only 10,000.
const PART_BYTES: usize = 8 << 20;
const PARTS_IN_FLIGHT: usize = 4;
/// S3 may refuse all of several requests that create one name at the same moment, and
/// `object_store` does not repeat such a request if its connection is reset.
const CREATE_ATTEMPTS: usize = 5;

pub(super) struct Upload {
    object: Object,
    store: Arc<dyn Store>,
    path: Path,
    if_exists: IfExists,
    /// Metadata by which we know the object for ours, should the answer to a request be lost.
    signature: Attributes,
    buffer: Vec<u8>,
    /// From the first part until the upload is complete.
    id: Option<MultipartId>,
    sent: Vec<PartId>,
    /// The lock only makes the output `Sync`.
    in_flight: Mutex<VecDeque<Pending<PartId>>>,
    process: u32,
}

impl Upload {
    pub fn new(object: Object, if_exists: IfExists) -> Result<Self> {
        let process = std::process::id();
        let unique = RandomState::new().hash_one((process, SystemTime::now()));
        let signature = (Attribute::Metadata("colfmtwrite".into()), format!("{unique:016x}"));
        Ok(Self {
            store: object.bucket.store()?,
            path: object.path()?,
            object,
            if_exists,
            signature: Attributes::from_iter([signature]),
            buffer: Vec::new(),
            id: None,
            sent: Vec::new(),
            in_flight: Mutex::default(),
            process,
        })
    }

    fn parts(&self) -> usize {
        self.sent.len() + lock(&self.in_flight).len()
    }

    fn check_name_is_free(&self) -> Result<()> {
        if self.if_exists == IfExists::Fail && self.object.is_file()? {
            Err(already_exists())
        } else {
            Ok(())
        }
    }

    fn started(&mut self) -> Result<MultipartId> {
        if let Some(id) = &self.id {
            return Ok(id.clone());
        }
        self.check_name_is_free()?;
        let store = self.store.clone();
        let path = self.path.clone();
        let mut options = PutMultipartOptions::default();
        // Azure takes no metadata here. It needs none, since its last request can be repeated.
        if self.object.bucket.service != Service::Azure {
            options.attributes = self.signature.clone();
        }
        let id = ask(async move { store.create_multipart_opts(&path, options).await })?;
        Ok(self.id.insert(id).clone())
    }

    fn send_part(&mut self) -> Result<()> {
        let id = self.started()?;
        self.wait_until_in_flight(PARTS_IN_FLIGHT - 1)?;
        let store = self.store.clone();
        let path = self.path.clone();
        let number = self.parts();
        let part = std::mem::take(&mut self.buffer).into();
        let request = async move { store.put_part(&path, &id, number, part).await };
        let pending = start(request.map_err(translate))?;
        lock(&self.in_flight).push_back(pending);
        Ok(())
    }

    fn wait_until_in_flight(&mut self, max_parts: usize) -> Result<()> {
        let mut in_flight = lock(&self.in_flight);
        while in_flight.len() > max_parts
            && let Some(oldest) = in_flight.pop_front()
        {
            self.sent.push(oldest.wait()?);
        }
        Ok(())
    }

    fn complete(&mut self) -> Result<()> {
        let store = if self.if_exists == IfExists::Fail && self.object.bucket.service == Service::S3
        {
            self.object.bucket.creating_store()?
        } else {
            self.check_name_is_free()?;
            self.store.clone()
        };
        let path = self.path.clone();
        let id = self.started()?;
        let parts = std::mem::take(&mut self.sent);
        let reader = self.store.clone();
        let signature = self.signature.clone();
        let if_exists = self.if_exists;
        run(async move {
            let Err(error) = store.complete_multipart(&path, &id, parts).await else {
                return Ok(());
            };
            // If an answer was lost, the request was repeated for an upload that had ended.
            match is_ours(&*reader, &path, &signature).await {
                Ok(Some(true)) => Ok(()),
                _ => Err(translate_completion(error, if_exists)),
            }
        })?;
        self.id = None;
        Ok(())
    }

    fn put(&mut self) -> Result<()> {
        let content = PutPayload::from(std::mem::take(&mut self.buffer));
        let store = self.store.clone();
        let path = self.path.clone();
        match self.if_exists {
            IfExists::Fail => run(put_new(store, path, content, self.signature.clone())),
            IfExists::Replace => ask(async move { store.put(&path, content).await }).map(drop),
        }
    }
}

/// Creates an object, unless there is one that lacks this `signature`.
async fn put_new(
    store: Arc<dyn Store>,
    path: Path,
    content: PutPayload,
    signature: Attributes,
) -> Result<()> {
    let options =
        PutOptions { mode: PutMode::Create, attributes: signature.clone(), ..Default::default() };
    let mut attempts = 0;
    loop {
        let Err(error) = store.put_opts(&path, content.clone(), options.clone()).await else {
            return Ok(());
        };
        let was_cut_off = was_cut_off(&error);
        let error = translate(error);
        let may_repeat = was_cut_off || error.kind() == ErrorKind::AlreadyExists;
        attempts += 1;
        match is_ours(&*store, &path, &signature).await {
            Ok(Some(true)) => return Ok(()),
            Ok(Some(false)) => return Err(already_exists()),
            Ok(None) if may_repeat && attempts < CREATE_ATTEMPTS => {}
            _ => return Err(error),
        }
    }
}

/// Whether the object has this `signature`, if there is an object.
async fn is_ours(store: &dyn Store, path: &Path, signature: &Attributes) -> Result<Option<bool>> {
    let found =
        if_present(store.get_opts(path, GetOptions { head: true, ..Default::default() }).await)?;
    Ok(found
        .map(|found| signature.iter().all(|(key, ours)| found.attributes.get(key) == Some(ours))))
}

fn was_cut_off(error: &object_store::Error) -> bool {
    use HttpErrorKind::{Interrupted, Timeout, Unknown};
    causes(error)
        .filter_map(|cause| cause.downcast_ref::<HttpError>())
        .any(|cause| matches!(cause.kind(), Interrupted | Timeout | Unknown))
}

/// `object_store` gives no kind to the refusal of a condition that it does not know it sent.
/// Azure gets no condition, but drops an upload's parts when another writer takes its name.
fn translate_completion(error: object_store::Error, if_exists: IfExists) -> colfmt_common::Error {
    let signs = ["412 Precondition Failed", "InvalidBlockList"];
    if if_exists == IfExists::Fail && signs.iter().any(|sign| error.to_string().contains(sign)) {
        already_exists()
    } else {
        translate(error)
    }
}

impl Staged for Upload {
    fn append(&mut self, mut bytes: &[u8]) -> Result<()> {
        loop {
            let room = (PART_BYTES << (self.parts() / 1000)) - self.buffer.len();
            let (fitting, rest) = bytes.split_at(room.min(bytes.len()));
            self.buffer.extend_from_slice(fitting);
            if rest.is_empty() {
                return Ok(());
            }
            self.send_part()?;
            bytes = rest;
        }
    }

    fn release_descriptor(&mut self) {}

    fn commit(mut self: Box<Self>, last: &[u8], check: fn() -> Result<()>) -> Result<()> {
        self.buffer.extend_from_slice(last);
        if self.id.is_some() {
            self.send_part()?;
            self.wait_until_in_flight(0)?;
        }
        check()?;
        if self.id.is_some() { self.complete() } else { self.put() }
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        let Some(id) = self.id.take().filter(|_| self.process == std::process::id()) else {
            return;
        };
        // A part that arrived after the abort would stay, and be charged for.
        lock(&self.in_flight).drain(..).for_each(|part| drop(part.wait()));
        let store = self.store.clone();
        let path = self.path.clone();
        let _ = ask(async move { store.abort_multipart(&path, &id).await });
    }
}
