//! Makes a table's fragments follow the files of its source.
//!
//! A file is the same as long as its path, its size and its footer are. Of its rows, those are
//! deleted that the table has deleted or that the source has. The two are kept apart, because only
//! the table's are lost with the file, and only the source's can be undone there.

use std::sync::Arc;

use colfmt_common::error::changed;
use colfmt_common::sync::lock;
use colfmt_common::threads::map_parallel;
use colfmt_common::{Error, ErrorKind, Result};
use colfmt_io::traffic::IoCounter;
use foldhash::{HashMap, HashSet};
use roaring::RoaringBitmap;

use super::losses::{Arrivals, Edits, with_force_hint};
use super::places::{Places, below};
use super::survey::{SourceFile, Survey};
use super::{bounds, release};
use crate::data_file::footer_hash;
use crate::open::threads_for;
use crate::versioned::deletions::{self, NewDeletions, decode_bitmap};
use crate::versioned::fragment::TableFragment;
use crate::versioned::link_messages::{Link, LinkedFile, PartitionValue, ReleasedFile};
use crate::versioned::messages::{DataFile, Fragment};
use crate::versioned::table_schema::TableSchema;
use crate::versioned::table_version::TableVersion;

/// A file that gets a new fragment.
struct Arrival<'a> {
    file: &'a SourceFile,
    /// The rows that the table had deleted.
    own: RoaringBitmap,
    /// Its added columns.
    files: Vec<DataFile>,
    /// Whether the source lacked it at the last refresh. If not, it has undone some deletions.
    is_new: bool,
}

/// A file that went, or rows of one, which the source may have written again elsewhere.
struct Departure {
    file: LinkedFile,
    edits: Edits,
    /// Whether the source has another file at its path.
    is_replaced: bool,
    /// Whether new files in its partition mean that it was rewritten.
    went_now: bool,
}

/// The fragments and the released files of the next version.
#[derive(Default)]
pub(super) struct FollowedFiles {
    pub fragments: Vec<Fragment>,
    pub released: Vec<ReleasedFile>,
    pub deletions: NewDeletions,
    pub files_added: u64,
    pub files_removed: u64,
    pub rows_added: u64,
    /// In words, for each rewritten file that the table had edited.
    pub losses: Vec<String>,
    /// Why a source is missing that has files of the table.
    pub unreachable: Option<Error>,
}

pub(super) struct FileFollower<'a> {
    table: &'a TableVersion,
    /// With the next version's sources and columns.
    link: &'a Link,
    survey: &'a Survey,
    places: &'a Places,
    /// The source's files by path, and whether the table knows each.
    listed: HashMap<&'a str, (&'a SourceFile, bool)>,
    /// Of the source's columns, by name.
    ids: HashMap<&'a str, i32>,
    arrivals: Vec<Arrival<'a>>,
    departures: Vec<Departure>,
    done: FollowedFiles,
}

impl<'a> FileFollower<'a> {
    pub fn new(
        table: &'a TableVersion,
        link: &'a Link,
        survey: &'a Survey,
        places: &'a Places,
    ) -> Self {
        let listed = survey.files.iter().map(|file| (&*file.path, (file, false))).collect();
        let ids = link.columns.iter().map(|column| (&*column.name, column.id)).collect();
        let (arrivals, departures, done) = Default::default();
        Self { table, link, survey, places, listed, ids, arrivals, departures, done }
    }

    /// `next` has the next version's columns.
    pub fn follow(mut self, next: &TableSchema) -> Result<FollowedFiles> {
        for fragment in self.table.fragments() {
            match &fragment.entry.link {
                Some(known) => self.follow_linked(fragment, known)?,
                None => self.done.fragments.push(fragment.entry.clone()),
            }
        }
        let link = self.table.manifest().link.as_ref();
        let released = link.map_or(&[][..], |link| &link.released);
        let mut found: Vec<_> = released.iter().map(|it| self.claim(&it.file)).collect();
        self.claim_unnamed(released, &mut found);
        for (released, found) in released.iter().zip(found) {
            self.follow_released(released, found)?;
        }
        let new = self.survey.files.iter().filter(|file| !self.listed[&*file.path].1);
        self.arrivals.extend(new.map(|file| Arrival {
            file,
            own: <_>::default(),
            files: vec![],
            is_new: true,
        }));
        self.add_arrivals(next)?;
        Ok(self.done)
    }

