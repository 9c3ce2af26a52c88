//! Which of the source's files is one that the table knows.

use foldhash::HashMap;
use prost::Message;
use twox_hash::XxHash64;

use super::places::below;
use super::survey::SourceFile;
use crate::data_file::Fingerprint;
use crate::versioned::link_messages::{Link, LinkedFile, PartitionValue};
use crate::versioned::table_version::TableVersion;

/// A file's size, and the hashes of its footer and its data.
pub(super) type Content = (u64, u64, u64);

impl LinkedFile {
    pub(super) fn fingerprint(&self) -> Fingerprint {
        let Self { footer_hash: footer, data_hash: data, stamp, place, .. } = *self;
        Fingerprint { footer, data, stamp, place }
    }

    /// With the time and the place that `file` has now.
    pub(super) fn restamped(&self, file: &SourceFile) -> Self {
        let Fingerprint { stamp, place, .. } = file.fingerprint;
        Self { stamp, place, ..self.clone() }
    }

    pub(super) fn content(&self) -> Content {
        (self.size, self.footer_hash, self.data_hash)
    }

    /// It stays the same when a purge has removed the partition's values.
    pub(super) fn partition_hash(&self) -> u64 {
        self.purged_partition.unwrap_or_else(|| hash_partition(self.partition.clone()))
    }
}

impl SourceFile {
    pub fn content(&self) -> Content {
        (self.size, self.fingerprint.footer, self.fingerprint.data)
    }

    /// `ids` are those of the source's columns, by name.
    pub fn partition_values(&self, ids: &HashMap<&str, i32>) -> Vec<PartitionValue> {
        let value = |(name, text): &(String, Option<_>)| {
            Some(PartitionValue { column: *ids.get(&**name)?, text: text.clone() })
        };
        self.partition.iter().filter_map(value).collect()
    }
}

fn hash_partition(mut values: Vec<PartitionValue>) -> u64 {
    values.sort_by_key(|value| value.column);
    let bytes: Vec<u8> = values.iter().flat_map(Message::encode_length_delimited_to_vec).collect();
    XxHash64::oneshot(0, &bytes)
}

/// For each of `known`, the position among `files` of the same file. That is at its path, or where
/// its source has `moved` to, or else under another name in its partition. If files were
/// only `touched`, their times mean nothing.
pub(super) fn pair(
    known: &[&LinkedFile],
    files: &[SourceFile],
    ids: &HashMap<&str, i32>,
    touched: bool,
    moved: impl Fn(&str) -> Option<String>,
) -> Vec<Option<usize>> {
    if known.is_empty() {
        return Vec::new();
    }
    let mut free: HashMap<&str, usize> = files.iter().map(|file| &*file.path).zip(0..).collect();
    let by_path = |known: &&LinkedFile| {
        let mut claim = |path: &str| {
            let file = &files[*free.get(path)?];
            let is_other = file.content() != known.content()
                || !touched && file.fingerprint.is_written_again(&known.fingerprint(), file.size);
            if is_other {
                return None;
            }
            free.remove(path)
        };
        claim(&known.path).or_else(|| claim(&moved(&known.path)?))
    };
    let mut found: Vec<_> = known.iter().map(by_path).collect();

    let mut renamed = HashMap::<_, Vec<usize>>::default();
    for (at, file) in files.iter().enumerate().rev().filter(|it| free.contains_key(&*it.1.path)) {
        let partition = hash_partition(file.partition_values(ids));
        renamed.entry((file.content(), partition)).or_default().push(at);
    }
    for (known, found) in known.iter().zip(&mut found).filter(|(_, found)| found.is_none()) {
        let key = (known.content(), known.partition_hash());
        let Some(alike) = renamed.get_mut(&key) else { continue };
        // Renaming keeps a file's time, and writing corrected rows under a new name does not.
        let is_same = |&at: &usize| {
            touched || !files[at].fingerprint.is_in_doubt(&known.fingerprint(), known.size)
        };
        *found = alike.iter().rposition(is_same).map(|position| alike.remove(position));
    }
    found
}

/// Where the file at `path` is, if `next` has its source in another place than `table` has.
pub(super) fn moved(table: &TableVersion, next: &Link, path: &str) -> Option<String> {
    let before = &table.manifest().link.as_ref()?.sources;
    let mut pairs = before.iter().zip(&next.sources).filter(|(old, new)| old.path != new.path);
    let rebased = pairs.find_map(|(old, new)| Some([&new.path, below(path, &old.path)?].concat()));
    rebased.filter(|_| before.len() == next.sources.len())
}
