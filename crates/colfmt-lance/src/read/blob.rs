//! Large values that lie outside the pages, which hold only a descriptor for each.
//!
//! ```text
//! v1 position | size; with size 0, a position other than 0 is a null's levels
//! v2 kind | position | size | id of a side file | URI
//! ```

use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{UInt8Type, UInt32Type, UInt64Type};
use arrow_array::{Array, ArrayRef, LargeBinaryArray, StringArray, StructArray, UInt64Array};
use arrow_buffer::NullBuffer;
use arrow_schema::{DataType, Field as ArrowField, FieldRef};
use bytes::Bytes;
use colfmt_common::buffer::Pooled;
use colfmt_common::decoded::check_decoded;
use colfmt_common::{Error, ErrorKind, Result};
use colfmt_core::levels::Levels;
use colfmt_io::traffic::IoCounter;
use colfmt_io::{Input, ReadPlan};
use colfmt_scan::context::ScanContext;
use foldhash::HashMap;

use super::arrays::{join_struct, mismatch, to_offsets};
use super::file::FileReader;
use super::values::Values;
use crate::blob::{self, BlobKind};
use crate::codec::levels;
use crate::container::extent;
use crate::layers::Layers;
use crate::{Field, FileVersion};

/// A blob is a file that is read only as far as it is asked for. Each clone has its own position.
#[derive(Clone)]
pub struct Blob {
    place: BlobLocation,
    bytes: Range<u64>,
    cursor: u64,
}

#[derive(Clone)]
enum BlobLocation {
    Stored(Arc<Input>, IoCounter),
    External(Arc<str>),
}

impl Blob {
    /// Its size in bytes. For a blob outside the table, zero may mean that it was not recorded.
    pub fn size(&self) -> u64 {
        self.bytes.end - self.bytes.start
    }

    /// Where it is, if the table only refers to it. colfmt does not follow such a reference.
    pub fn uri(&self) -> Option<&str> {
        match &self.place {
            BlobLocation::Stored(..) => None,
            BlobLocation::External(uri) => Some(uri),
        }
    }

    /// Those of its bytes, in one read.
    pub fn read_range(&self, range: Range<u64>) -> Result<Bytes> {
        let ((input, counter), size, start) = (self.input()?, self.size(), self.bytes.start);
        if range.start > range.end || range.end > size {
            let cause = format_args!("bytes {range:?} lie outside a blob of {size} bytes");
            return Err(Error::new(ErrorKind::OutOfRange, cause));
        }
        Ok(input.read(start + range.start..start + range.end, counter)?.into())
    }

    fn input(&self) -> Result<(&Arc<Input>, &IoCounter)> {
        match &self.place {
            BlobLocation::Stored(input, counter) => Ok((input, counter)),
            BlobLocation::External(uri) => {
                Err(Error::unsupported(format_args!("the blob lies outside the table, at {uri:?}")))
            }
        }
    }
}

impl Read for Blob {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let ((input, counter), from) = (self.input()?, self.cursor.min(self.size()));
        let count = (self.size() - from).min(out.len() as u64);
        input.read_into(self.bytes.start + from, &mut out[..count as usize], counter)?;
        self.cursor += count;
        Ok(count as usize)
    }

    /// One read, rather than a series of growing ones.
    fn read_to_end(&mut self, out: &mut Vec<u8>) -> io::Result<usize> {
        let rest = self.read_range(self.cursor.min(self.size())..self.size())?;
        self.cursor += rest.len() as u64;
        out.extend_from_slice(&rest);
        Ok(rest.len())
    }
}

impl Seek for Blob {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(step) => self.size().checked_add_signed(step),
            SeekFrom::Current(step) => self.cursor.checked_add_signed(step),
        };
        self.cursor = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.cursor)
    }
}

impl std::fmt::Debug for Blob {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Blob").field("size", &self.size()).field("uri", &self.uri()).finish()
    }
}

