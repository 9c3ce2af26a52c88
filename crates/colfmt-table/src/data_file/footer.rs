//! The statistics in a file's own footer, as a table records them.

use arrow_array::{Array, ArrayRef};
use arrow_schema::{DataType, Fields};
use colfmt_arrow::read::ParquetFile;
use colfmt_common::cast::cast_exact;
use colfmt_common::nesting::value_type;
use colfmt_common::unite::widens_to;

use colfmt_scan::fragment::Fragment;

use super::mapping::Renamer;
use super::{ColumnStats, DataFileReader, MappedField};

impl DataFileReader {
    /// Calls `take` with what `file` says of each column and field of a struct, and with the
    /// positions that lead to that. Bounds of text come as bytes. Constants are not looked at.
    pub fn footer_stats(&self, file: &ParquetFile, take: impl FnMut(&[usize], ColumnStats)) {
        let renamer = Renamer { ignores_case: self.ignores_case };
        let mut walk = Walk { file, renamer, take, in_file: Vec::new(), in_table: Vec::new() };
        walk.members(&self.stored_fields(file).0, &self.columns);
    }
}

struct Walk<'a, F> {
    file: &'a ParquetFile,
    renamer: Renamer,
    take: F,
    in_file: Vec<usize>,
    in_table: Vec<usize>,
}

impl<F: FnMut(&[usize], ColumnStats)> Walk<'_, F> {
    fn members(&mut self, stored: &Fields, wanted: &[MappedField]) {
        for (position, found) in self.renamer.pair(stored, wanted).into_iter().enumerate() {
            self.in_table.push(position);
            match found {
                Some(found) => {
                    self.in_file.push(found);
                    self.field(stored[found].data_type(), &wanted[position]);
                    self.in_file.pop();
                }
                // A field that has no name in files may be in another file of the same rows.
                None if wanted[position].default.is_some() || wanted[position].names.is_empty() => {
                }
                None => {
                    let nulls = Some(self.file.stored_rows() as u64);
                    (self.take)(&self.in_table, ColumnStats { nulls, ..ColumnStats::default() });
                }
            }
            self.in_table.pop();
        }
    }

    fn field(&mut self, stored: &DataType, wanted: &MappedField) {
        let [stored, own] = [stored, wanted.field.data_type()].map(value_type);
        if let (DataType::Struct(fields), DataType::Struct(_)) = (stored, own) {
            return self.members(fields, &wanted.children);
        }
        let is_kept = stored == own || widens_to(stored, own);
        let Some(stats) = is_kept.then(|| self.file.field_stats(&self.in_file)).flatten() else {
            return;
        };
        let convert = |bound: &ArrayRef| match bound.data_type() {
            same if same == own || *same == DataType::Binary => Some(bound.clone()),
            _ => cast_exact(bound, own).ok(),
        };
        let [min, max] = stats.bounds.map_or([None, None], |both| both.each_ref().map(convert));
        (self.take)(&self.in_table, ColumnStats { min, max, nulls: stats.nulls, nans: stats.nans });
    }
}
