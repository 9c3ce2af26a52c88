//! A position among the pages of one column chunk.

use arrow_array::ArrayRef;
use arrow_buffer::Buffer;
use colfmt_common::{Error, Result, ensure};
use colfmt_core::encryption::{Algorithm, ChunkCipher, MODULE_OVERHEAD, module_size};
use colfmt_core::metadata::{ColumnChunk, PageHeader, PageKind};
use colfmt_io::ByteStream;

use super::ParquetFile;
use super::page_table::PageTable;
use super::plan::ChunkPlan;

/// Enough for a header without statistics; a longer one is tried again with more.
const HEADER_GUESS_BYTES: u64 = 64;
const MAX_HEADER_BYTES: u64 = 64 << 20;

/// A page of which the header has been read.
#[derive(Clone, Copy)]
pub(crate) struct LocatedPage {
    pub offset: u64,
    pub header: PageHeader,
    pub body_start: u64,
    /// How many data pages of its chunk come before it. Only an encrypted page depends on that.
    pub ordinal: usize,
    /// That of an encrypted page, which is checked before it is decrypted.
    encrypted_checksum: Option<u32>,
}

impl LocatedPage {
    /// Reads the header at `offset`. The bytes up to `until` are wanted next.
    pub fn read(
        file: &ParquetFile,
        chunk: &ColumnChunk,
        stream: &mut ByteStream,
        (offset, ordinal): (u64, usize),
        until: u64,
    ) -> Result<Self> {
        let (mut header, length) = match &chunk.cipher {
            None => Self::parse_header(file, stream, offset, until)?,
            Some(cipher) => Self::decrypt_header(chunk, cipher, stream, (offset, ordinal), until)
                .map_err(|error| error.context("in the page's header"))?,
        };
        header.check_size(&file.limits)?;
        let encrypted_checksum = header.checksum.take_if(|_| chunk.cipher.is_some());
        Ok(Self { offset, header, body_start: offset + length as u64, ordinal, encrypted_checksum })
    }

    fn parse_header(
        file: &ParquetFile,
        stream: &mut ByteStream,
        offset: u64,
        until: u64,
    ) -> Result<(PageHeader, usize)> {
        let size = file.input.size();
        // Requests end where pages do, so the first try stays within what was planned.
        let mut guess = HEADER_GUESS_BYTES;
        let mut end = if offset < until { until } else { size };
        loop {
            let bytes =
                stream.peek(offset..offset.saturating_add(guess).min(end).min(size), until)?;
            let seen = bytes.len() as u64;
            match PageHeader::parse(bytes) {
                Ok(parsed) => return Ok(parsed),
                Err(error) if offset + seen >= size || seen >= MAX_HEADER_BYTES => {
                    return Err(Error::from(error).context("in the page's header"));
                }
                Err(_) => (guess, end) = (seen * 16, size),
            }
        }
    }

    fn decrypt_header(
        chunk: &ColumnChunk,
        cipher: &ChunkCipher,
        stream: &mut ByteStream,
        (offset, ordinal): (u64, usize),
        until: u64,
    ) -> Result<(PageHeader, usize)> {
        let pages = chunk.byte_range();
        let up_to = |length: usize| offset..offset.saturating_add(length as u64);
        let length = module_size(stream.peek(up_to(MODULE_OVERHEAD), until)?)?;
        ensure!(
            length as u64 <= MAX_HEADER_BYTES && up_to(length).end <= pages.end,
            "it claims {length} bytes"
        );
        let module = &stream.peek(up_to(length), until)?[..length];
        Ok((cipher.decrypt_header(module, ordinal, offset == pages.start)?, length))
    }

    /// The body, decrypted but still compressed. The bytes up to `until` are wanted next.
    pub fn stored(
        &self,
        chunk: &ColumnChunk,
        stream: &mut ByteStream,
        until: u64,
    ) -> Result<Buffer> {
        let range = self.body_start..self.end();
        let Some(cipher) = &chunk.cipher else { return stream.read(range, until) };
        let mut bytes = stream.read_owned(range, until)?.zeroed_on_drop(true);
        let header = PageHeader { checksum: self.encrypted_checksum, ..self.header };
        let plain = cipher.decrypt_page(&header, self.ordinal, chunk.codec, &mut bytes)?;
        Ok(bytes.finish().slice_with_length(plain.start, plain.len()))
    }

    /// Whether a checksum or GCM's tag would show a changed byte.
    pub fn has_checksum(&self, chunk: &ColumnChunk) -> bool {
        self.header.checksum.or(self.encrypted_checksum).is_some()
            || chunk.cipher.as_ref().is_some_and(|cipher| cipher.algorithm() == Algorithm::Gcm)
    }

    /// The offset and the ordinal of the page after it.
    pub fn next(&self) -> (u64, usize) {
        let is_data = matches!(self.header.kind, PageKind::DataV1 { .. } | PageKind::DataV2 { .. });
        (self.end(), self.ordinal + usize::from(is_data))
    }

    pub fn levels(&self) -> usize {
        match self.header.kind {
            PageKind::DataV1 { levels, .. } | PageKind::DataV2 { levels, .. } => levels,
            PageKind::Dictionary { .. } | PageKind::Other => 0,
        }
    }

    pub fn end(&self) -> u64 {
        self.body_start + self.header.compressed_bytes as u64
    }
}

