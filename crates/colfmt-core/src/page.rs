//! From a page as stored to its levels and the bytes of its values.
//!
//! ```text
//! v1   compressed( [size (u32) | repetition] [size (u32) | definition] values )
//! v2   repetition | definition | compressed( values )
//! ```

use std::ops::DerefMut;

use crate::bits::load_word;
use crate::compression::{check_expansion, decompress_prefix};
use crate::error::ensure;
use crate::levels::{Levels, bit_width};
use crate::metadata::{Codec, Encoding, Leaf, PageHeader, PageKind};
use crate::{Error, Limits, Result};

/// Verifies the `stored` body and decompresses it into the buffer that `allocate` gives for its
/// size. Returns `None` where `stored` is not compressed, and so is the body already.
pub fn decompress_page<B: DerefMut<Target = [u8]>, E: From<Error>>(
    header: &PageHeader,
    codec: Codec,
    stored: &[u8],
    limits: &Limits,
    allocate: impl FnOnce(usize) -> Result<B, E>,
) -> Result<Option<B>, E> {
    Ok(decompress_rows(header, codec, stored, limits, None, allocate)?.map(|(body, _)| body))
}

/// Like [`decompress_page`], but it may stop after the levels and the `first` so many rows of a
/// leaf. Returns also how much of the body is filled.
pub fn decompress_rows<B: DerefMut<Target = [u8]>, E: From<Error>>(
    header: &PageHeader,
    codec: Codec,
    stored: &[u8],
    limits: &Limits,
    first: Option<(usize, &Leaf)>,
    allocate: impl FnOnce(usize) -> Result<B, E>,
) -> Result<Option<(B, usize)>, E> {
    header.check_size(limits)?;
    header.verify(stored)?;
    let Some(plain) = uncompressed_prefix(header, codec, stored.len())? else { return Ok(None) };
    let size = header.uncompressed_bytes;
    check_expansion(codec, stored.len() - plain, size - plain)?;
    let mut body = allocate(size)?;
    body[..plain].copy_from_slice(&stored[..plain]);
    let (input, out) = (&stored[plain..], &mut body[plain..]);
    let wanted = match first.filter(|_| codec == Codec::Snappy) {
        Some((rows, leaf)) => prefix_bytes(header.kind, leaf, rows, input, out)?.min(out.len()),
        None => out.len(),
    };
    // Where there are no values, parquet-java stores no bytes for the codec to read.
    if !out.is_empty() {
        decompress_prefix(codec, input, out, wanted)?;
    }
    Ok(Some((body, plain + wanted)))
}

/// How much of a page's Snappy `input` is sure to hold its first `rows`. That is less than all
/// only for `PLAIN` values of one width outside any list.
fn prefix_bytes(
    kind: PageKind,
    leaf: &Leaf,
    rows: usize,
    input: &[u8],
    out: &mut [u8],
) -> Result<usize> {
    let Some(width) = leaf.physical_type.width().filter(|_| leaf.max_repetition == 0) else {
        return Ok(usize::MAX);
    };
    let levels = match kind {
        PageKind::DataV2 { encoding: Encoding::Plain, .. } => 0,
        PageKind::DataV1 { encoding: Encoding::Plain, .. } if leaf.max_definition == 0 => 0,
        PageKind::DataV1 {
            encoding: Encoding::Plain, definition_encoding: Encoding::Rle, ..
        } => {
            decompress_prefix(Codec::Snappy, input, out, 4)?;
            4 + load_word(out, 0) as u32 as usize
        }
        _ => usize::MAX,
    };
    Ok(rows.saturating_mul(width).saturating_add(levels))
}

/// The bytes before the compressed part, if there is such a part.
fn uncompressed_prefix(header: &PageHeader, codec: Codec, stored: usize) -> Result<Option<usize>> {
    let plain = match header.kind {
        _ if codec == Codec::Uncompressed => return Ok(None),
        PageKind::DataV2 { compressed: false, .. } => return Ok(None),
        PageKind::DataV2 { repetition_bytes, definition_bytes, .. } => {
            repetition_bytes + definition_bytes
        }
        _ => 0,
    };
    ensure!(plain <= stored.min(header.uncompressed_bytes), "the levels are longer than the page");
    Ok(Some(plain))
}

/// A data page with its levels decoded.
#[derive(Clone, Debug)]
pub struct DataPage {
    /// At which depth each level repeats; 0 starts a row.
    pub repetition: Levels,
    /// How much of each level's path is there; the maximum means a value.
    pub definition: Levels,
    /// The encoding of the values.
    pub encoding: Encoding,
    /// Where in the body the values start.
    pub values_start: usize,
}

impl DataPage {
    /// Decodes the levels at the start of a decompressed `body`.
    pub fn parse(kind: PageKind, leaf: &Leaf, body: &[u8]) -> Result<Self> {
        let mut rest = body;
        let (repetition, definition, encoding) = match kind {
            PageKind::DataV1 { levels, encoding, repetition_encoding, definition_encoding } => (
                v1_levels(&mut rest, repetition_encoding, leaf.max_repetition, levels)?,
                v1_levels(&mut rest, definition_encoding, leaf.max_definition, levels)?,
                encoding,
            ),
            PageKind::DataV2 { levels, encoding, repetition_bytes, definition_bytes, .. } => (
                Levels::from_runs(take(&mut rest, repetition_bytes)?, leaf.max_repetition, levels)?,
                Levels::from_runs(take(&mut rest, definition_bytes)?, leaf.max_definition, levels)?,
                encoding,
            ),
            _ => return Err(Error::corrupt("this is not a data page")),
        };
        Ok(Self { repetition, definition, encoding, values_start: body.len() - rest.len() })
    }
}

fn take<'a>(rest: &mut &'a [u8], size: usize) -> Result<&'a [u8]> {
    rest.split_off(..size).ok_or_else(|| Error::corrupt("the levels are longer than the page"))
}

fn v1_levels(rest: &mut &[u8], encoding: Encoding, max: u8, count: usize) -> Result<Levels> {
    match encoding {
        // Nothing is stored, whichever encoding the header names.
        _ if max == 0 => Ok(Levels::full(max, count)),
        Encoding::Rle => {
            let size = load_word(take(rest, 4)?, 0) as usize;
            Levels::from_runs(take(rest, size)?, max, count)
        }
        Encoding::BitPacked => {
            Levels::from_bit_packed(take(rest, (count * bit_width(max)).div_ceil(8))?, max, count)
        }
        _ => Err(Error::unsupported(format_args!("colfmt cannot read levels in {encoding}"))),
    }
}
