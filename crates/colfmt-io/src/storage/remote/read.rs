//! Reads one object by range. The first answer pins its version, and all others must agree.

use std::fmt::Display;
use std::io;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use colfmt_common::error::changed;
use colfmt_common::{Error, ErrorKind, Result};
use futures_util::TryStreamExt;
use object_store::path::Path;
use object_store::{GetOptions, GetRange, GetResult, ObjectMeta, ObjectStore, ObjectStoreExt};

use super::{if_present, translate};
use crate::disk_cache::CachedSource;
use crate::storage::StoredFile;
use crate::{DiskCache, Source};

/// From a server that knows no ranges, a file up to this size is fetched whole and kept.
pub(super) const MAX_WHOLE_FILE_BYTES: u64 = 1 << 30;
/// A time of change has whole seconds, so a file may be written again without getting a new one.
/// After this long that cannot be, even if the server's clock differs from ours.
const SETTLED_AFTER: Duration = Duration::from_secs(60);

/// A file that `object_store` can fetch.
pub(super) trait Readable: Display + Send + Sync + 'static {
    /// With any secrets.
    fn url(&self) -> String;

    /// Whom to ask for its bytes, and by which name.
    fn reader(&self) -> Result<(Arc<dyn ObjectStore>, Path)>;

    /// Text that tells it from the files of all servers, unless it must not be kept on a disk.
    fn cache_name(&self) -> Result<Option<String>>;

    /// Waits for a request.
    fn run<T: Send + 'static>(work: impl Future<Output = Result<T>> + Send + 'static) -> Result<T>;
}

pub(super) fn open<R: Readable>(object: R, cache: Option<&DiskCache>) -> Arc<dyn StoredFile> {
    let name = object.to_string();
    let source =
        Arc::new(ObjectSource { name, object, pinned: OnceLock::new(), whole: OnceLock::new() });
    match cache {
        Some(cache) => Arc::new(CachedSource::new(source, cache, ObjectSource::identify)),
        None => source,
    }
}

pub(super) fn whole<R: Readable>(object: &R) -> Result<Bytes> {
    let (store, path) = object.reader()?;
    R::run(async move { body(store.get(&path).await.map_err(translate)?).await }).map(joined)
}

pub(super) fn exists<R: Readable>(object: &R) -> Result<bool> {
    let (store, path) = object.reader()?;
    Ok(R::run(async move { if_present(store.head(&path).await) })?.is_some())
}

pub(super) fn too_large() -> Error {
    Error::unsupported("the server knows no byte ranges; download the file first")
}

struct ObjectSource<R> {
    name: String,
    object: R,
    pinned: OnceLock<Version>,
    whole: OnceLock<Bytes>,
}

#[derive(Clone)]
struct Version {
    size: u64,
    tag: String,
    /// Whether the server has promised that other bytes get another tag.
    is_strong: bool,
    modified: SystemTime,
}

impl From<&ObjectMeta> for Version {
    fn from(object: &ObjectMeta) -> Self {
        Self {
            size: object.size,
            tag: object.e_tag.clone().unwrap_or_else(|| object.last_modified.to_rfc3339()),
            is_strong: object
                .e_tag
                .as_ref()
                .is_some_and(|it| !it.is_empty() && !it.starts_with("W/")),
            modified: object.last_modified.into(),
        }
    }
}

impl Version {
    /// Text that no other content of the object has had or will have, if the server gives any.
    fn lasting(&self) -> Option<String> {
        if self.is_strong {
            return Some(self.tag.clone());
        }
        // Without a time, `object_store` gives the start of 1970.
        let seconds = self.modified.duration_since(SystemTime::UNIX_EPOCH).ok()?.as_secs();
        (seconds > 0 && self.modified.elapsed().ok()? >= SETTLED_AFTER)
            .then(|| format!("{} {seconds}", self.tag))
    }
}

impl<R: Readable> ObjectSource<R> {
    /// For the disk cache. It asks for a byte, because a server may give the headers of a file to
    /// someone who may not read it, and a signed address is good for one method only.
    fn identify(&self) -> io::Result<Option<String>> {
        let Some(name) = self.object.cache_name()? else { return Ok(None) };
        match self.request(Some((0..1).into()), false) {
            // The object is empty, or the server was about to send all of it.
            Err(error) if refuses_range(&error) && self.pin()?.size == 0 => return Ok(None),
            Err(error) if error.kind() == ErrorKind::Unsupported => {}
            outcome => drop(outcome?),
        }
        Ok(self.pin()?.lasting().map(|version| format!("{name}\n{version}")))
    }

