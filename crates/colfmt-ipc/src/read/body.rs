//! Validates a batch's header against its schema and its body, and decompresses the body.
//!
//! What comes out has every count in range, and every buffer inside the body and exactly as long
//! as its array needs. Arrow's decoder then checks the contents: offsets, keys, views and UTF-8.

use std::io::Read;

use arrow_buffer::Buffer;
use arrow_data::BufferSpec;
use arrow_ipc as fb;
use arrow_schema::{DataType, Schema, UnionMode};
use colfmt_common::buffer::Pooled;
use colfmt_common::nesting::children;
use colfmt_common::{Error, Limits, Result, ensure};
use colfmt_core::limits::check_limit;

use super::header::size;
use super::input::append;
use crate::framing::{ALIGNMENT, BodyLayout};

/// The longest array that no bytes vouch for, such as one of nulls. The format advises this bound.
const MAX_VALUES_WITHOUT_BYTES: usize = i32::MAX as usize;

pub fn check(
    schema: &Schema,
    batch: fb::RecordBatch,
    body: Buffer,
    version: fb::MetadataVersion,
    decompressor: &mut Decompressor,
) -> Result<(BodyLayout, Buffer)> {
    let rows = size(batch.length(), "its number of rows")?;
    ensure!(
        !schema.fields().is_empty() || rows <= MAX_VALUES_WITHOUT_BYTES,
        "it claims {rows} rows"
    );
    let body = match batch.compression() {
        Some(compression) => decompressor.body(batch, compression.codec(), &body)?,
        None => Body::plain(batch, body)?,
    };
    let mut checker = LayoutChecker {
        nodes: &mut batch.nodes().into_iter().flatten().copied(),
        variadic_counts: &mut batch.variadicBufferCounts().into_iter().flatten(),
        buffers: body.buffers.iter(),
        bytes: &body.bytes,
        version,
        checked: BodyLayout::default(),
    };
    for field in schema.fields() {
        let with_column = |error: Error| error.with_column(field.name());
        let len = checker.array(field.data_type()).map_err(with_column)?;
        if len != rows {
            return Err(with_column(Error::corrupt(format_args!("{len} values for {rows} rows"))));
        }
    }
    let is_all = checker.nodes.next().is_none() && checker.buffers.next().is_none();
    ensure!(is_all, "it has more arrays or buffers than the schema has use for");
    Ok((checker.checked, body.bytes))
}

/// An uncompressed body, and the start and length of each buffer in it.
struct Body {
    bytes: Buffer,
    buffers: Vec<(usize, usize)>,
}

impl Body {
    fn plain(batch: fb::RecordBatch, bytes: Buffer) -> Result<Self> {
        let buffers = locate(batch, bytes.len())?;
        let is_aligned = bytes.as_ptr().addr().is_multiple_of(size_of::<i32>());
        let bytes = if is_aligned { bytes } else { Buffer::from(bytes.as_slice()) };
        Ok(Self { bytes, buffers })
    }
}

fn locate(batch: fb::RecordBatch, body_length: usize) -> Result<Vec<(usize, usize)>> {
    let mut total = 0;
    let places = batch.buffers().into_iter().flatten().map(|buffer| {
        let len = size(buffer.length(), "a buffer's length")?;
        let start = if len == 0 { 0 } else { size(buffer.offset(), "a buffer's offset")? };
        ensure!(start + len <= body_length, "a buffer ends after the body's {body_length} bytes");
        total += len;
        ensure!(total <= body_length, "its buffers overlap");
        Ok((start, len))
    });
    places.collect()
}

pub struct Decompressor {
    limits: Limits,
    zstd: Option<zstd::zstd_safe::DCtx<'static>>,
}

impl Decompressor {
    pub fn new(limits: Limits) -> Self {
        Self { limits, zstd: None }
    }

