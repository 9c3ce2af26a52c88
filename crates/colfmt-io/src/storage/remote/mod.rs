//! Locations in object stores and on web servers, through `object_store`, which also retries.

mod bucket;
mod hub;
mod read;
mod runtime;
mod settings;
mod transport;
mod upload;

use std::collections::HashSet;
use std::fmt::{self, Display};
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::SystemTime;

pub(super) use bucket::Bucket;
use bucket::Service;
use bytes::Bytes;
use colfmt_common::url::{without_any_secrets, without_secrets};
use colfmt_common::{Error, ErrorKind, Result};
use futures_util::{StreamExt, TryStreamExt};
pub(super) use hub::{Hub, HubPath};
use object_store::list::{PaginatedListOptions, PaginatedListResult};
use object_store::path::Path;
use object_store::{ListResult, ObjectMeta, ObjectStore, ObjectStoreExt};
use read::Readable;
use runtime::run;

use super::output::{Staged, already_exists};
use super::{Backend, Entry, IfExists, Location, StoredFile};

/// A name in a bucket.
#[derive(Clone)]
pub(super) struct Object {
    bucket: Arc<Bucket>,
    /// An object's name as it stands, or the path and query of a web address.
    key: String,
}

impl Object {
    pub fn locate(bucket: Arc<Bucket>, key: &str) -> Location {
        Location(Arc::new(Self { bucket, key: key.to_owned() }))
    }

    fn path(&self) -> Result<Path> {
        Path::parse(&self.key).map_err(Error::invalid)
    }

    /// One request's worth of what is directly in this folder, and has a name that starts so.
    fn first_page(&self, start: &str, max_keys: Option<usize>) -> Result<PaginatedListResult> {
        let store = self.bucket.store()?;
        let path = self.path()?;
        let prefix = if path.is_root() { start.to_owned() } else { format!("{path}/{start}") };
        let prefix = Some(prefix).filter(|prefix| !prefix.is_empty());
        let options =
            PaginatedListOptions { delimiter: Some("/".into()), max_keys, ..Default::default() };
        ask(async move { store.list_paginated(prefix.as_deref(), options).await })
    }

    fn entries(&self, found: &ListResult) -> Vec<Entry> {
        let folders = found.common_prefixes.iter().filter_map(|folder| self.entry(folder, None));
        let files = found.objects.iter().filter_map(|file| self.entry(&file.location, Some(file)));
        folders.chain(files).collect()
    }

    /// The entry for `path`, unless that is this folder's own marker.
    fn entry(&self, path: &Path, file: Option<&ObjectMeta>) -> Option<Entry> {
        let name = path.as_ref().strip_prefix(self.key.trim_matches('/'))?.trim_start_matches('/');
        (!name.is_empty()).then(|| Entry {
            name: name.to_owned(),
            location: Self::locate(self.bucket.clone(), path.as_ref()),
            size: file.map_or(0, |file| file.size),
            modified: file.map_or(SystemTime::UNIX_EPOCH, |file| file.last_modified.into()),
            tag: file.and_then(|file| file.e_tag.clone()),
            is_folder: file.is_none(),
        })
    }
}

impl Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&without_secrets(&self.url()))
    }
}

impl Readable for Object {
    fn url(&self) -> String {
        format!("{}/{}", self.bucket.url, self.key)
    }

    fn reader(&self) -> Result<(Arc<dyn ObjectStore>, Path)> {
        Ok(match self.bucket.service {
            Service::Web => (self.bucket.web_file(&self.url())?, Path::default()),
            // The store would answer with a listing of the bucket.
            _ if self.key.is_empty() => return Err(no_such_object()),
            _ => (self.bucket.store()?, self.path()?),
        })
    }

    fn cache_name(&self) -> Result<Option<String>> {
        Ok(self
            .bucket
            .server_for_cache()
            .map(|server| format!("{} {}", server.join(" "), self.url())))
    }

