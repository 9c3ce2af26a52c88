//! A copy of the wanted rows on a local disk, from which any row is one read away.

mod claim;
mod codec;
mod columns;
mod file;
mod load;

use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};
use std::{env, fs, io, mem};

use colfmt_common::encryption::Key;
use colfmt_common::interrupt::check_interrupt;
use colfmt_common::sync::lock;
use colfmt_core::encryption::Keystream;
use colfmt_scan::context::ScanContext;
use colfmt_scan::snapshot::Origin;
pub(crate) use file::StagedRows;
pub(crate) use load::CopiedRows;
use rustix::fs::{Access, access, statvfs};

use self::claim::FolderLease;
use super::LoaderOptions;
use super::row_groups::{Digest, Fingerprint, RowGroups};
use colfmt_common::{Error, ErrorKind, Result};
use colfmt_io::lock::Lock;

/// The rows are scanned in batches of about this size.
const BATCH_BYTES: u64 = 1 << 20;

pub(crate) struct Staging {
    row_groups: Arc<RowGroups>,
    folder: PathBuf,
    key: Option<Key>,
    memory_limit: usize,
    claim: Mutex<Option<FolderLease>>,
    rows: OnceLock<Arc<StagedRows>>,
}

impl Staging {
    /// It fails at once if the disk is too small. A `guest` leaves the files to the loader of its
    /// parent process, so that they go with that one, however the guest ends.
    pub fn new(
        row_groups: Arc<RowGroups>,
        fingerprint: Fingerprint,
        options: &LoaderOptions,
        is_guest: bool,
    ) -> Result<Self> {
        let scratch = std::path::absolute(options.scratch.clone().unwrap_or_else(default_scratch))?;
        let folder =
            claim::path(&scratch, key(&row_groups, fingerprint, options.scratch_key.as_ref())?);
        let staging = Self {
            row_groups,
            folder,
            key: options.scratch_key.clone(),
            memory_limit: options.memory_limit,
            claim: Mutex::default(),
            rows: OnceLock::new(),
        };
        if !is_guest {
            fs::create_dir_all(&scratch).map_err(|error| staging.advised(error.into()))?;
            claim::remove_abandoned(&scratch);
            staging
                .claim()
                .and_then(|()| staging.check_space())
                .map_err(|error| staging.advised(error))?;
        }
        Ok(staging)
    }

    pub fn scratch(&self) -> &Path {
        self.folder.parent().unwrap_or(&self.folder)
    }

    /// The staged rows. The first of all processes to ask writes them, and tells `progress` how
    /// many of them it has.
    pub fn rows(
        &self,
        threads: Option<usize>,
        progress: &mut dyn FnMut(usize) -> Result<()>,
    ) -> Result<Arc<StagedRows>> {
        if let Some(rows) = self.rows.get() {
            return Ok(rows.clone());
        }
        if !claim::is_private(&self.folder) {
            fs::create_dir_all(self.scratch())?;
            self.claim()?;
        }
        let _writing = Lock::take(self.folder.join("writing"))?;
        if !file::is_done(&self.folder) {
            self.write(threads, progress)?;
        }
        let RowGroups { plan, rows, .. } = &*self.row_groups;
        let rows = StagedRows::open(
            &self.folder,
            self.key.as_ref(),
            &plan.schema,
            *rows,
            self.memory_limit / 4,
        )?;
        Ok(self.rows.get_or_init(|| Arc::new(rows)).clone())
    }

    pub fn release(&self) {
        self.swap_claim(None);
    }

    /// It claims again if a cleaner of old files has removed the folder.
    fn claim(&self) -> Result<()> {
        self.swap_claim(Some(FolderLease::new(self.folder.clone())?));
        Ok(())
    }

    /// The caller drops the old one, so that no fork finds the lock held while files are removed.
    fn swap_claim(&self, claim: Option<FolderLease>) -> Option<FolderLease> {
        mem::replace(&mut lock(&self.claim), claim)
    }

