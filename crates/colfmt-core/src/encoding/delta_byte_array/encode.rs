//! Stores how much each value shares with the one before, then what is left of it.

use crate::encoding::{ByteArrays, delta_binary_packed};

/// Appends `values`.
pub fn encode(values: ByteArrays, out: &mut Vec<u8>) {
    let previous = std::iter::once(&[][..]).chain(values.iter());
    let prefixes: Vec<i32> =
        values.iter().zip(previous).map(|(a, b)| shared(a, b) as i32).collect();
    let suffixes = values.iter().zip(&prefixes).map(|(value, &prefix)| &value[prefix as usize..]);
    let lengths: Vec<i32> = suffixes.clone().map(|suffix| suffix.len() as i32).collect();
    delta_binary_packed::encode_i32(&prefixes, out);
    delta_binary_packed::encode_i32(&lengths, out);
    suffixes.for_each(|suffix| out.extend_from_slice(suffix));
}

fn shared(a: &[u8], b: &[u8]) -> usize {
    let words = a.as_chunks::<8>().0.iter().zip(b.as_chunks::<8>().0);
    let whole = words.take_while(|(a, b)| a == b).count() * 8;
    whole + a[whole..].iter().zip(&b[whole..]).take_while(|(a, b)| a == b).count()
}
