//! What the fragments of one version share.

use std::sync::{Arc, OnceLock};

use arrow_schema::SchemaRef;
use colfmt_common::names::unknown_column;
use colfmt_common::{Error, Result};
use colfmt_lance::Schema;
use colfmt_scan::fragment::Fragment;
use colfmt_scan::snapshot::{FragmentEntry, Origin, Snapshot};
use foldhash::HashMap;

use super::link::LinkedColumns;
use super::link_messages::Link;
use super::store::TableStore;

/// What reading a fragment needs to know of its table.
pub(super) struct TableSchema {
    pub store: TableStore,
    pub schema: Schema,
    pub arrow: SchemaRef,
    pub link: Option<LinkedColumns>,
    numeric_keys: Vec<String>,
    positions: OnceLock<HashMap<String, usize>>,
}

impl TableSchema {
    pub fn new(store: &TableStore, schema: Schema) -> Arc<Self> {
        Self::linked(store, schema, None)
    }

    /// For fragments of which some may have files of this `link`.
    pub fn linked(store: &TableStore, schema: Schema, link: Option<&Link>) -> Arc<Self> {
        let arrow = Arc::new(schema.to_arrow());
        let keys = link.iter().flat_map(|link| &link.columns).filter(|it| it.is_numeric_key);
        let numeric_keys = keys
            .filter_map(|key| schema.fields.iter().find(|field| field.id == key.field))
            .filter(|field| field.to_arrow().data_type().is_string())
            .map(|field| field.name.clone())
            .collect();
        let link = link.map(LinkedColumns::new);
        Arc::new(Self {
            store: store.clone(),
            arrow,
            schema,
            link,
            numeric_keys,
            positions: OnceLock::new(),
        })
    }

    /// The rows of some `fragments` that have this schema.
    pub fn snapshot_of(
        &self,
        fragments: impl Iterator<Item = Arc<dyn Fragment>>,
    ) -> Result<Arc<Snapshot>> {
        let entries =
            fragments.zip(0..).map(|(it, at)| FragmentEntry::new(it, Origin::Table(0, at)));
        let name = self.store.to_string();
        let mut snapshot =
            Snapshot::new(name, self.arrow.clone(), entries.collect(), self.store.limits)?;
        snapshot.numeric_keys.clone_from(&self.numeric_keys);
        Ok(Arc::new(snapshot))
    }

    /// The position of the top-level column `name`, if there is one.
    pub fn find(&self, name: &str) -> Option<usize> {
        let named = self.schema.fields.iter().map(|field| field.name.clone());
        self.positions.get_or_init(|| named.zip(0..).collect()).get(name).copied()
    }

    /// The position of the top-level column `name`.
    pub fn position(&self, name: &str) -> Result<usize> {
        let names = self.schema.fields.iter().map(|field| field.name.as_str());
        self.find(name).ok_or_else(|| unknown_column(name, names, None).with_file(&self.store))
    }
}

/// pylance cannot read a table with a column whose name it takes for a path, or for one of its own.
pub(super) fn check_column_name(name: &str) -> Result<()> {
    const RESERVED: [&str; 5] = [
        "_rowid",
        "_rowaddr",
        "_rowoffset",
        "_row_created_at_version",
        "_row_last_updated_at_version",
    ];
    let fault = match name {
        "" => "is empty",
        _ if name.contains('.') => "has a dot",
        _ if name.contains('`') => "has a backtick",
        _ if RESERVED.contains(&name) => "is reserved",
        _ => return Ok(()),
    };
    Err(Error::invalid(format_args!(
        "a Lance table cannot have the column {name:?}, whose name {fault}; rename it"
    )))
}
