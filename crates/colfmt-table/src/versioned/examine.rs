//! What a version's manifest says, and whether the files that it names bear it out.

use std::collections::BTreeMap;
use std::sync::Arc;

use colfmt_common::{Error, ErrorKind, Result, ensure};
use colfmt_io::traffic::IoCounter;
use colfmt_lance::{Columns, Field};
use colfmt_scan::check::{Check, Checks, Problem, ProblemKind};
use colfmt_scan::context::ScanContext;
use colfmt_scan::summary::{
    ColumnSummary, FileSummary, IndexSummary, RowGroupSummary, StorageStats, SummaryOptions,
    TableSummary, member_path,
};
use colfmt_scan::verify::decoding_checks;
use foldhash::HashSet;
use roaring::RoaringBitmap;

use super::compact::{TARGET_BYTES, has_many_deletions, is_small};
use super::fragment::{TableFragment, open_file};
use super::index::IndexMetadata;
use super::messages::{DataFile, Fragment};
use super::purge::has_dropped_columns;
use super::row_ids::lineage;
use super::store::{TableStore, inside};
use super::table_version::TableVersion;

impl TableVersion {
    /// What the manifest says beside the fragments' own outlines.
    pub fn summary(&self) -> Result<TableSummary> {
        // A compaction leaves linked fragments as they are.
        let own = self.manifest().fragments.iter().filter(|fragment| fragment.link.is_none());
        let fields: HashSet<i32> = self.manifest().fields.iter().map(|field| field.id).collect();
        let count =
            |test: &dyn Fn(&Fragment) -> bool| own.clone().filter(|it| test(it)).count() as u64;
        let wasteful = own.clone().filter(|fragment| has_many_deletions(fragment));
        Ok(TableSummary {
            name: self.store().to_string(),
            version: self.version(),
            writer: self.writer(),
            columns: self.schema().fields.iter().map(empty_column).collect(),
            indexes: self.summarize_indexes()?,
            fragments: self.fragments().len() as u64,
            small_fragments: count(&|fragment| is_small(fragment, TARGET_BYTES)),
            reclaimable_rows: wasteful.map(|f| f.stored_rows - f.live_rows()).sum(),
            fragments_with_dropped_columns: count(&|f| has_dropped_columns(f, &fields)),
            is_writable: self.file.check_writable().is_ok(),
        })
    }

    fn summarize_indexes(&self) -> Result<Vec<IndexSummary>> {
        let live: RoaringBitmap = self.fragments().iter().map(|fragment| fragment.id()).collect();
        let mut by_name = BTreeMap::<String, IndexMetadata>::new();
        for segment in self.indexes()? {
            let whole = by_name.entry(segment.name.clone()).or_insert_with(|| segment.clone());
            whole.fragments |= segment.fragments;
        }
        let summary = |index: IndexMetadata| {
            let message = index.details_type.rsplit('.').next().unwrap_or_default();
            let column = index.fields.first().and_then(|&id| path_of(&self.schema().fields, id));
            IndexSummary {
                kind: message.trim_end_matches("IndexDetails").to_lowercase(),
                column: column.unwrap_or_default(),
                fragments: index.fragments.intersection_len(&live),
                name: index.name,
            }
        };
        Ok(by_name.into_values().map(summary).collect())
    }

    /// What is wrong beside the fragments: the row ids, the indexes, and their files' sizes.
    pub fn problems(&self) -> Vec<Problem> {
        let errors = match self.indexes() {
            Ok(indexes) => indexes.iter().flat_map(|i| check_index(self.store(), i)).collect(),
            Err(error) => vec![error],
        };
        // A deletion file that cannot be read is found with its fragment.
        let of_ids = lineage::check(self).err().filter(|it| it.file() == Some(self.file.name()));
        let errors = errors.into_iter().chain(of_ids);
        errors.map(|error| Problem::new(ProblemKind::File, error)).collect()
    }
}

fn empty_column(field: &Field) -> ColumnSummary {
    let members = field.members().iter().map(empty_column).collect();
    ColumnSummary { field: Arc::new(field.to_arrow()), usage: StorageStats::default(), members }
}

fn path_of(fields: &[Field], id: i32) -> Option<String> {
    let field = fields.iter().find(|field| field.walk().any(|within| within.id == id))?;
    let deeper = path_of(field.members(), id);
    Some(deeper.map_or_else(|| field.name.clone(), |rest| member_path(Some(&field.name), &rest)))
}

