//! A dataset as plain data, from which another process opens the very same files.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use arrow_ipc::convert::{IpcSchemaEncoder, try_fb_to_schema};
use arrow_schema::TimeUnit;
use base64::prelude::{BASE64_STANDARD, Engine};
use colfmt_common::error::changed;
use colfmt_common::threads::map_parallel;
use colfmt_common::url::{split_url, without_secrets};
use colfmt_io::storage::{StorageOptions, lacks_keys, withhold_secrets};
use colfmt_scan::snapshot::{FragmentEntry, Origin, Partition, Snapshot};
use colfmt_table::format::Table;
use colfmt_table::open::{LazySnapshot, OpenSettings, Opener, threads_for};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::saved_keys::SavedKeys;
use super::{Dataset, OpenOptions};
use crate::encryption::Keyring;
#[cfg(feature = "flight")]
use crate::served::SavedServed;
use crate::{DiskCache, Error, Limits, Result};

const UNITS: [TimeUnit; 4] =
    [TimeUnit::Second, TimeUnit::Millisecond, TimeUnit::Microsecond, TimeUnit::Nanosecond];

#[derive(Serialize, Deserialize)]
pub(crate) struct SavedDataset {
    name: String,
    /// Arrow IPC in base 64. The files that are saved may be too few to work it out again.
    schema: String,
    numeric_keys: Vec<String>,
    rows: usize,
    options: SavedOptions,
    files: Vec<SavedFile>,
    tables: Vec<SavedTable>,
    #[cfg(feature = "flight")]
    served: Option<SavedServed>,
    /// The secrets that were left out, by name.
    withheld: Vec<String>,
}

/// Whether the keys of stores and of encrypted files, and the passwords and signatures in URLs, are saved.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Secrets {
    Withhold,
    Include,
}

#[derive(Serialize, Deserialize)]
struct SavedTable {
    place: SavedPlace,
    version: u64,
    stamp: String,
    first_row: usize,
    /// The URLs of its sources in other stores, which need keys too.
    linked: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct SavedOptions {
    int96_unit: Option<usize>,
    cache_bytes: usize,
    index_cache_bytes: Option<usize>,
    limits: [usize; 4],
    has_stated_casts: bool,
    storage: StorageOptions,
    /// Its folder and its limit.
    disk_cache: Option<(SavedPlace, u64)>,
    hub_commits: BTreeMap<String, String>,
    keys: SavedKeys,
    may_decrypt: bool,
}

#[derive(Serialize, Deserialize)]
struct SavedFile {
    origin: SavedOrigin,
    rows: std::ops::Range<usize>,
    partition: Partition,
    outer_keys: usize,
}

#[derive(Serialize, Deserialize)]
enum SavedOrigin {
    Stored {
        place: SavedPlace,
        version: String,
    },
    /// The file itself, in base 64.
    Memory(String),
}

/// A path need not be UTF-8.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum SavedPlace {
    Text(String),
    Bytes(Vec<u8>),
}

impl SavedDataset {
    /// Saves `dataset`, of whose fragments only the `wanted` will be opened again.
    pub fn new(
        dataset: &Dataset,
        secrets: Secrets,
        wanted: impl Fn(&FragmentEntry) -> bool,
    ) -> Result<Self> {
        let snapshot = dataset.snapshot()?;
        if !dataset.is_served() {
            snapshot.check_random_access("another process")?;
        }
        let mut dictionaries = arrow_ipc::writer::DictionaryTracker::new(false);
        let mut encoder = IpcSchemaEncoder::new().with_dictionary_tracker(&mut dictionaries);
        let files = snapshot.fragments.iter().filter(|it| wanted(it) && it.table().is_none());
        let tables = dataset.0.files.tables().iter().enumerate();
        let mut saved = Self {
            withheld: Vec::new(),
            tables: tables.map(|table| SavedTable::new(table, snapshot)).collect::<Result<_>>()?,
            #[cfg(feature = "flight")]
            served: dataset.0.served.as_ref().map(|table| SavedServed::new(table, secrets)),
            name: snapshot.name.clone(),
            schema: BASE64_STANDARD.encode(encoder.schema_to_fb(&snapshot.schema).finished_data()),
            numeric_keys: snapshot.numeric_keys.clone(),
            rows: snapshot.rows,
            options: SavedOptions::new(&dataset.0.options, secrets)?,
            files: files.map(SavedFile::new).collect::<Result<_>>()?,
        };
        if secrets == Secrets::Withhold {
            saved.withheld = withhold_secrets(&mut saved.options.storage);
            let of_urls = withhold_signatures(saved.urls());
            saved.withheld.extend(of_urls);
        }
        Ok(saved)
    }

