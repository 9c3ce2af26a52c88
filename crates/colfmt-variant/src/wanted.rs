//! Paths, and how a scan tells a reader which of them it will look at.

use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef};
use colfmt_common::nesting::retyped;
use serde::{Deserialize, Serialize};

use crate::field::is_variant;

/// The key of a requested field's metadata that lists its [`WantedPath`]s.
pub const PATHS_KEY: &str = "colfmt:variant_paths";

/// One step into a value.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Step {
    /// An object's value for exactly this key.
    Key(String),
    /// An array's item. The first is 0, and the last is -1.
    Index(i64),
}

/// Where the item `index` is in an array of `len` items.
pub(crate) fn position(index: i64, len: usize) -> Option<usize> {
    let from_start = if index < 0 { index.checked_add(len as i64)? } else { index };
    usize::try_from(from_start).ok().filter(|&position| position < len)
}

/// A path that is all that will be looked at in a Variant column.
///
/// A reader that is asked for some may leave the column shredded, and leave out the rest. For one
/// path it may give just the typed column at its end. [`Found`](crate::Found) takes any of these.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct WantedPath {
    /// The way to the values.
    pub steps: Vec<Step>,
    /// Whether they are needed in full. If not, what objects and arrays hold is of no interest,
    /// and JSON's null is as good as a missing value.
    pub is_whole: bool,
}

impl WantedPath {
    /// `field` as a request for `paths` of the Variant that `names` lead to through its structs.
    pub fn request(field: &FieldRef, names: &[String], paths: &[Self]) -> FieldRef {
        match (names, field.data_type()) {
            ([], _) if is_variant(field) => {
                let mut metadata = field.metadata().clone();
                metadata.insert(PATHS_KEY, serde_json::json!(paths).to_string());
                Arc::new(Field::clone(field).with_metadata(metadata))
            }
            ([name, rest @ ..], DataType::Struct(fields)) => {
                let member = |member: &FieldRef| match member.name() == name {
                    true => Self::request(member, rest, paths),
                    false => member.clone(),
                };
                retyped(field, DataType::Struct(fields.iter().map(member).collect()))
            }
            _ => field.clone(),
        }
    }

    /// Those that [`Self::request`] has put in a Variant's field.
    pub fn requested(field: &Field) -> Option<Vec<Self>> {
        serde_json::from_str(field.metadata().get(PATHS_KEY)?).ok()
    }
}
