//! New columns: one more data file in each fragment, with a row for every stored row.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, RecordBatchReader, UInt32Array, new_null_array};
use arrow_buffer::BooleanBuffer;
use arrow_schema::{Schema as ArrowSchema, SchemaRef};
use arrow_select::take::take_arrays;
use colfmt_scan::internal::DEFAULT_BATCH_ROWS;
use colfmt_scan::{Error, Result};
use foldhash::HashMap;

use super::categories::Categories;
use super::commit::{Draft, conflict};
use super::conform::batch_of;
use super::folder::Folder;
use super::fragment::TableFragment;
use super::keys::Keys;
use super::layout::Layout;
use super::messages::{DataFile, Field as FieldMessage, Merge, Operation};
use super::snapshot::Snapshot;
use super::write::{DataWriter, FragmentWriter, check_column_name};
use crate::file::{Field, FileVersion, Schema};

impl Folder {
    /// Adds the columns of `source`, which has one row for each of the table's, in their order.
    pub fn add_columns_by_position(&self, source: impl RecordBatchReader) -> Result<u64> {
        by_position(self, source).map_err(|error| error.in_file(self))
    }

    /// Adds the columns of `source` other than `key`. A row whose key it lacks gets nulls.
    pub fn add_columns_by_key(&self, source: impl RecordBatchReader, key: &[&str]) -> Result<u64> {
        by_key(self, source, key).map_err(|error| error.in_file(self))
    }

    /// Adds the columns that `compute` makes of the `inputs`, batch by batch.
    pub fn add_computed_columns(
        &self,
        inputs: &[&str],
        compute: impl FnMut(&RecordBatch) -> Result<RecordBatch>,
    ) -> Result<u64> {
        computed(self, inputs, compute).map_err(|error| error.in_file(self))
    }
}

fn by_position(folder: &Folder, mut source: impl RecordBatchReader) -> Result<u64> {
    let (base, draft) = folder.begin()?;
    let (schema, rows) = (source.schema(), base.rows());
    let mismatch = |how| Error::invalid(format!("the new columns have {how} than its {rows} rows"));
    let (mut pending, mut left) = (RecordBatch::new_empty(schema.clone()), rows);
    let mut next_rows = |most: usize| -> Result<Option<RecordBatch>> {
        while pending.num_rows() == 0 {
            let Some(batch) = source.next() else { return Ok(None) };
            pending = batch?;
        }
        let taken = pending.slice(0, most.min(pending.num_rows()));
        pending = pending.slice(taken.num_rows(), pending.num_rows() - taken.num_rows());
        Ok(Some(taken))
    };
    if rows == 0 && next_rows(1)?.is_some() {
        return Err(mismatch("more"));
    }
    add(base, draft, &schema, |fragment, file| {
        let mut wanted = fragment.entry.live_rows();
        left = left.checked_sub(wanted).ok_or_else(|| conflict("changed the table"))?;
        while wanted > 0 {
            let batch = next_rows(wanted as usize)?.ok_or_else(|| mismatch("fewer"))?;
            file.write(batch.columns())?;
            wanted -= batch.num_rows() as u64;
        }
        if left == 0 && next_rows(1)?.is_some() { Err(mismatch("more")) } else { Ok(()) }
    })
}

