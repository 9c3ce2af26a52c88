//! The datasets that stay open between requests.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Instant;

use colfmt::storage::Entry;
use colfmt::table::Version;
use colfmt::{Dataset, Error, Result};

use crate::folder::{Folder, is_in_namespace, stamp};
use crate::grants::Grant;
use crate::lock;
use crate::ticket::TICKET_LIFE;
use crate::token::fingerprint;

const MAX_OPEN: usize = 256;
/// Older states stay open for the tickets that were given out for them.
const MAX_OPEN_PER_TABLE: usize = 4;
const MAX_VIEWS: usize = 64;

pub struct Tables {
    pub folder: Folder,
    /// With the time of their last use.
    open: Mutex<Vec<(Arc<Snapshot>, Instant)>>,
    next_id: AtomicU64,
}

/// One state of a file, a folder or a table.
pub struct Snapshot {
    pub id: u64,
    pub name: String,
    pub entry: Entry,
    /// That of the entry, just before it was opened.
    pub stamp: u64,
    /// The version that was asked for.
    pub asked: Version,
    pub dataset: Dataset,
    /// Tells it from the same version of a table that was made again.
    pub files: u64,
    /// By the scope of their grants.
    views: Mutex<HashMap<u64, Arc<View>>>,
}

/// What some grants show of a snapshot.
pub struct View {
    pub dataset: Dataset,
    decoded_bytes: OnceLock<u64>,
}

impl Tables {
    pub fn new(folder: Folder) -> Self {
        Self { folder, open: Mutex::default(), next_id: AtomicU64::default() }
    }

    /// The table with this name as it is now, if there is one.
    pub fn latest(&self, name: &str) -> Result<Option<Arc<Snapshot>>> {
        let known = self.find(|it| it.name == name && it.asked == Version::Latest);
        let known = known.filter(|_| !is_in_namespace(name));
        if let Some(known) = known.filter(|it| stamp(&it.entry).is_ok_and(|now| now == it.stamp)) {
            return Ok(Some(known));
        }
        let entry = self.folder.find(name)?;
        entry.map(|entry| self.latest_of(name, &entry)).transpose()
    }

    /// [`Self::latest`] for an entry of a listing.
    pub fn latest_of(&self, name: &str, entry: &Entry) -> Result<Arc<Snapshot>> {
        self.open(name, entry, stamp(entry)?, Version::Latest)
    }

    /// Another version of the table whose `latest` this is.
    pub fn at(&self, latest: &Snapshot, version: Version) -> Result<Arc<Snapshot>> {
        if latest.dataset.version().is_none() {
            return Err(Error::invalid("it is plain files, which have no versions"));
        }
        self.open(&latest.name, &latest.entry, latest.stamp, version)
    }

    /// The snapshot with this id, if it is still open.
    pub fn by_id(&self, id: u64) -> Option<Arc<Snapshot>> {
        let mut open = lock(&self.open);
        let (snapshot, used) = open.iter_mut().find(|(snapshot, _)| snapshot.id == id)?;
        *used = Instant::now();
        Some(snapshot.clone())
    }

    fn open(&self, name: &str, entry: &Entry, stamp: u64, asked: Version) -> Result<Arc<Snapshot>> {
        let is_same = |it: &Snapshot| it.name == name && it.stamp == stamp && it.asked == asked;
        // A tag can move without a new version.
        if !matches!(asked, Version::Tag(_))
            && let Some(known) = self.find(is_same)
        {
            return Ok(known);
        }
        let options = self.folder.options.clone().version(asked.clone());
        let dataset = options.open(entry.location.absolute()?)?;
        // Every footer is read now, so that no filter changes the schema or the row numbers.
        dataset.schema()?;
        let snapshot = Arc::new(Snapshot {
            id: self.next_id.fetch_add(1, Relaxed),
            name: name.to_owned(),
            entry: entry.clone(),
            stamp,
            asked: asked.clone(),
            files: fingerprint(&(dataset.version_stamp()?, Vec::from_iter(dataset.files()))),
            dataset,
            views: Mutex::default(),
        });
        let mut open = lock(&self.open);
        // Of requests that opened the same at once, all share the first one's caches.
        let is_twin = |it: &Snapshot| {
            is_same(it)
                && it.files == snapshot.files
                && it.dataset.version() == snapshot.dataset.version()
        };
        if let Some((twin, _)) = open.iter().find(|(it, _)| is_twin(it)) {
            return Ok(twin.clone());
        }
        open.insert(0, (snapshot.clone(), Instant::now()));
        close_unused(&mut open, name);
        Ok(snapshot)
    }

    /// The one that was opened last among those that are `wanted`.
    fn find(&self, wanted: impl Fn(&Snapshot) -> bool) -> Option<Arc<Snapshot>> {
        let id = lock(&self.open).iter().filter(|(it, _)| wanted(it)).map(|(it, _)| it.id).max();
        self.by_id(id?)
    }
}

/// Keeps to the limits, after one more snapshot of the table `name` was opened.
fn close_unused(open: &mut Vec<(Arc<Snapshot>, Instant)>, name: &str) {
    open.sort_by_key(|(_, used)| std::cmp::Reverse(*used));
    let mut of_table = 0;
    open.retain(|(snapshot, used)| {
        of_table += usize::from(snapshot.name == name);
        used.elapsed() < TICKET_LIFE && (snapshot.name != name || of_table <= MAX_OPEN_PER_TABLE)
    });
    open.truncate(MAX_OPEN);
}

impl Snapshot {
    /// What `grant` shows of it.
    pub fn view(&self, grant: &Grant) -> Result<Arc<View>> {
        if let Some(known) = lock(&self.views).get(&grant.scope) {
            return Ok(known.clone());
        }
        let dataset = match grant.is_restricted() {
            true => self.dataset.view(&self.name, grant.columns.as_deref(), grant.rows.clone())?,
            false => self.dataset.clone(),
        };
        let view = Arc::new(View { dataset, decoded_bytes: OnceLock::new() });
        if grant.reads_clock() {
            return Ok(view);
        }
        let mut views = lock(&self.views);
        if views.len() >= MAX_VIEWS {
            views.clear();
        }
        Ok(views.entry(grant.scope).or_insert(view).clone())
    }
}

impl View {
    /// About how large its columns are, in all rows of the files.
    pub fn decoded_bytes(&self) -> u64 {
        *self.decoded_bytes.get_or_init(|| {
            let scan = self.dataset.scan();
            let profiles = (0..).map_while(|position| scan.column_profile(position).ok());
            profiles.map(|profile| profile.bytes).fold(0, u64::saturating_add)
        })
    }
}
