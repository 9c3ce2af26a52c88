//! The inner loops. Each runs with AVX2 or NEON where there is one, and has a portable twin.

#[cfg_attr(target_arch = "x86_64", path = "avx2.rs")]
#[cfg_attr(target_arch = "aarch64", path = "neon.rs")]
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod arch;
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

pub use dispatch::{Isa, Simd, prefetch};
pub use interleave::interleave;
pub use masks::{count_ones, deposit_bits, extract_bits, ranks, select_one};
pub use pack::{Packable, bits_for};
pub use raise::raise_levels;
pub use select::{
    check_indices, compress, compress_bytes, expand, expand_bytes, gather, gather_bytes, pick_bytes,
};
pub use spans::{CONCATENATE_SLACK, Span, check_utf8, concatenate, measure};
pub use unpack::{unpack, unpack_one};
