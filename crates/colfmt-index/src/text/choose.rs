//! Which tokenizer and which index a search of a column uses.

use std::sync::{Arc, OnceLock};

use colfmt_common::{ErrorKind, Hint, Result};
use colfmt_io::cache::Cache;
use colfmt_table::open::LazySnapshot;

use super::analyzer::Analyzer;
use super::format::{Details, Metadata};
use super::index::OpenIndex;
use super::tokenizer::Tokenizer;
use crate::column::IndexedColumn;
use crate::listing::ListedIndex;
use crate::options::Family;

/// The full-text indexes of a dataset's tables, as far as they have been opened.
#[derive(Default)]
pub(crate) struct TextIndexes(OnceLock<Vec<KnownIndex>>);

struct KnownIndex {
    listed: ListedIndex,
    tokenizer: OnceLock<Tokenizer>,
    analyzer: OnceLock<Arc<Analyzer>>,
    /// `None` if its files turn out to be of a kind that colfmt does not read.
    open: OnceLock<Option<Arc<OpenIndex>>>,
}

pub(super) struct Choice {
    pub analyzer: Arc<Analyzer>,
    pub index: Option<Arc<OpenIndex>>,
}

impl TextIndexes {
    /// The tokenizer is the one `asked` for, or else that of the column's index. If an index
    /// `is_wanted`, it is the one of that tokenizer that covers most rows.
    pub(super) fn choose(
        &self,
        column: &IndexedColumn,
        (dataset, cache): (&LazySnapshot, &Arc<Cache>),
        asked: Option<&Tokenizer>,
        is_wanted: bool,
    ) -> Result<Choice> {
        let known = fill(&self.0, || list(dataset))?;
        let mut own = Vec::new();
        for index in known.iter().filter(|index| index.listed.path == column.path) {
            own.push((index, fill(&index.tokenizer, || tokenizer_of(&index.listed, cache))?));
        }
        let first = own.first().map(|&(_, tokenizer)| tokenizer);
        if asked.is_none() && own.iter().any(|&(_, other)| Some(other) != first) {
            let error = column.refuse("its full-text indexes have different tokenizers");
            return Err(error.with_hint(Hint::new("to choose one, pass", "tokenizer")));
        }
        let tokenizer = asked.or(first).cloned().unwrap_or_default();
        let alike = own.into_iter().filter(|(_, other)| **other == tokenizer);
        let analyze = || Analyzer::new(&tokenizer).map(Arc::new);
        let Some((known, _)) = alike.max_by_key(|(index, _)| index.listed.rows()) else {
            return Ok(Choice { analyzer: analyze()?, index: None });
        };
        let listed = &known.listed;
        let analyzer = fill(&known.analyzer, analyze).cloned().map_err(|error| {
            let error = error.context(format_args!("the index {:?}", listed.name));
            error.with_hint(Hint::new("to scan with another one, pass", "tokenizer"))
        })?;
        let open = || match OpenIndex::open(listed, &listed.segments, cache) {
            Err(error) if error.kind() == ErrorKind::Unsupported => Ok(None),
            index => Ok(Some(Arc::new(index?))),
        };
        let serves = is_wanted && dataset.only_table().is_some() && listed.is_usable(Family::Text);
        let index = if serves { fill(&known.open, open)?.clone() } else { None };
        Ok(Choice { analyzer, index })
    }
}

fn list(dataset: &LazySnapshot) -> Result<Vec<KnownIndex>> {
    let mut known = Vec::new();
    for version in dataset.tables().iter().filter_map(|table| table.lance()) {
        let all = ListedIndex::of_kinds(version, Details::is_type)?.into_iter();
        known.extend(all.map(|listed| {
            let (tokenizer, analyzer, open) = Default::default();
            KnownIndex { listed, tokenizer, analyzer, open }
        }));
    }
    Ok(known)
}

/// The manifest has all settings but custom stop words, so it stands in for files that colfmt
/// cannot read, and for those that a purge has removed.
pub(super) fn tokenizer_of(listed: &ListedIndex, cache: &Arc<Cache>) -> Result<Tokenizer> {
    let entry = &listed.segments[0].entry;
    match Metadata::read(&listed.version, entry, cache) {
        Err(error) if error.kind() == ErrorKind::Unsupported || entry.fragments.is_empty() => {
            Ok(Details::of(entry)?.tokenizer())
        }
        metadata => Ok(metadata?.tokenizer),
    }
}

/// Nothing is read while a cell is being filled: a child process could wait for that for good.
fn fill<T>(cell: &OnceLock<T>, make: impl FnOnce() -> Result<T>) -> Result<&T> {
    match cell.get() {
        Some(value) => Ok(value),
        None => make().map(|value| cell.get_or_init(|| value)),
    }
}
