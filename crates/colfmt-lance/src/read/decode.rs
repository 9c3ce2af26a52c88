//! Codecs into values, in the three places where they occur: a chunk, a block and a zipped value.
//!
//! ```text
//! strings in a chunk   n + 1 offsets from the buffer's start | bytes
//! strings as a block   bits of an offset | start of the bytes | n + 1 offsets from there | bytes
//! ```

use std::ops::Range;
use std::sync::Arc;

use colfmt_common::buffer::Pooled;
use colfmt_common::{Result, ensure};
use colfmt_core::bits::{Bitmap, Bits};
use colfmt_core::kernels;

use super::arrays::mismatch;
use super::strings::{StringDictionary, Strings};
use super::values::Values;
use crate::codec::bitpack::{self, Word};
use crate::codec::fsst::SymbolTable;
use crate::codec::run_length::{self, Runs};
use crate::codec::{Codec, Extent, general, take_bytes, take_number, with_word};

/// The value buffers of a chunk, and which of its `count` values are wanted.
#[derive(Clone)]
pub struct ChunkValues<'a> {
    pub buffers: &'a [&'a [u8]],
    pub count: usize,
    pub wanted: Range<usize>,
}

impl<'a> ChunkValues<'a> {
    /// The first buffer, which has to hold so many `bits` for every value.
    fn first(&self, bits: usize) -> Result<&'a [u8]> {
        let buffer = *self.buffers.first().ok_or_else(mismatch)?;
        take_bytes(&mut { buffer }, self.count.saturating_mul(bits).div_ceil(8))?;
        Ok(buffer)
    }

    fn bits(&self) -> Result<Bits<'a>> {
        Ok(Bits::new(self.first(1)?, self.wanted.start, self.wanted.len()))
    }

    fn rows(&self, width: usize) -> Result<&'a [u8]> {
        Ok(&self.first(width * 8)?[self.wanted.start * width..self.wanted.end * width])
    }
}

/// Adds the wanted values of a chunk to `out`.
pub fn chunk(codec: &Codec, part: ChunkValues, out: &mut Values) -> Result<()> {
    match (codec, out) {
        (Codec::Flat { bits: 1 }, Values::Bits(bits)) => bits.extend(part.bits()?),
        (Codec::AllNull, out) => out.push_defaults(part.wanted.len())?,
        (_, Values::Fixed { width, bytes }) => {
            ensure!(word_bytes(codec) == Some(*width), "the values are not of the column's width");
            words(codec, part.clone(), bytes.grow(part.wanted.len().saturating_mul(*width))?)?;
        }
        (Codec::Variable { offset_bytes, symbols }, Values::Strings(strings)) => {
            let buffer = part.first(0)?;
            let offsets =
                Offsets { bytes: buffer, width: *offset_bytes, symbols: symbols.as_deref() };
            offsets.push(part.wanted, buffer, strings)?;
        }
        (
            Codec::List { size, has_validity, items: codec },
            Values::List { size: ours, item_validity, items },
        ) if size == ours => {
            let count = part.count.checked_mul(*size).ok_or_else(mismatch)?;
            let wanted = part.wanted.start * size..part.wanted.end * size;
            let mut part = ChunkValues { count, wanted, ..part };
            if *has_validity {
                item_validity.bits().extend(part.bits()?);
                part.buffers = &part.buffers[1..];
            } else {
                item_validity.push_valid(part.wanted.len());
            }
            chunk(codec, part, items)?;
        }
        (Codec::Packed { field_bytes }, out) => {
            unpack_rows(field_bytes, part.rows(field_bytes.iter().sum())?, part.wanted.len(), out)?;
        }
        _ => return Err(mismatch()),
    }
    Ok(())
}

fn word_bytes(codec: &Codec) -> Option<usize> {
    match *codec {
        Codec::Flat { bits } if bits % 8 == 0 => Some(bits / 8),
        Codec::Bitpacked { word_bytes, .. }
        | Codec::RunLength { word_bytes }
        | Codec::Split { word_bytes } => Some(word_bytes),
        _ => None,
    }
}

