//! The blocks of a posting list, and their positions.
//!
//! ```text
//! full block   f32 best score | u32 first document | width, packed gaps | width, packed frequencies
//! last block   f32 best score | a varint for each gap | a varint for each frequency
//! positions    width, 128 packed gaps | … | a varint for each gap that is left
//! ```
//!
//! A block has 128 documents, packed in four lanes. Gaps between positions start anew with each
//! document, and their groups with each block. Two more layouts are only read:
//!
//! - In version 1, the last block has a `u32` for each document and for each frequency.
//! - Blocks of 256 documents have eight lanes and no score. The width of their frequencies is
//!   followed by a count of exceptions, and the packed low bits by an index and high bits for each.

use bitpacking::{BitPacker, BitPacker4x, BitPacker8x};
use colfmt_common::{Error, Result, ensure};
use colfmt_core::varint;

use super::PostingList;
use super::metadata::Layout;

pub(super) const BLOCK: usize = BitPacker4x::BLOCK_LEN;
pub(super) const WIDE_BLOCK: usize = BitPacker8x::BLOCK_LEN;

pub(super) fn encode_block(score: f32, documents: &[u32], frequencies: &[u32], out: &mut Vec<u8>) {
    out.extend(score.to_le_bytes());
    if documents.len() < BLOCK {
        gaps(documents)
            .chain(frequencies.iter().copied())
            .for_each(|it| varint::write(it.into(), out));
        return;
    }
    let packer = BitPacker4x::new();
    let first = documents[0];
    out.extend(first.to_le_bytes());
    let width = packer.num_bits_sorted(first, documents);
    packer.compress_sorted(first, documents, make_room(width, out), width);
    pack(frequencies, out);
}

/// Adds the `count` postings of `block` to `list`.
pub(super) fn decode_block(
    mut block: &[u8],
    count: usize,
    layout: &Layout,
    list: &mut PostingList,
) -> Result<()> {
    let bytes = &mut block;
    let PostingList { documents, frequencies, .. } = list;
    if layout.block_size == BLOCK {
        take(bytes, size_of::<f32>())?;
    }
    if count < layout.block_size {
        let read = if layout.has_varint_tail { read_varint } else { read_word };
        let mut document = 0u32;
        for _ in 0..count {
            let before = if layout.has_varint_tail { document } else { 0 };
            document = before.wrapping_add(read(bytes)?);
            documents.push(document);
        }
        for _ in 0..count {
            frequencies.push(read(bytes)?);
        }
    } else if count == BLOCK {
        unpack_documents::<BitPacker4x>(bytes, documents)?;
        unpack::<BitPacker4x>(take(bytes, 1)?[0], bytes, frequencies)?;
    } else {
        unpack_documents::<BitPacker8x>(bytes, documents)?;
        unpack_patched(bytes, frequencies)?;
    }
    ensure!(bytes.is_empty(), "a block of postings is too long");
    Ok(())
}

/// Takes those of a block's documents, which have these `frequencies`, off the front of `positions`.
pub(super) fn encode_positions(positions: &mut &[u32], frequencies: &[u32], out: &mut Vec<u8>) {
    let mut all = Vec::with_capacity(frequencies.len());
    for &frequency in frequencies {
        all.extend(gaps(positions.split_off(..frequency as usize).unwrap_or_default()));
    }
    let (groups, rest) = all.as_chunks::<BLOCK>();
    groups.iter().for_each(|group| pack(group, out));
    rest.iter().for_each(|&gap| varint::write(gap.into(), out));
}

/// Takes the positions of a block's documents off the front of `bytes`.
pub(super) fn decode_positions(
    bytes: &mut &[u8],
    frequencies: &[u32],
    out: &mut Vec<u32>,
) -> Result<()> {
    let mut start = out.len();
    let count: usize = frequencies.iter().map(|&frequency| frequency as usize).sum();
    for _ in 0..count / BLOCK {
        unpack::<BitPacker4x>(take(bytes, 1)?[0], bytes, out)?;
    }
    for _ in 0..count % BLOCK {
        out.push(read_varint(bytes)?);
    }
    for &frequency in frequencies {
        let mut position = 0u32;
        for gap in &mut out[start..][..frequency as usize] {
            position = position.saturating_add(*gap);
            *gap = position;
        }
        start += frequency as usize;
    }
    Ok(())
}

pub(super) fn read_varint(bytes: &mut &[u8]) -> Result<u32> {
    u32::try_from(varint::read(bytes)?).map_err(|_| Error::corrupt("a number is too large"))
}

fn read_word(bytes: &mut &[u8]) -> Result<u32> {
    Ok(u32::from_le(bytemuck::pod_read_unaligned(take(bytes, 4)?)))
}

fn take<'a>(bytes: &mut &'a [u8], count: usize) -> Result<&'a [u8]> {
    bytes.split_off(..count).ok_or_else(|| Error::corrupt("a block of postings is cut short"))
}

/// The first of some ascending numbers, and then how much each exceeds the one before.
fn gaps(numbers: &[u32]) -> impl Iterator<Item = u32> {
    numbers.iter().scan(0, |before, &number| Some(number - std::mem::replace(before, number)))
}

/// Appends `width`, and gives room for a block of numbers of that many bits.
fn make_room(width: u8, out: &mut Vec<u8>) -> &mut [u8] {
    out.push(width);
    let start = out.len();
    out.resize(start + BitPacker4x::compressed_block_size(width), 0);
    &mut out[start..]
}

fn pack(numbers: &[u32], out: &mut Vec<u8>) {
    let packer = BitPacker4x::new();
    let width = packer.num_bits(numbers);
    packer.compress(numbers, make_room(width, out), width);
}

/// The bytes of a packed block, and room for its numbers. The library panics on any others.
fn prepare<'a, 'b, P: BitPacker>(
    width: u8,
    bytes: &mut &'a [u8],
    out: &'b mut Vec<u32>,
) -> Result<(&'a [u8], &'b mut [u32])> {
    ensure!(width <= 32, "a block has numbers of {width} bits");
    let packed = take(bytes, P::compressed_block_size(width))?;
    let start = out.len();
    out.resize(start + P::BLOCK_LEN, 0);
    Ok((packed, &mut out[start..]))
}

fn unpack<P: BitPacker>(width: u8, bytes: &mut &[u8], out: &mut Vec<u32>) -> Result<()> {
    let (packed, numbers) = prepare::<P>(width, bytes, out)?;
    P::new().decompress(packed, numbers, width);
    Ok(())
}

fn unpack_documents<P: BitPacker>(bytes: &mut &[u8], out: &mut Vec<u32>) -> Result<()> {
    let first = read_word(bytes)?;
    let width = take(bytes, 1)?[0];
    let (packed, numbers) = prepare::<P>(width, bytes, out)?;
    P::new().decompress_sorted(first, packed, numbers, width);
    Ok(())
}

fn unpack_patched(bytes: &mut &[u8], out: &mut Vec<u32>) -> Result<()> {
    let width = take(bytes, 1)?[0];
    let exceptions = take(bytes, 1)?[0];
    let start = out.len();
    unpack::<BitPacker8x>(width, bytes, out)?;
    for _ in 0..exceptions {
        let index = usize::from(take(bytes, 1)?[0]);
        out[start + index] |= read_varint(bytes)?.unbounded_shl(width.into());
    }
    Ok(())
}
