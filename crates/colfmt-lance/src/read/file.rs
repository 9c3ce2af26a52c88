//! An open data file: its schema, and where each column's pages lie.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow_buffer::Buffer;
use bytes::Bytes;
use colfmt_common::{Error, Limits, Result, ensure};
use colfmt_core::limits::check_limit;
use colfmt_io::cache::Cache;
use colfmt_io::traffic::IoCounter;
use colfmt_io::{Input, Source};

use crate::container::{self, Footer, TABLE_ENTRY_BYTES, extent};
use crate::proto::container::{ColumnMetadata, FileDescriptor, Page};
use crate::proto::{parse, required};
use crate::{FileVersion, Schema};

/// More than any file has, and few enough that sums of row counts cannot overflow.
const MAX_ROWS: u64 = 1 << 48;

/// Opens the side file with that name, which lies in the folder `data/<stem of the data file>/`.
pub type SideFiles = Arc<dyn Fn(&str) -> Result<Arc<dyn Source>> + Send + Sync>;

/// An open data file.
pub struct FileReader {
    pub(super) input: Arc<Input>,
    pub(super) limits: Limits,
    pub(super) cache: Arc<Cache>,
    pub(super) side_files: Option<SideFiles>,
    /// The size of what follows the pages.
    pub(super) metadata_bytes: u64,
    schema: Schema,
    version: FileVersion,
    rows: usize,
    global_buffers: Vec<Range<u64>>,
    /// Each column's metadata, which is parsed when first used.
    columns: Vec<(Bytes, OnceLock<Result<Vec<StoredPage>>>)>,
}

/// What the column's metadata says of a page.
pub(super) struct StoredPage {
    /// Tells it from the file's other pages.
    pub key: u64,
    pub rows: Range<usize>,
    /// They lie within the file.
    pub buffers: Vec<Range<u64>>,
    pub encoding: Bytes,
}

impl StoredPage {
    pub fn buffer(&self, index: usize) -> Result<Range<u64>> {
        required(self.buffers.get(index).cloned(), "a buffer of the page")
    }

    pub fn bytes(&self) -> u64 {
        total_bytes(&self.buffers)
    }

    /// Says that the error arose here.
    pub fn locate_error(&self, error: Error) -> Error {
        match self.buffers.first() {
            Some(first) => error.with_page_offset(first.start),
            None => error,
        }
    }
}

fn total_bytes(ranges: &[Range<u64>]) -> u64 {
    ranges.iter().fold(0, |sum, range| sum.saturating_add(range.end - range.start))
}

/// The parts of the ascending `ranges`, each with the index of its page and counted from its start.
pub(super) fn split_by_page<'a>(
    pages: &'a [StoredPage],
    ranges: impl Iterator<Item = Range<usize>> + 'a,
) -> impl Iterator<Item = (usize, Range<usize>)> + 'a {
    ranges.flat_map(move |range| {
        let first = pages.partition_point(|page| page.rows.end <= range.start);
        let touched = (first..).zip(&pages[first..]);
        let within = move |rows: &Range<usize>| {
            range.start.max(rows.start) - rows.start..range.end.min(rows.end) - rows.start
        };
        (touched.take_while(move |(_, page)| page.rows.start < range.end))
            .map(move |(index, page)| (index, within(&page.rows)))
    })
}

impl FileReader {
    /// Reads the footer and the schema.
    pub fn open(
        source: Arc<dyn Source>,
        cache: Arc<Cache>,
        limits: Limits,
        counter: &IoCounter,
    ) -> Result<Self> {
        let (input, tail) = Input::open(source, limits, cache.clone(), counter)?;
        let input = Arc::new(input);
        let end = FileEnd { input: &input, bytes: tail, limits, counter };
        Self::from_end(end, cache).map_err(|error| error.with_file(input.name()))
    }

    fn from_end(mut end: FileEnd, cache: Arc<Cache>) -> Result<Self> {
        let footer = Footer::parse(&end.bytes)?;
        end.reach_back_to(footer.metadata_start)?;
        let table = |start, entries: u32| {
            let bytes = end.held(extent(start, u64::from(entries) * TABLE_ENTRY_BYTES as u64));
            required(bytes, "a table of the footer").map(|bytes| container::parse_table(&bytes))
        };
        let global_buffers = table(footer.buffer_table, footer.buffers)?;
        let column =
            |range| Ok((required(end.held(range), "a column's metadata")?, OnceLock::new()));
        let columns = table(footer.column_table, footer.columns)?;
        // Bytes that many columns claim would be parsed as often.
        ensure!(total_bytes(&columns) <= end.input.size(), "the columns' metadata overlap");
        let columns = columns.into_iter().map(column).collect::<Result<_>>()?;

        let place = required(global_buffers.first().cloned(), "the schema")?;
        end.check_size(&place)?;
        let bytes = end.held(place.clone()).map_or_else(|| end.read(place), Ok)?;
        let FileDescriptor { schema, rows } = parse(bytes, "the schema")?;
        ensure!(rows <= MAX_ROWS, "the file claims {rows} rows");
        let mut schema = required(schema, "the schema")?;
        // pylance lists the parts of a blob's descriptor as fields without ids.
        schema.fields.retain(|field| field.id >= 0);
        Ok(Self {
            input: end.input.clone(),
            limits: end.limits,
            cache,
            side_files: None,
            metadata_bytes: end.input.size().saturating_sub(footer.metadata_start),
            schema: Schema::from_messages(&schema.fields, schema.metadata, &end.limits)?,
            version: footer.version,
            rows: rows as usize,
            global_buffers,
            columns,
        })
    }

