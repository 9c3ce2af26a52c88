//! Adds Parquet files to a table, or makes a table of them.
//!
//! The files are written under names of their own, where no reader of the table looks. They count
//! once a commit lists them. A write never changes a table's columns, and deletes no file of it.

mod commit;
mod layout;
mod stats;
mod types;

use std::time::{SystemTime, UNIX_EPOCH};

use arrow_array::RecordBatch;
use arrow_schema::{Schema, SchemaRef};
use colfmt_common::metadata::geoarrow_fields;
use colfmt_common::names::unknown_column;
use colfmt_common::threads::map_parallel;
use colfmt_common::{Error, Result};
use colfmt_io::storage::{AtomicOutput, IfExists};
use colfmt_io::traffic::IoCounter;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use uuid::Uuid;

use self::layout::Layout;
use self::stats::Indexed;
use super::actions::{Add, FileFormat, Metadata, Texts};
use super::log::{LOG, Log};
use super::protocol::Protocol;
use super::schema::TableSchema;
use super::state::{Detail, State};
use super::{DeltaStore, partition};
use crate::data_file::DataFileReader;
use crate::directory::listing::enclosing_table;
use crate::directory::{hive, keys, split_name};
use crate::open::threads_for;

/// It tells what a failed first write has left from files that are someone's data.
const FILE_ENDING: &str = ".delta.parquet";
const ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'=').remove(b'-').remove(b'_').remove(b'.');

/// Which of a table's rows a write takes the place of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Replacement {
    /// There must be no table yet.
    NoTable,
    /// None.
    Nothing,
    /// Those in the partitions of the new rows.
    Partitions,
    /// All.
    Everything,
}

/// A write that is not committed yet. Dropping it deletes its files.
pub struct DeltaWrite {
    store: DeltaStore,
    replaces: Replacement,
    /// The version that it follows, or else the first one without its files.
    state: State,
    is_first: bool,
    incoming: SchemaRef,
    table: TableSchema,
    layout: Layout,
    id: Uuid,
    /// From the table's root.
    paths: Vec<String>,
}

impl DeltaStore {
    /// Starts a write of rows with this `schema`. A table that exists keeps its own `keys`.
    pub fn write(
        &self,
        schema: SchemaRef,
        keys: &[String],
        replaces: Replacement,
    ) -> Result<DeltaWrite> {
        let log = Log::list(&self.root)?;
        let state = match log.latest() {
            Some(_) if replaces == Replacement::NoTable => return Err(commit::exists()),
            Some(latest) => State::read(self, &log, latest, Detail::Files)?,
            None => first_version(&schema, keys)?,
        };
        let table = writable_schema(&state, replaces)?;
        let own: Vec<_> = table.keys.iter().map(|&key| table.arrow.field(key).name()).collect();
        if !keys.is_empty() && !keys.iter().eq(own.iter().copied()) {
            let cause = format_args!("the table is partitioned by {own:?}, not by {keys:?}");
            return Err(Error::invalid(cause));
        }
        if replaces == Replacement::Partitions && own.is_empty() {
            return Err(Error::invalid("partitions can only be replaced where there are keys"));
        }
        if let Some(key) = own.iter().find(|key| schema.index_of(key).is_err()) {
            let cause = "the table is partitioned by it, but the new rows lack it";
            return Err(Error::invalid(cause).with_column(key));
        }
        let layout = Layout::new(&table, &schema)?;
        let is_first = log.latest().is_none();
        if is_first {
            self.check_free()?;
            // From here on, nobody takes the folder for a plain one.
            self.root.join(LOG).create_folder()?;
        }
        Ok(DeltaWrite {
            store: self.clone(),
            replaces,
            state,
            is_first,
            incoming: schema,
            table,
            layout,
            id: Uuid::new_v4(),
            paths: Vec::new(),
        })
    }

    /// A table would hide the other files in its folder, and VACUUM would delete them.
    fn check_free(&self) -> Result<()> {
        if let Some((format, root)) = enclosing_table(&self.root)? {
            return Err(Error::invalid(format_args!("it lies in {root}, which is {format}")));
        }
        let files =
            self.root.list_files(|path| path != LOG && !split_name(path).1.starts_with('.'))?;
        let other = files.iter().find(|file| !file.name.ends_with(FILE_ENDING));
        let cause = match other {
            Some(file) => format!("it holds {:?}", file.name),
            None if self.root.is_file()? => "it is a file".to_owned(),
            None => return Ok(()),
        };
        Err(Error::invalid(format_args!(
            "a new Delta Lake table needs an empty folder, but {cause}"
        )))
    }
}

