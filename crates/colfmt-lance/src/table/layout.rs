//! What the fragments of one version share.

use std::sync::{Arc, OnceLock};

use arrow_schema::SchemaRef;
use colfmt_common::Result;
use colfmt_common::names::unknown_column;
use foldhash::HashMap;

use super::folder::Folder;
use crate::file::Schema;

/// What reading a fragment needs to know of its table.
pub(super) struct Layout {
    pub folder: Folder,
    pub schema: Schema,
    pub arrow: SchemaRef,
    positions: OnceLock<HashMap<String, usize>>,
}

impl Layout {
    pub fn new(folder: &Folder, schema: Schema) -> Arc<Self> {
        let arrow = Arc::new(schema.to_arrow());
        Arc::new(Self { folder: folder.clone(), arrow, schema, positions: OnceLock::new() })
    }

    /// The position of the top-level column `name`, if there is one.
    pub fn find(&self, name: &str) -> Option<usize> {
        let named = self.schema.fields.iter().map(|field| field.name.clone());
        self.positions.get_or_init(|| named.zip(0..).collect()).get(name).copied()
    }

    /// The position of the top-level column `name`.
    pub fn position(&self, name: &str) -> Result<usize> {
        let names = self.schema.fields.iter().map(|field| field.name.as_str());
        self.find(name).ok_or_else(|| unknown_column(name, names, None).with_file(&self.folder))
    }
}
