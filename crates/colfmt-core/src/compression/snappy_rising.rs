//! A Snappy encoder for 8-byte numbers that rise slowly, as ids and times do.
//!
//! All that such a number shares with earlier ones, it shares with the one before it. So each copy
//! is from eight bytes back, and no hash table is needed to find it. `snappy.rs` shows the elements.

use crate::varint;

const WIDTH: usize = 8;
/// A shorter copy saves nothing.
const MIN_COPY_BYTES: usize = 4;
const MAX_SHORT_COPY_BYTES: usize = 11;
const MAX_ELEMENT_BYTES: usize = 60;
/// One step in so many may be down, or too large to leave a copy.
const JUMP_SHARE: usize = 64;

/// Compresses `page`, whose numbers begin at `start`, into `room`, which has Snappy's greatest size
/// for it. Returns the length, unless the numbers do not rise slowly.
pub(super) fn compress(page: &[u8], start: usize, room: &mut [u8]) -> Option<usize> {
    let (head, numbers) = page.split_at_checked(start + WIDTH)?;
    let (numbers, []) = numbers.as_chunks::<WIDTH>() else { return None };
    let mut size = Vec::new();
    varint::write(page.len() as u64, &mut size);
    let mut out = Elements { room, length: 0 };
    out.put(&size, size.len());
    for piece in head.chunks(MAX_ELEMENT_BYTES) {
        out.put(&[literal_tag(piece.len())], 1);
        out.put(piece, piece.len());
    }
    let mut before = i64::from_le_bytes(*head.last_chunk()?);
    let mut jumps_left = numbers.len() / JUMP_SHARE;
    // The bytes that repeat those eight back, and are not written yet.
    let mut shared = 0;
    for &number in numbers {
        let number = i64::from_le_bytes(number);
        let changed = number ^ before;
        if changed == 0 {
            shared += WIDTH;
            continue;
        }
        let mut low = changed.trailing_zeros() as usize / 8;
        let mut high = changed.leading_zeros() as usize / 8;
        if number < before || high < MIN_COPY_BYTES {
            jumps_left = jumps_left.checked_sub(1)?;
            high = 0;
        }
        if shared == 0 {
            low = 0;
        }
        out.copy(shared + low);
        let literal = WIDTH - low - high;
        out.put(&[literal_tag(literal)], 1);
        out.put(&(number >> (8 * low)).to_le_bytes(), literal);
        shared = high;
        before = number;
    }
    out.copy(shared);
    Some(out.length)
}

fn literal_tag(length: usize) -> u8 {
    (length as u8 - 1) << 2
}

struct Elements<'a> {
    room: &'a mut [u8],
    length: usize,
}

impl Elements<'_> {
    /// Adds the first `count` of `bytes`. Writing all of them takes no loop.
    #[inline(always)]
    fn put(&mut self, bytes: &[u8], count: usize) {
        self.room[self.length..][..bytes.len()].copy_from_slice(bytes);
        self.length += count;
    }

    #[inline(always)]
    fn copy(&mut self, mut length: usize) {
        while length > 0 {
            let now = length.min(MAX_ELEMENT_BYTES);
            if (MIN_COPY_BYTES..=MAX_SHORT_COPY_BYTES).contains(&now) {
                self.put(&[((now - MIN_COPY_BYTES) << 2 | 1) as u8, WIDTH as u8], 2);
            } else {
                self.put(&[((now - 1) << 2 | 2) as u8, WIDTH as u8, 0], 3);
            }
            length -= now;
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    fn compressed(start: usize, numbers: &[i64]) -> (Vec<u8>, Option<Vec<u8>>) {
        let head = (0..start).map(|at| at as u8);
        let page: Vec<u8> = head.chain(numbers.iter().flat_map(|it| it.to_le_bytes())).collect();
        let mut room = vec![0; snap::raw::max_compress_len(page.len())];
        let stream = compress(&page, start, &mut room).map(|length| room[..length].to_vec());
        (page, stream)
    }

    #[test]
    fn snap_reads_it_and_makes_it_no_smaller() {
        let mut random = StdRng::seed_from_u64(1);
        let mut compared = 0;
        for _ in 0..400 {
            let unit = *[1, 1, 1000, 1 << 16].choose(&mut random).unwrap();
            let max_step = 1 << random.random_range(0..14);
            let repeats = random.random_range(0.0..0.99);
            let mut number: i64 = random.random_range(-5000..1 << 50);
            let mut next = |_| {
                let step = if random.random_bool(repeats) { 0 } else { max_step };
                number += unit * random.random_range(0..=step);
                number = if random.random_bool(0.002) { number / 3 } else { number };
                number
            };
            let numbers: Vec<_> = (0..2000).map(&mut next).collect();
            let (page, stream) = compressed(random.random_range(0..150), &numbers);
            let Some(stream) = stream else { continue };
            assert_eq!(snap::raw::Decoder::new().decompress_vec(&stream).unwrap(), page);
            let usual = snap::raw::Encoder::new().compress_vec(&page).unwrap();
            assert!(stream.len() <= usual.len() + usual.len() / 20 + 16, "{unit} {max_step}");
            compared += 1;
        }
        assert!(compared > 300, "{compared}");
    }

    #[test]
    fn other_numbers_are_left_to_snap() {
        let mut random = StdRng::seed_from_u64(1);
        let unsorted: Vec<i64> = (0..1000).map(|_| random.random_range(0..1000)).collect();
        let far_apart: Vec<i64> = (0..1000).map(|at| at << 33).collect();
        for numbers in [&unsorted[..], &far_apart, &[]] {
            assert_eq!(compressed(4, numbers).1, None);
        }
    }
}
