//! An inspection for people: about a screenful, however many columns and files there are.

use std::cmp::Reverse;

use arrow_schema::Field;
use colfmt::display::Cells;
use colfmt::inspect::{Bounds, InspectedColumn, Inspection, RowGroupSummary, StorageStats};
use colfmt::units::size;

use super::Inspect;
use super::fix::Command;
use crate::terminal::Align::{self, Number, Text, Whole};
use crate::terminal::{
    children, count, escape, fit, grid, grouped, kind_name, preview, screen_width, type_name,
};

/// Of a schema with more lines than the first, only so many of the largest columns are listed.
const MAX_LINES: usize = 60;
const MAX_LISTED_COLUMNS: usize = 20;
const MAX_WRITERS: usize = 3;
const MAX_FACT_WIDTH: usize = 200;
const BAR_CELLS: u64 = 10;
const USAGE_HEADINGS: [(&str, Align); 6] = [
    ("ratio", Number),
    ("encoding", Text),
    ("nulls", Number),
    ("min", Text),
    ("max", Text),
    ("indexes", Text),
];

pub fn render(found: &Inspection, fixes: &[Command], flags: &Inspect) -> String {
    let Inspect { all, row_groups, .. } = *flags;
    let detail = &found.options;
    let mut sections = vec![summary(found), columns(found, all)];
    for (name, groups) in found.details.iter().filter(|(_, groups)| !groups.is_empty()) {
        let is_table = found.tables.iter().any(|table| table.name == *name);
        let unit = if is_table { "fragment" } else { "row group" };
        let tables = [
            row_groups.then(|| list_groups(unit, groups)),
            (row_groups && !detail.columns.is_empty()).then(|| list_chunks(unit, groups)),
            detail.pages.then(|| list_pages(unit, groups)),
        ];
        let tables: Vec<String> = tables.into_iter().flatten().collect();
        sections.push(format!("{}\n{}", escape(name), tables.join("\n")));
    }
    sections.push(findings(found, fixes));
    sections.retain(|section| !section.is_empty());
    sections.join("\n")
}

fn summary(found: &Inspection) -> String {
    let mut writers: Vec<_> = found.writers.iter().collect();
    writers.sort_by_key(|&(_, files)| Reverse(files));
    let mut facts = vec![("format", join(found.formats.iter()))];
    facts.extend(writers.iter().take(MAX_WRITERS).map(|&(writer, &files)| match writers.len() {
        1 => ("writer", writer.clone()),
        _ => ("writer", format!("{writer}: {}", count(files, "file"))),
    }));
    if writers.len() > MAX_WRITERS {
        facts.push(("writer", format!("and {} more", writers.len() - MAX_WRITERS)));
    }
    for table in &found.tables {
        let fragments = count(table.fragments, "fragment");
        facts.push(("table", format!("{}, version {}, {fragments}", table.name, table.version)));
        facts.extend(table.indexes.iter().map(|index| {
            let covered = grouped(index.fragments);
            ("index", format!("{} on {}, over {covered} of {fragments}", index.name, index.column))
        }));
    }
    let groups =
        (found.row_groups > 0).then(|| format!(" in {}", count(found.row_groups, "row group")));
    let deleted =
        (found.deleted_rows > 0).then(|| format!(", and {} deleted", grouped(found.deleted_rows)));
    let rows: String = [Some(grouped(found.rows)), groups, deleted].into_iter().flatten().collect();
    let files = count(found.files, "file");
    let footers = size(found.footer_bytes);
    facts.push(("rows", rows));
    facts.push(("size", format!("{} in {files}, with {footers} of footer", size(found.bytes))));
    facts.push(("folders", join(found.partition_keys.iter().map(|key| format!("{key}=…")))));
    let stated = facts.iter().filter(|(_, fact)| !fact.is_empty());
    stated
        .map(|(label, fact)| format!("{label:9}{}\n", fit(&escape(fact), MAX_FACT_WIDTH)))
        .collect()
}

