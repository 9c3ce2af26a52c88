//! A linked fragment for a scan: its Parquet file, and beside that the Lance files of added columns.

use std::sync::{Arc, OnceLock};

use arrow_array::ArrayRef;
use arrow_schema::{FieldRef, TimeUnit};
use colfmt_common::{Error, Result};
use colfmt_io::traffic::IoCounter;
use colfmt_scan::compose::Zipped;
use colfmt_scan::context::ScanContext;
use colfmt_scan::fragment::{ColumnRequest, Fragment};
use colfmt_scan::layout_stats::{LayoutStats, LeafLayout};
use colfmt_scan::summary::{ColumnSummary, FileSummary, SummaryOptions};
use foldhash::HashMap;

use super::bounds::{FieldIds, StoredBounds, add_ids, partition_value};
use super::mapping::to_mapped;
use super::places::Places;
use super::survey::PARQUET;
use crate::data_file::{DataFile, DataFileReader};
use crate::versioned::fragment::TableFragment;
use crate::versioned::link_messages::{Link, LinkedFile, PartitionValue};
use crate::versioned::messages;
use crate::versioned::table_schema::TableSchema;

/// The units of INT96 timestamps, by the digits of a second.
pub(super) const INT96_UNITS: [(u32, TimeUnit); 4] = [
    (0, TimeUnit::Second),
    (3, TimeUnit::Millisecond),
    (6, TimeUnit::Microsecond),
    (9, TimeUnit::Nanosecond),
];

/// What the linked fragments of one version share.
pub(in crate::versioned) struct LinkedColumns {
    /// Without its sources and its released files.
    link: Link,
    reader: OnceLock<LinkReader>,
}

pub(super) struct LinkReader {
    pub files: Arc<DataFileReader>,
    places: Places,
    ids: Arc<FieldIds>,
    /// By the id of the source's column.
    fields: HashMap<i32, FieldRef>,
}

impl LinkedColumns {
    pub fn new(link: &Link) -> Self {
        let link = Link {
            sources: Vec::new(),
            released: Vec::new(),
            table_id: String::new(),
            format: link.format.clone(),
            columns: link.columns.clone(),
            ..*link
        };
        Self { link, reader: OnceLock::new() }
    }
}

impl TableSchema {
    pub(super) fn link_reader(&self) -> Result<&LinkReader> {
        let linked = self.link.as_ref().ok_or_else(|| Error::corrupt("it has no link"))?;
        // Made outside the cell, so that a process that forks meanwhile does not wait for it.
        if let Some(known) = linked.reader.get() {
            return Ok(known);
        }
        let (store, link) = (&self.store, &linked.link);
        let unit = INT96_UNITS.iter().find(|(digits, _)| link.int96_digits == Some(*digits));
        let files = DataFileReader {
            columns: to_mapped(
                &self.schema.fields,
                self.arrow.fields(),
                &link.columns,
                store.limits,
            )?,
            ignores_case: link.ignores_case,
            int96_unit: unit.map(|&(_, unit)| unit),
            has_labels: link.format == PARQUET,
            advice: format!(
                "{store} links it, and `refresh` makes a version that follows its source"
            ),
            ..DataFileReader::new(self.arrow.clone(), &store.session, store.limits)
        };
        let mut ids = FieldIds::default();
        add_ids(&mut ids, &self.schema.fields, &[]);
        let by_id: HashMap<_, _> =
            self.schema.fields.iter().map(|field| field.id).zip(self.arrow.fields()).collect();
        let fields = link
            .columns
            .iter()
            .filter_map(|column| by_id.get(&column.field).map(|&field| (column.id, field.clone())));
        let reader = LinkReader {
            files: Arc::new(files),
            places: Places::new(store)?,
            ids: Arc::new(ids),
            fields: fields.collect(),
        };
        Ok(linked.reader.get_or_init(|| reader))
    }
}

impl LinkReader {
    /// The values of a `partition`, for those of its columns that the table has.
    pub fn constants(&self, partition: &[PartitionValue]) -> Result<Vec<(FieldRef, ArrayRef)>> {
        let constant = |PartitionValue { column, text }: &PartitionValue| {
            let field = self.fields.get(column)?;
            Some(partition_value(text.as_ref(), field).map(|value| (field.clone(), value)))
        };
        partition.iter().filter_map(constant).collect()
    }

    pub fn bounds(&self, file: &LinkedFile) -> StoredBounds {
        StoredBounds::new(file.bounds.clone(), self.ids.clone())
    }

