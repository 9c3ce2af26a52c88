//! A Snappy decoder made for columns, where a short literal and a short copy take turns.
//!
//! ```text
//! stream    plain size (varint) | element …
//! literal   (length - 1) << 2 | 0, the bytes     60 to 63: the length follows in 1 to 4 bytes
//! copy      offset >> 8 << 5 | (length - 4) << 2 | 1, low byte of the offset
//!           (length - 1) << 2 | 2, offset (u16)
//!           (length - 1) << 2 | 3, offset (u32)
//! ```
//!
//! The fast loop takes such a pair in each round, and moves a fixed 16 bytes for either. It is bound
//! by its number of instructions, so tables do the decoding, and one comparison each guards the
//! two buffers' ends, a copy's start and all rare cases. Choosing the source without a branch
//! takes twice as long: in columns, that branch is well predicted.

#![allow(unsafe_code)]

use std::hint::cold_path;
use std::ptr;

use crate::varint;

type SnappyResult<T> = Result<T, &'static str>;

const CUT_SHORT: &str = "it is cut short";
const TOO_LONG: &str = "it runs past the page's size";

/// A round of the fast loop touches fewer than this many bytes of the input and of the output.
const MARGIN_BYTES: usize = 128;

/// No byte of the input stands for more than this many of the output.
pub(super) const MAX_EXPANSION_RATIO: usize = 22;

/// A copy from no further back than this may be part of a run of [`rising_numbers`].
const WORD_BYTES: u32 = 8;

/// What each tag means as a copy. Literals and far copies have the offset 0, which is never valid.
struct CopyTable {
    /// The bits of the next two bytes that belong to the offset.
    mask: [u32; 256],
    /// The bits of the offset that the tag holds.
    high: [u32; 256],
    /// The least offset at which one move of 16 bytes does it.
    min_offset: [u32; 256],
    length: [usize; 256],
}

static COPY_TABLE: CopyTable = {
    let mut copies =
        CopyTable { mask: [0; 256], high: [0; 256], min_offset: [0; 256], length: [0; 256] };
    let mut tag = 0;
    while tag < 256 {
        let upper = tag as u32 >> 2;
        let (mask, high, length) = match tag & 3 {
            1 => (0xff, upper >> 3 << 8, (upper & 7) + 4),
            2 => (0xffff, 0, upper + 1),
            _ => (0, 0, 64),
        };
        (copies.mask[tag], copies.high[tag], copies.length[tag]) = (mask, high, length as usize);
        let least = if length <= WORD_BYTES { WORD_BYTES + 1 } else { length };
        copies.min_offset[tag] = if length <= 16 { least } else { u32::MAX };
        tag += 1;
    }
    copies
};

/// Fills `out`, or at least its first `wanted` bytes, and returns the size that the stream has.
pub(super) fn decompress(mut input: &[u8], out: &mut [u8], wanted: usize) -> SnappyResult<usize> {
    let size = varint::read(&mut input).map_err(|_| CUT_SHORT)?;
    if size != out.len() as u64 {
        return Ok(size as usize);
    }
    let (mut read, mut written) = (0, 0);
    loop {
        let reach = out.len().min(wanted.saturating_add(MARGIN_BYTES));
        (read, written) = short_elements(input, read, &mut out[..reach], written);
        if read == input.len() {
            return Ok(written);
        }
        if wanted < out.len() && written >= wanted {
            return Ok(out.len());
        }
        (read, written) = any_element(input, read, out, written)?;
    }
}

/// Decodes until an element needs care or either end is near.
#[inline(never)]
fn short_elements(
    input: &[u8],
    mut read: usize,
    out: &mut [u8],
    mut written: usize,
) -> (usize, usize) {
    let (read_end, write_end) =
        (input.len().saturating_sub(MARGIN_BYTES), out.len().saturating_sub(MARGIN_BYTES));
    let (input, out) = (input.as_ptr(), out.as_mut_ptr());
    while read < read_end && written < write_end {
        let stop = read_end.min(read + 1 + (write_end - written) / MAX_EXPANSION_RATIO);
        // SAFETY: a round that starts before `stop` has `MARGIN_BYTES` bytes of the input ahead of it, and
        // as many of the output, since the rounds before it cannot have filled more.
        unsafe {
            let at;
            (at, written) = rounds(input.add(read), input.add(stop), out, written);
            read = at.offset_from_unsigned(input);
        }
        if read < stop {
            break;
        }
    }
    (read, written)
}