/// A position in one chunk.
pub(super) struct ChunkCursor {
    pub plan: ChunkPlan,
    /// The next page's offset, and the rows that start before it.
    pub offset: u64,
    pub row: usize,
    /// The data pages before it.
    pub ordinal: usize,
    pub end: u64,
    /// The end and the end row of the table entry that the cursor is in.
    pub entry_end: Option<(u64, usize)>,
    /// The levels in the pages so far, unless the cursor has jumped.
    pub levels: Option<u64>,
    /// The levels in the pages since the chunk's start or the last jump, where a row started.
    pub levels_since_jump: u64,
    pub dictionary: Option<ArrayRef>,
    is_remote: bool,
    /// The row up to which it is worth reading ahead.
    read_ahead_end: usize,
    /// Places that the chunk's table lacks.
    page_starts: Vec<(usize, u64)>,
    /// The ordinals of those pages, if they are encrypted.
    start_ordinals: Vec<usize>,
}

impl ChunkCursor {
    pub fn new(plan: ChunkPlan, is_remote: bool) -> Self {
        // Over a network, too few bytes cost more than too many.
        let last = plan.selection.last().filter(|_| !is_remote);
        let read_ahead_end = last.map_or(usize::MAX, |last| last + 1);
        let range = plan.chunk.byte_range();

        Self {
            plan,
            offset: range.start,
            row: 0,
            ordinal: 0,
            end: range.end,
            entry_end: None,
            levels: Some(0),
            levels_since_jump: 0,
            dictionary: None,
            is_remote,
            read_ahead_end,
            page_starts: Vec::new(),
            start_ordinals: Vec::new(),
        }
    }

    /// Goes to the last place that the table knows before `row`, unless the cursor is past it.
    pub fn jump_towards(&mut self, row: usize) {
        let Some(table) = &self.plan.table else { return };
        let entry = table.entry_of(row);
        let (rows, bytes) = table.extent(entry);
        self.entry_end = Some((bytes.end, rows.end));
        // Walking to the first page proves its place, and so each page that of the next.
        if bytes.start > self.offset && (entry > 0 || self.is_remote) {
            (self.offset, self.row, self.levels) = (bytes.start, rows.start, None);
            self.levels_since_jump = 0;
            self.ordinal = entry;
        }
    }

    /// Up to where the bytes ahead are likely to be wanted.
    pub fn wanted_end(&self) -> u64 {
        let selection = &self.plan.selection;
        match self.entry_end {
            Some((end, row)) if end > self.offset && selection.next_from(row) != Some(row) => end,
            _ if self.read_ahead_end >= self.plan.group.rows.len() => self.end,
            // The share of the pages that should reach the last selected row.
            _ => {
                let wanted = self.read_ahead_end.saturating_sub(self.row);
                let left = self.plan.group.rows.len() - self.row;
                let bytes = u128::from(self.end.saturating_sub(self.offset)) * wanted as u128;
                self.offset + (bytes / left.max(1) as u128) as u64
            }
        }
    }

    /// For the next page of a leaf outside any list: its rows up to the last selected one, if few
    /// rows are selected.
    pub fn rows_wanted_of(&self, page: &LocatedPage) -> Option<usize> {
        /// With more, the last one is near the page's end.
        const MAX_SELECTED_ROWS: usize = 32;
        let selection = &self.plan.selection;
        let end = self.row + page.levels();
        let selected = std::iter::successors(selection.next_from(self.row), |row| {
            selection.next_from(row + 1)
        });
        let (index, last) =
            selected.take_while(|&row| row < end).take(MAX_SELECTED_ROWS + 1).enumerate().last()?;
        (index < MAX_SELECTED_ROWS && last + 1 < end).then(|| last + 1 - self.row)
    }

    /// Moves past a data page in which that many `rows` start.
    pub fn pass(&mut self, page: &LocatedPage, rows: usize, starts_row: bool) -> Result<()> {
        ensure!(starts_row || self.row > 0, "the chunk starts in the middle of a row");
        if starts_row
            && !self.plan.selection.is_all()
            && self.entry_end.is_none_or(|(end, _)| end >= self.end)
        {
            self.page_starts.push((self.row, page.offset));
            self.start_ordinals.extend(self.plan.chunk.cipher.as_ref().map(|_| page.ordinal));
        }
        (self.offset, self.ordinal) = page.next();
        self.row += rows;
        self.levels = self.levels.map(|seen| seen + page.levels() as u64);
        self.levels_since_jump += page.levels() as u64;
        ensure!(
            self.row <= self.plan.group.rows.len(),
            "the pages have more rows than the row group"
        );
        if let (Some(table), Some(entry_end)) = (&self.plan.table, self.entry_end) {
            let agrees = starts_row && entry_end == (self.offset, self.row);
            ensure!(agrees || !table.is_from_index(), "the page does not match the offset index");
        }
        Ok(())
    }

    /// Leaves the places that the cursor has found for the next reader of the chunk.
    pub fn cache_page_starts(self, file: &ParquetFile) {
        let table = self.plan.table.as_deref();
        if self.page_starts.len() < 2 || table.is_some_and(PageTable::is_from_index) {
            return;
        }
        // Another reader may have gone further meanwhile.
        let newest = file.input.get_cached::<PageTable>(self.plan.chunk.byte_range().start);
        let reached = self.page_starts[self.page_starts.len() - 1].1;
        if newest.is_some_and(|table| table.offset(table.entries() - 1) >= reached) {
            return;
        }
        let known = table
            .into_iter()
            .flat_map(|table| (0..table.entries()).map(|e| (table.first_row(e), table.offset(e))));
        let known = known.take_while(|&place| place < self.page_starts[0]);
        // A jump to an encrypted page takes the number of its entry for its ordinal.
        if !self.start_ordinals.is_empty()
            && !self.start_ordinals.iter().zip(known.clone().count()..).all(|(&a, b)| a == b)
        {
            return;
        }
        let places = known.chain(self.page_starts.iter().copied());
        if let Some(table) = PageTable::new(places, (self.plan.group.rows.len(), self.end), false) {
            file.cache_page_table(&self.plan.chunk, table);
        }
    }
}
