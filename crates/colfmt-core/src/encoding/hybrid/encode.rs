//! Splits values into repeated runs and bit-packed runs.

use crate::kernels::Packable;
use crate::varint;

/// Appends `values`, each of which fits `width` bits.
pub fn encode<T: Packable>(values: &[T], width: u32, out: &mut Vec<u8>) {
    // A short repeat of narrow values saves no more than its header, and slows every reader.
    if width < 4 { split::<T, 32>(values, width, out) } else { split::<T, 8>(values, width, out) }
}

/// Appends `count` copies of `value`.
pub fn encode_repeat(value: u64, count: usize, width: u32, out: &mut Vec<u8>) {
    varint::write((count as u64) << 1, out);
    out.extend_from_slice(&value.to_le_bytes()[..width.div_ceil(8) as usize]);
}

fn split<T: Packable, const WINDOW: usize>(mut values: &[T], width: u32, out: &mut Vec<u8>) {
    while let Some(window) = values.as_chunks::<WINDOW>().0.iter().position(|w| all_are(w, w[0])) {
        let mut start = window * WINDOW;
        let mut end = (window + 1) * WINDOW;
        let value = values[start];
        // The bit-packed run before must end with a whole group of eight.
        while values[..start].last_chunk::<8>().is_some_and(|group| all_are(group, value)) {
            start -= 8;
        }
        let windows = values[end..].as_chunks::<WINDOW>().0;
        end += windows.iter().take_while(|window| all_are(window, value)).count() * WINDOW;
        end += values[end..].iter().take_while(|&&next| next == value).count();
        encode_packed(&values[..start], width, out);
        encode_repeat(value.into(), end - start, width, out);
        values = &values[end..];
    }
    encode_packed(values, width, out);
}

#[inline(always)]
fn all_are<T: Packable, const N: usize>(values: &[T; N], value: T) -> bool {
    values.iter().fold(true, |same, &next| same & (next == value))
}

fn encode_packed<T: Packable>(values: &[T], width: u32, out: &mut Vec<u8>) {
    if !values.is_empty() {
        varint::write((values.len().div_ceil(8) as u64) << 1 | 1, out);
        T::pack(values, width, out);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_repeat_starts_after_a_whole_group_and_ends_anywhere() {
        let values: Vec<u8> = (0..8).chain([5; 101]).chain([1]).collect();
        let mut out = Vec::new();
        encode(&values, 3, &mut out);
        // The first run is the specification's example of 0 to 7 in three bits.
        assert_eq!(out, [3, 0x88, 0xc6, 0xfa, 0xca, 1, 5, 3, 1, 0, 0]);
    }
}
