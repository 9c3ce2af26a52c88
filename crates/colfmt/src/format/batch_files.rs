//! Files of text or Arrow IPC as one batch source, with their partition keys as columns.

use std::sync::Arc;

use arrow_schema::SchemaRef;
use colfmt_common::format::Format;
use colfmt_common::presence::with_presence;
use colfmt_scan::snapshot::{BatchIterator, BatchSource};

use super::keys::Keys;
use crate::{Note, Result};

/// The rows of some files of one format, all with the same columns.
pub struct FileRows {
    pub format: Format,
    pub notes: Vec<Note>,
    pub(super) schema: SchemaRef,
    pub(super) num_rows: Option<u64>,
    /// Reads the file at a position, perhaps with a last column of [marks](colfmt_common::presence).
    pub(super) read: Box<dyn Fn(usize, bool) -> Result<BatchIterator> + Send + Sync>,
}

#[derive(Clone)]
pub struct BatchFiles {
    pub rows: Arc<FileRows>,
    name: String,
    files: Vec<String>,
    keys: Arc<Keys>,
    is_marked: bool,
}

impl BatchFiles {
    pub(super) fn new(files: Vec<String>, rows: FileRows, keys: Keys) -> Self {
        let name = match &files[..] {
            [first, _, ..] => format!("{first} and {} more", files.len() - 1),
            _ => files.concat(),
        };
        let keys = Arc::new(keys.after(&rows.schema));
        Self { rows: Arc::new(rows), name, files, keys, is_marked: false }
    }

    /// The partition keys that are text, but compare with numbers.
    pub fn numeric_keys(&self) -> Vec<String> {
        self.keys.numeric()
    }

    /// The same rows with the column of marks, if they may leave out different things.
    #[cfg(feature = "lance")]
    pub fn marked(&self) -> Option<Self> {
        (self.rows.format.is_text() || self.files.len() > 1)
            .then(|| Self { is_marked: true, ..self.clone() })
    }
}

impl BatchSource for BatchFiles {
    fn name(&self) -> &str {
        &self.name
    }

    fn files(&self) -> Vec<&str> {
        self.files.iter().map(String::as_str).collect()
    }

    fn schema(&self) -> SchemaRef {
        if self.is_marked { with_presence(&self.keys.schema) } else { self.keys.schema.clone() }
    }

    fn num_rows(&self) -> Option<u64> {
        self.rows.num_rows
    }

    /// Only one file is open at a time.
    fn batches(&self) -> Result<BatchIterator> {
        let Self { rows, keys, is_marked, .. } = self.clone();
        Ok(Box::new((0..self.files.len()).flat_map(move |file| {
            let keys = keys.clone();
            let batches = (rows.read)(file, is_marked);
            let batches = batches.unwrap_or_else(|error| Box::new(std::iter::once(Err(error))));
            batches.map(move |batch| keys.add_to(batch?, file, is_marked))
        })))
    }
}
