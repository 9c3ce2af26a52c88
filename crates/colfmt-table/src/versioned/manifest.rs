//! The file that holds one version.
//!
//! ```text
//! [header]  [u32 length, indexes]  [u32 length, transaction]  u32 length, manifest
//! u64 position of the manifest's length   u16 0   u16 2   "LANC"
//! ```
//!
//! The manifest gives the positions of the indexes and the transaction. The [header](super::header)
//! is colfmt's own.

use std::time::{Duration, SystemTime};

use bytes::Bytes;
use colfmt_common::{Error, ErrorKind, Result, ensure};
use colfmt_lance::Field;
use prost::Message;

use super::header::Header;
use super::messages::{
    BranchOfManifest, DataFile, DeletionFile, Fragment, Index, IndexSection, Manifest, Operation,
    Timestamp, Transaction,
};
use super::store::{DATA, DELETIONS, INDEXES, TRANSACTIONS, TableStore, if_found, inside};
use super::support::{self, Access, check_flags};
use super::versions::Versions;

const ENDING: &[u8] = b"\0\0\x02\0LANC";
const MAGIC: &[u8] = b"LANC";
/// Far enough from the end of `u64` that counting on from it cannot overflow.
const LAST_VERSION: u64 = i64::MAX as u64;

/// A version as it is stored, whether or not colfmt can read its rows.
#[derive(Clone, Default)]
pub(super) struct ManifestFile {
    pub manifest: Manifest,
    pub bytes: Bytes,
    /// What is stored under its name, if that is damaged and this is an older version.
    damaged: Option<Bytes>,
    name: String,
    position: u64,
}

impl ManifestFile {
    pub fn read(store: &TableStore, versions: &Versions, version: u64) -> Result<Self> {
        let path = versions.path(version);
        let name = store.name(&path).to_string();
        let file = Self::parse(store.read(&path)?, name)?;
        if file.manifest.version != version {
            let cause = format!("it says version {}, not {version}", file.manifest.version);
            return Err(Error::corrupt(cause).with_file(&file.name));
        }
        if version > LAST_VERSION {
            return Err(Error::corrupt("its version is out of range").with_file(&file.name));
        }
        Ok(file)
    }

    pub fn parse(bytes: Bytes, name: String) -> Result<Self> {
        let mut file = Self::undecoded(bytes, name)?;
        file.manifest = file.message(file.position)?;
        Ok(file)
    }

    fn undecoded(bytes: Bytes, name: String) -> Result<Self> {
        let footer = bytes.last_chunk::<16>().filter(|footer| footer.ends_with(MAGIC));
        let Some(position) = footer.and_then(|footer| footer.first_chunk().copied()) else {
            let cause = "this is not a Lance manifest; it was probably cut short";
            return Err(Error::corrupt(cause).with_file(name));
        };
        let position = u64::from_le_bytes(position);
        Ok(Self { manifest: Manifest::default(), bytes, damaged: None, name, position })
    }

    /// The branch that a stored manifest names, unless it is damaged.
    pub fn branch_of(bytes: &Bytes) -> Option<Option<String>> {
        let file = Self::undecoded(bytes.clone(), String::new()).ok()?;
        Some(file.message::<BranchOfManifest>(file.position).ok()?.branch)
    }

    /// The file that is to be stored at `path`. See [`Header::keeps_files`].
    pub fn new(
        store: &TableStore,
        path: &str,
        mut manifest: Manifest,
        indexes: Vec<Index>,
        transaction: &Transaction,
        keeps_files: bool,
    ) -> Result<Self> {
        let mut header = Header::of(&manifest, transaction);
        header.keeps_files = keeps_files;
        let mut bytes = header.to_bytes();
        manifest.index_section = match indexes.is_empty() {
            true => None,
            false => Some(push_section(&mut bytes, &IndexSection { indexes })?),
        };
        manifest.former_transaction_section = None;
        manifest.transaction_section = Some(push_section(&mut bytes, transaction)?);
        let position = push_section(&mut bytes, &manifest)?;
        bytes.extend(position.to_le_bytes());
        bytes.extend(ENDING);
        let name = store.name(path).to_string();
        Ok(Self { manifest, bytes: bytes.into(), damaged: None, name, position })
    }