    fn run<T: Send + 'static>(work: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
        run(work)
    }
}

impl Backend for Object {
    fn as_path(&self) -> Option<&std::path::Path> {
        None
    }

    fn absolute(&self) -> io::Result<PathBuf> {
        Ok(self.url().into())
    }

    fn join(&self, relative: &str) -> Location {
        let key = format!("{}/{relative}", self.key.trim_end_matches('/'));
        Self::locate(self.bucket.clone(), key.trim_start_matches('/'))
    }

    fn open(&self) -> Result<Arc<dyn StoredFile>> {
        Ok(read::open(self.clone(), self.bucket.disk_cache.as_ref()))
    }

    fn read(&self) -> Result<Bytes> {
        read::whole(self)
    }

    fn is_file(&self) -> Result<bool> {
        Ok(!self.key.is_empty() && read::exists(self)?)
    }

    fn list(&self) -> Result<Vec<Entry>> {
        let store = self.bucket.store()?;
        let path = self.path()?;
        Ok(self.entries(&ask(async move { store.list_with_delimiter(Some(&path)).await })?))
    }

    fn resolved(&self) -> io::Result<PathBuf> {
        self.absolute()
    }

    fn files_starting_with(&self, prefix: &str) -> Result<Vec<Entry>> {
        let page = self.first_page(prefix, None)?;
        let mut entries =
            if page.page_token.is_none() { self.entries(&page.result) } else { self.list()? };
        entries.retain(|entry| entry.name.starts_with(prefix));
        Ok(entries)
    }

    fn ancestors(&self) -> Result<Vec<Location>> {
        let folders = folders_above(self.key.trim_matches('/'));
        Ok(folders.map(|folder| Self::locate(self.bucket.clone(), folder)).collect())
    }

    fn first_entries(&self) -> Result<Option<Vec<Entry>>> {
        let page = self.first_page("", None)?;
        Ok(page.page_token.is_none().then(|| self.entries(&page.result)))
    }

    fn first_names(&self, limit: Option<usize>) -> Result<(Vec<String>, bool)> {
        let names = |entries: Vec<Entry>| entries.into_iter().map(|entry| entry.name).collect();
        if limit.is_some() {
            let page = self.first_page("", limit)?;
            // S3's directory buckets list in no order.
            let is_ordered = page.result.objects.is_sorted_by_key(|file| file.location.as_ref());
            if is_ordered || page.page_token.is_none() {
                return Ok((names(self.entries(&page.result)), page.page_token.is_some()));
            }
        }
        Ok((names(self.list()?), false))
    }

    fn is_folder(&self) -> Result<bool> {
        let found = self.first_page("", Some(1))?.result;
        Ok(!found.objects.is_empty() || !found.common_prefixes.is_empty())
    }

    fn list_files(&self, keep: &dyn Fn(&str) -> bool) -> Result<Vec<Entry>> {
        let store = self.bucket.store()?;
        let path = self.path()?;
        let found: Vec<ObjectMeta> =
            ask(async move { store.list(Some(&path)).try_collect().await })?;
        let entries = found.iter().filter_map(|file| self.entry(&file.location, Some(file)));
        let entries: Vec<Entry> = entries.filter(|file| is_kept(&file.name, keep)).collect();
        let folders: HashSet<&str> = (entries.iter())
            .flat_map(|file| file.name.match_indices('/').map(|(slash, _)| &file.name[..slash]))
            .collect();
        // Consoles mark a folder with an empty object, whose `/` is lost by the time it is listed.
        let is_marker = |file: &Entry| -> Result<bool> {
            Ok(file.size == 0
                && (folders.contains(&*file.name)
                    || match std::path::Path::new(&file.name).extension() {
                        Some(extension) => extension == "parquet" && !file.location.is_file()?,
                        None => !file.name.starts_with('.'),
                    }))
        };
        let mut files = Vec::with_capacity(entries.len());
        for file in &entries {
            files.extend((!is_marker(file)?).then(|| file.clone()));
        }
        Ok(files)
    }

