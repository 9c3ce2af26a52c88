//! The staged rows on disk.
//!
//! ```text
//! rows           the rows, one after the other
//! ends           where each ends, in 8 bytes; empty if all have one size
//! entries-N      the dictionary of column N, as Arrow IPC
//! done           there once the others are whole; it holds the seed of their keystreams
//! ```
//!
//! With a key, each file is encrypted as a whole in AES-CTR, so every row keeps its place.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow_schema::SchemaRef;
use colfmt_common::encryption::{Key, TemporaryFile};
use colfmt_common::{Error, Result};
use colfmt_core::encryption::{Keystream, random_bytes};

use super::codec::{Decoder, Encoder};
use super::columns::{Dictionaries, staged_type};

const ROWS: &str = "rows";
const ENDS: &str = "ends";
const DONE: &str = "done";
const END_BYTES: usize = size_of::<u64>();
/// Linux keeps writes of this size in huge pages, which are quick to map.
pub const HUGE_PAGE: usize = 2 << 20;

/// The keystream of each file, if they are encrypted.
struct Keystreams<'a> {
    key: Option<&'a Key>,
    seed: [u8; 16],
}

impl Keystreams<'_> {
    fn rows(&self) -> Option<Keystream> {
        self.numbered(0)
    }

    fn ends(&self) -> Option<Keystream> {
        self.numbered(1)
    }

    fn entries(&self, column: usize) -> Option<Keystream> {
        self.numbered(2 + column)
    }

    fn numbered(&self, number: usize) -> Option<Keystream> {
        Some(Keystream::new(self.key?, self.seed, number))
    }
}

pub fn is_done(folder: &Path) -> bool {
    folder.join(DONE).exists()
}

/// Gives back the room of a copy that failed.
pub fn discard(folder: &Path) {
    [ROWS, ENDS].into_iter().for_each(|name| drop(fs::remove_file(folder.join(name))));
}

/// Writes `batches`, and tells `progress` how many rows that has made.
pub fn write(
    folder: &Path,
    key: Option<&Key>,
    schema: &SchemaRef,
    batches: impl Iterator<Item = Result<RecordBatch>>,
    progress: &mut dyn FnMut(usize) -> Result<()>,
) -> Result<()> {
    let keystreams = Keystreams { key, seed: random_bytes()? };
    let create = |name: &str, keystream| {
        File::create(folder.join(name)).map(|file| TemporaryFile::new(file, keystream))
    };
    let mut rows = create(ROWS, keystreams.rows())?;
    let mut ends = BufWriter::new(create(ENDS, keystreams.ends())?);
    let mut dictionaries = Dictionaries::new(schema);
    let mut buffer = Vec::new();
    let mut written = 0;
    let mut count = 0;
    let mut shortest = usize::MAX;
    let mut longest = 0;
    for batch in batches {
        let batch = batch?;
        let columns = dictionaries.stage(&batch)?;
        let encoders: Vec<_> =
            columns.iter().map(|array| Encoder::new(array)).collect::<Result<_>>()?;
        for row in 0..batch.num_rows() {
            let start = buffer.len();
            encoders.iter().for_each(|column| column.write(row..row + 1, &mut buffer));
            shortest = shortest.min(buffer.len() - start);
            longest = longest.max(buffer.len() - start);
            ends.write_all(&(written + buffer.len() as u64).to_ne_bytes())?;
            if buffer.len() >= HUGE_PAGE {
                let whole = buffer.len() / HUGE_PAGE * HUGE_PAGE;
                rows.write_all(&buffer[..whole])?;
                written += whole as u64;
                buffer.drain(..whole);
            }
        }
        count += batch.num_rows();
        progress(count)?;
    }
    rows.write_all(&buffer)?;
    let ends = ends.into_inner().map_err(|error| error.into_error())?;
    if shortest == longest {
        ends.file().set_len(0)?;
    }
    for (column, entries) in
        dictionaries.0.into_iter().enumerate().filter(|(_, all)| !all.is_empty())
    {
        let batch = RecordBatch::try_from_iter_with_nullable([("", entries, true)])?;
        let file = create(&format!("entries-{column}"), keystreams.entries(column))?;
        let mut writer = colfmt_ipc::Writer::stream(file, batch.schema())?;
        writer.write(&batch)?;
        writer.finish()?;
    }
    let unfinished = folder.join(DONE).with_extension("tmp");
    fs::write(&unfinished, keystreams.seed)?;
    Ok(fs::rename(unfinished, folder.join(DONE))?)
}

