//! What the metadata of a file or a table says of it, in terms that every format shares.

use std::collections::BTreeSet;

use arrow_array::ArrayRef;
use arrow_ord::ord::make_comparator;
use arrow_schema::{DataType, FieldRef, SortOptions};
use colfmt_common::nesting::list_item;
pub use colfmt_core::geometry::Rect;
use serde::Serialize;

/// What an inspection gives beside the totals. By default nothing.
#[derive(Clone, Debug, Default)]
pub struct SummaryOptions {
    /// The chunks of each row group.
    pub chunks: bool,
    /// The pages of those chunks.
    pub pages: bool,
    /// The dotted paths of the columns to have them for; all, if there is none.
    pub columns: Vec<String>,
}

impl SummaryOptions {
    /// Only the totals.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether to list each row group or fragment, with its columns.
    pub fn row_groups(self, is_wanted: bool) -> Self {
        Self { chunks: is_wanted || self.pages, ..self }
    }

    /// Whether to list the pages in those too. Of Parquet, that reads each page's header.
    pub fn pages(self, is_wanted: bool) -> Self {
        Self { chunks: is_wanted || self.chunks, pages: is_wanted, ..self }
    }

    /// Only these columns; `a.b` is a field of a struct.
    pub fn columns(self, paths: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { columns: paths.into_iter().map(Into::into).collect(), ..self }
    }

    /// Whether the column at `path` was asked for, or lies within one that was.
    pub fn covers(&self, path: &str) -> bool {
        let is_above = |name: &String| {
            path.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
        };
        self.columns.is_empty() || self.columns.iter().any(is_above)
    }
}

/// A file, or a table's fragment.
#[derive(Clone, Debug, Default)]
pub struct FileSummary {
    /// The format, with its version where it has one.
    pub format: String,
    /// The program that wrote it.
    pub writer: Option<String>,
    /// How many data files it has.
    pub files: u64,
    /// Their size.
    pub bytes: u64,
    /// The size of their footers.
    pub footer_bytes: u64,
    /// About how much of that would go if the rows were written again.
    pub needless_footer_bytes: u64,
    /// The key of the footer's largest free-form entry, and that entry's size.
    pub largest_entry: Option<(String, u64)>,
    /// Whether it is divided into row groups, whose size the writer chose.
    pub has_row_groups: bool,
    /// The top-level columns.
    pub columns: Vec<ColumnSummary>,
    /// The row groups. Where the format has none, one stands for all rows.
    pub groups: Vec<RowGroupSummary>,
    /// What it is encrypted with, if it is.
    pub encryption: Option<EncryptionSummary>,
}

/// The keys of an encrypted file, by their names. Wrapped keys have none, nor have DuckDB's.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct EncryptionSummary {
    /// The key of the footer.
    pub footer_key: Option<String>,
    /// Whether the footer is only signed.
    pub has_plaintext_footer: bool,
    /// The path and the key of each encrypted column; empty if the footer's key encrypts all.
    pub column_keys: Vec<(String, Option<String>)>,
}

/// A column, or a field within one. A list has no level of its own: its members are those of its
/// items, and a map's are `key` and `value`.
#[derive(Clone, Debug)]
pub struct ColumnSummary {
    /// Its name and type.
    pub field: FieldRef,
    /// What is stored for it, apart from its members.
    pub usage: StorageStats,
    /// The fields within it.
    pub members: Vec<ColumnSummary>,
}

impl ColumnSummary {
    /// A column with nothing stored.
    pub fn empty(field: &FieldRef) -> Self {
        let mut data_type = field.data_type();
        while let Some(item) = list_item(data_type) {
            data_type = item.data_type();
        }
        let members = match data_type {
            DataType::Struct(fields) => fields.iter().map(Self::empty).collect(),
            DataType::Map(entries, _) => Self::empty(entries).members,
            _ => Vec::new(),
        };
        Self { field: field.clone(), usage: StorageStats::default(), members }
    }
}

/// A row group or a fragment.
#[derive(Clone, Debug, Default)]
pub struct RowGroupSummary {
    /// Its position in the file, or its id in the table.
    pub number: u64,
    /// The rows that are not deleted.
    pub rows: u64,
    /// The rows that are deleted, but still stored.
    pub deleted_rows: u64,
    /// The size of its pages.
    pub bytes: u64,
    /// The same before compression.
    pub uncompressed_bytes: Option<u64>,
    /// The columns by which it is declared to be sorted, each with whether it descends.
    pub sorted_by: Vec<(String, bool)>,
    /// The chunks that the [`SummaryOptions`] asks for.
    pub chunks: Vec<ChunkSummary>,
}

/// One column of one row group or fragment.
#[derive(Clone, Debug)]
pub struct ChunkSummary {
    /// The column's dotted path.
    pub column: String,
    /// What is stored.
    pub usage: StorageStats,
    /// Its pages, if the [`SummaryOptions`] asks for them.
    pub pages: Vec<PageSummary>,
}

/// One page.
#[derive(Clone, Debug, Default, Serialize)]
pub struct PageSummary {
    /// Where it starts in its file, unless it has no bytes.
    pub offset: Option<u64>,
    /// Its type or layout.
    pub kind: &'static str,
    /// How its values are encoded.
    pub encoding: String,
    /// Its values and nulls in Parquet, and its rows in Lance.
    pub values: u64,
    /// Its size as stored.
    pub bytes: u64,
    /// The same before compression.
    pub uncompressed_bytes: Option<u64>,
    /// Whether it has a checksum.
    #[serde(rename = "checksum")]
    pub has_checksum: bool,
}

