//! Finds, verifies and decompresses the pages of one leaf, and passes over those not wanted.

use std::sync::{Arc, Mutex};

use arrow_array::ArrayRef;
use arrow_buffer::Buffer;
use arrow_schema::DataType;
use colfmt_common::buffer::Pooled;
use colfmt_common::sync::lock;
use colfmt_common::{Error, Result, ensure};
use colfmt_core::bits::Bitmap;
use colfmt_core::kernels::count_ones;
use colfmt_core::levels::Levels;
use colfmt_core::metadata::{Codec, Encoding, Footer, Leaf, PageKind};
use colfmt_core::page::{DataPage, decompress_rows};
use colfmt_io::ByteStream;
use foldhash::HashMap;

use super::cursor::{ChunkCursor, LocatedPage};
use super::plan::LeafPlan;
use super::{ParquetFile, values};

/// Below one selected row in this many, decoding the dictionary is much of the work, so it is cached.
const SPARSE_SELECTION_RATIO: usize = 32;

/// Decompressed pages by their offset, for a second reader of the same leaf.
#[derive(Default)]
pub(crate) struct PageCache(Mutex<HashMap<u64, (LocatedPage, Buffer)>>);

/// A data page, ready to be decoded.
pub(crate) struct Page {
    pub repetition: Levels,
    pub definition: Levels,
    /// The levels that start a row; `None` if all do.
    pub row_starts: Option<Bitmap>,
    /// The first row that starts in it, counted in the part, and how many do.
    pub first_row: usize,
    pub rows: usize,
    pub encoding: Encoding,
    pub values: Buffer,
    /// Whether `values` ends early, after the last one that is selected.
    pub is_cut: bool,
}

impl Page {
    /// The levels at its start that belong to the last row of the page before.
    pub fn carried_levels(&self) -> usize {
        let first = |starts: &Bitmap| starts.bits().ones().next().unwrap_or(starts.len());
        self.row_starts.as_ref().map_or(0, first)
    }
}

pub(crate) struct PageReader {
    pub file: Arc<ParquetFile>,
    pub plan: LeafPlan,
    pub leaf: Leaf,
    stream: ByteStream,
    cache: Option<Arc<PageCache>>,
    cursor: Option<ChunkCursor>,
    /// The page that an error would be about.
    current_offset: Option<u64>,
}

impl PageReader {
    pub fn new(
        file: Arc<ParquetFile>,
        mut plan: LeafPlan,
        stream: ByteStream,
        cache: Option<Arc<PageCache>>,
    ) -> Self {
        plan.chunks.reverse();
        let leaf = file.footer.schema.leaves()[plan.index];
        Self { file, plan, leaf, stream, cache, cursor: None, current_offset: None }
    }

    /// Adds the file and the row group that the reader is at.
    pub fn locate_error_in_chunk(&self, error: Error) -> Error {
        let error = error.with_file(self.file.input.name());
        let Some(cursor) = &self.cursor else { return error };
        error.with_row_group(cursor.plan.group.index)
    }

    /// Adds the whole place that the reader is at.
    pub fn locate_error(&self, error: Error) -> Error {
        let error = self.locate_error_in_chunk(error).with_column(&self.plan.path);
        let Some(offset) = self.current_offset else { return error };
        error.with_page_offset(offset)
    }

    /// The page in which `row` of the part starts. It lies after the last page given.
    pub fn page_of(&mut self, row: usize) -> Result<Page> {
        self.with_cursor(row, |this, cursor| {
            let row = row - cursor.plan.group.rows.start;
            cursor.jump_towards(row);
            loop {
                let located = this.next_data_page(cursor)?;
                let located = located.ok_or_else(|| {
                    Error::corrupt("the pages have fewer rows than the row group")
                })?;
                if let Some((rows, starts_row)) = this.count_rows(cursor, &located, row)?
                    && cursor.row + rows <= row
                {
                    cursor.pass(&located, rows, starts_row)?;
                    continue;
                }
                let page = this.load(cursor, &located)?;
                if row < cursor.row {
                    return Ok(page);
                }
            }
        })
    }

    /// The next page, if the last `row` of the page before may go on in it.
    pub fn continuation(&mut self, row: usize) -> Result<Option<Page>> {
        self.with_cursor(row, |this, cursor| {
            if cursor.entry_end.is_some_and(|(end, _)| end == cursor.offset) {
                return Ok(None);
            }
            let Some(located) = this.next_data_page(cursor)? else { return Ok(None) };
            if let Some((_, true)) = this.count_rows(cursor, &located, usize::MAX)? {
                ensure!(
                    cursor.row < cursor.plan.group.rows.len(),
                    "the pages have more rows than the row group"
                );
                return Ok(None);
            }
            this.load(cursor, &located).map(Some)
        })
    }

    /// The dictionary of the chunk that holds `row`.
    pub fn dictionary(&mut self, row: usize) -> Result<ArrayRef> {
        self.with_cursor(row, |this, cursor| {
            let page_offset = this.current_offset;
            let dictionary = this.load_dictionary(cursor)?;
            this.current_offset = page_offset;
            dictionary
                .ok_or_else(|| Error::corrupt("the page has indices, but the chunk no dictionary"))
        })
    }

