//! A stable sort of byte strings, none of which starts with another, as Arrow's row format has them.
//!
//! Most bytes of most keys are the same in all rows. Those that differ are packed into a word above
//! the row's number, and the words are sorted a byte at a time. Rows that still tie go round again.
//!
//! ```text
//! keys    01 80 00 00 2a 07      word   2a 07 | 00 00 00 00
//!         01 80 00 00 03 ff             03 ff | 00 00 00 01
//! ```

use std::mem;

/// How many bytes of the keys a round looks at, and how many of those it sorts by.
const WINDOW_BYTES: usize = 16;
const PACKED_BYTES: usize = 4;
/// For fewer rows, counting takes longer than comparing.
const MIN_RADIX_ROWS: usize = 128;
/// For fewer, the keys themselves are compared.
const MIN_PACKED_ROWS: usize = 6;

/// The positions of `keys`, of which there are fewer than 2^32, in order.
pub fn stable_order(keys: &[&[u8]]) -> Vec<u32> {
    let mut words: Vec<u64> = (0..keys.len() as u64).collect();
    let mut spare = vec![0; keys.len()];
    let key = |word: u64| keys[word as u32 as usize];
    // Stretches of rows whose keys are equal before an offset.
    let mut ties = vec![(0..keys.len(), 0)];
    while let Some((rows, offset)) = ties.pop() {
        let words = &mut words[rows.clone()];
        if words.len() < MIN_PACKED_ROWS {
            words.sort_by(|&a, &b| key(a).get(offset..).cmp(&key(b).get(offset..)));
            continue;
        }
        let first = window(key(words[0]), offset);
        let mut differences = 0;
        let mut longest = 0;
        for &word in &*words {
            differences |= window(key(word), offset) ^ first;
            longest = longest.max(key(word).len());
        }
        let differs = |&at: &usize| differences.to_le_bytes()[at] != 0;
        let mut places = (0..WINDOW_BYTES).filter(differs).map(|at| offset + at);
        // Always four places, so that the loop is unrolled. Those beyond every key give zeros.
        let padded: [_; PACKED_BYTES] =
            std::array::from_fn(|_| places.next().unwrap_or(usize::MAX));
        for word in &mut *words {
            let key = key(*word);
            let digits = u32::from_be_bytes(padded.map(|at| key.get(at).copied().unwrap_or(0)));
            *word = u64::from(digits) << 32 | u64::from(*word as u32);
        }
        if words.len() < MIN_RADIX_ROWS {
            words.sort_unstable();
        } else {
            let count = padded.iter().filter(|&&at| at != usize::MAX).count();
            sort_by_bytes(words, &mut spare[rows.clone()], count);
        }
        let offset = places.next().unwrap_or(offset + WINDOW_BYTES);
        if offset < longest {
            let mut start = rows.start;
            for tie in words.chunk_by(|a, b| a >> 32 == b >> 32) {
                ties.extend((tie.len() > 1).then_some((start..start + tie.len(), offset)));
                start += tie.len();
            }
        }
    }
    words.into_iter().map(|word| word as u32).collect()
}

/// The bytes from `offset` on, with the first lowest, and zeros after the end.
#[inline]
fn window(key: &[u8], offset: usize) -> u128 {
    let rest = key.get(offset..).unwrap_or_default();
    match (rest.first_chunk(), rest.first_chunk(), rest.last_chunk()) {
        (Some(&all), ..) => u128::from_le_bytes(all),
        // Where the two overlap, they are equal.
        (_, Some(&first), Some(&last)) => {
            let [first, last] = [first, last].map(|it| u128::from(u64::from_le_bytes(it)));
            first | last << (8 * (rest.len() - 8))
        }
        _ => u128::from(rest.iter().rfold(0, |all, &byte| all << 8 | u64::from(byte))),
    }
}

/// Sorts by the highest `count` bytes of the words, least significant first.
fn sort_by_bytes<'a>(mut words: &'a mut [u64], mut spare: &'a mut [u64], count: usize) {
    if count % 2 == 1 {
        spare.copy_from_slice(words);
        mem::swap(&mut words, &mut spare);
    }
    for place in PACKED_BYTES - count..PACKED_BYTES {
        let digit = |word: u64| usize::from((word >> (32 + 8 * place)) as u8);
        let mut starts = [0_u32; 256];
        words.iter().for_each(|&word| starts[digit(word)] += 1);
        starts.iter_mut().fold(0, |start, count| start + mem::replace(count, start));
        for &word in &*words {
            let start = &mut starts[digit(word)];
            spare[*start as usize] = word;
            *start += 1;
        }
        mem::swap(&mut words, &mut spare);
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn the_order_is_that_of_a_stable_comparison_sort() {
        for seed in 0..200 {
            let random = &mut StdRng::seed_from_u64(seed);
            let longest = random.random_range(0..50);
            let shortest = random.random_range(0..=longest);
            let odds = *[0.0, 0.01, 0.1, 0.9].choose(random).unwrap();
            let key = |_| {
                let length = random.random_range(shortest..=longest);
                let byte =
                    |_| if random.random_bool(odds) { random.random_range(2..=255) } else { 0 };
                (0..length).map(byte).chain([1]).collect::<Vec<u8>>()
            };
            let keys: Vec<_> = (0..seed * 3).map(key).collect();
            let mut expected: Vec<u32> = (0..keys.len() as u32).collect();
            expected.sort_by_key(|&row| &keys[row as usize]);
            assert_eq!(stable_order(&Vec::from_iter(keys.iter().map(Vec::as_slice))), expected);
        }
    }
}