    fn urls(&mut self) -> impl Iterator<Item = &mut String> {
        let files = self.files.iter_mut().filter_map(|file| match &mut file.origin {
            SavedOrigin::Stored { place, .. } => Some(place),
            SavedOrigin::Memory(_) => None,
        });
        let places = files.chain(self.tables.iter_mut().map(|table| &mut table.place));
        places.filter_map(SavedPlace::url)
    }

    pub fn open(mut self, keyring: &Keyring) -> Result<Dataset> {
        let withheld = std::mem::take(&mut self.withheld);
        let mut schemes = schemes(self.urls());
        schemes.extend(self::schemes(self.tables.iter_mut().flat_map(|table| &mut table.linked)));
        let explain = self.options.keys.explainer(keyring);
        open_without(&withheld, &schemes, &self.name.clone(), || self.open_files(keyring))
            .map_err(explain)
    }

    fn open_files(self, keyring: &Keyring) -> Result<Dataset> {
        let schema = BASE64_STANDARD.decode(self.schema).map_err(not_saved)?;
        let schema = try_fb_to_schema(arrow_ipc::root_as_schema(&schema).map_err(not_saved)?)?;
        let is_remote = |file: &SavedFile| match &file.origin {
            SavedOrigin::Stored { place, .. } => split_url(&place.path()).is_some(),
            SavedOrigin::Memory(_) => false,
        };
        let threads = threads_for(self.files.iter().any(is_remote));
        let options = self.options.restore(keyring)?;
        #[cfg(feature = "flight")]
        if let Some(served) = self.served {
            return served.open(schema.into(), &options);
        }
        let opener = Opener::new(options.settings.clone());
        let mut entries = map_parallel(self.files, threads, |file| file.open(&opener))?;
        let mut tables = Vec::new();
        for saved in self.tables {
            let table = saved.open(&options.settings)?;
            entries.extend(table.entries(tables.len()).into_iter().map(|entry| FragmentEntry {
                first_row: entry.first_row.saturating_add(saved.first_row),
                ..entry
            }));
            tables.push(table);
        }
        let span = |entry: &FragmentEntry| {
            [entry.first_row, entry.first_row.saturating_add(entry.fragment.live_rows())]
        };
        entries.sort_by_key(span);
        if !entries.iter().flat_map(span).chain([self.rows, usize::MAX - 1]).is_sorted() {
            return Err(not_saved("its rows are out of order"));
        }
        let fragments = entries.into_iter().map(|entry| opener.fit(entry, &schema));
        let fragments = fragments.collect::<Result<_>>()?;
        let mut snapshot =
            Snapshot::new(self.name, schema.into(), Vec::new(), options.settings.limits)?;
        snapshot.fragments = fragments;
        snapshot.rows = self.rows;
        snapshot.numeric_keys = self.numeric_keys;
        Ok(Dataset::new(LazySnapshot::of_snapshot(snapshot, tables, opener), &options))
    }
}

/// Takes passwords and queries out of `urls`, and says so if there were any.
fn withhold_signatures<'a>(urls: impl Iterator<Item = &'a mut String>) -> Option<String> {
    let mut was_signed = false;
    // Only a web address can hold a secret; in other names, `?` and `@` are characters.
    for url in urls.filter(|url| url.starts_with("http")) {
        let plain = without_secrets(url);
        was_signed |= std::mem::replace(url, plain) != *url;
    }
    was_signed.then(|| "the URL's password or query".to_owned())
}

fn schemes<'a>(urls: impl Iterator<Item = &'a mut String>) -> BTreeSet<String> {
    urls.filter_map(|url| Some(split_url(url.as_ref())?.0.to_owned())).collect()
}

