//! Makes a table's fragments follow the files of its source.
//!
//! Of a file's rows, those are deleted that the table has deleted or that the source has. The two
//! are kept apart, because only the table's are lost with the file, and only the source's can be
//! undone there.

use std::sync::Arc;

use colfmt_arrow::read::ParquetFile;
use colfmt_common::error::changed;
use colfmt_common::sync::lock;
use colfmt_common::threads::map_parallel;
use colfmt_common::{Error, ErrorKind, Result};
use colfmt_io::traffic::IoCounter;
use foldhash::{HashMap, HashSet};
use roaring::RoaringBitmap;

use super::identity::{moved, pair};
use super::losses::{Arrivals, Departure, Edits, with_force_hint};
use super::places::{Places, below};
use super::read::LinkReader;
use super::survey::{PARQUET, SourceFile, Survey};
use super::updates::updated_files;
use super::{bounds, release};
use crate::data_file::{DataFileReader, Fingerprint};
use crate::directory::split_name;
use crate::open::threads_for;
use crate::versioned::deletions::{self, NewDeletions, decode_bitmap};
use crate::versioned::fragment::TableFragment;
use crate::versioned::link_messages::{Link, LinkedFile, ReleasedFile};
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
    /// Whether one of those has the size and the hashes of a new file, so may only have been touched.
    pub has_look_alike: bool,
    /// Why a source is missing that has files of the table.
    pub unreachable: Option<Error>,
}

