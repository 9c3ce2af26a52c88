//! `--sort`, and how its memory limit is shared out.

use std::env;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use arrow_schema::{Schema, SchemaRef, SortOptions};
use clap::Args;
use colfmt::Result;
use colfmt::internal::{Sorter, parse_size};

use crate::source::Query;

const DEFAULT_MEMORY: u64 = 1 << 30;
/// Below it, what the reader and the writer need in any case is most of the memory.
const LEAST_MEMORY: u64 = 1 << 20;
/// At the default limit, this gives a scan's usual 8,192 rows in a batch.
const MEMORY_FOR_A_ROW: usize = 128 << 10;

pub type SortKey = (String, SortOptions);

#[derive(Args)]
#[command(next_help_heading = "Sorting")]
pub struct Sorting {
    /// Sort the rows by these columns, so that filters on them read less; nulls are last
    #[arg(long, value_name = "A,B:desc", value_delimiter = ',', value_parser = parse_key)]
    #[arg(conflicts_with = "sorted_by")]
    sort: Vec<SortKey>,
    /// The memory that a sort may take; other rows wait on disk [default: 1GiB]
    #[arg(long, value_name = "SIZE", value_parser = parse_size, requires = "sort")]
    memory_limit: Option<u64>,
    /// The folder in which rows wait [default: DEST's, or the temporary folder for a URL]
    #[arg(long, value_name = "FOLDER", requires = "sort")]
    spill_to: Option<PathBuf>,
}

impl Sorting {
    pub fn is_wanted(&self) -> bool {
        !self.sort.is_empty()
    }

    /// The rows get half of the limit. The rest is for the reader and the writer.
    pub fn sorter(&self, schema: SchemaRef, destination: &Path) -> Result<Sorter> {
        // The temporary folder is often small, or is memory itself.
        let beside = destination.parent().map(|parent| Path::new(".").join(parent));
        let folder = self.spill_to.clone().or(beside.filter(|folder| folder.is_dir()));
        Sorter::new(schema, &self.sort, self.memory() / 2, folder.unwrap_or_else(env::temp_dir))
    }

    /// A scan's further threads decode ahead, which a small limit has no room for.
    pub fn restrain(&self, query: &mut Query) {
        if self.is_tight() {
            query.threads.get_or_insert(NonZeroUsize::MIN);
            query.batch_size =
                query.batch_size.or(NonZeroUsize::new(self.memory() / MEMORY_FOR_A_ROW));
        }
    }

    /// The Parquet writer holds a row group, so a small limit asks for small ones.
    pub fn row_group_bytes(&self) -> Option<usize> {
        self.is_tight().then(|| self.memory() / 8)
    }

    /// The first keys, as far as they are top-level columns that a Parquet footer can name.
    pub fn recordable(&self, schema: &Schema, partition_by: &[String]) -> Vec<SortKey> {
        // A partition key is the same throughout a file, and is not stored in it.
        let stored = self.sort.iter().filter(|(name, _)| !partition_by.contains(name));
        stored.take_while(|(name, _)| schema.index_of(name).is_ok()).cloned().collect()
    }

    fn is_tight(&self) -> bool {
        self.memory_limit.is_some_and(|limit| limit < DEFAULT_MEMORY)
    }

    fn memory(&self) -> usize {
        let limit = self.memory_limit.unwrap_or(DEFAULT_MEMORY).max(LEAST_MEMORY);
        usize::try_from(limit).unwrap_or(usize::MAX)
    }
}

/// A column, perhaps followed by `:asc` or `:desc`.
pub fn parse_key(key: &str) -> Result<SortKey> {
    let falling = key.strip_suffix(":desc");
    let column = falling.or(key.strip_suffix(":asc")).unwrap_or(key);
    Ok((column.to_owned(), SortOptions::new(falling.is_some(), false)))
}
