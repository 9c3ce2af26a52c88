//! A Snappy decoder made for columns, whose literals and copies are short.
//!
//! ```text
//! stream    plain size (varint) | element …
//! literal   (length - 1) << 2 | 0, the bytes     60 to 63: the length follows in 1 to 4 bytes
//! copy      offset >> 8 << 5 | (length - 4) << 2 | 1, low byte of the offset
//!           (length - 1) << 2 | 2, offset (u16)
//!           (length - 1) << 2 | 3, offset (u32)
//! ```
//!
//! There are two fast loops, which both move a fixed 16 bytes for each element. In text, literals
//! and copies come in any order, so [`mixed`] treats them alike, without a branch. Numbers that copy
//! from their neighbours stop that loop, and get [`pairs`]. Tables do the decoding, and one comparison
//! each guards the two buffers' ends, a copy's start and all rare cases.

#![allow(unsafe_code)]

use std::hint::{cold_path, select_unpredictable};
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

/// If [`mixed`] stops within this many bytes of the input, [`pairs`] gets the next stretch.
const MIN_MIXED_BYTES: usize = 24;
const PAIRS_STRETCH_BYTES: usize = 2048;

/// What each tag means. A far copy has the offset 0, which is never valid.
struct TagTable {
    /// The bits of the next two bytes that belong to the offset.
    mask: [u32; 256],
    /// The bits of the offset that the tag holds.
    high: [u32; 256],
    /// The least offset at which one move of 16 bytes does it.
    min_offset: [u32; 256],
    length: [usize; 256],
}

/// A literal is like a far copy here.
static COPIES: TagTable = TagTable::new(false);
/// A literal has an offset here that passes the tests for a copy.
static ELEMENTS: TagTable = TagTable::new(true);

impl TagTable {
    const fn new(with_literals: bool) -> Self {
        let mut table = Self { mask: [0; _], high: [0; _], min_offset: [0; _], length: [0; _] };
        let mut tag = 0;
        while tag < 256 {
            let upper = tag as u32 >> 2;
            let (mask, high, length) = match tag & 3 {
                0 if with_literals && upper < 60 => (0, upper + 1 + WORD_BYTES, upper + 1),
                1 => (0xff, upper >> 3 << 8, (upper & 7) + 4),
                2 => (0xffff, 0, upper + 1),
                _ => (0, 0, 64),
            };
            table.mask[tag] = mask;
            table.high[tag] = high;
            table.length[tag] = length as usize;
            let least = if length <= WORD_BYTES { WORD_BYTES + 1 } else { length };
            table.min_offset[tag] = if length <= 16 { least } else { u32::MAX };
            tag += 1;
        }
        table
    }

    /// # Safety
    ///
    /// The element at `at` has this `tag`, and two more bytes are in bounds.
    #[inline(always)]
    unsafe fn offset(&self, tag: usize, at: *const u8) -> u32 {
        // SAFETY: by the caller.
        let trailer = unsafe { at.add(1).cast::<[u8; 2]>().read() };
        u32::from(u16::from_le_bytes(trailer)) & self.mask[tag] | self.high[tag]
    }
}

/// Fills `out`, or at least its first `wanted` bytes, and returns the size that the stream has.
pub(super) fn decompress(mut input: &[u8], out: &mut [u8], wanted: usize) -> SnappyResult<usize> {
    let size = varint::read(&mut input).map_err(|_| CUT_SHORT)?;
    if size != out.len() as u64 {
        return Ok(size as usize);
    }
    let (mut read, mut written) = (0, 0);
    let reach = out.len().min(wanted.saturating_add(MARGIN_BYTES));
    let mut pairs_end = 0;
    loop {
        let start = read;
        if read < pairs_end {
            let stretch = &input[..input.len().min(pairs_end + MARGIN_BYTES)];
            (read, written) = short_elements::<false>(stretch, read, &mut out[..reach], written);
        } else {
            (read, written) = short_elements::<true>(input, read, &mut out[..reach], written);
            if read - start < MIN_MIXED_BYTES {
                pairs_end = read + PAIRS_STRETCH_BYTES;
            }
        }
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
fn short_elements<const IS_MIXED: bool>(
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
            let rounds = if IS_MIXED { mixed } else { pairs };
            (at, written) = rounds(input.add(read), input.add(stop), out, written);
            read = at.offset_from_unsigned(input);
        }
        if read < stop {
            break;
        }
    }
    (read, written)
}

