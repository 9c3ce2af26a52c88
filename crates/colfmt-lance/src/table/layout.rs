//! What the fragments of one version share.

use std::sync::Arc;

use arrow_schema::SchemaRef;
use colfmt_scan::Result;
use colfmt_scan::internal::unknown_column;

use super::folder::Folder;
use crate::file::Schema;

/// What reading a fragment needs to know of its table.
pub(super) struct Layout {
    pub folder: Folder,
    pub schema: Schema,
    pub arrow: SchemaRef,
}

impl Layout {
    pub fn new(folder: &Folder, schema: Schema) -> Arc<Self> {
        Arc::new(Self { folder: folder.clone(), arrow: Arc::new(schema.to_arrow()), schema })
    }

    /// The position of the top-level column `name`.
    pub fn position(&self, name: &str) -> Result<usize> {
        let found = self.schema.fields.iter().position(|field| field.name == name);
        let names = self.schema.fields.iter().map(|field| field.name.as_str());
        found.ok_or_else(|| unknown_column(name, names, None).in_file(&self.folder))
    }
}