pub struct StagedRows {
    pub(crate) rows: File,
    pub(crate) keystream: Option<Keystream>,
    size: u64,
    ends: Ends,
    dictionaries: Dictionaries,
    /// The bytes of an average row.
    pub row_bytes: usize,
}

enum Ends {
    Even,
    InMemory(Vec<u8>),
    OnDisk(File, Option<Keystream>),
}

impl StagedRows {
    /// It keeps the ends of the `count` rows in memory if they have at most `max_bytes`.
    pub fn open(
        folder: &Path,
        key: Option<&Key>,
        schema: &SchemaRef,
        count: usize,
        max_bytes: usize,
    ) -> Result<Self> {
        let seed = fs::read(folder.join(DONE))?.try_into().map_err(|_| damaged())?;
        let keystreams = Keystreams { key, seed };
        let rows = File::open(folder.join(ROWS))?;
        let ends = File::open(folder.join(ENDS))?;
        let ends = match ends.metadata()?.len() {
            0 => Ends::Even,
            bytes if bytes <= max_bytes as u64 => {
                let mut all = fs::read(folder.join(ENDS))?;
                keystreams.ends().iter().for_each(|keystream| keystream.apply(0, &mut all));
                Ends::InMemory(all)
            }
            _ => Ends::OnDisk(ends, keystreams.ends()),
        };
        let mut dictionaries = Dictionaries::new(schema);
        for (column, entries) in dictionaries.0.iter_mut().enumerate() {
            let path = folder.join(format!("entries-{column}"));
            if path.exists() {
                let file = TemporaryFile::new(File::open(path)?, keystreams.entries(column));
                let mut reader = colfmt_ipc::ReadOptions::default().open_reader(file)?;
                *entries = reader.next_batch()?.ok_or_else(damaged)?.column(0).clone();
            }
        }
        let size = rows.metadata()?.len();
        let row_bytes = size as usize / count.max(1);
        Ok(Self { rows, keystream: keystreams.rows(), size, ends, dictionaries, row_bytes })
    }

    pub(crate) fn decode<'a>(
        &self,
        rows: impl ExactSizeIterator<Item = &'a [u8]>,
        schema: &SchemaRef,
    ) -> Result<RecordBatch> {
        let count = rows.len();
        let types = schema.fields().iter().map(|field| staged_type(field.data_type()));
        let mut decoders: Vec<_> =
            types.map(|staged| Decoder::new(&staged, count)).collect::<Result<_>>()?;
        for mut input in rows {
            decoders
                .iter_mut()
                .try_for_each(|column| column.read(1, &mut input))
                .ok_or_else(damaged)?;
        }
        let restore = |(column, decoder): (usize, Decoder)| -> Result<ArrayRef> {
            let field = schema.field(column);
            let array = decoder
                .finish()
                .and_then(|staged| self.dictionaries.restore(column, &staged, field.data_type()));
            array.map_err(|error| error.with_column(field.name()))
        };
        let columns = decoders.into_iter().enumerate().map(restore).collect::<Result<_>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(count));
        Ok(RecordBatch::try_new_with_options(schema.clone(), columns, &options)?)
    }

    pub(crate) fn range_of(&self, row: usize) -> Result<Range<u64>> {
        // The end of the row before, which is 0 for the first, and the row's own.
        let mut pair = [[0; END_BYTES]; 2];
        let wanted = pair[usize::from(row == 0)..].as_flattened_mut();
        let start = row.saturating_sub(1) * END_BYTES;
        match &self.ends {
            Ends::Even => {
                return Ok((row * self.row_bytes) as u64..((row + 1) * self.row_bytes) as u64);
            }
            Ends::InMemory(all) => {
                wanted.copy_from_slice(all.get(start..start + wanted.len()).ok_or_else(damaged)?)
            }
            Ends::OnDisk(file, keystream) => {
                file.read_exact_at(wanted, start as u64)?;
                keystream.iter().for_each(|keystream| keystream.apply(start as u64, wanted));
            }
        }
        let [start, end] = pair.map(u64::from_ne_bytes);
        (start <= end && end <= self.size).then_some(start..end).ok_or_else(damaged)
    }
}

fn damaged() -> Error {
    Error::corrupt("the staged rows have been changed")
}