/// Fills `out`, which is aligned and has room for just the wanted values.
fn words(codec: &Codec, part: ChunkValues, out: &mut [u8]) -> Result<()> {
    match (codec, part.buffers) {
        (Codec::Flat { bits }, _) => out.copy_from_slice(part.rows(bits / 8)?),
        (&Codec::Bitpacked { word_bytes, width }, [bytes]) => {
            with_word!(word_bytes, bitpack::decode(bytes, width, part.count, part.wanted, out))?;
        }
        (&Codec::RunLength { word_bytes }, [values, lengths]) => {
            let runs = Runs { values, lengths };
            with_word!(word_bytes, run_length::decode(runs, part.count, part.wanted, out))?;
        }
        (&Codec::Split { word_bytes }, _) => {
            let streams = part.first(word_bytes * 8)?;
            kernels::interleave(streams, part.count, word_bytes, part.wanted.start, out);
        }
        _ => return Err(mismatch()),
    }
    Ok(())
}

struct Offsets<'a> {
    bytes: &'a [u8],
    width: usize,
    symbols: Option<&'a SymbolTable>,
}

impl Offsets<'_> {
    fn push(&self, wanted: Range<usize>, source: &[u8], out: &mut Strings) -> Result<()> {
        fn widen<T: Word>(bytes: &[u8]) -> Vec<usize> {
            bytes.chunks_exact(size_of::<T>()).map(|word| T::at(word, 0).into() as usize).collect()
        }
        let bytes = take_bytes(&mut { self.bytes }, (wanted.end + 1).saturating_mul(self.width))?;
        let bounds = with_word!(self.width, widen(&bytes[wanted.start * self.width..]));
        out.push_between(&bounds, source, self.symbols)
    }
}

/// Adds `count` packed structs, whose fields have `field_bytes`.
pub fn unpack_rows(
    field_bytes: &[usize],
    rows: &[u8],
    count: usize,
    out: &mut Values,
) -> Result<()> {
    let Values::Struct(fields) = out else { return Err(mismatch()) };
    let stride: usize = field_bytes.iter().sum();
    if fields.len() != field_bytes.len() || field_bytes.contains(&0) || rows.len() != count * stride
    {
        return Err(mismatch());
    }
    let mut start = 0;
    for ((_, field), &width) in fields.iter_mut().zip(field_bytes) {
        field.push_plain(count, count * width, &mut |out| {
            let cells = out.chunks_exact_mut(width).zip(rows.chunks_exact(stride));
            cells.for_each(|(cell, row)| cell.copy_from_slice(&row[start..][..width]));
            Ok(())
        })?;
        start += width;
    }
    Ok(())
}

/// Adds the one value that `bytes` hold in a full-zip page. It may inflate to `limit` bytes.
#[inline]
pub fn zipped(codec: &Codec, bytes: &[u8], limit: usize, out: &mut Values) -> Result<()> {
    match (codec, out) {
        (Codec::Variable { symbols, .. }, Values::Strings(out)) => {
            out.push(bytes, symbols.as_deref())
        }
        (codec, out) => zipped_other(codec, bytes, limit, out),
    }
}

fn zipped_other(codec: &Codec, mut bytes: &[u8], limit: usize, out: &mut Values) -> Result<()> {
    match (codec, bytes, out) {
        (Codec::Compressed { scheme, inner }, _, Values::Strings(out))
            if matches!(**inner, Codec::Variable { symbols: None, .. }) =>
        {
            general::decompress_onto(*scheme, bytes, limit, out.start(bytes.len())?)
        }
        (Codec::Compressed { scheme, inner }, _, out) => {
            zipped(inner, &general::decompress(*scheme, bytes, limit)?, limit, out)
        }
        (Codec::VariablePacked { fields }, _, Values::Struct(out)) if fields.len() == out.len() => {
            fields.iter().zip(out).try_for_each(|((extent, codec), (_, out))| {
                let length = match *extent {
                    Extent::Fixed(length) => length,
                    Extent::Prefixed(width) => take_number(&mut bytes, width)?,
                };
                zipped(codec, take_bytes(&mut bytes, length)?, limit, out)
            })
        }
        (Codec::Flat { .. }, &[byte], Values::Bits(bits)) => {
            bits.push_word(u64::from(byte & 1), 1);
            Ok(())
        }
        (codec, _, out) => {
            // The bitmaps of a list's items come first, each in whole bytes.
            let mut buffers = Vec::new();
            let mut level = codec;
            let mut count = 1_usize;
            while let Codec::List { size, has_validity, items } = level {
                (level, count) = (items, count.saturating_mul(*size));
                if *has_validity {
                    buffers.push(take_bytes(&mut bytes, count.div_ceil(8))?);
                }
            }
            buffers.push(bytes);
            chunk(codec, ChunkValues { buffers: &buffers, count: 1, wanted: 0..1 }, out)
        }
    }
}

