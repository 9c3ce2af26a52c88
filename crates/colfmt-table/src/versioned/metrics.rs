//! The metric of each vector column, which outlives the index that gave it.
//!
//! It is in the table's configuration, which pylance keeps too: `colfmt.metric.a.b = cosine`.
//! Nothing is recorded for `l2`, the default.

use foldhash::HashMap;

use super::index::IndexMetadata;
use super::messages::{self, Manifest};
use super::table_version::TableVersion;

const PREFIX: &str = "colfmt.metric.";
const DEFAULT: &str = "l2";

impl TableVersion {
    /// The metric of the first vector index of the column at `path`, or of the last that it had.
    pub fn metric(&self, path: &[String]) -> Option<String> {
        let key = format!("{PREFIX}{}", path.join("."));
        let indexed = of_indexes(self, self.indexes().unwrap_or_default());
        let keys = if indexed.is_empty() { HashMap::default() } else { keys(self.manifest()) };
        let own = indexed.into_iter().find(|(id, _)| keys.get(id) == Some(&key));
        own.map(|(_, metric)| metric).or_else(|| self.manifest().config.get(&key).cloned())
    }
}

/// Records the metrics of `next`, which has these `indexes`. A column follows the one of `base`
/// that had its id, or else its name. After an overwrite, only names mean anything.
pub(super) fn carry_over(
    base: &TableVersion,
    next: &mut Manifest,
    indexes: &[messages::Index],
    keeps_ids: bool,
) {
    let before = of_indexes(base, base.indexes().unwrap_or_default());
    let now =
        of_indexes(base, indexes.iter().cloned().flat_map(IndexMetadata::from_message).collect());
    let mut recorded =
        next.config.extract_if(.., |key, _| key.starts_with(PREFIX)).collect::<HashMap<_, _>>();
    if before.is_empty() && now.is_empty() && recorded.is_empty() {
        return;
    }
    let old_keys = keys(base.manifest());
    recorded
        .extend(before.into_iter().filter_map(|(id, it)| Some((old_keys.get(&id)?.clone(), it))));
    for (id, key) in keys(next) {
        let old_key = old_keys.get(&id).filter(|_| keeps_ids).unwrap_or(&key);
        if let Some(metric) = now.get(&id).or(recorded.get(old_key)).filter(|it| *it != DEFAULT) {
            next.config.insert(key, metric.clone());
        }
    }
}

/// By field id, the metric of the first vector index by name. A damaged index has none.
fn of_indexes(table: &TableVersion, mut indexes: Vec<IndexMetadata>) -> HashMap<i32, String> {
    indexes.sort_by(|a, b| b.name.cmp(&a.name));
    let metric = |index: &IndexMetadata| {
        Some((*index.fields.first()?, table.vector_details(index).ok()??.metric))
    };
    indexes.iter().filter_map(metric).collect()
}

/// By field id, the key of that field's metric.
fn keys(manifest: &Manifest) -> HashMap<i32, String> {
    let mut keys = HashMap::default();
    for field in &manifest.fields {
        let key = match keys.get(&field.parent_id) {
            Some(parent) => format!("{parent}.{}", field.name),
            None => format!("{PREFIX}{}", field.name),
        };
        keys.insert(field.id, key);
    }
    keys
}