fn columns(found: &Inspection, all: bool) -> String {
    let detail = &found.options;
    let mut listed: Vec<_> = found.all_columns().filter(|(_, c)| detail.covers(&c.path)).collect();
    let total = found.columns.iter().map(InspectedColumn::bytes).fold(0, u64::saturating_add);
    let is_cut = !all && listed.len() > MAX_LINES;
    let mut note = String::new();
    if is_cut {
        listed.retain(|(_, column)| column.members.is_empty());
        listed.sort_by_key(|(_, column)| Reverse(column.usage.bytes));
        let rest = listed.split_off(MAX_LISTED_COLUMNS.min(listed.len()));
        let bytes = rest.iter().map(|(_, column)| column.usage.bytes).fold(0, u64::saturating_add);
        if !rest.is_empty() {
            let rest = count(rest.len() as u64, "smaller column");
            let bytes = size(bytes);
            note =
                format!("… and {rest} with {bytes}; --all lists them, and --columns picks some\n");
        }
    }
    let is_tree = !is_cut && detail.columns.is_empty();
    let line = |&(depth, column): &(usize, &InspectedColumn)| {
        let name =
            if is_tree { "  ".repeat(depth) + column.field.name() } else { column.path.clone() };
        let mut usage = usage_cells(&column.usage);
        let [.., indexes] = &mut usage;
        let on_it =
            found.tables.iter().flat_map(|t| &t.indexes).filter(|i| i.column == column.path);
        *indexes +=
            &join(on_it.map(|index| if index.kind.is_empty() { &index.name } else { &index.kind }));
        let bytes = column.bytes();
        let cells = [name, column_type(column), size(bytes), bar(bytes, total)];
        cells.into_iter().chain(usage).collect()
    };
    let headings = [("column", Text), ("type", Text), ("size", Number), ("share", Whole)];
    grid(&[&headings[..], &USAGE_HEADINGS].concat(), listed.iter().map(line), screen_width())
        + &note
}

/// The type without the members, which have lines of their own.
fn column_type(column: &InspectedColumn) -> String {
    if column.members.is_empty() || column.field.extension_type_name().is_some() {
        return type_name(&column.field);
    }
    let mut data_type = column.field.data_type();
    let mut kinds = vec![kind_name(data_type)];
    while let [item] = children(data_type)[..]
        && !matches!(data_type, arrow_schema::DataType::Struct(_))
    {
        data_type = item.data_type();
        kinds.push(kind_name(data_type));
    }
    kinds.join("<") + &">".repeat(kinds.len() - 1)
}

/// The cells under [`USAGE_HEADINGS`].
fn usage_cells(usage: &StorageStats) -> [String; 6] {
    let [min, max] = match &usage.bounds {
        Bounds::Known(bounds) => bounds.each_ref().map(|bound| {
            let field = Field::new("", bound.data_type().clone(), false);
            Cells::new(&field, bound).map(|cells| preview(cells.get(0)).0).unwrap_or_default()
        }),
        Bounds::Box(rect) => {
            [(rect.xmin, rect.ymin), (rect.xmax, rect.ymax)].map(|(x, y)| format!("({x} {y})"))
        }
        _ => Default::default(),
    };
    let encrypted = (usage.encrypted > 0).then(|| "encrypted".to_owned());
    let encodings = join(usage.encodings.iter().chain(&usage.codecs).chain(&encrypted));
    let indexes = [("page", usage.page_indexes), ("bloom", usage.bloom_filters)];
    let indexes = indexes.into_iter().filter(|&(_, chunks)| chunks > 0).map(|(name, chunks)| {
        if chunks < usage.chunks { format!("{name} (some)") } else { name.to_owned() }
    });
    let nulls = usage.nulls.map(grouped).unwrap_or_default();
    [ratio(usage.uncompressed_bytes, usage.bytes), encodings, nulls, min, max, join(indexes)]
}