/// Opens what was saved without the `withheld` secrets, or says that it lacks them.
fn open_without<T>(
    withheld: &[String],
    schemes: &BTreeSet<String>,
    name: &str,
    open: impl FnOnce() -> Result<T>,
) -> Result<T> {
    if withheld.is_empty() || schemes.is_empty() {
        return open();
    }
    let lacking = format!("it was pickled or serialized without {}", withheld.join(", "));
    if schemes.iter().any(|scheme| lacks_keys(scheme, withheld)) {
        let advice = "set the store's keys in this process's environment";
        let cause = io::Error::new(io::ErrorKind::PermissionDenied, format!("{lacking}; {advice}"));
        return Err(Error::from(cause).with_file(name));
    }
    open().map_err(|error| error.context(lacking))
}

/// A place and the settings that it is opened with, whatever it holds by then.
#[cfg(feature = "lance")]
#[derive(Serialize, Deserialize)]
pub(crate) struct SavedLocation {
    place: SavedPlace,
    options: SavedOptions,
    withheld: Vec<String>,
    /// As in [`SavedTable`].
    pub linked: Vec<String>,
}

#[cfg(feature = "lance")]
impl SavedLocation {
    pub fn new(place: PathBuf, options: &OpenOptions, secrets: Secrets) -> Result<Self> {
        let mut place = SavedPlace::new(place);
        let mut options = SavedOptions::new(options, secrets)?;
        let mut withheld = Vec::new();
        if secrets == Secrets::Withhold {
            withheld = withhold_secrets(&mut options.storage);
            withheld.extend(withhold_signatures(place.url().into_iter()));
        }
        Ok(Self { place, options, withheld, linked: Vec::new() })
    }

    pub fn open<T>(
        mut self,
        keyring: &Keyring,
        open: impl FnOnce(&OpenOptions, PathBuf) -> Result<T>,
    ) -> Result<T> {
        let schemes = schemes(self.place.url().into_iter().chain(&mut self.linked));
        let place = self.place.path();
        let name = without_secrets(&place.to_string_lossy());
        open_without(&self.withheld, &schemes, &name, || {
            open(&self.options.restore(keyring)?, place)
        })
    }
}

impl SavedOptions {
    fn new(options: &OpenOptions, secrets: Secrets) -> Result<Self> {
        let OpenSettings { session, int96_unit, limits, .. } = &options.settings;
        let Limits { footer_bytes, page_bytes, nesting_depth, filter_depth, .. } = *limits;
        Ok(Self {
            int96_unit: UNITS.iter().position(|&unit| *int96_unit == Some(unit)),
            cache_bytes: session.cache().budget(),
            index_cache_bytes: options.index_cache_bytes,
            limits: [footer_bytes, page_bytes, nesting_depth, filter_depth],
            has_stated_casts: options.formats.has_stated_casts,
            storage: session.storage_settings().clone(),
            disk_cache: (session.current_disk_cache())
                .map(|cache| (SavedPlace::new(cache.path().to_owned()), cache.max_bytes())),
            hub_commits: session.revisions().commits(),
            keys: SavedKeys::new(session.keys(), secrets)?,
            may_decrypt: options.may_decrypt,
        })
    }

    fn restore(self, keyring: &Keyring) -> Result<OpenOptions> {
        let mut options =
            OpenOptions::new().cache_bytes(self.cache_bytes).storage_options(self.storage);
        options = options.keyring(self.keys.restore(keyring)?).decrypt(self.may_decrypt);
        if let Some((folder, limit)) = self.disk_cache {
            options = options.disk_cache(DiskCache::new(folder.path()).limit(limit));
        }
        options.settings.session.revisions().restore(self.hub_commits);
        options.index_cache_bytes = self.index_cache_bytes;
        options.settings.int96_unit = self.int96_unit.and_then(|unit| UNITS.get(unit).copied());
        let limits = &mut options.settings.limits;
        [limits.footer_bytes, limits.page_bytes, limits.nesting_depth, limits.filter_depth] =
            self.limits;
        Ok(if self.has_stated_casts { options.with_stated_casts() } else { options })
    }
}

impl SavedFile {
    fn new(entry: &FragmentEntry) -> Result<Self> {
        let origin = match &entry.origin {
            Origin::File(place, file) => SavedOrigin::Stored {
                place: SavedPlace::new(place.clone()),
                version: file.version()?,
            },
            Origin::Bytes(file) => SavedOrigin::Memory(BASE64_STANDARD.encode(file)),
            Origin::Table(..) | Origin::Other => {
                let cause = "a `Source` of your own cannot be opened in another process";
                return Err(Error::unsupported(cause).with_file(entry.fragment.name()));
            }
        };
        let partition = entry.partition.clone();
        Ok(Self { origin, rows: entry.rows(), partition, outer_keys: entry.outer_keys })
    }

