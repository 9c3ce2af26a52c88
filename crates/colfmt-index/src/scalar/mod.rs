//! Indexes that find rows by value, for filters: B-trees, bitmaps and label lists.
//!
//! ```text
//! lister     a dataset's indexes, as the planner asks them     btree    its files
//! cost       whether a look-up is cheaper than a scan          bitmap   its file, and a label list's
//! sorter     entries in the order of their values              values   values as bytes
//! checksum   what lets an answer be trusted                    verify   a segment against its table
//! ```

mod bitmap;
mod btree;
mod checksum;
mod cost;
mod lister;
mod sorter;
mod values;
mod verify;

use std::collections::HashMap;
use std::sync::Arc;

use arrow_schema::{DataType, Field};
use colfmt_common::nesting::value_type;
use colfmt_common::{Error, Result};
use colfmt_expr::bound::FilterNode;
use colfmt_io::cache::Cache;
use colfmt_io::traffic::IoCounter;
use colfmt_scan::context::ScanContext;
use colfmt_scan::row_index::{Alternative, Answer};
use colfmt_scan::selection::Selection;
use colfmt_table::versioned::{IndexMetadata, TableVersion};
pub use lister::{attach_indexes, list_indexes};
pub(crate) use verify::{check, has_dead_entries};

use self::bitmap::Bitmaps;
use self::btree::BTree;
use self::cost::Budget;
use crate::column::IndexedColumn;
use crate::file::IndexFile;
use crate::job::{Built, IndexJob};
use crate::listing::{ListedIndex, ListedSegment, rows_of};
use crate::options::IndexType;
use crate::row_ids::RowIds;

/// Each type with Lance's name, and its usual format version. The next version has the same files,
/// and says that they hold addresses even where rows have stable ids.
const FORMATS: [(IndexType, &str, i32); 3] = [
    (IndexType::BTree, "BTree", 0),
    (IndexType::Bitmap, "Bitmap", 0),
    (IndexType::LabelList, "LabelList", 1),
];

/// A column is read this many rows at a time.
const BATCH_ROWS: usize = 1 << 16;

/// Sets the type of `index`, if that is a scalar index that colfmt reads.
pub(crate) fn recognize(index: &mut ListedIndex) {
    let Some(&(kind, _, usual)) = FORMATS.iter().find(|it| it.1 == index.lance_type) else {
        return;
    };
    let is_known = index.segments.iter().all(|it| it.entry.format_version <= usual + 1);
    let column = IndexedColumn::at(index.version.snapshot(), &index.path);
    let fits = column.is_ok_and(|it| it.path == index.path && key_type(&it, kind).is_ok());
    index.kind = (is_known && fits).then_some(kind);
}

/// Commits the segment of `job`.
pub(crate) fn build(job: &IndexJob) -> Result<Built> {
    let kind = job.options.kind;
    let key_type = key_type(&job.column, kind)?;
    let mut pending = job.version.begin_index()?;
    let files = match kind {
        IndexType::BTree => btree::write(job, key_type, &mut pending)?,
        _ => bitmap::write(job, key_type, &mut pending)?,
    };
    let (_, name, usual) = FORMATS.into_iter().find(|it| it.0 == kind).unwrap_or(FORMATS[0]);
    let entry = IndexMetadata {
        details_type: format!("/lance.table.{name}IndexDetails"),
        format_version: usual + i32::from(job.version.has_stable_row_ids()),
        files,
        ..IndexMetadata::default()
    };
    job.commit(pending, entry)
}

/// The type of the values that an index of `column` holds.
fn key_type(column: &IndexedColumn, kind: IndexType) -> Result<&DataType> {
    let own = column.field.data_type();
    let key = match (kind, own) {
        (IndexType::LabelList, DataType::List(item) | DataType::LargeList(item)) => item,
        (IndexType::LabelList, _) => {
            let cause =
                format!("a label-list index needs lists that may vary in length, not {own}");
            return Err(column.refuse(cause));
        }
        (_, DataType::List(_) | DataType::LargeList(_)) => {
            let cause = format!("a {kind} index cannot hold lists; a label-list one can");
            return Err(column.refuse(cause));
        }
        _ => &column.field,
    };
    // Lance stores JSON in a form of its own, whose order is not that of the text.
    match key.extension_type_name() {
        Some("arrow.json") => Err(column.refuse(format_args!("a {kind} index cannot hold JSON"))),
        _ if values::has_order(value_type(key.data_type())) => Ok(key.data_type()),
        _ => Err(column.refuse(format_args!("a {kind} index cannot hold {}", key.data_type()))),
    }
}