    fn body(
        &mut self,
        batch: fb::RecordBatch,
        codec: fb::CompressionType,
        compressed: &[u8],
    ) -> Result<Body> {
        let mut out = Pooled::with_capacity(compressed.len())?;
        let mut buffers = Vec::new();
        for (start, len) in locate(batch, compressed.len())? {
            let padding = out.len().next_multiple_of(ALIGNMENT) - out.len();
            out.grow(padding)?.fill(0);
            let out_start = out.len();
            if len > 0 {
                self.buffer(codec, &compressed[start..start + len], &mut out)?;
            }
            buffers.push((out_start, out.len() - out_start));
        }
        Ok(Body { bytes: out.finish(), buffers })
    }

    fn buffer(
        &mut self,
        codec: fb::CompressionType,
        bytes: &[u8],
        out: &mut Pooled<u8>,
    ) -> Result<()> {
        let Some((claimed, frame)) = bytes.split_first_chunk() else {
            return Err(Error::corrupt("a compressed buffer has no length"));
        };
        let claimed = match i64::from_le_bytes(*claimed) {
            -1 => return out.extend_from_slice(frame),
            0 => return Ok(()),
            claimed => size(claimed, "a buffer's length")?,
        };
        check_limit("a buffer's length", claimed, "page_bytes", self.limits.page_bytes)?;
        let mut decoder: Box<dyn Read> = match codec {
            fb::CompressionType::LZ4_FRAME => Box::new(lz4_flex::frame::FrameDecoder::new(frame)),
            fb::CompressionType::ZSTD => {
                let context = self.zstd.get_or_insert_default();
                Box::new(zstd::stream::read::Decoder::with_context(frame, context))
            }
            other => return Err(Error::unsupported(format_args!("it is compressed as {other:?}"))),
        };
        // Asking for a byte more reaches the end of the frame, and with it any checksum.
        let len =
            append(&mut decoder, claimed + 1, out).map_err(|error| match error.io_error() {
                Some(cause) => {
                    Error::corrupt(format_args!("a buffer does not decompress: {cause}"))
                }
                None => error,
            })?;
        ensure!(len == claimed, "a buffer does not decompress to the {claimed} bytes it claims");
        Ok(())
    }
}

struct LayoutChecker<'a> {
    nodes: &'a mut dyn Iterator<Item = fb::FieldNode>,
    variadic_counts: &'a mut dyn Iterator<Item = i64>,
    buffers: std::slice::Iter<'a, (usize, usize)>,
    bytes: &'a [u8],
    version: fb::MetadataVersion,
    checked: BodyLayout,
}

