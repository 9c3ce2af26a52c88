//! Every page of a column chunk, found from the headers alone.

use arrow_buffer::Buffer;
use colfmt_common::{Result, ensure};
use colfmt_core::metadata::{ColumnChunk, PageKind, TRAILER_BYTES};
use colfmt_io::{ByteStream, ReadPlan};
use colfmt_scan::context::ScanContext;

use crate::read::{LocatedPage, ParquetFile, omits_dictionary_header};

pub(super) struct ChunkPages<'a> {
    file: &'a ParquetFile,
    chunk: &'a ColumnChunk,
    stream: ByteStream,
    /// Where the next page starts, and how many data pages come before it.
    pub offset: u64,
    pub ordinal: usize,
    start: u64,
    end: u64,
    /// The values and nulls that the footer promises beyond the pages so far.
    levels_left: u64,
}

impl<'a> ChunkPages<'a> {
    /// With `whole`, the chunk's bytes are requested ahead.
    pub fn new(
        file: &'a ParquetFile,
        chunk: &'a ColumnChunk,
        whole: bool,
        context: &ScanContext,
    ) -> Result<Self> {
        let range = chunk.byte_range();
        let (start, end) = (range.start, range.end);
        let footer = file.input.size() - (file.footer.size() + TRAILER_BYTES) as u64;
        ensure!(
            end <= footer,
            "the chunk is to lie at bytes {start} to {end}, but the footer starts at {footer}"
        );
        let ranges = Vec::from_iter((whole && start < end).then_some(range));
        let plan = ReadPlan { ranges, counter: context.traffic.metadata.clone() };
        let stream = file.input.stream(plan, context.prefetcher())?;
        Ok(Self {
            file,
            chunk,
            stream,
            offset: start,
            ordinal: 0,
            start,
            end,
            levels_left: chunk.levels,
        })
    }

    /// The next page. After an error, the place of the one after it is not known.
    pub fn next(&mut self) -> Result<Option<LocatedPage>> {
        if self.offset >= self.end {
            return Ok(None);
        }
        match self.locate() {
            Ok(page) => {
                (self.offset, self.ordinal) = page.next();
                self.levels_left = self.levels_left.saturating_sub(page.levels() as u64);
                Ok(Some(page))
            }
            // No reader looks at what follows the last value.
            Err(_) if self.levels_left == 0 => Ok(None),
            Err(error) => Err(error.with_page_offset(self.offset)),
        }
    }

    fn locate(&mut self) -> Result<LocatedPage> {
        let place = (self.offset, self.ordinal);
        let page = LocatedPage::read(self.file, self.chunk, &mut self.stream, place, self.end)?;
        if page.offset == self.start
            && matches!(page.header.kind, PageKind::Dictionary { .. })
            && omits_dictionary_header(&self.file.footer)
        {
            self.end += page.body_start - page.offset;
        }
        ensure!(page.end() <= self.end, "the page runs past the end of its column chunk");
        Ok(page)
    }

    /// The page's body, decrypted but still compressed.
    pub fn stored(&mut self, page: &LocatedPage) -> Result<Buffer> {
        page.stored(self.chunk, &mut self.stream, self.end)
    }
}