/// Totals over some chunks of a column. A count is `None` unless every chunk gives it.
#[derive(Clone, Debug, Default)]
pub struct StorageStats {
    /// How many chunks there are.
    pub chunks: u64,
    /// Their size.
    pub bytes: u64,
    /// The same before compression.
    pub uncompressed_bytes: Option<u64>,
    /// Their nulls.
    pub nulls: Option<u64>,
    /// The range of their values.
    pub bounds: Bounds,
    /// The encodings of their values.
    pub encodings: BTreeSet<String>,
    /// Their codecs, where they are compressed.
    pub codecs: BTreeSet<String>,
    /// The chunks that are encrypted.
    pub encrypted: u64,
    /// The chunks that have a page index.
    pub page_indexes: u64,
    /// The chunks that have a Bloom filter.
    pub bloom_filters: u64,
    /// The chunks that are long enough to gain from a page index, and have none.
    pub lacking_page_indexes: u64,
    /// The size of the chunks that have no codec, where the format leaves that to the writer.
    pub bytes_without_codec: u64,
    /// By how much dictionaries make the chunks larger than plain values, before compression.
    pub dictionary_excess: u64,
}

/// The range of some values.
#[derive(Clone, Debug, Default)]
pub enum Bounds {
    /// There are no values.
    Empty,
    /// A lower and an upper bound, each an array of one value.
    Known([ArrayRef; 2]),
    /// The box around geometries.
    Box(Rect),
    /// None are stored, or they cannot be trusted.
    #[default]
    Unknown,
}

impl StorageStats {
    /// Counts `more` in.
    pub fn add(&mut self, more: &Self) {
        if more.chunks == 0 {
            return;
        }
        if self.chunks == 0 {
            return self.clone_from(more);
        }
        for (sum, more) in [
            (&mut self.chunks, more.chunks),
            (&mut self.bytes, more.bytes),
            (&mut self.encrypted, more.encrypted),
            (&mut self.page_indexes, more.page_indexes),
            (&mut self.bloom_filters, more.bloom_filters),
            (&mut self.lacking_page_indexes, more.lacking_page_indexes),
            (&mut self.bytes_without_codec, more.bytes_without_codec),
            (&mut self.dictionary_excess, more.dictionary_excess),
        ] {
            *sum = sum.saturating_add(more);
        }
        for (sum, more) in
            [(&mut self.uncompressed_bytes, more.uncompressed_bytes), (&mut self.nulls, more.nulls)]
        {
            *sum = sum.zip(more).map(|(sum, more)| sum.saturating_add(more));
        }
        for (all, more) in
            [(&mut self.encodings, &more.encodings), (&mut self.codecs, &more.codecs)]
        {
            if !more.is_subset(all) {
                all.extend(more.iter().cloned());
            }
        }
        self.bounds = self.bounds.around(&more.bounds).unwrap_or_default();
    }
}

impl Bounds {
    /// The range that covers both, if they are known and of one type.
    fn around(&self, other: &Self) -> Option<Self> {
        match (self, other) {
            (Self::Empty, only) | (only, Self::Empty) => Some(only.clone()),
            (Self::Box(a), Self::Box(b)) => Some(Self::Box(a.union(*b))),
            (Self::Known([a, b]), Self::Known([c, d])) if a.data_type() == c.data_type() => {
                let is_less = |a: &ArrayRef, b: &ArrayRef| {
                    Some(make_comparator(a, b, SortOptions::default()).ok()?(0, 0).is_lt())
                };
                let min = if is_less(c, a)? { c } else { a };
                let max = if is_less(b, d)? { d } else { b };
                Some(Self::Known([min.clone(), max.clone()]))
            }
            _ => None,
        }
    }
}

/// What a table's manifest says beside its fragments.
#[derive(Clone, Debug, Default)]
pub struct TableSummary {
    /// Its path or URL.
    pub name: String,
    /// The number of the version.
    pub version: u64,
    /// The library that committed it.
    pub writer: Option<String>,
    /// The top-level columns, with nothing stored.
    pub columns: Vec<ColumnSummary>,
    /// Its indexes.
    pub indexes: Vec<IndexSummary>,
    /// How many fragments it has.
    pub fragments: u64,
    /// The fragments that compaction would merge for their size.
    pub small_fragments: u64,
    /// The deleted rows of the fragments that compaction would write again for them.
    pub reclaimable_rows: u64,
    /// The fragments whose files still hold columns that were dropped.
    pub fragments_with_dropped_columns: u64,
    /// Whether colfmt can commit to it.
    pub is_writable: bool,
}

/// An index of a table, with all its segments.
#[derive(Clone, Debug, Default, Serialize)]
pub struct IndexSummary {
    /// What users call it.
    pub name: String,
    /// Its kind, such as `vector` or `btree`; empty if that was not recorded.
    #[serde(rename = "lance_type")]
    pub kind: String,
    /// The dotted path of the column that it is on.
    pub column: String,
    /// How many of the table's fragments it covers.
    pub fragments: u64,
}

/// The dotted path of the member `name` of the column at `parent`, or of a top-level column.
pub fn member_path(parent: Option<&str>, name: &str) -> String {
    parent.map_or_else(|| name.to_owned(), |parent| format!("{parent}.{name}"))
}