    fn write(
        &self,
        threads: Option<usize>,
        progress: &mut dyn FnMut(usize) -> Result<()>,
    ) -> Result<()> {
        let RowGroups { plan, groups, .. } = &*self.row_groups;
        let heaviest = groups.iter().map(|group| group.row_weight).max().unwrap_or(1);
        let batch_rows = (BATCH_BYTES.min(self.memory_limit as u64 / 64) / heaviest).clamp(1, 8192);
        let batches = plan.clone().run(batch_rows as usize, &ScanContext::new(threads));
        let mut step = |rows| check_interrupt().and_then(|()| progress(rows));
        file::write(&self.folder, self.key.as_ref(), &plan.schema, batches, &mut step).map_err(
            |error| {
                file::discard(&self.folder);
                let is_of_the_disk = error.file().is_none()
                    && error.io_error().is_some_and(|cause| cause.raw_os_error().is_some());
                if is_of_the_disk { self.advised(error) } else { error }
            },
        )
    }

    fn check_space(&self) -> Result<()> {
        // Another loader has begun, and has checked.
        if fs::read_dir(&self.folder)?.next().is_some() {
            return Ok(());
        }
        let disk = statvfs(&self.folder).map_err(io::Error::from)?;
        let free = disk.f_bavail.saturating_mul(disk.f_frsize);
        let needed = self.row_groups.weight();
        if needed <= free {
            return Ok(());
        }
        let cause = format!(
            "it takes about {} MB, but {} MB are free",
            needed / 1_000_000,
            free / 1_000_000
        );
        Err(io::Error::new(io::ErrorKind::StorageFull, cause).into())
    }

    fn advised(&self, error: Error) -> Error {
        let message = format!("a full shuffle must stage the rows here: {}", error.message());
        let shuffled =
            colfmt_common::Hint::new("or write the files shuffled, and load them with", "shuffle");
        Error::new(ErrorKind::Io, message)
            .with_file(self.scratch().display())
            .with_hint(colfmt_common::Hint::new("name another folder as", "scratch"))
            .with_hint(shuffled.value("windows"))
    }
}

/// `/tmp` is often memory, so it is the last choice.
fn default_scratch() -> PathBuf {
    let is_unset = env::var_os("TMPDIR").is_none();
    if is_unset && access("/var/tmp", Access::WRITE_OK).is_ok() {
        "/var/tmp".into()
    } else {
        env::temp_dir()
    }
}

/// The same in every process that would stage the same bytes.
fn key(row_groups: &RowGroups, fingerprint: Fingerprint, scratch_key: Option<&Key>) -> Result<u64> {
    let mut digest = Digest::default();
    if let Some(key) = scratch_key {
        // An encrypted block of zeros tells keys apart, and nothing of them.
        let mut block = [0; 16];
        Keystream::new(key, [0; 16], 0).apply(0, &mut block);
        digest.bytes(block);
    }
    digest.bytes(env!("CARGO_PKG_VERSION"));
    digest.bytes(format!("{:?}", row_groups.plan.schema.fields()));
    digest.bytes(row_groups.plan.expressions().unwrap_or_default());
    [fingerprint.files, fingerprint.rows, row_groups.stamps()?]
        .into_iter()
        .for_each(|part| digest.number(part));
    for entry in &row_groups.plan.snapshot.fragments {
        digest.bytes(format!("{:?}", entry.partition));
        match &entry.origin {
            Origin::File(place, _) => digest.bytes(place.as_os_str().as_encoded_bytes()),
            Origin::Bytes(file) => digest.bytes(file),
            Origin::Table(..) => digest.bytes(entry.fragment.name()),
            // Nothing tells the content of a user's own source.
            Origin::Other => digest.number(RandomState::new().hash_one(std::process::id())),
        }
    }
    Ok(digest.finish())
}