pub(super) struct FileFollower<'a> {
    table: &'a TableVersion,
    /// With the next version's sources and columns.
    link: &'a Link,
    survey: &'a Survey,
    places: &'a Places,
    /// The paths of the source's files.
    listed: HashSet<&'a str>,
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
        let listed = survey.files.iter().map(|file| &*file.path).collect();
        let ids = link.columns.iter().map(|column| (&*column.name, column.id)).collect();
        let (arrivals, departures, done) = Default::default();
        Self { table, link, survey, places, listed, ids, arrivals, departures, done }
    }

    /// `next` has the next version's columns. If files were only `touched`, their times mean nothing.
    pub fn follow(mut self, next: &TableSchema, touched: bool) -> Result<FollowedFiles> {
        let (table, files) = (self.table, &self.survey.files);
        let released = table.manifest().link.as_ref().map_or(&[][..], |link| &link.released);
        let linked = table.manifest().fragments.iter().filter_map(|it| it.link.as_deref());
        let known: Vec<_> = linked.chain(released.iter().map(|it| &it.file)).collect();
        let paired = pair(&known, files, &self.ids, touched, |path| moved(table, self.link, path));
        let mut found = paired.iter().map(|at| at.map(|at| &files[at]));
        for fragment in table.fragments() {
            match &fragment.entry.link {
                Some(known) => self.follow_linked(fragment, known, found.next().flatten())?,
                None => self.done.fragments.push(fragment.entry.clone()),
            }
        }
        for (released, found) in released.iter().zip(found) {
            self.follow_released(released, found)?;
        }
        let paired: HashSet<usize> = paired.into_iter().flatten().collect();
        let new = (0..files.len()).filter(|at| !paired.contains(at)).map(|at| &files[at]);
        self.arrivals.extend(new.map(|file| Arrival {
            file,
            own: <_>::default(),
            files: vec![],
            is_new: true,
        }));
        self.add_arrivals(next)?;
        Ok(self.done)
    }

    /// `known` as the source has it now.
    fn updated(&self, known: &LinkedFile, file: &SourceFile) -> LinkedFile {
        let partition = file.partition_values(&self.ids);
        LinkedFile {
            path: file.path.clone(),
            partition,
            purged_partition: None,
            ..known.restamped(file)
        }
    }

    fn follow_linked(
        &mut self,
        fragment: &Arc<TableFragment>,
        known: &LinkedFile,
        found: Option<&'a SourceFile>,
    ) -> Result<()> {
        let entry = &*fragment.entry;
        let mut link = found.map_or_else(|| known.clone(), |file| self.updated(known, file));
        let is_untouched = known.source_deletions.is_none() && known.shared_deletions == 0;
        if is_untouched && found.is_some_and(|file| file.deleted.is_empty()) {
            self.done.fragments.push(Fragment { link: Some(link.into()), ..entry.clone() });
            return Ok(());
        }
        let before = fragment.deleted()?;
        let of_source =
            deletions::read_file(self.table.store(), entry, known.source_deletions.as_ref())?;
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
            let is_settled = released.is_superseded && !self.listed.contains(&*known.path);
            let edits = if is_settled { Edits::default() } else { edits };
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
            if known.path.is_empty() { known.restamped(file) } else { self.updated(known, file) };
        self.note_shared(&mut link, &own, file, *is_copied);
        if own.union_len(&file.deleted) < file.rows {
            self.arrivals.push(Arrival { file, own, files: Vec::new(), is_new: *is_gone });
        } else {
            self.done.released.push(ReleasedFile {
                file: link,
                is_gone: false,
                is_superseded: false,
                ..released.clone()
            });
        }
        Ok(())
    }

    /// Notes a file that the source lacks, and returns whether another has taken its path.
    fn depart(&mut self, known: &LinkedFile, edits: Edits, went_now: bool) -> bool {
        let path = moved(self.table, self.link, &known.path).unwrap_or_else(|| known.path.clone());
        let is_replaced = self.listed.contains(&*path);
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
        let is_replaced = is_gone && self.listed.contains(&*link.path);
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
        let mut write = |rows| self.done.deletions.add(entry.id, self.table.manifest(), &rows);
        entry.deletions = write(own | &file.deleted)?;
        link.source_deletions =
            if own.is_empty() { entry.deletions.clone() } else { write(&file.deleted - own)? };
        link.shared_deletions = own.intersection_len(&file.deleted);
        Ok(())
    }

    fn add_arrivals(&mut self, next: &TableSchema) -> Result<()> {
        let mut arrivals = std::mem::take(&mut self.arrivals);
        arrivals.retain(|it| it.own.union_len(&it.file.deleted) < it.file.rows);
        let reader = next.link_reader()?;
        let threads = threads_for(arrivals.iter().any(|it| it.file.location.is_remote()));
        let links = map_parallel(arrivals.iter().map(|it| it.file).collect(), threads, |file| {
            let Fingerprint { footer, data, stamp, place } = file.fingerprint;
            // Taken, so that the files are also closed side by side.
            let opened = match lock(&file.opened).take() {
                Some(opened) => opened,
                None => reopen(file, &reader.files)?,
            };
            reader.files.check_bounds(&opened).map_err(|it| it.with_file(&file.location))?;
            Ok(LinkedFile {
                path: file.path.clone(),
                size: file.size,
                footer_hash: footer,
                data_hash: data,
                stamp,
                place,
                partition: file.partition_values(&self.ids),
                bounds: bounds::encode(&reader.files, &next.schema, &opened),
                ..LinkedFile::default()
            })
        })?;
        let mut checked = HashSet::default();
        for (link, Arrival { file, .. }) in links.iter().zip(&arrivals) {
            if checked.insert(&file.partition) {
                reader.constants(&link.partition).map_err(|it| it.with_file(&file.location))?;
            }
        }
        self.find_losses(&links, &arrivals, reader)?;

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

    fn find_losses(
        &mut self,
        links: &[LinkedFile],
        arrivals: &[Arrival],
        reader: &LinkReader,
    ) -> Result<()> {
        if self.departures.is_empty() {
            return Ok(());
        }
        let new = links.iter().zip(arrivals).filter(|(_, it)| it.is_new).map(|(link, _)| link);
        let mut new = Arrivals::new(self.link, new.collect(), reader);
        // Undoing an update removes its file, and brings the old rows back in theirs.
        let mut all = Arrivals::new(self.link, links.iter().collect(), reader);
        let linked = self.done.fragments.iter().filter_map(|it| it.link.as_deref());
        let released = self.done.released.iter().filter(|it| !it.is_gone).map(|it| &it.file);
        let mut staying = Arrivals::new(self.link, linked.chain(released).collect(), reader);
        let updated = updated_files(self.link, self.survey, self.places, self.table.store())?;
        let mut superseded = HashSet::default();
        for Departure { file, edits, is_replaced, went_now } in &self.departures {
            let arrivals = if self.listed.contains(&*file.path) { &mut new } else { &mut all };
            let is_rewritten = match &updated {
                _ if *is_replaced || arrivals.has_copy(file) => true,
                _ if !went_now => arrivals.may_restore(file, &mut staying),
                _ if arrivals.may_replace(file) => true,
                _ if self.link.format == PARQUET => false,
                _ if arrivals.is_empty() => false,
                Some(updated) => updated.contains(split_name(&file.path).1),
                None => true,
            };
            if is_rewritten {
                let name = match &*file.path {
                    "" => "a file whose name was purged".to_owned(),
                    path => self.places.show(path),
                };
                self.done.has_look_alike |= arrivals.has_twin(file);
                self.done.losses.push(edits.describe(&name));
                superseded.insert((&file.path, file.content()));
            }
        }
        for it in self.done.released.iter_mut().filter(|it| it.is_gone) {
            it.is_superseded |= superseded.contains(&(&it.file.path, it.file.content()));
        }
        Ok(())
    }
}

/// Opens a file that the survey knew without reading it.
fn reopen(file: &SourceFile, reader: &DataFileReader) -> Result<Arc<ParquetFile>> {
    let known = file.fingerprint;
    let (opened, found) = reader.identify(&file.location, Some(known), &IoCounter::default())?;
    if (found.footer, found.data) != (known.footer, known.data) {
        return Err(Error::from(changed()).with_file(&file.location));
    }
    Ok(Arc::new(opened))
}
