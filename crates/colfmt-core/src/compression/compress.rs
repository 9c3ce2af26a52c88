//! Compresses pages.

use std::io::{self, Read, Write};

use super::snappy_rising;
use crate::metadata::Codec;
use crate::{Error, ErrorKind, Result};

/// The state that codecs keep from page to page. What it has compressed before never shows in
/// what it compresses next.
#[derive(Default)]
pub struct Compressor {
    snappy: Option<Box<snap::raw::Encoder>>,
    zstd: Option<zstd::bulk::Compressor<'static>>,
    /// Only ever grows, because the block codecs want initialised memory.
    block: Vec<u8>,
    stream: Vec<u8>,
}

impl Compressor {
    /// Compresses `page`. Codecs without levels ignore `level`. Brotli, which can take seconds,
    /// fails once it is no longer `wanted`.
    pub fn compress<'a>(
        &'a mut self,
        codec: Codec,
        level: i32,
        page: &'a [u8],
        wanted: &dyn Fn() -> bool,
    ) -> Result<&'a [u8]> {
        self.stream.clear();
        let compressed = match codec {
            Codec::Uncompressed => Ok(page),
            Codec::Snappy => self.snappy(page),
            Codec::Lz4Raw => self.lz4(page),
            Codec::Zstd => self.zstd(level, page),
            Codec::Gzip => self.gzip(level, page),
            Codec::Brotli => self.brotli(level, InterruptibleReader { page, wanted }),
            _ => return Err(Error::unsupported(format_args!("colfmt does not write {codec}"))),
        };
        compressed.map_err(|error| {
            Error::new(ErrorKind::Limit, format_args!("{codec} cannot compress a page: {error}"))
        })
    }

    /// [`Self::compress`] of a page that has plain 8-byte integers from `start` on.
    pub fn compress_integers<'a>(
        &'a mut self,
        codec: Codec,
        level: i32,
        (page, start): (&'a [u8], usize),
        wanted: &dyn Fn() -> bool,
    ) -> Result<&'a [u8]> {
        if codec == Codec::Snappy
            && let room = room(&mut self.block, snap::raw::max_compress_len(page.len()))
            && let Some(length) = snappy_rising::compress(page, start, room)
        {
            return Ok(&self.block[..length]);
        }
        self.compress(codec, level, page, wanted)
    }

    fn snappy(&mut self, page: &[u8]) -> io::Result<&[u8]> {
        let encoder = self.snappy.get_or_insert_with(|| Box::new(snap::raw::Encoder::new()));
        let room = room(&mut self.block, snap::raw::max_compress_len(page.len()));
        let length = encoder.compress(page, room)?;
        Ok(&room[..length])
    }

    fn lz4(&mut self, page: &[u8]) -> io::Result<&[u8]> {
        let room = room(&mut self.block, lz4_flex::block::get_maximum_output_size(page.len()));
        let length = lz4_flex::block::compress_into(page, room).map_err(io::Error::other)?;
        Ok(&room[..length])
    }

    fn zstd(&mut self, level: i32, page: &[u8]) -> io::Result<&[u8]> {
        let context = self.zstd.get_or_insert_default();
        context.set_parameter(zstd::zstd_safe::CParameter::CompressionLevel(level))?;
        self.stream.reserve(zstd::zstd_safe::compress_bound(page.len()));
        context.compress_to_buffer(page, &mut self.stream)?;
        Ok(&self.stream)
    }

    fn gzip(&mut self, level: i32, page: &[u8]) -> io::Result<&[u8]> {
        let level = flate2::Compression::new(level.cast_unsigned());
        let mut encoder = flate2::write::GzEncoder::new(&mut self.stream, level);
        encoder.write_all(page)?;
        Ok(encoder.finish()?)
    }

    fn brotli(&mut self, quality: i32, mut feed: InterruptibleReader) -> io::Result<&[u8]> {
        let size_hint = feed.page.len();
        // Setting up a window costs in proportion to its size, however small the page.
        let lgwin = size_hint.next_power_of_two().ilog2().clamp(10, 22).cast_signed();
        let parameters =
            brotli::enc::BrotliEncoderParams { quality, lgwin, size_hint, ..Default::default() };
        brotli::BrotliCompress(&mut feed, &mut self.stream, &parameters)?;
        Ok(&self.stream)
    }
}

/// A page, for an encoder that reads it bit by bit.
struct InterruptibleReader<'a> {
    page: &'a [u8],
    wanted: &'a dyn Fn() -> bool,
}

impl Read for InterruptibleReader<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if (self.wanted)() { self.page.read(out) } else { Err(io::Error::other("it was stopped")) }
    }
}

fn room(block: &mut Vec<u8>, bytes: usize) -> &mut [u8] {
    if block.len() < bytes {
        *block = vec![0; bytes + bytes / 4];
    }
    &mut block[..bytes]
}
