//! Whether a file's footer already shows that it cannot be read in a table's types.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef};
use arrow_schema::{DataType, Fields};
use colfmt_arrow::read::ParquetFile;
use colfmt_common::Result;
use colfmt_common::cast::cast_exact;
use colfmt_common::nesting::value_type;
use colfmt_common::unite::widens_to;

use super::mapping::Renamer;
use super::{DataFileReader, MappedField};

/// A writer may have cut a bound of text that has so many bytes, and then it is no value.
const MIN_CUT_BYTES: usize = 16;

impl DataFileReader {
    /// Fails if the least or the greatest value of a field in `file` does not fit the table's type.
    pub fn check_bounds(&self, file: &ParquetFile) -> Result<()> {
        self.check_members(file, &[], &self.stored_fields(file).0, &self.columns)
    }

    fn check_members(
        &self,
        file: &ParquetFile,
        parent: &[usize],
        stored: &Fields,
        wanted: &[MappedField],
    ) -> Result<()> {
        let positions = Renamer { ignores_case: self.ignores_case }.pair(stored, wanted);
        for (wanted, position) in wanted.iter().zip(positions) {
            let Some(position) = position else { continue };
            let path = || [parent, &[position]].concat();
            let types = [stored[position].data_type(), wanted.field.data_type()];
            let checked = match types.map(value_type) {
                [from, to] if from == to => Ok(()),
                [DataType::Struct(fields), DataType::Struct(_)] => {
                    self.check_members(file, &path(), fields, &wanted.children)
                }
                [from, to] if widens_to(from, to) || to.is_string() || to.is_binary() => Ok(()),
                [from, to] => {
                    let bounds = file.field_stats(&path()).and_then(|stats| stats.bounds);
                    bounds.iter().flatten().try_for_each(|bound| check_bound(bound, from, to))
                }
            };
            checked.map_err(|error| error.with_column(wanted.field.name()))?;
        }
        Ok(())
    }
}

fn check_bound(bound: &ArrayRef, from: &DataType, to: &DataType) -> Result<()> {
    match (bound.as_binary_opt::<i32>(), from, to) {
        (Some(text), ..) if from.is_string() && text.value(0).len() < MIN_CUT_BYTES => {
            cast_exact(bound, from).map_or(Ok(()), |text| cast_exact(&text, to).map(drop))
        }
        _ if bound.data_type() != from || from.is_binary() => Ok(()),
        // The zone is the table's to say.
        (_, DataType::Timestamp(_, zone), DataType::Timestamp(unit, _)) => {
            cast_exact(bound, &DataType::Timestamp(*unit, zone.clone())).map(drop)
        }
        _ => cast_exact(bound, to).map(drop),
    }
}
