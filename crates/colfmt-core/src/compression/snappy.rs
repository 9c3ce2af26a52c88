//! A Snappy decoder that does not branch on the kind of each element.
//!
//! ```text
//! stream    plain size (varint) | element …
//! literal   (length - 1) << 2 | 0, the bytes     60 to 63: the length follows in 1 to 4 bytes
//! copy      offset >> 8 << 5 | (length - 4) << 2 | 1, low byte of the offset
//!           (length - 1) << 2 | 2, offset (u16)
//!           (length - 1) << 2 | 3, offset (u32)
//! ```
//!
//! Whether a literal or a copy comes next cannot be predicted, and a wrong guess costs more than
//! the element. So both are one move of a fixed size, from a source chosen without a branch.

#![allow(unsafe_code)]

use std::hint::select_unpredictable;

use crate::varint;

type Outcome<T> = Result<T, &'static str>;

const CUT_SHORT: &str = "it is cut short";
const TOO_LONG: &str = "it runs past the page's size";

/// The fast loop reads and writes up to this many bytes beyond an element's start.
const MARGIN: usize = 80;

/// By tag: the length, less the part of the offset that the tag holds. Subtracting the rest of the
/// offset gives a positive number exactly when the element needs care. So a short literal has a
/// made-up offset of 256, and long literals and far copies have a large entry.
static LENGTH_LESS_OFFSET: [i16; 256] = {
    let mut table = [0xff; 256];
    let mut tag = 0;
    while tag < 256 {
        let upper = (tag >> 2) as i16;
        match tag & 3 {
            0 if upper < 60 => table[tag] = upper + 1 - 256,
            1 => table[tag] = (upper & 7) + 4 - (upper >> 3 << 8),
            2 => table[tag] = upper + 1,
            _ => {}
        }
        tag += 1;
    }
    table
};

/// Fills `out`, or at least its first `wanted` bytes, and returns the size that the stream has.
pub(super) fn decompress(mut input: &[u8], out: &mut [u8], wanted: usize) -> Outcome<usize> {
    let size = varint::read(&mut input).map_err(|_| CUT_SHORT)?;
    if size != out.len() as u64 {
        return Ok(size as usize);
    }
    let (mut read, mut written) = (0, 0);
    loop {
        let reach = out.len().min(wanted.saturating_add(MARGIN));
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
#[inline(always)]
fn short_elements(
    input: &[u8],
    mut read: usize,
    out: &mut [u8],
    mut written: usize,
) -> (usize, usize) {
    let (read_end, write_end) =
        (input.len().saturating_sub(MARGIN), out.len().saturating_sub(MARGIN));
    if read >= read_end {
        return (read, written);
    }
    let (input, out) = (input.as_ptr(), out.as_mut_ptr());
    // SAFETY: in each round, `MARGIN` bytes from `read` and from `written` are in bounds. The
    // round touches at most 66 of either, and a copy's source starts within the written bytes.
    unsafe {
        let mut tag = usize::from(*input.add(read));
        while read < read_end && written < write_end {
            let (kind, at) = (tag & 3, input.add(read + 1));
            let entry = isize::from(LENGTH_LESS_OFFSET[tag & 0xff]);
            let mask = (0x0000_ffff_00ff_0000_u64 >> (16 * kind)) as u16;
            let excess = entry - (at.cast::<u16>().read_unaligned() & mask) as isize;
            let length = (entry & 0xff) as usize;
            let from = written as isize + excess - length as isize;
            if excess > 0 || (from < 0) & (kind != 0) {
                break;
            }
            // Loading both candidates keeps the choice out of the chain from tag to tag.
            let (literal_size, copy_size) = ((tag >> 2) + 1, kind);
            let after_literal = at.add(literal_size).read_volatile();
            let after_copy = at.add(copy_size).read_volatile();
            tag = select_unpredictable(kind == 0, after_literal, after_copy).into();
            read += 1 + select_unpredictable(kind == 0, literal_size, copy_size);

            let source = select_unpredictable(kind == 0, at, out.wrapping_offset(from));
            let target = out.add(written);
            std::ptr::copy(source, target, 16);
            if length > 16 {
                std::ptr::copy(source.add(16), target.add(16), 48);
            }
            written += length;
        }
    }
    (read, written)
}

/// Decodes the element at `read`, with every check.
#[inline(always)]
fn any_element(
    input: &[u8],
    read: usize,
    out: &mut [u8],
    written: usize,
) -> Outcome<(usize, usize)> {
    let (&tag, rest) = input[read..].split_first().ok_or(CUT_SHORT)?;
    let upper = usize::from(tag >> 2);
    let number = |bytes: usize| -> Outcome<usize> {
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
    let (mut distance, mut at) = (period, period);
    while at < period + length {
        window.copy_within(at - distance..at - distance + 16, at);
        at += distance.min(16);
        if distance < 16 {
            distance *= 2;
        }
    }
}
