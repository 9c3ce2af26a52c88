//! The inner loops. Each runs with AVX2 where the processor has it, and has a portable twin.

mod dispatch;
mod interleave;
mod masks;
mod pack;
mod raise;
mod select;
mod spans;
#[cfg(test)]
mod tests;
mod unpack;

pub use dispatch::{Avx2, Isa, prefetch};
pub use interleave::interleave;
pub use masks::{count_ones, deposit_bits, extract_bits, ranks, select_one};
pub use pack::{Packable, bits_for};
pub use raise::raise_levels;
pub use select::{
    check_indices, compress, compress_bytes, expand, expand_bytes, gather, gather_bytes, pick_bytes,
};
pub use spans::{CONCATENATE_SLACK, Span, check_utf8, concatenate, measure};
pub use unpack::{unpack, unpack_one};
