//! Findings in words.

use colfmt_scan::summary::TableSummary;
use serde::Serialize;

use super::findings::{Drift, Finding};
use super::inspection::Inspection;
use crate::display::type_name;
use crate::units::{count, grouped, size};

/// So many columns are named in a finding.
const MAX_NAMED: usize = 5;
const MAX_NAME_CHARACTERS: usize = 60;

/// A [`Finding`] for people.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Advice {
    /// The finding's name, such as `tiny-row-groups`.
    pub kind: &'static str,
    /// What is the matter, and what that costs.
    pub message: String,
    /// The columns that it is about.
    pub columns: Vec<String>,
    /// A line about each of the first of those.
    pub examples: Vec<String>,
}

impl Inspection {
    /// One of its findings in words.
    pub fn advice(&self, finding: &Finding) -> Advice {
        let (columns, examples) = name_columns(finding);
        let (kind, cost) = kind_and_cost(finding);
        Advice { kind, message: format!("{}. {cost}.", describe(finding, self)), columns, examples }
    }
}

fn shortened(name: &str) -> String {
    match name.char_indices().nth(MAX_NAME_CHARACTERS) {
        Some((end, _)) => format!("{}…", &name[..end]),
        None => name.to_owned(),
    }
}

fn kind_and_cost(finding: &Finding) -> (&'static str, &'static str) {
    use Finding::*;
    match finding {
        TinyRowGroups { .. } => {
            ("tiny-row-groups", "Each costs reads and metadata of its own, and compresses badly")
        }
        HugeRowGroups { .. } => {
            ("huge-row-groups", "Most readers hold one whole, and cannot share it among threads")
        }
        OversizedFooter { .. } => (
            "oversized-footer",
            "Every reader fetches and parses it first; \
             fewer row groups or shorter bounds would at least halve it",
        ),
        LargeFooterEntry { .. } => {
            ("large-footer-entry", "Every reader fetches it first; drop it if none needs it")
        }
        CostlyDictionaries { .. } => {
            ("costly-dictionary", "Too few values repeat, so the indices only add to them")
        }
        NoPageIndex { .. } => {
            ("no-page-index", "Filters and reads by row cannot skip to the pages that they need")
        }
        Uncompressed { .. } => ("uncompressed", "They may take far more room than they need"),
        SchemaDrift { .. } => {
            ("schema-drift", "Readers that take the first file's schema lose columns, or fail")
        }
        SmallFragments { .. } => ("small-fragments", "Each is a file to open"),
        DeletedRows { .. } => ("deleted-rows", "They take room, and scans must skip them"),
        DroppedColumns { .. } => ("dropped-columns", "They take room"),
    }
}

fn describe(finding: &Finding, found: &Inspection) -> String {
    use Finding::*;
    let of_all =
        |groups| format!("{} of {}", grouped(groups), count(found.row_groups, "row group"));
    match *finding {
        TinyRowGroups { groups, rows } => {
            let rows = count(rows / groups, "row");
            format!("Tiny row groups: {}, with {rows} on average", of_all(groups))
        }
        HugeRowGroups { groups, rows, bytes } => {
            let rows = count(rows, "row");
            format!("Huge row groups: {}, with up to {rows} and {}", of_all(groups), size(bytes))
        }
        OversizedFooter { files, ref file, bytes } => {
            let others = (files > 1).then(|| format!(" ({} have one)", count(files, "file")));
            format!("Oversized footer: {} in {file}{}", size(bytes), others.unwrap_or_default())
        }
        LargeFooterEntry { ref file, ref key, bytes, .. } => {
            format!("Large footer entry: \"{}\" takes {} in {file}", shortened(key), size(bytes))
        }
        CostlyDictionaries { ref columns } => {
            format!("A dictionary makes {} larger", count(columns.len() as u64, "column"))
        }
        NoPageIndex { chunks } => format!("No page index in {}", count(chunks, "column chunk")),
        Uncompressed { bytes } => format!("No compression for {} of pages", size(bytes)),
        SchemaDrift { .. } => "Schema drift: the files do not have the same columns".into(),
        SmallFragments { table } => {
            let TableSummary { small_fragments, fragments, .. } = found.tables[table];
            format!("Small fragments: {} of {}", grouped(small_fragments), grouped(fragments))
        }
        DeletedRows { table } => {
            let rows = count(found.tables[table].reclaimable_rows, "row");
            format!("Deleted rows: {rows} still stored, in fragments that have lost over a tenth")
        }
        DroppedColumns { table } => {
            let fragments = count(found.tables[table].fragments_with_dropped_columns, "fragment");
            format!("Dropped columns: still stored in {fragments}")
        }
    }
}

fn name_columns(finding: &Finding) -> (Vec<String>, Vec<String>) {
    let (columns, remarks): (Vec<String>, Vec<String>) = match finding {
        Finding::CostlyDictionaries { columns } => (columns.iter())
            .map(|(path, excess)| {
                (path.clone(), format!("{} over plain values, before compression", size(*excess)))
            })
            .unzip(),
        Finding::SchemaDrift { columns } => {
            columns.iter().map(|(path, drift)| (path.clone(), describe_drift(drift))).unzip()
        }
        _ => Default::default(),
    };
    let lines = columns.iter().zip(remarks).take(MAX_NAMED);
    let lines = lines.map(|(path, remark)| format!("{}: {remark}", shortened(path)));
    let rest = columns.len().saturating_sub(MAX_NAMED) as u64;
    let examples = lines.chain((rest > 0).then(|| format!("and {} more", grouped(rest)))).collect();
    (columns, examples)
}

fn describe_drift(drift: &Drift) -> String {
    match drift {
        Drift::Absent { files, all, example } => {
            format!("only in {} of {}, such as {example}", grouped(*files), count(*all, "file"))
        }
        Drift::Retyped { examples, clash } => {
            let [first, other] = examples
                .each_ref()
                .map(|(file, field)| format!("{} in {file}", shortened(&type_name(field))));
            format!("{first}, but {other}{}", if *clash { "; no type holds both" } else { "" })
        }
    }
}