fn check_index(store: &TableStore, index: &IndexMetadata) -> Vec<Error> {
    let (store, home) = match index.folder(store) {
        Ok(place) => place,
        Err(error) => return vec![error],
    };
    // One that a purge has cleared needs none.
    if index.files.is_empty() && !index.fragments.is_empty() {
        let cause = format!("the index {:?} has no files", index.name);
        return match store.list(&home) {
            Ok(files) if !files.is_empty() => Vec::new(),
            Ok(_) => vec![Error::new(ErrorKind::NotFound, cause).with_file(store.name(&home))],
            Err(error) => vec![error],
        };
    }
    let check = |(name, size): &(String, u64)| check_size(&store, &inside(&home, name)?, *size);
    index.files.iter().filter_map(|file| check(file).err()).collect()
}

/// A `recorded` size of zero is not known.
fn check_size(store: &TableStore, path: &str, recorded: u64) -> Result<()> {
    let check = || {
        let size = store.open(path)?.size()?;
        ensure!(
            recorded == 0 || recorded == size,
            "it has {size} bytes, but the manifest says {recorded}"
        );
        Ok(())
    };
    check().map_err(|error: Error| error.with_file(store.name(path)))
}

/// The `problems` that are known already, and then the `rest`.
fn after(problems: Vec<Problem>, rest: Checks) -> Checks {
    let first: Check = Box::new(move || problems.into_iter().collect());
    Box::new(std::iter::once(first).chain(rest))
}

impl TableFragment {
    pub(super) fn summarize_files(
        &self,
        detail: &SummaryOptions,
        counter: &IoCounter,
    ) -> Result<FileSummary> {
        let mut columns = Columns::default();
        for file in &self.entry.files {
            let reader = self.open_checked(file, counter)?;
            columns.add_file(Arc::new(reader), &file.fields, &file.columns)?;
        }
        let rows = self.entry.live_rows();
        let group = RowGroupSummary {
            number: self.entry.id,
            rows,
            deleted_rows: self.entry.stored_rows - rows,
            ..RowGroupSummary::default()
        };
        columns.summary(&self.table_schema.schema, group, detail)
    }

    /// Checks the deletions and each file now, and leaves the columns of the sound files to decode.
    pub(super) fn check_files(&self, context: Arc<ScanContext>) -> Checks {
        let this = self.unopened();
        let of_source = self.entry.link.as_ref().and_then(|link| link.source_deletions.as_ref());
        let own = self.entry.deletions.as_ref();
        let of_source = of_source.filter(|&file| Some(file) != own);
        let read = |file| super::deletions::read_file(&self.table_schema.store, &self.entry, file);
        let errors = [own, of_source].into_iter().filter_map(|it| read(it).err());
        let mut problems = Vec::from_iter(errors.map(|e| Problem::new(ProblemKind::Deletions, e)));
        match this.linked() {
            Ok(None) => {}
            Ok(Some(linked)) => return after(problems, linked.all.clone().checks(context)),
            Err(error) => {
                problems.push(Problem::new(ProblemKind::File, error));
                return after(problems, Box::new(std::iter::empty()));
            }
        }
        let (mut lost, mut held) = (HashSet::<i32>::default(), HashSet::<i32>::default());
        for file in &self.entry.files {
            held.extend(&file.fields);
            if let Err(problem) = self.check_file(file, &context.traffic.metadata) {
                problems.push(problem);
                lost.extend(&file.fields);
            }
        }
        let is_in = |ids: &HashSet<i32>, field: &Field| field.walk().any(|f| ids.contains(&f.id));
        let fields = self.table_schema.schema.fields.iter().enumerate();
        let sound = fields.filter(|(_, field)| is_in(&held, field) && !is_in(&lost, field));
        after(problems, decoding_checks(this, sound.map(|(index, _)| index).collect(), context))
    }

    fn check_file(&self, file: &DataFile, counter: &IoCounter) -> Result<(), Problem> {
        let store = &self.table_schema.store;
        let with_file = |error| Problem::new(ProblemKind::File, error);
        let place = file.full_path().and_then(|path| store.in_base(file.base, path));
        let wrong_size = place.and_then(|(folder, path)| check_size(&folder, &path, file.size));
        // Of a file that is cut short, the sizes tell more than its lack of a footer does.
        let reader = open_file(store, file, Some(counter))
            .map_err(|error| with_file(wrong_size.clone().err().unwrap_or(error)))?;
        let (found, rows) = (reader.rows() as u64, self.entry.stored_rows);
        if found != rows {
            let cause = format_args!("it has {found} rows, but the manifest says {rows}");
            let error = Error::corrupt(cause).with_file(reader.name());
            return Err(Problem::new(ProblemKind::Count, error));
        }
        let added = Columns::default().add_file(Arc::new(reader), &file.fields, &file.columns);
        wrong_size.and(added).map_err(with_file)
    }
}