    /// One request, and the object's size. The answer's tag is compared here rather than by the
    /// server, because one that redirects to another may know the file by a different tag.
    fn request(&self, range: Option<GetRange>, head: bool) -> Result<(u64, Vec<Bytes>)> {
        let (store, path) = self.object.reader()?;
        let (version, chunks) = R::run(async move {
            let whole = range.is_none() && !head;
            let options = GetOptions { range, head, ..GetOptions::default() };
            let answer = store.get_opts(&path, options).await.map_err(translate)?;
            if whole && answer.meta.size > MAX_WHOLE_FILE_BYTES {
                return Err(too_large());
            }
            Ok((Version::from(&answer.meta), if head { Vec::new() } else { body(answer).await? }))
        })?;
        let pinned = self.pinned.get_or_init(|| version.clone());
        if pinned.size != version.size || pinned.tag != version.tag {
            return Err(changed().into());
        }
        Ok((version.size, chunks))
    }

    fn pin(&self) -> Result<&Version> {
        loop {
            match self.pinned.get() {
                Some(version) => return Ok(version),
                None => self.request(None, true)?,
            };
        }
    }

    fn read(&self, range: std::ops::Range<u64>) -> Result<Vec<Bytes>> {
        if range.is_empty() {
            return Ok(Vec::new());
        }
        let whole = match self.whole.get() {
            Some(whole) => whole,
            None => match self.request(Some(range.clone().into()), false) {
                Err(error) if error.kind() == ErrorKind::Unsupported => {
                    let whole = joined(self.request(None, false)?.1);
                    self.whole.get_or_init(|| whole)
                }
                // If that is because the object has shrunk, say so.
                Err(error) if refuses_range(&error) => {
                    return self.request(None, true).and(Err(error));
                }
                outcome => return Ok(outcome?.1),
            },
        };
        let end = whole.len().min(range.end as usize);
        Ok(vec![whole.slice(end.min(range.start as usize)..end)])
    }
}

/// `object_store` has no kind of error for this.
fn refuses_range(error: &Error) -> bool {
    error.kind() == ErrorKind::Unsupported || error.to_string().to_lowercase().contains("range")
}

impl<R: Readable> Source for ObjectSource<R> {
    fn name(&self) -> &str {
        &self.name
    }

    fn size(&self) -> io::Result<u64> {
        Ok(self.pin()?.size)
    }

    fn read_at(&self, offset: u64, mut out: &mut [u8]) -> io::Result<()> {
        for chunk in self.read(offset..offset.saturating_add(out.len() as u64))? {
            io::Write::write_all(&mut out, &chunk)?;
        }
        if out.is_empty() { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
    }

    fn read_tail(&self, length: usize) -> io::Result<(u64, Bytes)> {
        let (size, chunks) = match self.request(Some(GetRange::Suffix(length as u64)), false) {
            // Azure knows no suffixes, and an empty object has none.
            Err(error) if refuses_range(&error) => {
                let size = self.size()?;
                (size, self.read(size.saturating_sub(length as u64)..size)?)
            }
            outcome => outcome?,
        };
        Ok((size, joined(chunks)))
    }

    fn identity(&self) -> Option<String> {
        Some(format!("{} {}", self.object.url(), self.version().ok()?))
    }

    fn is_remote(&self) -> bool {
        true
    }
}

impl<R: Readable> StoredFile for ObjectSource<R> {
    fn version(&self) -> io::Result<String> {
        let Version { size, tag, .. } = self.pin()?;
        Ok(format!("{size}@{tag}"))
    }

    fn modified(&self) -> io::Result<SystemTime> {
        Ok(self.pin()?.modified)
    }

    fn check_unchanged(&self) -> io::Result<()> {
        Ok(())
    }
}

/// The bytes of an answer. Memory is taken as they arrive, and never for more than was announced.
pub(super) async fn body(answer: GetResult) -> Result<Vec<Bytes>> {
    let mut missing = answer.range.end - answer.range.start;
    let (mut stream, mut chunks) = (answer.into_stream(), Vec::new());
    while let Some(chunk) = stream.try_next().await.map_err(translate)? {
        let too_long = || Error::new(ErrorKind::Io, "the server sent more bytes than it announced");
        missing = missing.checked_sub(chunk.len() as u64).ok_or_else(too_long)?;
        chunks.push(chunk);
    }
    if missing > 0 {
        return Err(Error::new(ErrorKind::Io, "the server sent fewer bytes than it announced"));
    }
    Ok(chunks)
}

/// Always a copy: a chunk may hold on to a much larger buffer of its connection.
fn joined(chunks: Vec<Bytes>) -> Bytes {
    chunks.concat().into()
}
