//! A Lance data file, or the files of a table one after the other.
//!
//! ```text
//! table   <FILE> path, a line feed, content <FILE> path, a line feed, content …
//! ```
//!
//! A path that starts with `shards/` is of a file that the table links, and lies beside it.

use std::fs;
use std::path::Path;

use arrow_schema::DataType;
use colfmt::filter::Column;
use colfmt::search::Match;
use colfmt::table::{IndexType, RefreshOptions};
use colfmt::{Filter, Result, Table};

use crate::reading::{MAX_ROWS, assert_placed, choice, options, read, validate};

pub(crate) const SEPARATOR: &[u8] = b"<FILE>";
const FOLDERS: [&str; 8] = [
    "_versions",
    "_deletions",
    "_refs/tags",
    "_refs/branches",
    "data",
    "metadata",
    "_delta_log",
    "_delta_log/_sidecars",
];
const SOURCE: &str = "shards";
const BRANCH: &str = "tree/trial";
const MAX_DIMENSIONS: i32 = 1000;

/// Whether its first rows were read, and its indexes searched.
pub fn run(input: &[u8]) -> bool {
    let (scratch, choice) = (tempfile::tempdir().unwrap(), choice(input));
    let root = scratch.path().join("t.lance");
    if !input.starts_with(SEPARATOR) {
        fs::write(&root, input).unwrap();
        return read(&root, choice);
    }
    if !unpack(input, &root) {
        return false;
    }
    let searched = options().open_table(&root).and_then(|table| {
        drop(table.log().inspect_err(assert_placed));
        search(&table).and(look_up(&table))
    });
    let is_read = read(&root, choice) && searched.is_ok();
    is_read
        && (!root.with_file_name(SOURCE).exists() || refresh(&root, choice))
        && (!root.join(BRANCH).exists() || change_branch(&root, choice))
}

/// A compaction reads the ids and the versions of the rows, and a cleanup what branches need.
fn change_branch(root: &Path, choice: usize) -> bool {
    let changed = options().open_table(root.join(BRANCH)).and_then(|branch| {
        search(&branch)?;
        if branch.dataset()?.num_rows()? <= MAX_ROWS {
            branch.compact()?;
        }
        options().open_table(root)?.cleanup(std::time::Duration::ZERO)
    });
    changed.inspect_err(assert_placed).is_ok() && read(root.join(BRANCH), choice)
}

/// A refresh reads what a table remembers of its source. That is named, since the stored one could
/// be any folder.
fn refresh(root: &Path, choice: usize) -> bool {
    let settings = RefreshOptions::new().sources([root.with_file_name(SOURCE)]).force(true);
    let refreshed = options().open_table(root).and_then(|table| table.refresh_with(settings));
    refreshed.inspect_err(assert_placed).is_ok() && read(root, choice)
}

/// Searches through each vector index, with so little in view that a graph is walked, and through
/// each full-text index.
fn search(table: &Table) -> Result<()> {
    let dataset = table.dataset()?;
    for index in table.indexes()? {
        if let Ok(field) = dataset.schema()?.field_with_name(&index.column)
            && let Some(dimension @ ..=MAX_DIMENSIONS) = dimension_of(field.data_type())
            && let Some(metric) = index.metric
            && dataset.num_rows()? <= MAX_ROWS
        {
            let search = dataset.search(&index.column, &vec![0.5; dimension as usize]);
            validate(&search.metric(metric).k(1).ef(1).refine(2).threads(1).run()?);
        }
        if index.index_type == Some(IndexType::FullText) && dataset.num_rows()? <= MAX_ROWS {
            for mode in [Match::Any, Match::Phrase] {
                let search = dataset.search_text(&index.column, "river glacier").matching(mode);
                validate(&search.threads(1).run()?);
            }
        }
    }
    Ok(())
}

/// Filters through each scalar index, for values and for nulls.
fn look_up(table: &Table) -> Result<()> {
    let dataset = table.dataset()?;
    for index in table.indexes()? {
        let column = Column::named(index.column.as_str());
        let filters = match index.index_type {
            _ if dataset.num_rows()? > MAX_ROWS => continue,
            Some(IndexType::BTree | IndexType::Bitmap) => {
                [column.clone().is_null(), column.is_not_null()]
            }
            Some(IndexType::LabelList) => {
                let has: Filter = format!("list_contains({column}, '1')").parse()?;
                [has.clone(), !has]
            }
            _ => continue,
        };
        for filter in filters {
            for batch in dataset.scan().threads(1).filter(filter).batches()? {
                validate(&batch?);
            }
        }
    }
    Ok(())
}

/// The seeds' lists of no fixed size have two values.
fn dimension_of(vectors: &DataType) -> Option<i32> {
    match vectors {
        DataType::FixedSizeList(_, size) => Some(*size),
        DataType::List(_) => Some(2),
        _ => None,
    }
}

/// It refuses a manifest that may hold a URL, from which a linked file would be fetched.
pub(crate) fn unpack(mut rest: &[u8], root: &Path) -> bool {
    fs::create_dir(root).unwrap();
    while let Some(tail) = rest.strip_prefix(SEPARATOR) {
        let end = tail.windows(SEPARATOR.len()).position(|window| window == SEPARATOR);
        let file;
        (file, rest) = tail.split_at(end.unwrap_or(tail.len()));
        let mut parts = file.splitn(2, |&byte| byte == b'\n');
        if let (Some((folder, name)), Some(content)) = (parts.next().and_then(place), parts.next())
        {
            let ends_scheme = |it: &[u8]| it[0].is_ascii_alphanumeric() && it.ends_with(b":/");
            if folder.ends_with("_versions") && content.windows(3).any(ends_scheme) {
                return false;
            }
            let is_source = folder.starts_with(SOURCE);
            let folder = if is_source { root.with_file_name(folder) } else { root.join(folder) };
            if fs::create_dir_all(&folder).and(fs::write(folder.join(name), content)).is_err() {
                return false;
            }
        }
    }
    true
}

/// Only a plain name in one of a table's folders is written.
fn place(path: &[u8]) -> Option<(&str, &str)> {
    let (folder, name) = str::from_utf8(path).ok()?.rsplit_once('/')?;
    let within = folder.strip_prefix(BRANCH).and_then(|it| it.strip_prefix('/')).unwrap_or(folder);
    let is_in = |parent| within.strip_prefix(parent).is_some_and(is_plain);
    let is_known = FOLDERS.contains(&within) || is_in("_indices/") || is_in("shards/");
    (is_known && is_plain(name)).then_some((folder, name))
}

fn is_plain(name: &str) -> bool {
    name.len() < 100
        && name.starts_with(|first: char| first.is_ascii_alphanumeric() || first == '_')
        && name.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'/')
}