/// A column that Lance compresses. Sorted values shrink a lot, and are decoded a page at a time.
fn compressed(name: &str, data_type: &DataType) -> Field {
    let request = [("lance-encoding:compression".to_owned(), "zstd".to_owned())];
    Field::new(name, data_type.clone(), true).with_metadata(HashMap::from(request))
}

/// A segment whose files are open.
struct Segment {
    content: Content,
    coverage: Coverage,
    column_type: DataType,
}

enum Content {
    BTree(BTree),
    Bitmaps(Bitmaps),
}

/// The rows of its version that a segment answers for.
struct Coverage {
    rows: Selection,
    ids: RowIds,
}

/// What opening a segment's files takes.
struct Files<'a> {
    version: &'a TableVersion,
    entry: &'a IndexMetadata,
    /// Without any dictionary.
    key_type: &'a DataType,
    cache: &'a Arc<Cache>,
    context: &'a Arc<ScanContext>,
}

impl Files<'_> {
    fn open(&self, name: &str, keys: &[&str]) -> Result<IndexFile> {
        let Self { version, entry, key_type, cache, context } = *self;
        // A build that pylance has spread over machines leaves files of other names.
        if entry.files.iter().any(|it| it.0.starts_with("part_")) {
            return Err(Error::unsupported("the index is in several parts"));
        }
        let file = IndexFile::open_counted(version, entry, name, cache, &context.traffic.metadata)?;
        keys.iter().try_for_each(|column| file.check_type(column, key_type))?;
        Ok(file)
    }
}

/// Is given a value, or `None` for a null, and the ids of rows that have it.
type Visitor<'a> = dyn FnMut(Option<&[u8]>, &mut dyn Iterator<Item = u64>) -> Result<()> + 'a;

impl Segment {
    fn open(
        index: &ListedIndex,
        listed: &ListedSegment,
        cache: &Arc<Cache>,
        context: &Arc<ScanContext>,
    ) -> Result<Self> {
        let ListedIndex { version, path, .. } = index;
        let kind = index.kind.unwrap_or(IndexType::BTree);
        let column = IndexedColumn::at(version.snapshot(), path)?;
        let key_type = value_type(key_type(&column, kind)?);
        let files = Files { version, entry: &listed.entry, key_type, cache, context };
        let content = match kind {
            IndexType::BTree => Content::BTree(BTree::open(&files)?),
            _ => Content::Bitmaps(Bitmaps::open(&files, kind == IndexType::LabelList)?),
        };
        let rows = rows_of(version.snapshot(), &listed.fragments);
        let coverage = Coverage { rows, ids: RowIds::new(version, listed)? };
        Ok(Self { content, coverage, column_type: column.field.data_type().clone() })
    }

    fn look_up(
        &self,
        test: &FilterNode,
        alternative: Alternative,
        context: &Arc<ScanContext>,
    ) -> Result<Answer> {
        let budget = |is_trusted| Budget::new(alternative, &self.column_type, is_trusted);
        match &self.content {
            Content::BTree(it) => {
                it.look_up(test, &budget(it.is_trusted()), &self.coverage, context)
            }
            Content::Bitmaps(it) => {
                it.look_up(test, &budget(it.is_trusted()), &self.coverage, context)
            }
        }
    }

    /// Reads and checks all entries. Floats come as [`with_canonical_floats`] makes them.
    ///
    /// [`with_canonical_floats`]: colfmt_common::cast::with_canonical_floats
    fn visit(&self, visitor: &mut Visitor, context: &Arc<ScanContext>) -> Result<()> {
        match &self.content {
            Content::BTree(tree) => tree.visit(visitor, context),
            Content::Bitmaps(bitmaps) => bitmaps.visit(visitor, context),
        }
    }

    /// The file that has its entries.
    fn file(&self) -> &IndexFile {
        match &self.content {
            Content::BTree(tree) => &tree.data,
            Content::Bitmaps(bitmaps) => &bitmaps.file,
        }
    }
}

/// Runs `read` with a context of its own, whose reads are all added to `counter`.
fn counted<T>(counter: &IoCounter, read: impl FnOnce(&Arc<ScanContext>) -> T) -> T {
    let context = ScanContext::new(Some(1));
    let outcome = read(&context);
    for own in context.traffic.columns().values().chain([&context.traffic.metadata]) {
        counter.add(own.bytes(), own.requests());
    }
    outcome
}
