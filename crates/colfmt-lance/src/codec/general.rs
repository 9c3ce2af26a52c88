//! General-purpose compression.
//!
//! ```text
//! LZ4    plain size (u32) | block
//! zstd   plain size (u64) | frame, or in older files the frame alone
//! ```

use std::io::Read;

use colfmt_common::buffer::Pooled;
use colfmt_common::{Error, Result};
use colfmt_core::limits::check_limit;
use colfmt_core::{compression, metadata};

use super::take_number;

const ZSTD_MAGIC: [u8; 4] = [0x28, 0xb5, 0x2f, 0xfd];

/// By its number in a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheme {
    Lz4 = 1,
    Zstd = 2,
}

impl Scheme {
    pub fn from_number(number: i32) -> Result<Self> {
        let known = [Self::Lz4, Self::Zstd].into_iter().find(|&scheme| scheme as i32 == number);
        known.ok_or_else(|| Error::unsupported(format_args!("compression {number} is not known")))
    }

    pub fn from_name(name: &[u8]) -> Option<Self> {
        match name {
            b"lz4" => Some(Self::Lz4),
            b"zstd" => Some(Self::Zstd),
            _ => None,
        }
    }
}

/// The plain bytes, of which there may be at most `limit`.
pub fn decompress(scheme: Scheme, input: &[u8], limit: usize) -> Result<Pooled<u8>> {
    let mut plain = Pooled::new();
    decompress_onto(scheme, input, limit, &mut plain).map(|()| plain)
}

/// Appends the plain bytes, of which there may be at most `limit`.
pub fn decompress_onto(
    scheme: Scheme,
    mut input: &[u8],
    limit: usize,
    out: &mut Pooled<u8>,
) -> Result<()> {
    let (codec, prefix) = match scheme {
        _ if input.is_empty() => return Ok(()),
        Scheme::Zstd if input.starts_with(&ZSTD_MAGIC) => return drain_frame(input, limit, out),
        Scheme::Zstd => (metadata::Codec::Zstd, 8),
        Scheme::Lz4 => (metadata::Codec::Lz4Raw, 4),
    };
    let size = take_number(&mut input, prefix)?;
    compression::check_expansion(codec, input.len(), size)?;
    check_limit("a buffer's plain size", size, "page_bytes", limit)?;
    Ok(compression::decompress(codec, input, out.grow(size)?)?)
}

fn drain_frame(input: &[u8], limit: usize, out: &mut Pooled<u8>) -> Result<()> {
    let damaged = |error| Error::corrupt(format_args!("bad zstd data: {error}"));
    let mut frame = zstd::Decoder::with_buffer(input).map_err(damaged)?;
    let start = out.len();
    while let count @ 1.. = frame.read(out.spare(64 << 10)?).map_err(damaged)? {
        out.advance(count);
        check_limit("a buffer's plain size", out.len() - start, "page_bytes", limit)?;
    }
    Ok(())
}

/// Compresses one buffer after another.
#[derive(Default)]
pub struct Compressor {
    zstd: Option<zstd::bulk::Compressor<'static>>,
}

impl Compressor {
    pub fn compress(&mut self, scheme: Scheme, plain: &[u8]) -> Result<Vec<u8>> {
        Ok(match (scheme, &mut self.zstd) {
            (Scheme::Lz4, _) if plain.len() > i32::MAX as usize => {
                return Err(Error::invalid("LZ4 cannot hold a value of over 2 GiB"));
            }
            (Scheme::Lz4, _) => lz4_flex::compress_prepend_size(plain),
            (Scheme::Zstd, context) => {
                let frame = context.get_or_insert_default().compress(plain)?;
                [&(plain.len() as u64).to_le_bytes()[..], &frame].concat()
            }
        })
    }
}