impl LayoutChecker<'_> {
    /// Checks the next array and those inside it, and returns its length.
    fn array(&mut self, data_type: &DataType) -> Result<usize> {
        use DataType::*;
        let len = self.node(data_type)?;
        match data_type {
            Utf8 | Binary | List(_) | Map(..) => self.offsets(len, size_of::<i32>())?,
            LargeUtf8 | LargeBinary | LargeList(_) => self.offsets(len, size_of::<i64>())?,
            Boolean => self.buffer(len.div_ceil(8), 1).map(drop)?,
            Dictionary(keys, _) => return self.fixed_width_buffers(keys, len).map(|()| len),
            Union(_, mode) => {
                self.buffer(len, 1)?;
                if *mode == UnionMode::Dense {
                    // Arrow realigns every other kind of buffer.
                    let start = self.buffer(len, size_of::<i32>())?;
                    ensure!(start.is_multiple_of(size_of::<i32>()), "its offsets are not aligned");
                }
            }
            _ => self.fixed_width_buffers(data_type, len)?,
        }
        match data_type {
            Utf8 | Binary | LargeUtf8 | LargeBinary => self.whole_buffer()?,
            Utf8View | BinaryView => self.variadic_buffers()?,
            _ => self.children(data_type, len)?,
        }
        Ok(len)
    }

    /// The length, the null count and the validity bitmap.
    fn node(&mut self, data_type: &DataType) -> Result<usize> {
        use DataType::*;
        let node = self.nodes.next().ok_or_else(|| Error::corrupt("an array is missing"))?;
        let len = size(node.length(), "an array's length")?;
        let longest = self.bytes.len().saturating_mul(8).max(MAX_VALUES_WITHOUT_BYTES);
        ensure!(len <= longest, "an array claims {len} values");
        let mut nulls = size(node.null_count(), "a null count")?;
        ensure!(nulls <= len, "{nulls} of {len} values are said to be null");
        match data_type {
            Null => nulls = len,
            Union(..) | RunEndEncoded(..) => {
                ensure!(nulls == 0, "a union or an array of runs has nulls of its own");
                if matches!(data_type, Union(..)) && self.version < fb::MetadataVersion::V5 {
                    self.next_buffer()?;
                }
            }
            _ => self.buffer(if nulls > 0 { len.div_ceil(8) } else { 0 }, 1).map(drop)?,
        }
        self.checked.nodes.push(fb::FieldNode::new(len as i64, nulls as i64));
        Ok(len)
    }

    fn children(&mut self, data_type: &DataType, len: usize) -> Result<()> {
        let needed = match data_type {
            DataType::FixedSizeList(_, size) => len.saturating_mul(*size as usize),
            DataType::Struct(_) | DataType::Union(_, UnionMode::Sparse) => len,
            _ => 0,
        };
        let ends = self.checked.buffers.len() + 1;
        for child in children(data_type) {
            let found = self.array(child.data_type())?;
            ensure!(found >= needed, "{:?} has {found} values, not {needed}", child.name());
        }
        if let DataType::RunEndEncoded(field, _) = data_type {
            let ends = self.checked.buffers[ends];
            let width = field.data_type().primitive_width();
            let ends = &self.bytes[ends.offset() as usize..][..ends.length() as usize];
            let last = ends.rchunks(width.unwrap_or(1)).next().unwrap_or_default();
            let covered = last.iter().rev().fold(0, |end, &byte| end << 8 | u64::from(byte));
            ensure!(covered >= len as u64, "its runs cover {covered} of {len} values");
        }
        Ok(())
    }

    fn fixed_width_buffers(&mut self, data_type: &DataType, len: usize) -> Result<()> {
        for spec in arrow_data::layout(data_type).buffers {
            if let BufferSpec::FixedWidth { byte_width, .. } = spec {
                self.buffer(len, byte_width)?;
            }
        }
        Ok(())
    }

    fn offsets(&mut self, len: usize, width: usize) -> Result<()> {
        // An empty array may have one offset or none, and the one means nothing.
        self.buffer(if len == 0 { 0 } else { len + 1 }, width).map(drop)
    }

    fn variadic_buffers(&mut self) -> Result<()> {
        let count = self.variadic_counts.next();
        let count = count.ok_or_else(|| Error::corrupt("its number of buffers is missing"))?;
        (0..size(count, "its number of buffers")?).try_for_each(|_| self.whole_buffer())?;
        self.checked.variadic_counts.push(count);
        Ok(())
    }

    /// Takes `count` elements of the next buffer, and returns where they start.
    fn buffer(&mut self, count: usize, width: usize) -> Result<usize> {
        let (start, len) = self.next_buffer()?;
        let needed = count.saturating_mul(width);
        ensure!(needed <= len, "a buffer has {len} bytes, not the {needed} that its array needs");
        self.checked.buffers.push(fb::Buffer::new(start as i64, needed as i64));
        Ok(start)
    }

    fn whole_buffer(&mut self) -> Result<()> {
        let (start, len) = self.next_buffer()?;
        self.checked.buffers.push(fb::Buffer::new(start as i64, len as i64));
        Ok(())
    }

    fn next_buffer(&mut self) -> Result<(usize, usize)> {
        self.buffers.next().copied().ok_or_else(|| Error::corrupt("a buffer is missing"))
    }
}
