//! The codecs that pages are compressed with.

mod decompress;
mod snappy;
#[cfg(test)]
mod tests;

pub use decompress::{check_expansion, decompress};