/// What the pages of a blob `column` hold. Only the file can tell: when pylance commits, it gives
/// a column of blob v1 the type of the second, and leaves the files as they are.
pub fn descriptor_type(file: &FileReader, column: usize) -> DataType {
    let owners = file.schema().column_owners(file.version());
    let is_struct = owners.get(column).is_some_and(|field| blob::is_v2(field));
    blob::descriptor_type(is_struct && file.version() >= FileVersion::V2_2)
}

/// A field that reads the descriptors of the blob `field`, which are of this type.
pub fn descriptor_field(field: &Field, descriptors: DataType) -> Result<Field> {
    let arrow = ArrowField::new(&field.name, descriptors, true);
    let mut descriptors = Field::from_arrow(&arrow.with_metadata([("packed", "true")]), &mut 0)?;
    descriptors.id = field.id;
    Ok(descriptors)
}

/// The levels that blob v1's descriptors hold, from the one at `first` on.
pub fn definition_levels(descriptors: &Values, first: usize, layers: &Layers) -> Result<Levels> {
    let Values::Struct(fields) = descriptors else { return Err(mismatch()) };
    let [
        (_, Values::Fixed { bytes: positions, width: 8 }),
        (_, Values::Fixed { bytes: sizes, width: 8 }),
    ] = &fields[..]
    else {
        return Err(mismatch());
    };
    if layers.max_repetition > 0 {
        return Err(Error::unsupported("blobs of the first design cannot be read from a list"));
    }
    let [positions, sizes]: [&[u64]; 2] =
        [positions, sizes].map(|bytes| bytemuck::cast_slice(bytes));
    let level = |(&position, &size)| {
        if size == 0 { (position >> blob::DEFINITION_SHIFT) as u16 } else { 0 }
    };
    let plain: Vec<u16> = positions.iter().zip(sizes).skip(first).map(level).collect();
    levels::from_plain(&plain, layers.max_definition)
}

/// The total size of the blobs that these `descriptors` stand for.
pub fn described_bytes(descriptors: &Values) -> usize {
    let Values::Struct(fields) = descriptors else { return 0 };
    let Some((_, Values::Fixed { bytes, width: 8 })) =
        fields.iter().find(|(name, _)| name == "size")
    else {
        return 0;
    };
    // A damaged size must not overflow the sum, and no batch has room for two such blobs.
    let size = |size: &[u8; 8]| u64::from_le_bytes(*size).min(u32::MAX.into()) as usize;
    bytes.as_chunks().0.iter().map(size).sum()
}

/// Follows the descriptors of one column.
pub struct BlobReader {
    file: Arc<FileReader>,
    counter: IoCounter,
    context: Arc<ScanContext>,
}

impl BlobReader {
    pub fn new(file: Arc<FileReader>, counter: IoCounter, context: Arc<ScanContext>) -> Self {
        Self { file, counter, context }
    }

    pub fn locate(&self, descriptors: &StructArray) -> Result<Vec<Option<Blob>>> {
        let column = |name| descriptors.column_by_name(name);
        let numbers = |name| {
            column(name).and_then(|c| c.as_primitive_opt::<UInt64Type>()).ok_or_else(mismatch)
        };
        let (positions, sizes) = (numbers("position")?, numbers("size")?);
        let v2_columns = column("kind").zip(column("blob_id")).zip(column("blob_uri"));
        let mut side_files = HashMap::default();
        let locate = |row| {
            let (position, size) = (positions.value(row), sizes.value(row));
            let place = match v2_columns {
                _ if descriptors.is_null(row) => return Ok(None),
                None if size == 0 && position != 0 => return Ok(None),
                None => self.stored_in(self.file.input.clone()),
                Some(((kinds, ids), uris)) => {
                    match BlobKind::parse(kinds.as_primitive::<UInt8Type>().value(row))? {
                        BlobKind::Inline => self.stored_in(self.file.input.clone()),
                        BlobKind::Shared | BlobKind::Dedicated => self.side_file(
                            ids.as_primitive::<UInt32Type>().value(row),
                            &mut side_files,
                        )?,
                        BlobKind::External => {
                            BlobLocation::External(uris.as_string::<i32>().value(row).into())
                        }
                    }
                }
            };
            let bytes = extent(position, size);
            if let BlobLocation::Stored(input, _) = &place {
                input.check(&bytes)?;
            }
            Ok(Some(Blob { place, bytes, cursor: 0 }))
        };
        (0..descriptors.len()).map(locate).collect()
    }