/// Decodes one element at a time, until `stop` or one that needs care.
///
/// To find an element, a loop must wait for the tag of the one before, and then for some arithmetic.
/// So that is done first, in vectors, for every byte of a window as if it were a tag.
///
/// # Safety
///
/// As for [`pairs`]. A round reads at most 65 bytes of the input, and writes at most 64.
#[inline(always)]
unsafe fn mixed(
    mut at: *const u8,
    stop: *const u8,
    out: *mut u8,
    mut written: usize,
) -> (*const u8, usize) {
    /// With the longest short literal after it, a position still fits a byte.
    const WINDOW_BYTES: usize = 192;
    /// More in one window are a sign of numbers.
    const MAX_NEAR_COPIES: usize = 3;
    let mut next = [0_u8; 256];
    // SAFETY: by the caller's margins. A copy's source starts within the written bytes.
    unsafe {
        while at < stop {
            let count = stop.offset_from_unsigned(at).min(WINDOW_BYTES);
            let tags = std::slice::from_raw_parts(at, count.next_multiple_of(32));
            for (index, (next, tags)) in
                next.as_chunks_mut::<32>().0.iter_mut().zip(tags.as_chunks::<32>().0).enumerate()
            {
                for (lane, (next, &tag)) in next.iter_mut().zip(tags).enumerate() {
                    let size = if tag & 3 == 0 { (tag >> 2) + 2 } else { (tag & 3) + 1 };
                    *next = size.wrapping_add((index * 32) as u8).wrapping_add(lane as u8);
                }
            }
            let mut position = 0;
            let mut near_copies = 0;
            while position < count {
                let element = at.add(position);
                let tag = usize::from(*element);
                let offset = ELEMENTS.offset(tag, element);
                let length = ELEMENTS.length[tag];
                let Some(from) = written.checked_sub(offset as usize) else {
                    cold_path();
                    return (element, written);
                };
                let source = select_unpredictable(tag & 3 == 0, element.add(1), out.add(from));
                if offset >= ELEMENTS.min_offset[tag] {
                    ptr::copy(source, out.add(written), 16);
                } else {
                    cold_path();
                    near_copies += usize::from(offset <= WORD_BYTES);
                    if near_copies > MAX_NEAR_COPIES || length > offset as usize {
                        return (element, written);
                    }
                    ptr::copy(source, out.add(written), 64);
                }
                written += length;
                position = next[position].into();
            }
            at = at.add(position);
        }
    }
    (at, written)
}

/// Decodes a literal and a copy at a time, until `stop` or an element that needs care.
///
/// # Safety
///
/// Whenever a round starts before `stop`, [`MARGIN_BYTES`] bytes from `at` and from `written` must be in
/// bounds. It reads at most 72 of the input, and writes at most 124.
#[inline(always)]
unsafe fn pairs(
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
            let offset = COPIES.offset(tag, at);
            let Some(from) = written.checked_sub(offset as usize) else { break };
            let (source, target) = (out.add(from), out.add(written));
            if offset >= COPIES.min_offset[tag] {
                ptr::copy(source, target, 16);
            } else {
                cold_path();
                match (offset as usize, COPIES.length[tag]) {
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
            written += COPIES.length[tag];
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
/// As for [`pairs`], and 8 bytes from `at` and from `written - width` must be in bounds.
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
