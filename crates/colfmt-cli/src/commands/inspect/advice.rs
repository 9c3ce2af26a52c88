//! Findings in words, each with the command that mends it.

use colfmt::internal::{Drift, Finding, Inspection};
use indicatif::DecimalBytes;

use super::mend::{self, Command};
use crate::source::Stored;
use crate::terminal::{count, fit, grouped, type_name};

/// So many columns are named in a finding.
const MOST_NAMED: usize = 5;
const WIDEST_NAME: usize = 60;

pub struct Advice {
    pub kind: &'static str,
    /// What is the matter, and what that costs.
    pub message: String,
    /// The columns that it is about.
    pub columns: Vec<String>,
    /// A line about each of the first of those.
    pub examples: Vec<String>,
    /// What mends it, or else what the user can do.
    pub mend: Result<Command, &'static str>,
}

pub fn advise(found: &Inspection, stored: &Stored) -> Vec<Advice> {
    let clashes = |finding: &Finding| {
        matches!(finding, Finding::SchemaDrift { columns }
            if matches!(columns[..], [(_, Drift::Retyped { clash: true, .. }), ..]))
    };
    let has_clash = found.findings.iter().any(clashes);
    let advice = |finding: &Finding| {
        let (kind, message) = describe(finding, found);
        let (columns, examples) = name_columns(finding);
        let mend = match *finding {
            Finding::SmallFragments { table }
            | Finding::DeletedRows { table }
            | Finding::DroppedColumns { table } => Ok(mend::compact(&found.tables[table], stored)),
            Finding::LargeFooterEntry { .. } => {
                Err("colfmt keeps all metadata; have the program that wrote it leave it out")
            }
            _ if clashes(finding) => {
                Err("no conversion is lossless; write the odd files again, or keep them apart")
            }
            _ if has_clash => Err("make the files' types agree first"),
            _ => Ok(mend::rewrite(found, stored)),
        };
        Advice { kind, message, columns, examples, mend }
    };
    found.findings.iter().map(advice).collect()
}

fn describe(finding: &Finding, found: &Inspection) -> (&'static str, String) {
    let of_all =
        |groups| format!("{} of {}", grouped(groups), count(found.row_groups, "row group"));
    match *finding {
        Finding::TinyRowGroups { groups, rows } => {
            let (groups, rows) = (of_all(groups), count(rows / groups, "row"));
            let cost = "Each costs reads and metadata of its own, and compresses badly";
            (
                "tiny-row-groups",
                format!("Tiny row groups: {groups}, with {rows} on average. {cost}."),
            )
        }
        Finding::HugeRowGroups { groups, rows, bytes } => {
            let size = format!("{} and {}", count(rows, "row"), DecimalBytes(bytes));
            let cost = "Most readers hold one whole, and cannot share it among threads";
            (
                "huge-row-groups",
                format!("Huge row groups: {}, with up to {size}. {cost}.", of_all(groups)),
            )
        }
        Finding::OversizedFooter { files, ref file, bytes } => {
            let others = if files > 1 {
                format!(" ({} have one)", count(files, "file"))
            } else {
                String::new()
            };
            let cost = "Every reader fetches and parses it first; fewer row groups or shorter \
                        bounds would at least halve it";
            (
                "oversized-footer",
                format!("Oversized footer: {} in {file}{others}. {cost}.", DecimalBytes(bytes)),
            )
        }
        Finding::LargeFooterEntry { ref file, ref key, bytes } => {
            let (key, bytes) = (fit(key, WIDEST_NAME), DecimalBytes(bytes));
            (
                "large-footer-entry",
                format!(
                    "Large footer entry: \"{key}\" takes {bytes} in {file}. Every reader fetches it first."
                ),
            )
        }
        Finding::CostlyDictionaries { ref columns } => {
            let columns = count(columns.len() as u64, "column");
            let cause = "Too few values repeat, so the indices only add to them";
            ("costly-dictionary", format!("A dictionary makes {columns} larger. {cause}."))
        }
        Finding::NoPageIndex { chunks } => {
            let cost = "Filters and reads by row cannot skip to the pages that they need";
            (
                "no-page-index",
                format!("No page index in {}. {cost}.", count(chunks, "column chunk")),
            )
        }
        Finding::Uncompressed { bytes } => {
            ("uncompressed", format!("No compression for {} of pages.", DecimalBytes(bytes)))
        }
        Finding::SchemaDrift { .. } => {
            let cost = "Readers that take the first file's schema lose columns, or fail";
            (
                "schema-drift",
                format!("Schema drift: the files do not have the same columns. {cost}."),
            )
        }
        Finding::SmallFragments { table } => {
            let table = &found.tables[table];
            let (small, all) = (grouped(table.small_fragments), grouped(table.fragments));
            (
                "small-fragments",
                format!("Small fragments: {small} of {all}. Each is a file to open."),
            )
        }
        Finding::DeletedRows { table } => {
            let rows = count(found.tables[table].reclaimable_rows, "row");
            (
                "deleted-rows",
                format!(
                    "Deleted rows: {rows} still stored, in fragments that have lost over a tenth."
                ),
            )
        }
        Finding::DroppedColumns { table } => {
            let fragments = count(found.tables[table].fragments_with_dropped_columns, "fragment");
            ("dropped-columns", format!("Dropped columns: still stored in {fragments}."))
        }
    }
}

fn name_columns(finding: &Finding) -> (Vec<String>, Vec<String>) {
    let (columns, remarks): (Vec<String>, Vec<String>) = match finding {
        Finding::CostlyDictionaries { columns } => (columns.iter())
            .map(|(path, _, excess)| {
                (
                    path.clone(),
                    format!("{} over plain values, before compression", DecimalBytes(*excess)),
                )
            })
            .unzip(),
        Finding::SchemaDrift { columns } => {
            columns.iter().map(|(path, drift)| (path.clone(), describe_drift(drift))).unzip()
        }
        _ => Default::default(),
    };
    let lines = columns.iter().zip(remarks).take(MOST_NAMED);
    let lines = lines.map(|(path, remark)| format!("{}: {remark}", fit(path, WIDEST_NAME)));
    let rest = columns.len().saturating_sub(MOST_NAMED) as u64;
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
                .map(|(file, field)| format!("{} in {file}", fit(&type_name(field), WIDEST_NAME)));
            format!("{first}, but {other}{}", if *clash { "; no type holds both" } else { "" })
        }
    }
}