/// Decodes a literal and a copy at a time, until `stop` or an element that needs care.
///
/// # Safety
///
/// Whenever a round starts before `stop`, [`MARGIN_BYTES`] bytes from `at` and from `written` must be in
/// bounds. It reads at most 72 of the input, and writes at most 124.
#[inline(always)]
unsafe fn rounds(
    mut at: *const u8,
    stop: *const u8,
    out: *mut u8,
    mut written: usize,
) -> (*const u8, usize) {
    // SAFETY: by the caller's margins. A copy's source starts within the written bytes.
    unsafe {
        let mut tag = usize::from(*at);
        while at < stop {
            if tag & 3 == 0 {
                let source = at.add(1);
                let target = out.add(written);
                let length = (tag >> 2) + 1;
                if tag >= 16 << 2 {
                    cold_path();
                    if length > 60 {
                        break;
                    }
                    ptr::copy(source.add(16), target.add(16), 48);
                }
                at = source.add(length);
                tag = usize::from(*at);
                ptr::copy(source, target, 16);
                written += length;
            }
            let trailer = u32::from(at.add(1).cast::<u16>().read_unaligned());
            let offset = trailer & COPY_TABLE.mask[tag] | COPY_TABLE.high[tag];
            let Some(from) = written.checked_sub(offset as usize) else { break };
            let (source, target) = (out.add(from), out.add(written));
            if offset >= COPY_TABLE.min_offset[tag] {
                ptr::copy(source, target, 16);
            } else {
                cold_path();
                match (offset as usize, COPY_TABLE.length[tag]) {
                    (width, length) if width >= length && offset <= WORD_BYTES => {
                        ptr::copy(source, target, 8);
                        let next = at.add(1 + (tag & 3));
                        (at, written) = rising_numbers(next, stop, out, written + length, width);
                        tag = usize::from(*at);
                        continue;
                    }
                    (offset, length) if offset >= length => ptr::copy(source, target, 64),
                    (8.., length) => (0..length.div_ceil(8))
                        .for_each(|n| ptr::copy(source.add(n * 8), target.add(n * 8), 8)),
                    _ => break,
                }
            }
            written += COPY_TABLE.length[tag];
            at = at.add(1 + (tag & 3));
            tag = usize::from(*at);
        }
    }
    (at, written)
}

/// Decodes a run of values of this `width` that differ only in their low bytes, as ids and times do.
///
/// ```text
/// stream   04 b8 0d  09 08 | 04 b9 0d  09 08 | …    a literal of 2 bytes, and 6 from 8 back
/// ```
///
/// Each such copy would wait for the two writes before it. Here the high bytes stay in a register.
///
/// # Safety
///
/// As for [`rounds`], and 8 bytes from `at` and from `written - width` must be in bounds.
#[inline(never)]
unsafe fn rising_numbers(
    mut at: *const u8,
    stop: *const u8,
    out: *mut u8,
    mut written: usize,
    width: usize,
) -> (*const u8, usize) {
    const MIN_COPY_BYTES: usize = 4;
    // SAFETY: by the caller's margins. A value is a round, which reads and writes 8 bytes.
    unsafe {
        let word = |at: *const u8| u64::from_le_bytes(at.cast::<[u8; 8]>().read());
        let tag = usize::from(*at);
        let literal = (tag >> 2) + 1;
        if tag & 3 != 0 || literal + MIN_COPY_BYTES > width {
            return (at, written);
        }
        let copy = (1 | (width - literal - MIN_COPY_BYTES) << 2 | width << 8) as u64;
        let tags = tag as u64 | copy << (8 * (1 + literal));
        let tags_mask = 0xff | 0xffff << (8 * (1 + literal));
        let low_mask = (1 << (8 * literal)) - 1;
        let high = word(out.add(written - width)) & !low_mask;
        while word(at) & tags_mask == tags && at < stop {
            let value = high | word(at) >> 8 & low_mask;
            out.add(written).cast::<[u8; 8]>().write(value.to_le_bytes());
            written += width;
            at = at.add(literal + 3);
        }
        (at, written)
    }
}

/// Decodes the element at `read`, with every check.
#[inline(always)]
fn any_element(
    input: &[u8],
    read: usize,
    out: &mut [u8],
    written: usize,
) -> SnappyResult<(usize, usize)> {
    let (&tag, rest) = input[read..].split_first().ok_or(CUT_SHORT)?;
    let upper = usize::from(tag >> 2);
    let number = |bytes: usize| -> SnappyResult<usize> {
        let digits = rest.get(..bytes).ok_or(CUT_SHORT)?;
        Ok(digits.iter().rev().fold(0, |number, &byte| number << 8 | usize::from(byte)))
    };
    let (extra, length, offset) = match tag & 3 {
        0 => {
            let extra = upper.saturating_sub(59);
            let length = 1 + if extra == 0 { upper } else { number(extra)? };
            let literal = rest[extra..].get(..length).ok_or(CUT_SHORT)?;
            out[written..].get_mut(..length).ok_or(TOO_LONG)?.copy_from_slice(literal);
            return Ok((read + 1 + extra + length, written + length));
        }
        1 => (1, (upper & 7) + 4, upper >> 3 << 8 | number(1)?),
        2 => (2, upper + 1, number(2)?),
        _ => (4, upper + 1, number(4)?),
    };
    if offset == 0 || offset > written {
        return Err("a copy starts outside the data");
    }
    if length > out.len() - written {
        return Err(TOO_LONG);
    }
    repeat(&mut out[written - offset..], offset, length);
    Ok((read + 1 + extra, written + length))
}

/// Continues the first `period` bytes of `window` for `length` more.
#[inline(always)]
fn repeat(window: &mut [u8], period: usize, length: usize) {
    if window.len() < period + length + 16 {
        return (0..length).for_each(|at| window[period + at] = window[at]);
    }
    // Each move doubles the bytes that are right, until a whole move is.
    let mut distance = period;
    let mut at = period;
    while at < period + length {
        window.copy_within(at - distance..at - distance + 16, at);
        at += distance.min(16);
        if distance < 16 {
            distance *= 2;
        }
    }
}
