//! A dataset's files a few at a time, without uniting them, and without stopping at a bad one.

use colfmt_common::threads::map_parallel;
use colfmt_common::url::split_url;

use super::input::Item;
use super::lance::OpenTable;
use super::open::{Found, Opener, threads_for};
use super::{DatasetInput, Member, OpenOptions};
use crate::{Error, Result};

/// So many files are open at once.
const WINDOW: usize = 32;
/// Nothing is read twice but the end of a remote file, and a page's index.
const CACHE_BYTES: usize = 32 << 20;

/// What a visit meets. A table comes before its fragments.
pub(crate) enum Met {
    Table(OpenTable),
    Member(Member),
}

impl DatasetInput {
    pub(crate) fn is_remote(&self) -> bool {
        self.0.iter().any(|item| match item {
            Item::Place(place) => split_url(place).is_some(),
            Item::Memory(_) => false,
            Item::Source(source) => source.is_remote(),
        })
    }
}

/// Does `work` side by side on all that `input` names, and gives `take` the outcomes in order.
pub(crate) fn visit<T: Send>(
    options: &OpenOptions,
    input: DatasetInput,
    work: impl Fn(Result<Met>) -> T + Sync,
    mut take: impl FnMut(Vec<T>) -> Result<()>,
) -> Result<()> {
    let opener = Opener::new(options.clone().cache_bytes(CACHE_BYTES));
    let threads = threads_for(input.is_remote());
    for items in input.0.chunks(WINDOW) {
        let found = map_parallel(items.to_vec(), threads, |item| Ok(opener.find_item(item)))?;
        let is_table = |found: &Vec<Found>| matches!(found[..], [Found::Table(_)]);
        if opener.wants_version() && (input.0.len() > 1 || !found.iter().flatten().all(is_table)) {
            return Err(Error::invalid(super::open::NO_VERSIONS).with_file(input.name()));
        }
        let mut pending = found.into_iter().flat_map(spread).peekable();
        while pending.peek().is_some() {
            let window = pending.by_ref().take(WINDOW).collect();
            take(map_parallel(window, threads, |found| Ok(work(meet(&opener, found))))?)?;
        }
    }
    Ok(())
}

fn spread(found: Result<Vec<Found>>) -> Vec<Result<Found>> {
    let with_fragments = |found: Found| {
        let fragments = if let Found::Table(table) = &found { table.members() } else { Vec::new() };
        std::iter::once(found).chain(fragments.into_iter().map(Found::Open)).map(Ok)
    };
    match found {
        Ok(all) => all.into_iter().flat_map(with_fragments).collect(),
        Err(error) => vec![Err(error)],
    }
}

fn meet(opener: &Opener, found: Result<Found>) -> Result<Met> {
    match found? {
        Found::Open(member) => Ok(Met::Member(member)),
        Found::Table(table) => Ok(Met::Table(table)),
        Found::Listed(file) => opener.listed(file).map(Met::Member),
    }
}