    fn fragment(&self, file: &LinkedFile, rows: usize) -> Result<Arc<dyn Fragment>> {
        Ok(self.files.fragment(DataFile {
            location: self.places.locate(&file.path)?,
            size: file.size,
            rows,
            constants: self.constants(&file.partition)?,
            stats: Some(Arc::new(self.bounds(file))),
            fingerprint: Some(file.fingerprint()),
        }))
    }
}

/// The files of a linked fragment.
pub(in crate::versioned) struct LinkedRows {
    /// All of the table's columns.
    pub all: Arc<dyn Fragment>,
    /// Its Lance files, if it has any.
    added: Option<Arc<TableFragment>>,
}

impl LinkedRows {
    /// It opens no file.
    pub fn new(of: &TableFragment, file: &LinkedFile) -> Result<Self> {
        let (table, entry) = (&of.table_schema, &*of.entry);
        let parquet = table.link_reader()?.fragment(file, of.stored_rows())?;
        if entry.files.is_empty() {
            return Ok(Self { all: parquet, added: None });
        }
        let own = messages::Fragment { link: None, deletions: None, ..entry.clone() };
        let added = TableFragment::new(table.clone(), own);
        let choices = table.schema.fields.iter().map(|column| usize::from(entry.holds(column)));
        let all = Arc::new(Zipped::choosing(vec![parquet, added.clone()], choices));
        Ok(Self { all, added: Some(added) })
    }

    /// The Parquet file's row groups, each with its share of the added columns.
    pub fn layout_stats(
        &self,
        columns: &[ColumnRequest],
        context: &ScanContext,
    ) -> Result<LayoutStats> {
        let mut stats = self.all.layout_stats(columns, context)?;
        let Some(added) = &self.added else { return Ok(stats) };
        let mut columns = columns.to_vec();
        columns.retain(|it| added.entry.holds(&added.table_schema.schema.fields[it.index]));
        let LayoutStats { identity, groups } = added.layout_stats(&columns, context)?;
        stats.identity = [stats.identity, identity].concat().into();
        for group in &mut stats.groups {
            let (rows, all) = (group.rows.len() as u128, u128::from(added.entry.stored_rows));
            let share = |whole: u64| (u128::from(whole) * rows / all.max(1)) as u64;
            group.leaves.extend(groups.iter().flat_map(|it| &it.leaves).map(|leaf| LeafLayout {
                data_type: leaf.data_type.clone(),
                values: leaf.values.map(share),
                stored_bytes: share(leaf.stored_bytes),
                uncompressed_bytes: leaf.uncompressed_bytes.map(share),
                string_bytes: leaf.string_bytes.map(share),
                ..*leaf
            }));
        }
        Ok(stats)
    }

    pub fn summary(&self, detail: &SummaryOptions, context: &ScanContext) -> Result<FileSummary> {
        let mut summary = self.all.summary(detail, context)?;
        let columns = self.all.schema().fields().iter().map(ColumnSummary::empty);
        retain_among(&mut summary.columns, &Vec::from_iter(columns));
        if let Some(added) = &self.added {
            add_summary(&mut summary, added, detail, &context.traffic.metadata)?;
        }
        Ok(summary)
    }
}

/// Leaves out what the table has dropped.
fn retain_among(columns: &mut Vec<ColumnSummary>, known: &[ColumnSummary]) {
    let known: HashMap<_, _> = known.iter().map(|column| (column.field.name(), column)).collect();
    columns.retain_mut(|column| {
        let found = known.get(column.field.name());
        found.inspect(|found| retain_among(&mut column.members, &found.members)).is_some()
    });
}

fn add_summary(
    summary: &mut FileSummary,
    added: &TableFragment,
    detail: &SummaryOptions,
    counter: &IoCounter,
) -> Result<()> {
    let FileSummary { files, bytes, footer_bytes, columns, groups, .. } =
        added.summarize_files(detail, counter)?;
    summary.files += files;
    summary.bytes = summary.bytes.saturating_add(bytes);
    summary.footer_bytes = summary.footer_bytes.saturating_add(footer_bytes);
    for (column, field) in columns.into_iter().zip(&added.table_schema.schema.fields) {
        if added.entry.holds(field) {
            summary.columns.retain(|linked| *linked.field.name() != field.name);
            summary.columns.push(column);
        }
    }
    // A Lance file has no row groups, so its columns are listed with the first.
    if let Some(first) = summary.groups.first_mut() {
        first.chunks.extend(groups.into_iter().flat_map(|group| group.chunks));
    }
    Ok(())
}