    /// This content in the place of a later `version`, of which only these bytes are `stored`.
    pub fn into_version(mut self, version: u64, stored: Bytes) -> Self {
        self.manifest.version = version;
        Self { damaged: Some(stored), ..self }
    }

    /// What was read under its name.
    pub fn stored(&self) -> &Bytes {
        self.damaged.as_ref().unwrap_or(&self.bytes)
    }

    pub fn time(&self) -> SystemTime {
        self.manifest.timestamp.unwrap_or_default().into()
    }

    pub fn indexes(&self) -> Result<Vec<Index>> {
        let section = self.manifest.index_section.map(|at| self.message::<IndexSection>(at));
        Ok(section.transpose()?.unwrap_or_default().indexes)
    }

    /// What made this version, if that was recorded.
    pub fn transaction(&self, store: &TableStore) -> Result<Option<Transaction>> {
        let manifest = &self.manifest;
        if let Some(position) = manifest.transaction_section.or(manifest.former_transaction_section)
        {
            return self.message(position).map(Some);
        }
        if manifest.transaction_file.is_empty() {
            return Ok(None);
        }
        let path = self.placed(inside(TRANSACTIONS, &manifest.transaction_file))?;
        if_found(read_transaction(store, &path))
    }

    /// Refuses a version that a commit could not carry forward whole.
    pub fn check_writable(&self) -> Result<()> {
        let check = || {
            let manifest = &self.manifest;
            check_flags(manifest.reader_flags | manifest.writer_flags, Access::Write)?;
            if manifest.version > 0 {
                support::MANIFEST.check(self.section(self.position)?)?;
            }
            let is_stable = manifest.has_stable_row_ids();
            let agree = manifest.fragments.iter().all(|it| it.row_ids.is_some() == is_stable);
            ensure!(agree, "its fragments and its flags disagree on stable row ids");
            if let Some(position) = manifest.index_section {
                support::INDEX_SECTION.check(self.section(position)?)?;
            }
            if self.indexes()?.iter().any(|index| index.name == "__lance_mem_wal") {
                return Err(Error::unsupported("colfmt cannot write a table with a memory WAL"));
            }
            Ok(())
        };
        self.placed(check())
    }

    /// The paths of the files that this version needs, and of its indexes' folders. Those in another
    /// base are among them, since that may be this very folder; no name is used twice.
    pub fn paths(&self) -> Result<Vec<String>> {
        self.paths_with(self.manifest.fragments.iter())
    }

    /// [`Self::paths`], as if it had only these `fragments`.
    pub fn paths_with<'a>(
        &self,
        fragments: impl Iterator<Item = &'a Fragment>,
    ) -> Result<Vec<String>> {
        let mut paths = Vec::new();
        for fragment in fragments {
            paths.extend(fragment.files.iter().map(DataFile::full_path));
            let of_source = fragment.link.iter().flat_map(|link| &link.source_deletions);
            let deletions = fragment.deletions.iter().chain(of_source);
            let stored = deletions.filter(|file| file.inline.is_none());
            paths.extend(stored.map(|file| file.path(fragment.id)));
        }
        paths
            .extend(self.indexes()?.iter().map(|index| Ok(format!("{INDEXES}/{}", index.uuid()?))));
        if !self.manifest.transaction_file.is_empty() {
            paths.push(inside(TRANSACTIONS, &self.manifest.transaction_file));
        }
        self.placed(paths.into_iter().collect())
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn placed<T>(&self, outcome: Result<T>) -> Result<T> {
        outcome.map_err(|error| error.with_file(&self.name))
    }

    fn message<M: Message + Default>(&self, position: u64) -> Result<M> {
        // Fields of bytes then share the file's memory.
        let decode = |section| M::decode(self.bytes.slice_ref(section)).map_err(Error::corrupt);
        self.placed(self.section(position).and_then(decode))
    }

    fn section(&self, position: u64) -> Result<&[u8]> {
        let section = || {
            let rest = self.bytes.get(usize::try_from(position).ok()?..)?;
            let (length, rest) = rest.split_first_chunk()?;
            rest.get(..u32::from_le_bytes(*length) as usize)
        };
        let outside = || format!("the section at byte {position} runs past the end of the file");
        section().ok_or_else(|| Error::corrupt(outside()))
    }
}

pub(super) fn read_transaction(store: &TableStore, path: &str) -> Result<Transaction> {
    let decoded = Transaction::decode(store.read(path)?);
    decoded.map_err(|error| Error::corrupt(error).with_file(store.name(path)))
}

