//! Picks a chunk's encoding by trying the candidates on its first rows.

use colfmt_common::Result;
use colfmt_core::compression::Compressor;
use colfmt_core::metadata::{Codec, Encoding, PhysicalType};

use super::Profile;
use super::column::Column;
use super::dictionary::Dictionary;
use super::page::{PageEncoder, encode_indices};
use super::pending::RowBlock;

const SAMPLE_ROWS: usize = 8192;
const SAMPLE_BYTES: usize = 96 << 10;
/// A dictionary of no more numbers than this stays in the fastest cache of writer and reader.
const SMALL_DICTIONARY_ENTRIES: f64 = 4096.0;

/// How a chunk is to be encoded.
#[derive(Clone, Copy, Debug)]
pub struct EncodingPlan {
    /// The entries to expect, if the chunk starts with a dictionary.
    pub dictionary: Option<usize>,
    /// The encoding of pages that use no dictionary.
    pub direct: Encoding,
}

/// Plans a chunk of about `chunk_rows` rows that starts with `block`.
pub fn choose(
    encoder: &mut PageEncoder,
    column: &Column,
    block: &RowBlock,
    chunk_rows: usize,
) -> Result<EncodingPlan> {
    if let Some(direct) = column.encoding.filter(|encoding| !encoding.is_dictionary()) {
        return Ok(EncodingPlan { dictionary: None, direct });
    }
    let mut rows = (chunk_rows / 32).clamp(512, SAMPLE_ROWS).min(block.rows);
    while rows > 1 && block.plain_size(0..rows, &column.leaf_path.steps) > SAMPLE_BYTES {
        rows /= 2;
    }
    encoder.shredded.fill(column, block, 0..rows)?;
    // Rows that are mostly null tell too little, so look further while that is cheap.
    while encoder.shredded.values.len() < 64
        && rows < block.rows
        && encoder.shredded.values.plain_bytes() < SAMPLE_BYTES / 8
    {
        rows = (rows * 4).min(block.rows);
        encoder.shredded.fill(column, block, 0..rows)?;
    }
    let (direct, direct_bytes) = best_direct(encoder, column)?;
    let dictionary = match column.encoding {
        Some(_) => Some(usize::MAX),
        None if column.leaf.physical_type == PhysicalType::Boolean => None,
        None if column.leaf_path.categories.is_some_and(|c| c.need_dictionary(0)) => {
            Some(usize::MAX)
        }
        None => {
            dictionary_if_smaller(encoder, column, direct_bytes, chunk_rows as f64 / rows as f64)?
        }
    };
    Ok(EncodingPlan { dictionary, direct })
}

/// The encoding that is fastest to read, and an alternative that takes over below this share of its size.
fn candidates(column: &Column, mean_bytes: usize) -> (Encoding, Option<(Encoding, f64)>) {
    use {Encoding as E, PhysicalType as P};
    match (column.profile, column.leaf.physical_type) {
        (Profile::Compatible, _) => (E::Plain, None),
        // pyarrow cannot read the delta encodings into a dictionary array.
        (_, P::ByteArray) if column.leaf_path.categories.is_some() => (E::Plain, None),
        (_, P::Boolean) => (E::Plain, Some((E::Rle, 0.5))),
        (_, P::Int32 | P::Int64) => (E::Plain, Some((E::DeltaBinaryPacked, 0.9))),
        (Profile::RandomAccess, P::ByteArray) if mean_bytes < 64 => (E::DeltaLengthByteArray, None),
        (Profile::Scan, P::ByteArray) => (E::DeltaLengthByteArray, Some((E::DeltaByteArray, 0.75))),
        (Profile::Scan, P::Float | P::Double) if column.codec != Codec::Uncompressed => {
            (E::Plain, Some((E::ByteStreamSplit, 0.95)))
        }
        _ => (E::Plain, None),
    }
}

fn best_direct(encoder: &mut PageEncoder, column: &Column) -> Result<(Encoding, f64)> {
    let values = &encoder.shredded.values;
    let (usual, alternative) = candidates(column, values.joined().len() / values.len().max(1));
    let mut size = |encoding| {
        let encoded = values.encode(encoding, &mut encoder.encoded);
        stored_size(column, &mut encoder.compressor, encoded)
    };
    let usual_bytes = size(usual)?;
    if let Some((alternative, share)) = alternative {
        let alternative_bytes = size(alternative)?;
        if alternative_bytes < share * usual_bytes {
            return Ok((alternative, alternative_bytes));
        }
    }
    Ok((usual, usual_bytes))
}

/// In the `scan` profile, a compressed page counts as the plain size that it is preferred to.
fn stored_size(column: &Column, compressor: &mut Compressor, encoded: &[u8]) -> Result<f64> {
    let ratio = if column.profile == Profile::Scan { column.max_compressed_ratio } else { 1.0 };
    let compressed = column.compress_if_smaller(compressor, encoded)?;
    Ok(compressed.map_or(encoded.len() as f64, |stored| stored.len() as f64 / ratio))
}

/// The entries to expect in a chunk of `samples` times the sample, if a dictionary is better.
fn dictionary_if_smaller(
    encoder: &mut PageEncoder,
    column: &Column,
    direct_bytes: f64,
    samples: f64,
) -> Result<Option<usize>> {
    let values = &encoder.shredded.values;
    if values.len() == 0 {
        return Ok(Some(0));
    }
    let mut dictionary = Dictionary::new(values.physical);
    dictionary.look_up(values, &mut encoder.indices);
    let seen = dictionary.entries.len();
    let entries = expected_entries(&encoder.indices, seen, samples.max(1.0));
    let entry_bytes = entries * dictionary.entries.plain_bytes() as f64 / seen as f64;
    if entry_bytes > column.dictionary_bytes as f64 || seen == values.len() {
        return Ok(None);
    }
    let indices = encode_indices(&encoder.indices, seen, &mut encoder.encoded);
    let index_bytes = stored_size(column, &mut encoder.compressor, indices)?;
    let bits = |entries: f64| entries.log2().ceil().max(1.0);
    let bytes = index_bytes * bits(entries) / bits(seen as f64) + entry_bytes / samples.max(1.0);
    // A dictionary is worth some size, as filters test it in place of the rows. But probing a large
    // one costs more than decoding numbers does.
    let cheap = entries <= SMALL_DICTIONARY_ENTRIES || values.physical.width().is_none();
    let allowed = if cheap { 1.25 * direct_bytes + 16.0 } else { 0.8 * direct_bytes };
    Ok((bytes <= allowed).then_some(entries as usize))
}

/// Supposes that each half of a sample keeps adding the same share of what the one before added.
/// That is exact for uniform values, and for values that never return.
fn expected_entries(indices: &[u32], seen: usize, samples: f64) -> f64 {
    let first_half = indices[..indices.len().div_ceil(2)].iter().max().map_or(1, |&max| max + 1);
    let first = f64::from(first_half);
    let share = (seen as f64 - first) / first;
    let halves =
        if share < 1.0 { (1.0 - share.powf(2.0 * samples)) / (1.0 - share) } else { 2.0 * samples };
    (first * halves).round().max(seen as f64)
}
