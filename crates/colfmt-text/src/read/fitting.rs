//! Reads text in the types of the folder that it is added to, as far as they hold its values.
//! Inference alone would make `7` an `int64` beside the folder's `int32`, which other tools refuse.

use arrow_schema::DataType;
use colfmt_common::Result;

use super::{Import, TextFile, TextOptions};

impl Import {
    /// [`Self::open`], where an [expected type](TextOptions::expect_types) that cannot hold a value
    /// gives way to inference.
    pub fn open_fitting(files: Vec<TextFile>, mut options: TextOptions) -> Result<Self> {
        let mut others = options.expected.clone();
        options.expected.retain(|_, field| field.data_type().is_string());
        let inferred = Self::open(files.clone(), options.clone())?;
        let schema = inferred.schema();
        others.retain(|name, field| {
            let Ok(found) = schema.field_with_name(name) else { return false };
            // The writer makes doubles of whole numbers, and refuses to round one.
            let is_exact =
                *field.data_type() == DataType::Float64 && !found.data_type().is_string();
            found.data_type() != field.data_type() && !is_exact
        });
        while !others.is_empty() {
            let mut attempt = options.clone();
            attempt.expected.extend(others.clone());
            let converted = Self::open(files.clone(), attempt).and_then(|import| {
                let mut batches = (0..files.len()).flat_map(|file| import.batches(file));
                batches.try_for_each(|batch| batch.map(drop))?;
                Ok(import)
            });
            let Err(error) = &converted else { return converted };
            let path = error.column().unwrap_or_default();
            let is_at_fault = |name: &&String| {
                path.strip_prefix(*name)
                    .is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
            };
            let Some(failed) = others.keys().find(is_at_fault).cloned() else { break };
            others.remove(&failed);
        }
        Ok(inferred)
    }
}
