//! Fits new rows to the dataset that they join, so that the folder still reads as one table.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_schema::{DataType, Field, FieldRef, Fields, Schema, SchemaRef};
use colfmt_common::cast::cast_exact;
use colfmt_common::conform::{align, conform, conform_batch};
use colfmt_common::metadata;
use colfmt_common::nesting::value_type;
use colfmt_common::unite::{pair_by_name, unite_fields, unite_types, widens_to};
use colfmt_io::storage::Entry;
use colfmt_scan::snapshot::Snapshot;
use colfmt_table::directory::hive::{self, partition_folder};
use colfmt_table::directory::keys::{self, PartitionKey};
use colfmt_table::directory::split_name;
use colfmt_table::open::untyped::{SchemaSource, erase_types};

use super::contents::common_keys;
use crate::{Dataset, Error, Result, Session};

pub struct Existing {
    /// The columns that the new files get: the folder's, then any new ones, then the keys.
    pub schema: SchemaRef,
    pub keys: Vec<String>,
    /// The columns that are new to the folder, or get a wider type.
    pub changed: Vec<String>,
    /// Files without rows, which stood for the schema while the dataset had no partition.
    pub placeholders: HashSet<String>,
    /// For each folder that is there, the name that colfmt gives its values.
    spellings: HashMap<String, String>,
}

impl Existing {
    /// `files` are in the folder, and `keys` are those that the caller has named, if any.
    pub fn new(
        files: &[Entry],
        session: &Session,
        new: &SchemaRef,
        keys: &[String],
    ) -> Result<Self> {
        let dataset = Dataset::of_files(files, session)?;
        let is_placeholder =
            |(file, rows): &(&Entry, usize)| *rows == 0 && file.name.starts_with("part-");
        let rows = dataset.snapshot()?.fragments.iter().map(|entry| entry.fragment.live_rows());
        let (placeholders, filled): (Vec<_>, Vec<_>) =
            files.iter().zip(rows).partition(is_placeholder);
        let filled: Vec<Entry> = filled.into_iter().map(|(file, _)| file.clone()).collect();
        let named = if keys.is_empty() && filled.is_empty() {
            &recorded_keys(dataset.snapshot()?)
        } else {
            keys
        };
        let keys = choose_keys(&filled, new, named)?;

        let mut fields = unite_stored(&dataset, new, &keys)?.to_vec();
        let key_fields = keys.iter().map(|key| unite_key(&dataset, new.field_with_name(key)?));
        let key_fields = key_fields.collect::<Result<Vec<_>>>()?;
        let folders: HashSet<&str> = filled.iter().map(|file| split_name(&file.name).0).collect();
        let spelling = |folder: &str| Ok((folder.to_owned(), respell(folder, &key_fields)?));
        let spellings = folders.into_iter().map(spelling).collect::<Result<_>>()?;
        fields.extend(key_fields.into_iter().map(Arc::new));
        let old = dataset.schema()?;
        let both = [("the new rows".into(), new.clone()), ("the folder".into(), old.clone())];
        let schema = Arc::new(metadata::merge(&both, fields)?);
        check_old_values(&dataset, &schema)?;
        let is_changed = |field: &&FieldRef| {
            let known = old.field_with_name(field.name());
            !keys.contains(field.name())
                && !known.is_ok_and(|known| widens_to(field.data_type(), known.data_type()))
        };
        let changed = schema.fields().iter().filter(is_changed);
        Ok(Self {
            changed: changed.map(|field| field.name().clone()).collect(),
            schema,
            keys,
            placeholders: placeholders.into_iter().map(|(file, _)| file.name.clone()).collect(),
            spellings,
        })
    }

    /// The new rows, in the columns of [`Self::schema`].
    pub fn fit(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        conform_batch(batch, &self.schema, widen)
    }

    /// For each partition that is there, by colfmt's name for it, the name that it has.
    pub fn folders(&self) -> HashMap<String, String> {
        self.spellings.iter().map(|(theirs, ours)| (ours.clone(), theirs.clone())).collect()
    }

    /// colfmt's name for the partition of the file at `path`.
    pub fn partition_of<'a>(&'a self, path: &'a str) -> &'a str {
        let folder = split_name(path).0;
        self.spellings.get(folder).map_or(folder, String::as_str)
    }
}

/// Fails unless files with these `columns` and `keys` may lie beside `file`. Its values are not
/// known, so the types must be the same.
pub fn check_beside(
    file: &Entry,
    session: &Session,
    columns: &Schema,
    keys: &[String],
) -> Result<()> {
    let dataset = Dataset::of_files(std::slice::from_ref(file), session)?;
    if dataset.num_rows()? > 0 && common_keys(std::slice::from_ref(file))? != keys {
        return Err(Error::invalid("it has other partition keys"));
    }
    let theirs = dataset.snapshot()?.fragments[0].fragment.schema().fields();
    let is_same = |a: &DataType, b: &DataType| {
        a.is_null() || b.is_null() || (widens_to(a, b) && widens_to(b, a))
    };
    for (field, position) in theirs.iter().zip(pair_by_name(theirs, columns.fields())) {
        if position.is_some_and(|at| align(field, &columns.fields()[at], &is_same) != *field) {
            return Err(Error::invalid("it has another type").with_column(field.name()));
        }
    }
    Ok(())
}