    fn create(&self, if_exists: IfExists) -> Result<Box<dyn Staged>> {
        Ok(Box::new(upload::Upload::new(self.clone(), if_exists)?))
    }

    fn create_folder(&self) -> Result<()> {
        Ok(())
    }

    fn delete(&self) -> Result<()> {
        let store = self.bucket.store()?;
        let path = self.path()?;
        run(async move { if_present(store.delete(&path).await) }).map(drop)
    }

    fn delete_files(&self, names: &[String]) -> Result<()> {
        let store = self.bucket.store()?;
        let path = |name| Path::parse(format!("{}/{name}", self.path()?)).map_err(Error::invalid);
        let paths: Vec<_> = names.iter().map(path).collect::<Result<_>>()?;
        run(async move {
            let files = futures_util::stream::iter(paths).map(Ok).boxed();
            store.delete_stream(files).map(if_present).try_for_each(async |_| Ok(())).await
        })
    }

    fn delete_folder(&self) -> Result<()> {
        let store = self.bucket.store()?;
        let path = self.path()?;
        run(async move {
            let files = store.list(Some(&path)).map_ok(|file| file.location).boxed();
            store.delete_stream(files).map(if_present).try_for_each(async |_| Ok(())).await
        })
    }
}

/// The paths of the folders that hold `path`, from the nearest to the root.
fn folders_above(path: &str) -> impl Iterator<Item = &str> {
    let folders = path.rmatch_indices('/').map(|(end, _)| &path[..end]);
    folders.chain((!path.is_empty()).then_some(""))
}

/// Whether `keep` passes the file at `path`, and each folder on the way to it.
fn is_kept(path: &str, keep: &dyn Fn(&str) -> bool) -> bool {
    path.match_indices('/').all(|(slash, _)| keep(&path[..slash])) && keep(path)
}

/// Waits for the answer to one request.
fn ask<T: Send + 'static>(
    request: impl Future<Output = object_store::Result<T>> + Send + 'static,
) -> Result<T> {
    run(async move { request.await.map_err(translate) })
}

fn if_present<T>(outcome: object_store::Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        outcome => outcome.map(Some).map_err(translate),
    }
}

fn no_such_object() -> Error {
    io::Error::new(io::ErrorKind::NotFound, "there is no such object").into()
}

fn causes<'a>(
    error: &'a (dyn std::error::Error + 'static),
) -> impl Iterator<Item = &'a (dyn std::error::Error + 'static)> {
    std::iter::successors(Some(error), |cause| cause.source())
}

/// The reason for a failed connection is only in the innermost error.
fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    causes(error).last().map(ToString::to_string).unwrap_or_default()
}

fn translate(error: object_store::Error) -> Error {
    use object_store::Error as Theirs;
    if let Some(ours) = causes(&error).find_map(|cause| cause.downcast_ref::<Error>()) {
        return ours.clone();
    }
    let mut message = error.to_string();
    let cause = root_cause(&error);
    if !message.contains(&cause) {
        message = format!("{message}: {cause}");
    }
    let message = without_any_secrets(&message);
    // A listing's failure has no kind.
    let is_denied =
        matches!(error, Theirs::PermissionDenied { .. } | Theirs::Unauthenticated { .. })
            || ["403 Forbidden", "401 Unauthorized"].iter().any(|status| message.contains(status));
    match error {
        Theirs::NotFound { .. } => no_such_object(),
        Theirs::AlreadyExists { .. } | Theirs::Precondition { .. } => already_exists(),
        _ if is_denied => io::Error::new(io::ErrorKind::PermissionDenied, message).into(),
        Theirs::NotSupported { .. } | Theirs::NotImplemented { .. } => Error::unsupported(message),
        _ => Error::new(ErrorKind::Io, message),
    }
}
