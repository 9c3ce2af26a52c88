//! `--sort` and `--shuffle`, and how their memory limit is shared out.
//!
//! The program and the source's pages come first. Half of the rest is for the rows, and half for
//! the scan's batches and then for the writer.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use arrow_schema::{Schema, SchemaRef, SortOptions};
use clap::Args;
use colfmt::internal::{
    ScanProfile, Sorter, group_bytes_within, parse_size, scan_within, spill_folder,
};
use colfmt::{Result, Scan};

use crate::report;
use crate::source::{Query, Source};

const DEFAULT_MEMORY: u64 = 1 << 30;
/// For the code, the stacks and the allocator's slack.
const PROGRAM_BYTES: u64 = 16 << 20;
/// What is set aside for a source that is text or IPC, whose batches cannot be made smaller.
const SEQUENCE_BYTES: u64 = 16 << 20;
/// With less to share out, what a writer needs in any case is more than its share.
const MIN_SHARED: u64 = 16 << 20;

pub type SortKey = (String, SortOptions);

#[derive(Args)]
#[command(next_help_heading = "Sorting and shuffling")]
pub struct Sorting {
    /// Sort the rows by these columns, so that filters on them read less; nulls are last
    #[arg(long, value_name = "A,B:desc", value_delimiter = ',', value_parser = parse_key)]
    #[arg(group = "order", conflicts_with = "sorted_by")]
    sort: Vec<SortKey>,
    /// Write the rows in a uniformly random order
    #[arg(long, group = "order", conflicts_with = "sorted_by")]
    shuffle: bool,
    /// What the order of --shuffle is drawn from [default: 0]
    #[arg(long, value_name = "N", requires = "shuffle", conflicts_with = "sort")]
    seed: Option<u64>,
    /// The memory that the command may take; other rows wait on disk [default: 1GiB]
    #[arg(long, value_name = "SIZE", value_parser = parse_size, requires = "order")]
    memory_limit: Option<u64>,
    /// The folder in which rows wait [default: DEST's, or the temporary folder for a URL]
    #[arg(long, value_name = "FOLDER", requires = "order")]
    spill_to: Option<PathBuf>,
    /// What the source needs, whatever the limit is.
    #[arg(skip)]
    source_bytes: u64,
}

impl Sorting {
    pub fn is_wanted(&self) -> bool {
        self.shuffle || !self.sort.is_empty()
    }

    pub fn sorter(&self, schema: SchemaRef, destination: &Path) -> Result<Sorter> {
        let folder = self.spill_to.clone().unwrap_or_else(|| spill_folder(Some(destination)));
        let memory = self.shared() / 2;
        match self.shuffle {
            true => Sorter::shuffling(schema, self.seed.unwrap_or(0), memory, folder),
            false => Sorter::new(schema, &self.sort, memory, folder),
        }
    }

    /// Sets aside what reading `source` needs, and has `query` need no more than that.
    pub fn restrain(&mut self, query: &mut Query, source: &Source) -> Result<()> {
        self.source_bytes = SEQUENCE_BYTES;
        if let Source::Dataset(dataset) = source {
            let scan = query.column_names().into_iter().fold(dataset.scan(), Scan::columns);
            let profile = ScanProfile::new(&scan)?;
            self.source_bytes = profile.page_bytes;
            let (rows, threads) = scan_within(self.shared(), profile);
            query.batch_size = query.batch_size.or(NonZeroUsize::new(rows));
            query.threads = query.threads.or(threads.and_then(NonZeroUsize::new));
        }
        let least = PROGRAM_BYTES + self.source_bytes + MIN_SHARED;
        if self.limit() < least {
            let least = least.div_ceil(1 << 20);
            report(&format!(
                "note: with this source, a --memory-limit under {least}MiB may be exceeded"
            ));
        }
        Ok(())
    }

    /// The most that a writer may gather for a row group, or for the pages of Lance.
    pub fn group_bytes(&self, is_partitioned: bool) -> Option<usize> {
        group_bytes_within(self.shared(), is_partitioned).filter(|_| self.is_wanted())
    }

    /// The first keys, as far as they are top-level columns that a Parquet footer can name.
    pub fn recordable(&self, schema: &Schema, partition_by: &[String]) -> Vec<SortKey> {
        // A partition key is the same throughout a file, and is not stored in it.
        let stored = self.sort.iter().filter(|(name, _)| !partition_by.contains(name));
        stored.take_while(|(name, _)| schema.index_of(name).is_ok()).cloned().collect()
    }

    fn limit(&self) -> u64 {
        self.memory_limit.unwrap_or(DEFAULT_MEMORY)
    }

    /// A limit that cannot be kept still gets a share, or the sort would crawl.
    fn shared(&self) -> usize {
        let left = self.limit().saturating_sub(PROGRAM_BYTES + self.source_bytes);
        usize::try_from(left.max(self.limit() / 4).max(1 << 20)).unwrap_or(usize::MAX)
    }
}

/// A column, perhaps followed by `:asc` or `:desc`.
pub fn parse_key(key: &str) -> Result<SortKey> {
    let (column, is_falling) = match key.rsplit_once(':') {
        Some((column, way)) if way.eq_ignore_ascii_case("desc") => (column, true),
        Some((column, way)) if way.eq_ignore_ascii_case("asc") => (column, false),
        _ => (key, false),
    };
    Ok((column.to_owned(), SortOptions::new(is_falling, false)))
}