    fn stored_in(&self, input: Arc<Input>) -> BlobLocation {
        BlobLocation::Stored(input, self.counter.clone())
    }

    fn side_file(&self, id: u32, open: &mut HashMap<u32, BlobLocation>) -> Result<BlobLocation> {
        if let Some(known) = open.get(&id) {
            return Ok(known.clone());
        }
        let no_table = || Error::unsupported("a blob lies in a side file; open the file's table");
        let source =
            self.file.side_files.as_ref().ok_or_else(no_table)?(&blob::side_file_name(id))?;
        let (input, _) = Input::open(source, (), self.file.cache.clone(), &self.counter)?;
        Ok(open.entry(id).or_insert(self.stored_in(Arc::new(input))).clone())
    }

    /// The blobs themselves: as bytes, or in blob v2 as structs of `data` and `uri`.
    pub fn load(&self, descriptors: &StructArray, output: &DataType) -> Result<ArrayRef> {
        let blobs = self.locate(descriptors)?;
        let DataType::Struct(fields) = output else {
            return Ok(arrow_cast::cast(&self.contents(&blobs)?, output)?);
        };
        let external =
            || blobs.iter().map(|blob| blob.as_ref().filter(|blob| blob.uri().is_some()));
        let ranged = |number: fn(&Blob) -> u64| {
            let parts = external().map(|blob| blob.filter(|blob| blob.size() > 0));
            parts.map(|blob| blob.map(number)).collect::<UInt64Array>()
        };
        let column = |field: &FieldRef| {
            let array: &dyn Array = match field.name().as_str() {
                "data" => &self.contents(&blobs)?,
                "uri" => &external().map(|blob| blob?.uri()).collect::<StringArray>(),
                "position" => &ranged(|blob| blob.bytes.start),
                "size" => &ranged(Blob::size),
                _ => return Ok(None),
            };
            Ok(Some(arrow_cast::cast(array, field.data_type())?))
        };
        let columns = fields.iter().map(column).collect::<Result<_>>()?;
        let nulls: NullBuffer = blobs.iter().map(Option::is_some).collect();
        join_struct(fields, columns, Some(nulls), blobs.len())
    }

    fn contents(&self, blobs: &[Option<Blob>]) -> Result<LargeBinaryArray> {
        fn stored(blob: &Option<Blob>) -> Option<(&Arc<Input>, Range<u64>)> {
            blob.as_ref().and_then(|blob| Some((blob.input().ok()?.0, blob.bytes.clone())))
        }
        let mut starts = Vec::with_capacity(blobs.len());
        let mut total = 0_usize;
        for blob in blobs {
            starts.push(total);
            total += stored(blob).map_or(0, |(_, bytes)| (bytes.end - bytes.start) as usize);
            check_decoded(total, self.file.limits.page_bytes)
                .map_err(|error| error.context("a blob this large is best read lazily"))?;
        }
        let places = blobs.iter().filter_map(stored).collect::<Vec<_>>();
        let mut bytes = Pooled::with_capacity(total)?;
        for same_file in places.chunk_by(|a, b| Arc::ptr_eq(a.0, b.0)) {
            let ranges = same_file.iter().map(|(_, range)| range.clone()).filter(|r| !r.is_empty());
            let plan = ReadPlan { ranges: ranges.clone().collect(), counter: self.counter.clone() };
            let mut stream = same_file[0].0.stream(plan, self.context.prefetcher())?;
            for range in ranges {
                stream.read_into(range.start, bytes.grow((range.end - range.start) as usize)?)?;
            }
        }
        let nulls: NullBuffer = blobs.iter().map(|blob| stored(blob).is_some()).collect();
        Ok(LargeBinaryArray::try_new(to_offsets(&starts, total)?, bytes.finish(), Some(nulls))?)
    }
}