fn by_key(folder: &Folder, source: impl RecordBatchReader, key: &[&str]) -> Result<u64> {
    let (base, mut draft) = folder.begin()?;
    let schema = source.schema();
    let mut keys = Keys::new(key, &schema, &base.layout)?;
    let is_new = |position: &usize| !key.contains(&schema.field(*position).name().as_str());
    let new: Vec<usize> = (0..schema.fields().len()).filter(is_new).collect();
    let added = Arc::new(schema.project(&new)?);

    // The values wait in files of their own, so that only the keys need memory.
    let layout = Layout::new(folder, new_fields(&base, &added)?);
    let mut writer = FragmentWriter::new(layout.schema.clone(), FileVersion::default())?;
    for batch in source {
        let batch = batch?;
        writer.write(&mut draft, &batch.project(&new)?)?;
        keys.insert(&batch)?;
    }
    let (mut waiting, mut starts, mut rows) = (Vec::new(), Vec::new(), 0);
    for entry in writer.finish()? {
        starts.push(rows);
        rows += entry.stored_rows as usize;
        waiting.push(TableFragment::new(layout.clone(), entry));
    }
    let address = |row: usize| {
        let position = starts.partition_point(|&start| start <= row) - 1;
        (position, row - starts[position])
    };
    let columns: Vec<usize> = (0..new.len()).collect();
    add(base, draft, &added, |fragment, file| {
        let found = keys.find(fragment, fragment.live_selection()?)?;
        let addresses: Vec<_> = found.into_iter().map(|row| row.map(address)).collect();
        layout.gather(&waiting, &columns, &addresses, |values| file.write(&values))
    })
}

fn computed(
    folder: &Folder,
    inputs: &[&str],
    mut compute: impl FnMut(&RecordBatch) -> Result<RecordBatch>,
) -> Result<u64> {
    let (base, draft) = folder.begin()?;
    let positions = |layout: &Layout| -> Result<Vec<usize>> {
        inputs.iter().map(|name| layout.position(name)).collect()
    };
    let mut first_names = None;
    let mut results = |batch: &RecordBatch| {
        let (result, rows) = (compute(batch)?, batch.num_rows());
        let names: Vec<_> = result.schema_ref().fields().iter().map(|f| f.name().clone()).collect();
        if *first_names.get_or_insert_with(|| names.clone()) != names {
            return Err(columns_differ());
        }
        if result.num_rows() != rows {
            let cause = format!("{} rows were computed from {rows}", result.num_rows());
            return Err(Error::invalid(cause));
        }
        Ok(result)
    };
    let scan = |fragment: &Arc<TableFragment>| {
        let rows = vec![(fragment.unopened(), fragment.live_selection()?)];
        fragment.layout.scan(rows, &positions(&fragment.layout)?)
    };
    // The first result says what the new columns are. It is kept, for it may have been costly.
    let first_fragment = base.fragments().iter().find(|fragment| fragment.entry.live_rows() > 0);
    let mut first_scan = first_fragment.map(scan).transpose()?;
    let first = match first_scan.as_mut().and_then(Iterator::next) {
        Some(batch) => results(&batch?)?,
        None => results(&RecordBatch::new_empty(Arc::new(
            base.arrow_schema().project(&positions(&base.layout)?)?,
        )))?,
    };
    let schema = first.schema();
    let mut begun = first_scan.map(|rest| (first, rest));
    add(base, draft, &schema, |fragment, file| {
        let batches = match begun.take() {
            Some((first, rest)) => file.write(first.columns()).map(|()| rest)?,
            None => scan(fragment)?,
        };
        batches.into_iter().try_for_each(|batch| file.write(results(&batch?)?.columns()))
    })
}

/// Commits the `added` columns. `fill` writes their values for a fragment's live rows.
fn add(
    base: Snapshot,
    draft: Draft,
    added: &SchemaRef,
    mut fill: impl FnMut(&Arc<TableFragment>, &mut ColumnFile) -> Result<()>,
) -> Result<u64> {
    let mut written: HashMap<u64, (Vec<DataFile>, DataFile)> = HashMap::default();
    let mut written_for: Vec<FieldMessage> = Vec::new();
    let version = draft.commit(base, |latest, draft| {
        let (schema, version) = (new_fields(latest, added)?, latest.file_version()?);
        FragmentWriter::new(schema.clone(), version)?;
        let fields = [latest.manifest().fields.clone(), schema.to_messages()].concat();
        if fields != written_for {
            draft.count_rewrite()?;
            written.clear();
            written_for.clone_from(&fields);
        }
        let mut fragments = Vec::new();
        for fragment in latest.fragments() {
            let mut entry = fragment.entry.clone();
            if entry.live_rows() > 0 {
                if written.get(&entry.id).is_none_or(|(beside, _)| *beside != entry.files) {
                    let mut file = ColumnFile::new(draft, &schema, version, fragment)?;
                    fill(fragment, &mut file)?;
                    written.insert(entry.id, (entry.files.clone(), file.finish()?));
                }
                entry.files.extend(written.get(&entry.id).map(|(_, file)| file.clone()));
            }
            fragments.push(entry);
        }
        let schema_metadata = latest.manifest().schema_metadata.clone();
        let merge = Merge { fragments, fields, schema_metadata, preserves_nullability: true };
        Ok(Some(Operation::Merge(merge)))
    })?;
    Ok(version.version())
}