fn first_version(schema: &Schema, keys: &[String]) -> Result<State> {
    if let Some(key) = keys.iter().find(|key| schema.index_of(key).is_err()) {
        return Err(unknown_column(key, schema.fields().iter().map(|it| it.name().as_str()), None));
    }
    let (schema_string, features) = types::schema_string(&geoarrow_fields(schema))?;
    let metadata = Metadata {
        id: Uuid::new_v4().to_string(),
        name: None,
        description: None,
        format: FileFormat { provider: "parquet".to_owned(), options: Texts::new() },
        schema_string,
        partition_columns: keys.to_vec(),
        created_time: Some(now()),
        configuration: Texts::new(),
    };
    let (files, writer, history) = Default::default();
    let protocol = Protocol::with_features(features);
    Ok(State { version: 0, protocol, metadata, files, writer, history })
}

fn writable_schema(state: &State, replaces: Replacement) -> Result<TableSchema> {
    let State { protocol, metadata, .. } = state;
    protocol.check_writable(metadata)?;
    if replaces != Replacement::Nothing && metadata.property_is("delta.appendOnly", "true") {
        return Err(Error::invalid(
            "the table is append-only (delta.appendOnly): its rows must stay",
        ));
    }
    TableSchema::new(metadata, protocol)
}

/// In milliseconds.
fn now() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as i64)
}

impl DeltaWrite {
    /// The columns of the rows that [`Self::fit`] gives. The files have all but [`Self::keys`].
    pub fn schema(&self) -> &SchemaRef {
        &self.layout.physical
    }

    /// The partition columns of [`Self::schema`].
    pub fn keys(&self) -> Vec<String> {
        self.table.keys.iter().map(|&key| self.table.columns[key].names[0].clone()).collect()
    }

    /// What [`Self::schema`] calls a column of the table.
    pub fn physical_name(&self, column: &str) -> Option<&String> {
        self.layout.physical_name(column)
    }

    /// The table's choice of a codec, if it has made one.
    pub fn codec(&self) -> Option<&str> {
        self.state.metadata.property("delta.parquet.compression.codec")
    }

    /// The rows as they are to be written. It fails if a value would change.
    pub fn fit(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        self.layout.fit(batch)
    }

    /// Starts a file in `folder`, which is empty or is a Hive partition's path with a last slash.
    pub fn create(&mut self, folder: &str) -> Result<AtomicOutput> {
        self.partition_values(folder)?;
        let path = format!("{folder}part-{:06}-{}{FILE_ENDING}", self.paths.len(), self.id);
        let location = self.store.root.join(&path);
        self.paths.push(path);
        location.create_parent()?;
        location.create(IfExists::Fail)
    }

    fn partition_values(&self, path: &str) -> Result<Texts> {
        let folders = hive::parse(path);
        let value = |&key: &usize| {
            let column = &self.table.columns[key];
            let name = &column.names[0];
            let field = self.layout.physical.field_with_name(name)?;
            let text = partition::spell(&keys::value(&folders, field)?)?;
            if text.as_deref() == Some("") {
                let cause = "Delta Lake would turn the empty text of a partition into a null";
                return Err(Error::invalid(cause).with_column(column.field.name()));
            }
            Ok((name.clone(), text))
        };
        self.table.keys.iter().map(value).collect()
    }

    /// An action for each file, all of which must be finished.
    fn adds(&self) -> Result<Vec<Add>> {
        let DeltaStore { root, session, limits, .. } = &self.store;
        let reader = DataFileReader::new(self.table.arrow.clone(), session, *limits);
        let indexed = Indexed::of(&self.state.metadata, &self.state.protocol);
        let add = |path: &String| {
            let file = reader.open(&root.join(path), &IoCounter::default())?;
            Ok(Add {
                path: utf8_percent_encode(path, ESCAPED).to_string(),
                partition_values: self.partition_values(path)?,
                size: file.input().size(),
                data_change: true,
                stats: Some(stats::to_json(&file, &self.table.columns, indexed.clone())),
                ..Add::default()
            })
        };
        map_parallel(self.paths.iter().collect(), threads_for(root.is_remote()), add)
    }
}

impl Drop for DeltaWrite {
    fn drop(&mut self) {
        let root = &self.store.root;
        // What cannot be deleted now is left to VACUUM.
        self.paths.iter().for_each(|path| drop(root.join(path).delete()));
        if self.is_first
            && let Some(root) = root.as_path()
        {
            // Only empty folders go.
            let files = self.paths.iter().map(|path| root.join(path));
            for file in files.chain([root.join(LOG).join("_")]) {
                let folders = file.ancestors().skip(1).take_while(|it| it.starts_with(root));
                folders.for_each(|folder| drop(std::fs::remove_dir(folder)));
            }
        }
    }
}