fn push_section(bytes: &mut Vec<u8>, message: &impl Message) -> Result<u64> {
    let (position, encoded) = (bytes.len(), message.encode_to_vec());
    let length = u32::try_from(encoded.len())
        .map_err(|_| Error::new(ErrorKind::Limit, "the manifest would be over 4 GiB"))?;
    bytes.extend(length.to_le_bytes());
    bytes.extend(encoded);
    Ok(position as u64)
}

impl From<Timestamp> for SystemTime {
    fn from(Timestamp { seconds, nanos }: Timestamp) -> Self {
        // The end of the year 9999: later times cannot be shown.
        let seconds = seconds.clamp(0, 253_402_300_799) as u64;
        Self::UNIX_EPOCH + Duration::new(seconds, nanos.clamp(0, 999_999_999) as u32)
    }
}

impl Manifest {
    pub fn live_rows(&self) -> u64 {
        self.fragments.iter().map(Fragment::live_rows).fold(0, u64::saturating_add)
    }

    pub fn fragment(&self, id: u64) -> Option<&Fragment> {
        self.fragments.get(self.fragments.binary_search_by_key(&id, |found| found.id).ok()?)
    }

    /// The files of a dropped column still name its id, which therefore stays taken.
    pub fn next_field_id(&self) -> i32 {
        let in_files = self.fragments.iter().flat_map(|f| &f.files).flat_map(|file| &file.fields);
        let ids = self.fields.iter().map(|field| &field.id).chain(in_files);
        let first = self.link.as_ref().map_or(0, |link| link.next_field_id.max(0));
        ids.chain(&self.max_field_id).fold(first, |next, id| next.max(id.saturating_add(1)))
    }

    pub fn linked_fragments(&self) -> impl Iterator<Item = &Fragment> {
        self.fragments.iter().filter(|fragment| fragment.link.is_some())
    }
}

impl Fragment {
    pub fn live_rows(&self) -> u64 {
        self.stored_rows.saturating_sub(self.deletions.as_ref().map_or(0, |file| file.rows))
    }

    /// The size of its data files, as far as that is recorded.
    pub fn bytes(&self) -> u64 {
        let linked = self.link.as_ref().map_or(0, |link| link.size);
        self.files.iter().map(|file| file.size).fold(linked, u64::saturating_add)
    }

    /// Whether one of its Lance files has anything of `column`.
    pub fn holds(&self, column: &Field) -> bool {
        self.files.iter().any(|file| file.holds(column))
    }
}

impl DeletionFile {
    /// Its path from the table's root.
    pub fn path(&self, fragment: u64) -> Result<String> {
        let extension = match self.format {
            0 => "arrow",
            1 => "bin",
            other => return Err(Error::unsupported(format!("deletion files of type {other}"))),
        };
        Ok(format!("{DELETIONS}/{fragment}-{}-{}.{extension}", self.read_version, self.id))
    }
}

impl DataFile {
    /// Its path from the table's root.
    pub fn full_path(&self) -> Result<String> {
        inside(DATA, &self.path)
    }

    pub fn holds(&self, column: &Field) -> bool {
        column.walk().any(|field| self.fields.contains(&field.id))
    }
}

impl Index {
    pub fn uuid(&self) -> Result<uuid::Uuid> {
        let bytes = self.id.as_ref().map_or(&[][..], |id| &id.uuid);
        let invalid = |_| Error::corrupt(format_args!("the index {:?} has no valid id", self.name));
        uuid::Uuid::from_slice(bytes).map_err(invalid)
    }
}

impl Operation {
    /// What the log calls it.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Append(_) => "append",
            Self::Delete(_) => "delete",
            Self::Overwrite(_) => "overwrite",
            Self::CreateIndex(_) => "index",
            Self::Rewrite(_) => "compact",
            Self::Merge(_) => "add columns",
            Self::Restore(_) => "restore",
            Self::ReserveFragments(_) => "reserve fragments",
            Self::Update(_) => "update",
            Self::Project(_) => "alter columns",
            Self::UpdateConfig(_) => "configure",
            Self::ReplaceData(_) => "replace data",
            Self::Branch(branch) if branch.name.is_some() => "branch",
            Self::Branch(_) => "clone",
            Self::Relink(_) => "refresh",
        }
    }
}