    /// The source's file that is `known`: at its path, or where its source has moved to.
    fn claim(&mut self, known: &LinkedFile) -> Option<&'a SourceFile> {
        let mut claim = |path: &str| {
            let (file, is_known) = self.listed.get_mut(path)?;
            let is_same = (file.size, file.footer_hash) == (known.size, known.footer_hash);
            (is_same && !std::mem::replace(is_known, true)).then_some(*file)
        };
        claim(&known.path).or_else(|| claim(&moved(self.table, self.link, &known.path)?))
    }

    /// Finds the files whose paths a purge has removed, among those that nothing else has claimed.
    fn claim_unnamed(&mut self, released: &[ReleasedFile], found: &mut [Option<&'a SourceFile>]) {
        let mut unclaimed = HashMap::<_, Vec<_>>::default();
        for file in self.survey.files.iter().rev().filter(|file| !self.listed[&*file.path].1) {
            unclaimed.entry((file.size, file.footer_hash)).or_default().push(file);
        }
        for (ReleasedFile { file: known, .. }, found) in released.iter().zip(found) {
            if known.path.is_empty() {
                *found = unclaimed.get_mut(&(known.size, known.footer_hash)).and_then(Vec::pop);
                self.listed.extend(found.map(|file| (&*file.path, (file, true))));
            }
        }
    }

    /// `known` as the source has it now.
    fn updated(&self, known: &LinkedFile, file: &SourceFile) -> LinkedFile {
        let value = |(name, text): &(String, Option<_>)| {
            Some(PartitionValue { column: *self.ids.get(&**name)?, text: text.clone() })
        };
        LinkedFile {
            path: file.path.clone(),
            size: file.size,
            footer_hash: file.footer_hash,
            partition: file.partition.iter().filter_map(value).collect(),
            ..known.clone()
        }
    }

    fn follow_linked(&mut self, fragment: &Arc<TableFragment>, known: &LinkedFile) -> Result<()> {
        let entry = &*fragment.entry;
        let found = self.claim(known);
        let mut link = found.map_or_else(|| known.clone(), |file| self.updated(known, file));
        let is_untouched = known.source_deletions.is_none() && known.shared_deletions == 0;
        if is_untouched && found.is_some_and(|file| file.deleted.is_empty()) {
            self.done.fragments.push(Fragment { link: Some(link.into()), ..entry.clone() });
            return Ok(());
        }
        let before = fragment.deleted()?;
        let of_source = deletions::read_file(self.table.store(), entry, known.source_deletions)?;
        let own = before - &of_source;
        let Some(file) = found else {
            let fields = self.table.schema().fields.iter().filter(|field| entry.holds(field));
            let columns = fields.map(|field| field.name.clone()).collect();
            self.depart(known, Edits { deleted_rows: own.len(), columns, is_copied: false }, true);
            self.done.files_removed += 1;
            return self.remember(&link, own, true);
        };
        self.note_shared(&mut link, &own, file, false);
        let after = &own | &file.deleted;
        if after.len() == entry.stored_rows {
            self.done.files_removed += 1;
            return self.remember(&link, own, false);
        }
        if !before.is_subset(&after) {
            // Indexes and other writers rely on it that a fragment's rows never come back. A copy
            // of one of the source's columns has no values for them.
            let columns: HashSet<i32> = self.link.columns.iter().map(|it| it.field).collect();
            let fields = self.table.schema().fields.iter().filter(|it| columns.contains(&it.id));
            let mut files = entry.files.clone();
            files.retain(|file| !fields.clone().any(|field| file.holds(field)));
            self.done.files_removed += 1;
            self.arrivals.push(Arrival { file, own, files, is_new: false });
            return Ok(());
        }
        let mut entry = entry.clone();
        if after != *before || &file.deleted - &own != of_source {
            self.delete(&mut entry, &mut link, &own, file)?;
        }
        self.done.fragments.push(Fragment { link: Some(link.into()), ..entry });
        Ok(())
    }

    fn follow_released(
        &mut self,
        released: &ReleasedFile,
        found: Option<&'a SourceFile>,
    ) -> Result<()> {
        let ReleasedFile { file: known, is_copied, is_gone, .. } = released;
        let own = decode_bitmap(&released.excluded)?;
        let Some(file) = found else {
            let edits = Edits { deleted_rows: own.len(), is_copied: *is_copied, ..<_>::default() };
            if !self.depart(known, edits, !is_gone) {
                self.done.released.push(ReleasedFile { is_gone: true, ..released.clone() });
            }
            return Ok(());
        };
        if own.max().is_some_and(|last| u64::from(last) >= file.rows) {
            let cause = "the table remembers more rows of it than it has";
            return Err(Error::corrupt(cause).with_file(&file.location));
        }
        let mut link =
            if known.path.is_empty() { known.clone() } else { self.updated(known, file) };
        self.note_shared(&mut link, &own, file, *is_copied);
        if own.union_len(&file.deleted) < file.rows {
            self.arrivals.push(Arrival { file, own, files: Vec::new(), is_new: *is_gone });
        } else {
            self.done.released.push(ReleasedFile {
                file: link,
                is_gone: false,
                ..released.clone()
            });
        }
        Ok(())
    }

    /// Notes a file that the source lacks, and returns whether another has taken its path.
    fn depart(&mut self, known: &LinkedFile, edits: Edits, went_now: bool) -> bool {
        let path = moved(self.table, self.link, &known.path).unwrap_or_else(|| known.path.clone());
        let is_replaced = self.listed.contains_key(&*path);
        // A file that was named by itself may go like any other, unless it was the last.
        let is_in = |source: &str| {
            below(&path, source).is_some_and(|rest| !rest.is_empty())
                || self.survey.columns.is_none()
        };
        if went_now && let Some((_, why)) = self.survey.missing.iter().find(|it| is_in(&it.0)) {
            let cause = format_args!("{}; a refresh would take its files for gone", why.message());
            let error =
                Error::new(ErrorKind::NotFound, cause).with_file(why.file().unwrap_or(&path));
            self.done.unreachable = Some(with_force_hint(error));
        }
        if !edits.is_empty() {
            self.departures.push(Departure { file: known.clone(), edits, is_replaced, went_now });
        }
        is_replaced
    }

    /// An update in the source deletes a row and adds it to a new file, from where a row that the
    /// table has deleted would come back.
    fn note_shared(
        &mut self,
        link: &mut LinkedFile,
        own: &RoaringBitmap,
        file: &SourceFile,
        is_copied: bool,
    ) {
        let shared = own.intersection_len(&file.deleted);
        let before = std::mem::replace(&mut link.shared_deletions, shared);
        if let deleted_rows @ 1.. = shared.saturating_sub(before) {
            let edits = Edits { deleted_rows, is_copied, ..Edits::default() };
            let file = link.clone();
            self.departures.push(Departure { file, edits, is_replaced: false, went_now: true });
        }
    }

    /// A file with no rows to exclude needs no record: if it comes back, it is as good as new.
    fn remember(&mut self, link: &LinkedFile, own: RoaringBitmap, is_gone: bool) -> Result<()> {
        let is_replaced = is_gone && self.listed.contains_key(&*link.path);
        if !own.is_empty() && !is_replaced {
            self.done.released.push(ReleasedFile { is_gone, ..release(link, own)? });
        }
        Ok(())
    }

    /// Gives `entry` the deletions of the table and of the source.
    fn delete(
        &mut self,
        entry: &mut Fragment,
        link: &mut LinkedFile,
        own: &RoaringBitmap,
        file: &SourceFile,
    ) -> Result<()> {
        let mut write = |rows| self.done.deletions.add(entry.id, self.table.version(), &rows);
        entry.deletions = write(own | &file.deleted)?;
        link.source_deletions =
            if own.is_empty() { entry.deletions } else { write(&file.deleted - own)? };
        link.shared_deletions = own.intersection_len(&file.deleted);
        Ok(())
    }

    fn add_arrivals(&mut self, next: &TableSchema) -> Result<()> {
        let mut arrivals = std::mem::take(&mut self.arrivals);
        arrivals.retain(|it| it.own.union_len(&it.file.deleted) < it.file.rows);
        let reader = next.link_reader()?;
        let threads = threads_for(arrivals.iter().any(|it| it.file.location.is_remote()));
        let links = map_parallel(arrivals.iter().map(|it| it.file).collect(), threads, |file| {
            // Taken, so that the files are also closed side by side.
            let opened = match lock(&file.opened).take() {
                Some(opened) => opened,
                None => Arc::new(reader.files.open(&file.location, &IoCounter::default())?),
            };
            if footer_hash(&opened) != file.footer_hash {
                return Err(Error::from(changed()).with_file(&file.location));
            }
            let bounds = bounds::encode(&reader.files, &next.schema, &opened);
            Ok(self.updated(&LinkedFile { bounds, ..LinkedFile::default() }, file))
        })?;
        let mut checked = HashSet::default();
        for (link, Arrival { file, .. }) in links.iter().zip(&arrivals) {
            if checked.insert(&file.partition) {
                reader.constants(&link.partition).map_err(|it| it.with_file(&file.location))?;
            }
        }
        self.find_losses(&links, &arrivals);

        let manifest = self.table.manifest();
        let highest = manifest.max_fragment_id.map(u64::from);
        let highest = highest.max(manifest.fragments.last().map(|last| last.id));
        let ids = highest.map_or(0, |highest| highest + 1)..;
        for ((Arrival { file, own, files, .. }, mut link), id) in
            arrivals.into_iter().zip(links).zip(ids)
        {
            let mut entry = Fragment { id, files, stored_rows: file.rows, ..Fragment::default() };
            self.delete(&mut entry, &mut link, &own, file)?;
            self.done.files_added += 1;
            self.done.rows_added += entry.live_rows();
            self.done.fragments.push(Fragment { link: Some(link.into()), ..entry });
        }
        Ok(())
    }

    fn find_losses(&mut self, links: &[LinkedFile], arrivals: &[Arrival]) {
        if self.departures.is_empty() {
            return;
        }
        let new = links.iter().zip(arrivals).filter(|(_, it)| it.is_new).map(|(link, _)| link);
        let mut new = Arrivals::new(self.link, new);
        // Undoing an update removes its file, and brings the old rows back in theirs.
        let mut all = Arrivals::new(self.link, links.iter());
        for Departure { file, edits, is_replaced, went_now } in &self.departures {
            let arrivals = if self.listed.contains_key(&*file.path) { &mut new } else { &mut all };
            if *is_replaced || *went_now && arrivals.may_replace(file) {
                let name = match &*file.path {
                    "" => "a file whose name was purged".to_owned(),
                    path => self.places.show(path),
                };
                self.done.losses.push(edits.describe(&name));
            }
        }
    }
}

/// Where the file at `path` is, if `next` has its source in another place than `table` has.
fn moved(table: &TableVersion, next: &Link, path: &str) -> Option<String> {
    let before = &table.manifest().link.as_ref()?.sources;
    let mut pairs = before.iter().zip(&next.sources).filter(|(old, new)| old.path != new.path);
    let rebased = pairs.find_map(|(old, new)| Some([&new.path, below(path, &old.path)?].concat()));
    rebased.filter(|_| before.len() == next.sources.len())
}