    fn open(self, opener: &Opener) -> Result<FragmentEntry> {
        let Self { origin, rows, partition, outer_keys } = self;
        let (entry, saved) = match origin {
            SavedOrigin::Stored { place, version } => {
                (opener.file(&opener.settings.session.locate(place.path())?)?, Some(version))
            }
            SavedOrigin::Memory(file) => {
                (opener.in_memory(BASE64_STANDARD.decode(file).map_err(not_saved)?.into())?, None)
            }
        };
        let version = entry.file().map(|file| file.version()).transpose()?;
        if version != saved || entry.fragment.live_rows() != rows.len() {
            return Err(Error::from(changed()).with_file(entry.fragment.name()));
        }
        Ok(FragmentEntry { first_row: rows.start, partition, outer_keys, ..entry })
    }
}

impl SavedTable {
    fn new((position, table): (usize, &Table), snapshot: &Snapshot) -> Result<Self> {
        let (place, stamp) = table.identity()?;
        let first = snapshot.fragments.iter().find(|entry| entry.table() == Some(position));
        let first_row = first.map_or(0, |entry| entry.first_row);
        let linked = table.source_urls();
        Ok(Self {
            place: SavedPlace::new(place),
            version: table.version(),
            stamp,
            first_row,
            linked,
        })
    }

    fn open(&self, OpenSettings { session, limits, .. }: &OpenSettings) -> Result<Table> {
        let root = session.locate(self.place.path())?;
        let table = Table::reopen(&root, self.version, &self.stamp, session, *limits)?;
        table.ok_or_else(|| Error::from(changed()).with_file(root))
    }
}

impl SavedPlace {
    fn new(place: PathBuf) -> Self {
        let text = place.into_os_string().into_string();
        text.map_or_else(|path| Self::Bytes(path.into_vec()), Self::Text)
    }

    fn url(&mut self) -> Option<&mut String> {
        match self {
            Self::Text(url) if split_url(url.as_ref()).is_some() => Some(url),
            _ => None,
        }
    }

    fn path(&self) -> PathBuf {
        match self {
            Self::Text(text) => text.into(),
            Self::Bytes(bytes) => OsString::from_vec(bytes.clone()).into(),
        }
    }
}

/// Saved data is JSON, and is read only by the version that wrote it.
pub(crate) fn encode(saved: &impl Serialize) -> Result<Vec<u8>> {
    serde_json::to_vec(&(env!("CARGO_PKG_VERSION"), saved)).map_err(Error::invalid)
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let (version, _): (String, serde::de::IgnoredAny) =
        serde_json::from_slice(bytes).map_err(not_saved)?;
    if version != env!("CARGO_PKG_VERSION") {
        return Err(Error::unsupported(format_args!(
            "this was saved by another version of colfmt, {version}"
        )));
    }
    Ok(serde_json::from_slice::<(String, T)>(bytes).map_err(not_saved)?.1)
}

pub(crate) fn not_saved(cause: impl std::fmt::Display) -> Error {
    Error::invalid(cause).context("these bytes did not come from `serialize`")
}

impl Dataset {
    /// The dataset as bytes for [`Self::deserialize`], in this or another process. They name
    /// the files, or hold those that are in memory. They hold no secret, so the other process takes
    /// a store's keys from its environment. Only the same release of colfmt reads them.
    pub fn serialize(&self) -> Result<Vec<u8>> {
        encode(&SavedDataset::new(self, Secrets::Withhold, |_| true)?)
    }

    /// [`Self::serialize`] with the keys of stores, the signatures in URLs and the keys of a
    /// [`KeySet`](crate::encryption::KeySet), for a process that may have them.
    pub fn serialize_with_secrets(&self) -> Result<Vec<u8>> {
        encode(&SavedDataset::new(self, Secrets::Include, |_| true)?)
    }

    /// Opens the files that [`Self::serialize`] named. It is an error if one has changed.
    pub fn deserialize(saved: &[u8]) -> Result<Self> {
        Self::deserialize_with_keys(saved, &Keyring::new())
    }

    /// [`Self::deserialize`] for encrypted files.
    pub fn deserialize_with_keys(saved: &[u8], keyring: &Keyring) -> Result<Self> {
        decode::<SavedDataset>(saved)?.open(keyring)
    }
}