fn list_groups(unit: &str, groups: &[RowGroupSummary]) -> String {
    let line = |group: &RowGroupSummary| {
        let keys = (group.sorted_by.iter())
            .map(|(path, descending)| format!("{path}{}", if *descending { ":desc" } else { "" }));
        let deleted = (group.deleted_rows > 0).then(|| grouped(group.deleted_rows));
        vec![
            group.number.to_string(),
            grouped(group.rows),
            deleted.unwrap_or_default(),
            size(group.bytes),
            ratio(group.uncompressed_bytes, group.bytes),
            join(keys),
        ]
    };
    let headings = [unit, "rows", "deleted", "size", "ratio", "sorted by"]
        .map(|heading| (heading, if heading == "sorted by" { Text } else { Number }));
    grid(&headings, groups.iter().map(line), screen_width())
}

fn list_chunks(unit: &str, groups: &[RowGroupSummary]) -> String {
    let lines = groups.iter().flat_map(|group| {
        group.chunks.iter().map(|chunk| {
            let cells = [group.number.to_string(), chunk.column.clone(), size(chunk.usage.bytes)];
            cells.into_iter().chain(usage_cells(&chunk.usage)).collect()
        })
    });
    let headings = [(unit, Number), ("column", Text), ("size", Number)];
    grid(&[&headings[..], &USAGE_HEADINGS].concat(), lines, screen_width())
}

fn list_pages(unit: &str, groups: &[RowGroupSummary]) -> String {
    let chunks = groups.iter().flat_map(|group| group.chunks.iter().map(move |c| (group, c)));
    let lines = chunks.flat_map(|(group, chunk)| {
        chunk.pages.iter().map(|page| {
            vec![
                group.number.to_string(),
                chunk.column.clone(),
                page.offset.map(|offset| offset.to_string()).unwrap_or_default(),
                page.kind.to_owned(),
                page.encoding.clone(),
                grouped(page.values),
                size(page.bytes),
                ratio(page.uncompressed_bytes, page.bytes),
                if page.has_checksum { "crc".to_owned() } else { String::new() },
            ]
        })
    });
    let is_text = |heading: &str| ["column", "page", "encoding", "checksum"].contains(&heading);
    let headings =
        [unit, "column", "at byte", "page", "encoding", "values", "size", "ratio", "checksum"]
            .map(|heading| (heading, if is_text(heading) { Text } else { Number }));
    grid(&headings, lines, screen_width())
}

fn findings(found: &Inspection, fixes: &[Command]) -> String {
    if fixes.is_empty() {
        return "No findings.\n".to_owned();
    }
    let mut lines = vec![format!("{}:", count(fixes.len() as u64, "finding"))];
    for (at, (finding, fix)) in found.findings.iter().zip(fixes).enumerate() {
        lines.push(format!("{}. {}", at + 1, finding.message));
        lines.extend(finding.examples.iter().map(|example| format!("     {example}")));
        let same = fixes[..at].iter().position(|earlier| earlier == fix);
        lines.push(match same {
            Some(earlier) => format!("   The command of finding {} fixes this too.", earlier + 1),
            None => format!("   $ {}", fix.brief()),
        });
    }
    lines.iter().map(|line| format!("{}\n", escape(line))).collect()
}

fn join(items: impl Iterator<Item = impl AsRef<str>>) -> String {
    items.map(|item| item.as_ref().to_owned()).collect::<Vec<_>>().join(", ")
}

fn ratio(uncompressed: Option<u64>, stored: u64) -> String {
    let known = uncompressed.filter(|&bytes| bytes > 0 && stored > 0);
    known.map(|bytes| format!("{:.1}×", bytes as f64 / stored as f64)).unwrap_or_default()
}

/// The share of `total` in eighths of a cell, and never nothing for something.
fn bar(bytes: u64, total: u64) -> String {
    const PARTS: [&str; 8] = ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"];
    let eighths = (bytes as f64 / total.max(1) as f64 * (8 * BAR_CELLS) as f64).round() as usize;
    let eighths = eighths.max(usize::from(bytes > 0));
    "█".repeat(eighths / 8) + PARTS[eighths % 8]
}