    /// Says where the file's larger blobs are found.
    pub fn with_side_files(self, side_files: SideFiles) -> Self {
        Self { side_files: Some(side_files), ..self }
    }

    /// What error messages call it.
    pub fn name(&self) -> &str {
        self.input.name()
    }

    /// The file's bytes.
    pub fn input(&self) -> &Input {
        &self.input
    }

    /// How many rows it has.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// Its version.
    pub fn version(&self) -> FileVersion {
        self.version
    }

    /// Its fields and metadata.
    pub fn schema(&self) -> &Schema {
        &self.schema
    }

    /// The global buffer with that number. The schema is number 0.
    pub fn global_buffer(&self, index: u32, counter: &IoCounter) -> Result<Buffer> {
        let range = required(self.global_buffers.get(index as usize), "a global buffer");
        self.input.read(range.map_err(|error| error.with_file(self.name()))?.clone(), counter)
    }

    /// The metadata of all its columns, as it is stored.
    pub(super) fn column_metadata(&self) -> Bytes {
        self.columns.iter().map(|(bytes, _)| &bytes[..]).collect::<Vec<_>>().concat().into()
    }

    /// A column's pages that have rows.
    pub(super) fn pages(&self, column: usize) -> Result<&[StoredPage]> {
        let (bytes, pages) = required(self.columns.get(column), "the column's metadata")?;
        let pages = pages.get_or_init(|| self.parse_pages(column, bytes.clone()));
        pages.as_deref().map_err(Error::clone)
    }

    /// The bytes that are in no page and no metadata: those of blobs, and some padding.
    pub(super) fn bytes_outside_pages(&self) -> u64 {
        let pages = (0..self.columns.len()).flat_map(|at| self.pages(at).unwrap_or_default());
        let buffers = self.global_buffers.iter().map(|range| range.end - range.start);
        let known = pages.map(StoredPage::bytes).chain(buffers).chain([self.metadata_bytes]);
        known.fold(self.input.size(), u64::saturating_sub)
    }

    fn parse_pages(&self, column: usize, bytes: Bytes) -> Result<Vec<StoredPage>> {
        let (mut end, mut claimed) = (0, 0_u64);
        let convert = |(index, page): (usize, Page)| {
            ensure!(page.rows <= MAX_ROWS - end as u64, "a page claims {} rows", page.rows);
            let rows = end..end + page.rows as usize;
            end = rows.end;
            let (offsets, sizes) = (page.buffer_offsets, page.buffer_sizes);
            ensure!(offsets.len() == sizes.len(), "a page's buffers lack sizes or positions");
            let buffers: Vec<_> =
                offsets.into_iter().zip(sizes).map(|(a, b)| extent(a, b)).collect();
            buffers.iter().try_for_each(|buffer| self.input.check(buffer).map(drop))?;
            claimed = claimed.saturating_add(total_bytes(&buffers));
            ensure!(claimed <= self.input.size(), "the column's pages overlap");
            let encoding = page.encoding.and_then(|encoding| encoding.into_value());
            let encoding = required(encoding, "a page's encoding")?;
            Ok(StoredPage { key: (column as u64) << 32 | index as u64, rows, buffers, encoding })
        };
        let metadata: ColumnMetadata = parse(bytes, "the column's metadata")?;
        metadata.pages.into_iter().filter(|page| page.rows > 0).enumerate().map(convert).collect()
    }
}

/// The last bytes of a file that is being opened.
struct FileEnd<'a> {
    input: &'a Arc<Input>,
    bytes: Bytes,
    limits: Limits,
    counter: &'a IoCounter,
}

impl FileEnd<'_> {
    fn start(&self) -> u64 {
        self.input.size() - self.bytes.len() as u64
    }

    fn held(&self, range: Range<u64>) -> Option<Bytes> {
        let start = range.start.checked_sub(self.start())? as usize;
        let length = self.input.check(&range).ok()?;
        Some(self.bytes.slice(start..start + length))
    }

    fn check_size(&self, range: &Range<u64>) -> Result<()> {
        let size = self.input.check(range)?;
        Ok(check_limit("the metadata's size", size, "footer_bytes", self.limits.footer_bytes)?)
    }

    fn read(&self, range: Range<u64>) -> Result<Bytes> {
        Ok(self.input.read(range, self.counter)?.into())
    }

    fn reach_back_to(&mut self, position: u64) -> Result<()> {
        self.check_size(&(position..self.input.size()))?;
        if position < self.start() {
            self.bytes = [self.read(position..self.start())?, self.bytes.clone()].concat().into();
        }
        Ok(())
    }
}
