//! The columns that hold some rows, in one file or several.

use std::sync::Arc;

use arrow_schema::FieldRef;
use colfmt_common::{Error, Result};
use colfmt_scan::fragment::ColumnRequest;
use foldhash::HashMap;

use super::file::FileReader;
use crate::{Field, Schema};

/// A top-level field to read.
#[derive(Clone, Copy, Debug)]
pub struct WantedField<'a> {
    /// The field in the table's schema, which gives the ids.
    pub stored: &'a Field,
    /// The field as it is to come out, under the rules of a `ColumnRequest`.
    pub output: &'a FieldRef,
}

impl<'a> WantedField<'a> {
    /// What a request means for the fields of `schema`.
    pub fn of(schema: &'a Schema, request: &'a ColumnRequest) -> Self {
        Self { stored: &schema.fields[request.index], output: &request.field }
    }

    /// The same for several.
    pub fn all_of(schema: &'a Schema, requests: &'a [ColumnRequest]) -> Vec<Self> {
        requests.iter().map(|request| Self::of(schema, request)).collect()
    }
}

/// Which column of which file holds each field of some rows. A field in no file reads as null.
#[derive(Clone, Default)]
pub struct Columns {
    pub(super) files: Vec<Arc<FileReader>>,
    /// A file and a column, by field id.
    places: HashMap<i32, (usize, usize)>,
}

impl Columns {
    /// The columns of a file that stands alone, for the fields of its own schema.
    pub fn of_file(file: Arc<FileReader>) -> Self {
        let places = file.schema().column_owners(file.version()).into_iter().enumerate();
        let places = places.map(|(column, field)| (field.id, (0, column))).collect();
        Self { files: vec![file], places }
    }

    /// Adds a file with the `fields` and `column_indices` of its manifest entry, in which negative
    /// numbers stand for nothing. All files have the same rows.
    pub fn add_file(
        &mut self,
        file: Arc<FileReader>,
        field_ids: &[i32],
        column_indices: &[i32],
    ) -> Result<()> {
        let refuse = |cause| Err(Error::corrupt(cause).with_file(file.name()));
        if field_ids.len() != column_indices.len() {
            return refuse("its entry in the manifest does not have a column for each field");
        }
        if self.files.first().is_some_and(|first| first.rows() != file.rows()) {
            return refuse("it does not have as many rows as the fragment's other files");
        }
        let stored =
            field_ids.iter().zip(column_indices).filter(|&(&id, &column)| id >= 0 && column >= 0);
        self.places.extend(stored.map(|(&id, &column)| (id, (self.files.len(), column as usize))));
        self.files.push(file);
        Ok(())
    }

    /// The file and the column of that very field.
    pub(super) fn find(&self, field: &Field) -> Option<(&Arc<FileReader>, usize)> {
        self.places.get(&field.id).map(|&(file, column)| (&self.files[file], column))
    }

    /// The first file that has anything of the field.
    pub(super) fn file_of(&self, field: &Field) -> Option<&Arc<FileReader>> {
        field.walk().find_map(|field| self.find(field)).map(|(file, _)| file)
    }

    pub(super) fn locate_error(&self, error: Error, field: &Field) -> Error {
        locate_error(error, self.file_of(field), &field.name)
    }
}

pub(super) fn locate_error(error: Error, file: Option<&Arc<FileReader>>, column: &str) -> Error {
    match file {
        Some(file) => error.with_file(file.name()).with_column(column),
        None => error.with_column(column),
    }
}
