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
//! The fast loop takes such a pair in each round, moves a fixed 16 bytes for either, and loads the
//! next tag before it stores. It was measured against a loop that chooses the source without a
//! branch, which lost even to the `snap` crate: in columns, the branch is well predicted.

#![allow(unsafe_code)]

use std::ptr;

use crate::varint;

type Outcome<T> = Result<T, &'static str>;

const CUT_SHORT: &str = "it is cut short";
const TOO_LONG: &str = "it runs past the page's size";

/// A round of the fast loop touches fewer than this many bytes of the input and of the output.
const MARGIN: usize = 128;

/// By the tag of a copy: its length, and above that the bits of the offset that the tag holds.
static COPIES: [u16; 256] = {
    let (mut table, mut tag) = ([0; 256], 0);
    while tag < 256 {
        let upper = tag as u16 >> 2;
        match tag & 3 {
            1 => table[tag] = (upper >> 3 << 8) | ((upper & 7) + 4),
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
    // SAFETY: at the start of a round, `MARGIN` bytes from `read` and from `written` are in
    // bounds. A literal of up to 60 bytes and a copy read at most 68 of the input, and write at
    // most 124. A copy's source starts within the written bytes.
    unsafe {
        let load = |at: usize| input.add(at).cast::<u32>().read_unaligned() as usize;
        let move_up_to_64 = |source: *const u8, target: *mut u8, length: usize| {
            ptr::copy(source, target, 16);
            if length > 16 {
                ptr::copy(source.add(16), target.add(16), 48);
            }
        };
        let mut word = load(read);
        while read < read_end && written < write_end {
            if word & 3 == 0 {
                let (source, length) = (input.add(read + 1), ((word & 0xff) >> 2) + 1);
                if length > 60 {
                    break;
                }
                read += 1 + length;
                word = load(read);
                move_up_to_64(source, out.add(written), length);
                written += length;
                if word & 3 == 0 {
                    continue;
                }
            }
            let (kind, entry) = (word & 3, usize::from(COPIES[word & 0xff]));
            // A far copy gets the offset 0 here, and so is left to `any_element`.
            let mask = (0x0000_ffff_00ff_0000_u64 >> (16 * kind)) as u16 as usize;
            let (length, offset) = (entry & 0xff, entry & 0x700 | word >> 8 & mask);
            if offset.wrapping_sub(1) >= written {
                break;
            }
            let (source, target) = (out.add(written - offset), out.add(written));
            let next = load(read + 1 + kind);
            if offset >= length {
                move_up_to_64(source, target, length);
            } else if offset >= 8 {
                (0..length.div_ceil(8))
                    .for_each(|n| ptr::copy(source.add(n * 8), target.add(n * 8), 8));
            } else {
                break;
            }
            (word, read, written) = (next, read + 1 + kind, written + length);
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