fn columns_differ() -> Error {
    Error::invalid("the new columns differ from one batch to the next")
}

/// New columns allow nulls: deleted rows have no value, nor do rows that are appended meanwhile.
fn new_fields(table: &Snapshot, added: &ArrowSchema) -> Result<Schema> {
    if Schema::from_arrow(added)?.fields.is_empty() {
        return Err(Error::invalid("there are no columns to add"));
    }
    added.fields().iter().try_for_each(|field| check_column_name(field.name()))?;
    let mut next_id = table.manifest().next_field_id();
    let fields = added.fields().iter().map(|field| match table.layout.position(field.name()) {
        Ok(_) => Err(Error::invalid("the table has this column already").in_column(field.name())),
        Err(_) => Field::from_arrow(&field.as_ref().clone().with_nullable(true), &mut next_id),
    });
    Ok(Schema { fields: fields.collect::<Result<_>>()?, ..Schema::default() })
}

/// Takes values for a fragment's live rows, and puts nulls in the deleted ones.
struct ColumnFile<'a> {
    writer: DataWriter,
    categories: Categories,
    schema: &'a Schema,
    live: BooleanBuffer,
    row: usize,
}

impl<'a> ColumnFile<'a> {
    fn new(
        draft: &mut Draft,
        schema: &'a Schema,
        version: FileVersion,
        fragment: &TableFragment,
    ) -> Result<Self> {
        let live = fragment.live_selection()?.to_mask();
        let writer = DataWriter::new(draft, schema, version)?;
        Ok(Self { writer, categories: Categories::default(), schema, live, row: 0 })
    }

    fn write(&mut self, columns: &[ArrayRef]) -> Result<()> {
        if columns.len() != self.schema.fields.len() {
            return Err(columns_differ());
        }
        let (rows, mut used) = (columns.first().map_or(0, |column| column.len()), 0);
        while used < rows {
            let (first, mut picks) = (used, Vec::new());
            while used < rows && picks.len() < DEFAULT_BATCH_ROWS {
                let is_live = self.live.value(self.row + picks.len());
                picks.push(is_live.then_some((used - first) as u32));
                used += usize::from(is_live);
            }
            self.row += picks.len();
            let mut values: Vec<_> = columns.iter().map(|c| c.slice(first, used - first)).collect();
            if first == used {
                values = self.nulls(picks.len());
            } else if picks.len() > used - first {
                values = take_arrays(&values, &UInt32Array::from(picks), None)?;
            }
            let batch = batch_of(self.schema, values)?;
            self.categories.admit(&batch)?;
            self.writer.write(&batch)?;
        }
        Ok(())
    }

    fn nulls(&self, rows: usize) -> Vec<ArrayRef> {
        let null = |field: &Field| new_null_array(field.to_arrow().data_type(), rows);
        self.schema.fields.iter().map(null).collect()
    }

    fn finish(mut self) -> Result<DataFile> {
        for start in (self.row..self.live.len()).step_by(DEFAULT_BATCH_ROWS) {
            let nulls = self.nulls(DEFAULT_BATCH_ROWS.min(self.live.len() - start));
            self.writer.write(&batch_of(self.schema, nulls)?)?;
        }
        self.writer.finish()
    }
}
