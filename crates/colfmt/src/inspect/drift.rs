//! The finding that files differ in their columns.

use colfmt_common::names::shortened;
use colfmt_common::units::{count, grouped};

use super::columns::InspectedColumn;
use super::finding::{Finding, MAX_NAME_CHARACTERS, Remedy};
use crate::display::type_name;

/// One way in which files differ in a column.
struct Drift<'a> {
    path: &'a str,
    remark: String,
    /// If no type holds the values of all files, the name of the one that they can be cast to.
    fallback: Option<&'static str>,
}

/// The finding for the `columns` of so many files and tables. Those that clash come first.
pub(super) fn schema_drift(columns: &[InspectedColumn], sources: u64) -> Option<Finding> {
    let mut drifts = Vec::new();
    find_drifts(columns, sources, &mut drifts);
    drifts.sort_by_key(|drift| drift.fallback.is_none());
    let types = drifts.iter().filter_map(|drift| Some((drift.path.to_owned(), drift.fallback?)));
    let remedy = Remedy::Retype(types.collect());
    let matter = "Schema drift: the files do not have the same columns";
    let cost = "Readers that take the first file's schema lose columns, or fail";
    let remarks = drifts.into_iter().map(|drift| (drift.path, drift.remark));
    let finding = Finding::new("schema-drift", matter, cost).about(remarks);
    (!finding.columns.is_empty()).then_some(Finding { remedy, ..finding })
}

/// `all` is how many sources have the parent of `columns`.
fn find_drifts<'a>(columns: &'a [InspectedColumn], all: u64, found: &mut Vec<Drift<'a>>) {
    for InspectedColumn { path, first, other, clashes, sources, members, .. } in columns {
        if let Some(other) = other {
            let [one, another] = [first, other].map(|(file, field)| {
                format!("{} in {file}", shortened(&type_name(field), MAX_NAME_CHARACTERS))
            });
            let outcome = if *clashes { "; no type holds both" } else { "" };
            let has_bytes = [first, other].iter().any(|(_, field)| field.data_type().is_binary());
            let fallback = clashes.then_some(if has_bytes { "binary" } else { "string" });
            found.push(Drift { path, remark: format!("{one}, but {another}{outcome}"), fallback });
        }
        if *sources < all {
            let share = format!("{} of {}", grouped(*sources), count(all, "file"));
            let remark = format!("only in {share}, such as {}", first.0);
            found.push(Drift { path, remark, fallback: None });
        }
        if !clashes {
            find_drifts(members, *sources, found);
        }
    }
}