/// The keys that a dataset without rows was written with.
fn recorded_keys(snapshot: &Snapshot) -> Vec<String> {
    let mut schemas = snapshot.fragments.iter().map(|entry| entry.fragment.schema());
    let record = schemas.find_map(|schema| schema.metadata().get(keys::NAMES_KEY));
    record.and_then(|record| serde_json::from_str(record).ok()).unwrap_or_default()
}

fn choose_keys(files: &[Entry], new: &Schema, named: &[String]) -> Result<Vec<String>> {
    let keys = if files.is_empty() { named.to_vec() } else { common_keys(files)? };
    if !named.is_empty() && named != keys {
        let has =
            if keys.is_empty() { "no partitions".to_owned() } else { format!("the keys {keys:?}") };
        return Err(Error::invalid(format_args!("the folder has {has}, not {named:?}")));
    }
    match keys.iter().find(|key| new.column_with_name(key).is_none()) {
        Some(key) => Err(Error::invalid("the new rows lack this partition key").with_column(key)),
        None => Ok(keys),
    }
}

/// The columns that are not keys. Where the types clash, the folder's stays: it can take nulls.
fn unite_stored(dataset: &Dataset, new: &Schema, keys: &[String]) -> Result<Fields> {
    let input = |schema: &Schema, fragments| {
        let stored = schema.fields().iter().filter(|field| !keys.contains(field.name()));
        let schema = Arc::new(Schema::new(stored.cloned().collect::<Fields>()));
        SchemaSource { name: String::new(), schema, fragments }
    };
    let fragments =
        dataset.snapshot()?.fragments.iter().map(|entry| entry.fragment.clone()).collect();
    let mut inputs = [input(&dataset.snapshot()?.schema, Some(fragments)), input(new, None)];
    erase_types(&mut inputs, 1)?;
    let [old, new] = inputs.map(|input| input.schema.fields().clone());
    let positions = pair_by_name(&new, &old);
    if positions.iter().all(Option::is_none) {
        return Err(Error::invalid("the new rows have none of the folder's columns"));
    }
    for (field, _) in new.iter().zip(&positions).filter(|(_, position)| position.is_none()) {
        // Spark and DuckDB would take the two for one.
        if let Some(known) =
            old.iter().find(|known| known.name().eq_ignore_ascii_case(field.name()))
        {
            let cause = format_args!("the folder calls it {:?}; rename it", known.name());
            return Err(Error::invalid(cause).with_column(field.name()));
        }
    }
    let unites = |a: &DataType, b: &DataType| unite_types(b, a, "").is_ok();
    let aligned = new.iter().zip(positions).map(|(field, position)| {
        position.map_or_else(|| field.clone(), |position| align(field, &old[position], &unites))
    });
    unite_fields(&old, &aligned.collect(), "")
}

fn unite_key(dataset: &Dataset, new: &Field) -> Result<Field> {
    let schema = dataset.schema()?;
    let own = value_type(new.data_type());
    let known = schema.field_with_name(new.name()).map_or(own, Field::data_type);
    let members = &dataset.snapshot()?.fragments;
    let is_recorded = keys::recorded(members.iter().map(|entry| &**entry.fragment.schema()))
        .contains_key(new.name());
    // A type that was only inferred gives way to one that holds the same names.
    let holds_all = || {
        let all = PartitionKey::all(members.iter().map(|entry| &entry.partition));
        all.iter().filter(|key| key.name == *new.name()).all(|key| key.check(own).is_ok())
    };
    let data_type = match unite_types(known, own, "") {
        Ok(united) if !united.is_floating() || known.is_floating() => united,
        _ if !is_recorded && holds_all() => own.clone(),
        _ => known.clone(),
    };
    Ok(Field::new(new.name(), data_type, true))
}

/// colfmt's name for a partition that another tool may have spelt otherwise.
fn respell(folder: &str, keys: &[Field]) -> Result<String> {
    let partition = hive::parse(folder);
    let name = |key: &Field| {
        let text = keys::text(&keys::value(&partition, key)?)?;
        Ok(partition_folder(key.name(), text.as_deref()) + "/")
    };
    keys.iter().map(name).collect()
}

/// Reads the columns that get a wider type, since a value that it cannot hold, such as a large
/// integer in a double, would make the folder unreadable.
fn check_old_values(dataset: &Dataset, united: &Schema) -> Result<()> {
    let old = dataset.schema()?;
    for (position, united_at) in pair_by_name(old.fields(), united.fields()).into_iter().enumerate()
    {
        let Some(field) = united_at.map(|at| united.field(at)) else { continue };
        let from = old.field(position).data_type();
        let to = field.data_type();
        if from == to || to.is_string() || to.is_integer() {
            continue;
        }
        for batch in dataset.scan().column_indices([position]).batches()? {
            let cause = "the new rows would widen the folder's type";
            let widened = conform(batch?.column(0), to);
            widened.map_err(|error| error.context(cause).with_column(field.name()))?;
        }
    }
    Ok(())
}

fn widen(array: &dyn Array, to: &DataType) -> Result<ArrayRef> {
    let from = array.data_type();
    if widens_to(from, to) || array.logical_null_count() == array.len() {
        return cast_exact(array, to);
    }
    Err(Error::invalid(format_args!(
        "it is {from} in the new rows but {to} in the folder, and no type holds both without loss"
    )))
}