    /// The dictionary of the chunk that the reader is in, if that has been loaded.
    pub fn loaded_dictionary(&self) -> Option<ArrayRef> {
        self.cursor.as_ref()?.dictionary.clone()
    }

    fn with_cursor<T>(
        &mut self,
        row: usize,
        step: impl FnOnce(&mut Self, &mut ChunkCursor) -> Result<T>,
    ) -> Result<T> {
        let (mut cursor, fresh) = match self.cursor.take() {
            Some(cursor) if row < cursor.plan.group.rows.end => (cursor, false),
            finished => {
                if let Some(cursor) = finished {
                    cursor.cache_page_starts(&self.file);
                }
                let plan = self.plan.chunks.pop();
                let plan = plan.ok_or_else(|| Error::invalid("a row was not planned"))?;
                (ChunkCursor::new(plan, self.file.input.is_remote()), true)
            }
        };
        let entered = if fresh { self.enter(&mut cursor) } else { Ok(()) };
        let outcome = entered.and_then(|()| step(self, &mut cursor));
        self.cursor = Some(cursor);
        outcome
    }

    fn enter(&mut self, cursor: &mut ChunkCursor) -> Result<()> {
        self.current_offset = None;
        let levels = cursor.plan.chunk.levels;
        let rows = cursor.plan.group.rows.len() as u64;
        ensure!(
            levels == rows || levels > rows && self.leaf.max_repetition > 0,
            "the chunk has {levels} values for the row group's {rows} rows"
        );
        if omits_dictionary_header(&self.file.footer) {
            let first = self.locate(cursor, (cursor.offset, 0), cursor.end)?;
            if let PageKind::Dictionary { .. } = first.header.kind {
                cursor.end += first.body_start - first.offset;
            }
        }
        // Loaded now, while the stream is at it, rather than by going back.
        if cursor.plan.needs_dictionary() {
            self.load_dictionary(cursor)?;
        }
        Ok(())
    }

    fn load_dictionary(&mut self, cursor: &mut ChunkCursor) -> Result<Option<ArrayRef>> {
        let chunk = cursor.plan.chunk.clone();
        let selection = &cursor.plan.selection;
        let start = chunk.byte_range().start;
        let sparse = selection.count() * SPARSE_SELECTION_RATIO < selection.total();
        let absent = cursor.plan.table.as_ref().is_some_and(|table| table.offset(0) == start);
        let data_type = &values::dictionary_type(&self.plan.data_type, self.plan.purpose);
        if cursor.dictionary.is_some() || absent || *data_type == DataType::Null {
            return Ok(cursor.dictionary.clone());
        }
        if let Some(cached) = self.file.cached_dictionary(&chunk) {
            cursor.dictionary = Some(arrow_cast::cast(&cached.values, data_type)?);
            cursor.offset = cursor.offset.max(cached.end);
            return Ok(cursor.dictionary.clone());
        }
        let until = if selection.is_all() { cursor.end } else { cursor.plan.data_start() };
        let located = self.locate(cursor, (start, 0), until)?;
        let PageKind::Dictionary { values, encoding } = located.header.kind else {
            return Ok(None);
        };
        ensure!(
            encoding == Encoding::Plain || encoding.is_dictionary(),
            "the dictionary has the encoding {encoding}"
        );
        let (body, _) = self.body(cursor, &located, until)?;
        let dictionary = values::decode_plain(self.leaf.physical_type, data_type, body, values)?;
        if sparse {
            self.file.cache_dictionary(&chunk, dictionary.clone(), located.end());
        }
        cursor.offset = cursor.offset.max(located.end());
        Ok(Some(cursor.dictionary.insert(dictionary).clone()))
    }

    /// Reads the header at `offset`. The caller expects to want the bytes up to `until`.
    fn locate(
        &mut self,
        cursor: &ChunkCursor,
        (offset, ordinal): (u64, usize),
        until: u64,
    ) -> Result<LocatedPage> {
        self.current_offset = Some(offset);
        if let Some((located, _)) = self.cached_page(offset) {
            return Ok(located);
        }
        LocatedPage::read(
            &self.file,
            &cursor.plan.chunk,
            &mut self.stream,
            (offset, ordinal),
            until,
        )
    }

    fn next_data_page(&mut self, cursor: &mut ChunkCursor) -> Result<Option<LocatedPage>> {
        while cursor.offset < cursor.end
            && cursor.levels.is_none_or(|seen| seen < cursor.plan.chunk.levels)
        {
            let located =
                self.locate(cursor, (cursor.offset, cursor.ordinal), cursor.wanted_end())?;
            ensure!(located.end() <= cursor.end, "the page runs past the end of its column chunk");
            match located.header.kind {
                PageKind::DataV1 { levels: 1.., .. } | PageKind::DataV2 { levels: 1.., .. } => {
                    return Ok(Some(located));
                }
                _ => (cursor.offset, cursor.ordinal) = located.next(),
            }
        }
        Ok(None)
    }