/// Adds the `count` values of a block. It may inflate to `limit` bytes.
pub fn block(
    codec: &Codec,
    bytes: &[u8],
    count: usize,
    limit: usize,
    out: &mut Values,
) -> Result<()> {
    let whole = |buffers| ChunkValues { buffers, count, wanted: 0..count };
    match (codec, out) {
        (Codec::Compressed { scheme, inner }, out) => {
            block(inner, &general::decompress(*scheme, bytes, limit)?, count, limit, out)
        }
        (Codec::Variable { offset_bytes: width, symbols }, Values::Strings(strings)) => {
            let mut rest = bytes;
            ensure!(take_number(&mut rest, *width)? == width * 8, "the offsets' width is damaged");
            let source = bytes.get(take_number(&mut rest, *width)?..).unwrap_or_default();
            let offsets = Offsets { bytes: rest, width: *width, symbols: symbols.as_deref() };
            offsets.push(0..count, source, strings)
        }
        (Codec::RunLength { .. }, out) => {
            let Runs { values, lengths } = Runs::from_block(bytes)?;
            chunk(codec, whole(&[values, lengths]), out)
        }
        (_, out) => chunk(codec, whole(&[bytes]), out),
    }
}

/// The distinct values of a page.
pub enum Dictionary {
    Bits(Bitmap),
    Fixed { width: usize, bytes: Pooled<u8> },
    Strings(Arc<StringDictionary>),
}

impl Dictionary {
    pub fn new(entries: Values) -> Result<Self> {
        Ok(match entries {
            Values::Bits(bits) => Self::Bits(bits),
            Values::Fixed { width, bytes } => Self::Fixed { width, bytes },
            Values::Strings(strings) => Self::Strings(Arc::new(StringDictionary::new(*strings)?)),
            _ => return Err(mismatch()),
        })
    }

    pub fn len(&self) -> usize {
        match self {
            Self::Bits(bits) => bits.len(),
            Self::Fixed { width, bytes } => bytes.len() / width,
            Self::Strings(strings) => strings.len(),
        }
    }

    pub fn memory(&self) -> usize {
        match self {
            Self::Bits(bits) => bits.len() / 8,
            Self::Fixed { bytes, .. } => bytes.len(),
            Self::Strings(strings) => strings.memory(),
        }
    }

    /// Adds `count` entries, whose keys `fill` writes.
    pub fn push(
        &self,
        count: usize,
        fill: impl FnOnce(&mut [u32]) -> Result<()>,
        out: &mut Values,
    ) -> Result<()> {
        if let (Self::Strings(dictionary), Values::Strings(out)) = (self, &mut *out) {
            return fill(out.grow_keys(dictionary, count)?);
        }
        let mut keys = Pooled::for_overwrite(count)?;
        fill(&mut keys)?;
        match (self, out) {
            (Self::Bits(entries), Values::Bits(out)) => {
                kernels::check_indices(&keys, entries.len())?;
                keys.iter()
                    .for_each(|&key| out.push_word(entries.bits().word_at(key as usize) & 1, 1));
            }
            (Self::Fixed { width, bytes }, Values::Fixed { width: ours, bytes: out })
                if width == ours =>
            {
                let out = out.grow(keys.len().saturating_mul(*width))?;
                kernels::gather_bytes(bytes, *width, &keys, out)?;
            }
            _ => return Err(mismatch()),
        }
        Ok(())
    }
}

/// Fills `out` with the wanted keys of a chunk, whatever their width.
pub fn keys(codec: &Codec, part: ChunkValues, out: &mut [u32]) -> Result<()> {
    let width =
        word_bytes(codec).filter(|width| matches!(width, 1 | 2 | 4 | 8)).ok_or_else(mismatch)?;
    if width == 4 {
        return words(codec, part, bytemuck::cast_slice_mut(out));
    }
    let mut stored = Pooled::<u8>::for_overwrite(out.len() * width)?;
    words(codec, part, &mut stored)?;
    with_word!(width, narrow_keys(&stored, out));
    Ok(())
}

/// A key that is too large stays out of any dictionary's range.
pub fn narrow_keys<T: Word>(stored: &[u8], out: &mut [u32]) {
    for (key, word) in out.iter_mut().zip(stored.chunks_exact(size_of::<T>())) {
        *key = T::at(word, 0).into().try_into().unwrap_or(u32::MAX);
    }
}
