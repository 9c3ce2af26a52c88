//! A dataset's files a few at a time, without uniting them, and without stopping at a bad one.

use colfmt_common::Result;
use colfmt_common::threads::map_parallel;
use colfmt_scan::snapshot::FragmentEntry;

use super::input::DatasetInput;
use super::opener::{Found, OpenSettings, Opener, threads_for};
use crate::format::Table;

/// So many files are open at once.
const WINDOW: usize = 32;
/// Nothing is read twice but the end of a remote file, and a page's index.
const CACHE_BYTES: usize = 32 << 20;

/// What a visit finds. A table comes before its fragments.
pub enum Visited {
    /// A version of a table.
    Table(Table),
    /// A file, or a fragment of the last table.
    Fragment(FragmentEntry),
}

/// Does `work` side by side on all that `input` names, and gives `take` the outcomes in order.
pub fn visit<T: Send>(
    settings: &OpenSettings,
    input: DatasetInput,
    work: impl Fn(Result<Visited>) -> T + Sync,
    mut take: impl FnMut(Vec<T>) -> Result<()>,
) -> Result<()> {
    let opener = Opener::new(OpenSettings {
        session: settings.session.clone().cache_bytes(CACHE_BYTES),
        ..settings.clone()
    });
    let threads = threads_for(input.is_remote());
    for items in input.0.chunks(WINDOW) {
        let found = map_parallel(items.to_vec(), threads, |item| Ok(opener.find_item(item)))?;
        let is_table = |found: &Vec<Found>| matches!(found[..], [Found::Table(_)]);
        if input.0.len() > 1 || !found.iter().flatten().all(is_table) {
            settings.check_no_table_option().map_err(|error| error.with_file(input.name()))?;
        }
        let mut pending = found.into_iter().flat_map(flatten).peekable();
        while pending.peek().is_some() {
            let window = pending.by_ref().take(WINDOW).collect();
            take(map_parallel(window, threads, |found| Ok(work(open(&opener, found))))?)?;
        }
    }
    Ok(())
}

fn flatten(found: Result<Vec<Found>>) -> Vec<Result<Found>> {
    let with_fragments = |found: Found| {
        let fragments =
            if let Found::Table(table) = &found { table.entries(0) } else { Vec::new() };
        std::iter::once(found).chain(fragments.into_iter().map(Found::Open)).map(Ok)
    };
    match found {
        Ok(all) => all.into_iter().flat_map(with_fragments).collect(),
        Err(error) => vec![Err(error)],
    }
}

fn open(opener: &Opener, found: Result<Found>) -> Result<Visited> {
    match found? {
        Found::Open(entry) => Ok(Visited::Fragment(entry)),
        Found::Table(table) => Ok(Visited::Table(table)),
        Found::Listed(file) => opener.listed(&file).map(Visited::Fragment),
    }
}