    /// The rows that start in a page, and whether one starts it, where that can be told without
    /// decompressing, and may show that the row `wanted` is not among them.
    fn count_rows(
        &mut self,
        cursor: &ChunkCursor,
        located: &LocatedPage,
        wanted: usize,
    ) -> Result<Option<(usize, bool)>> {
        let chunk = &cursor.plan.chunk;
        let rows = cursor.plan.group.rows.len();
        match located.header.kind {
            _ if self.leaf.max_repetition == 0 => Ok(Some((located.levels(), true))),
            _ if !cursor.plan.selection.is_all()
                && let Some(each) = self.plan.levels_of_each_row(&self.leaf, chunk, rows) =>
            {
                let before = cursor.levels_since_jump;
                let rows =
                    (before + located.levels() as u64).div_ceil(each) - before.div_ceil(each);
                Ok(Some((rows as usize, before.is_multiple_of(each))))
            }
            // The header's row count is not used: old Arrow C++ split rows across v2 pages too.
            PageKind::DataV2 { levels, repetition_bytes, .. }
                if cursor.row < wanted
                    && !cursor.plan.selection.is_all()
                    && !cursor.plan.table.as_ref().is_some_and(|table| table.is_from_index())
                    && self.cached_page(located.offset).is_none() =>
            {
                let stored = located.stored(chunk, &mut self.stream, cursor.end)?;
                located.header.verify(&stored)?;
                let bytes = stored.get(..repetition_bytes).unwrap_or_default();
                let starts = Levels::from_runs(bytes, self.leaf.max_repetition, levels)?.at_most(0);
                Ok(starts
                    .map(|starts| (count_ones(starts.bits()), starts.bits().word_at(0) & 1 == 1)))
            }
            _ => Ok(None),
        }
    }

    fn load(&mut self, cursor: &mut ChunkCursor, located: &LocatedPage) -> Result<Page> {
        let levels = located.levels();
        ensure!(
            levels as u64 <= cursor.plan.chunk.levels,
            "the page has more values than its chunk"
        );
        let (body, is_cut) = self.body(cursor, located, cursor.wanted_end())?;
        let DataPage { repetition, definition, encoding, values_start } =
            DataPage::parse(located.header.kind, &self.leaf, &body)?;
        let row_starts = repetition.at_most(0);
        let rows = row_starts.as_ref().map_or(levels, |starts| count_ones(starts.bits()));
        let first_row = cursor.plan.group.rows.start + cursor.row;
        let values = body.slice(values_start);
        let page =
            Page { repetition, definition, row_starts, first_row, rows, encoding, values, is_cut };
        cursor.pass(located, rows, page.carried_levels() == 0)?;
        Ok(page)
    }

    fn cached_page(&self, offset: u64) -> Option<(LocatedPage, Buffer)> {
        lock(&self.cache.as_ref()?.0).get(&offset).cloned()
    }

    /// The decompressed page, and whether it stops after the last value that is selected.
    fn body(
        &mut self,
        cursor: &ChunkCursor,
        located: &LocatedPage,
        until: u64,
    ) -> Result<(Buffer, bool)> {
        if let Some((_, body)) = self.cached_page(located.offset) {
            return Ok((body, false));
        }
        let stored = located.stored(&cursor.plan.chunk, &mut self.stream, until)?;
        let codec = cursor.plan.chunk.codec;
        let limits = &self.file.limits;
        let may_stop_early = self.cache.is_none() && codec == Codec::Snappy;
        let rows = may_stop_early.then(|| cursor.rows_wanted_of(located)).flatten();
        let first = rows.map(|rows| (rows, &self.leaf));
        let allocate = allocate_page(cursor.plan.chunk.cipher.is_some());
        let body = decompress_rows(&located.header, codec, &stored, limits, first, allocate)?;
        let is_cut = body.as_ref().is_some_and(|(body, filled)| *filled < body.len());
        let body = body.map_or(stored, |(body, filled)| body.finish().slice_with_length(0, filled));
        if let Some(cache) = &self.cache {
            lock(&cache.0).insert(located.offset, (*located, body.clone()));
        }
        Ok((body, is_cut))
    }
}

impl Drop for PageReader {
    fn drop(&mut self) {
        if let Some(cursor) = self.cursor.take() {
            cursor.cache_page_starts(&self.file);
        }
    }
}

/// Gives the memory for a decompressed page.
pub(crate) fn allocate_page(is_encrypted: bool) -> impl Fn(usize) -> Result<Pooled<u8>> {
    move |size| Ok(Pooled::for_overwrite(size)?.zeroed_on_drop(is_encrypted))
}

/// Before version 1.2.9, parquet-java left the dictionary page's header out of a chunk's size.
pub(crate) fn omits_dictionary_header(footer: &Footer) -> bool {
    let created_by = footer.created_by.as_deref().unwrap_or_default();
    let Some(rest) = created_by.strip_prefix("parquet-mr") else { return false };
    let numbers = rest.split(|c: char| !c.is_ascii_digit()).filter_map(|n| n.parse::<u32>().ok());
    numbers.take(3).lt([1, 2, 9])
}
