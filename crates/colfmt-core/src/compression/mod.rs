//! The codecs that pages are compressed with.

mod compress;
mod decompress;
mod snappy;
mod snappy_rising;
#[cfg(test)]
mod tests;

pub use compress::Compressor;
pub(crate) use decompress::decompress_prefix;
pub use decompress::{check_expansion, decompress};
