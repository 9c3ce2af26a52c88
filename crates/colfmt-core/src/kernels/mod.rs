//! The inner loops. Each runs with AVX2 where the processor has it, and has a portable twin.

mod dispatch;
mod masks;

pub use dispatch::{Avx2, Isa};
pub use masks::{count_ones, deposit_bits, extract_bits};
