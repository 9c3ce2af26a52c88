//! Decompresses into a buffer of the size that the page header gives.

use std::cell::RefCell;
use std::fmt::Display;
use std::io::Read;

use super::snappy;
use crate::error::ensure;
use crate::metadata::Codec;
use crate::{Error, Result};

/// Refuses a size that `stored` bytes of this codec cannot reach, before memory is taken for it.
pub fn check_expansion(codec: Codec, stored: usize, claimed: usize) -> Result<()> {
    // The most that one byte can stand for, by the codec's format.
    let ratio = match codec {
        Codec::Snappy => snappy::MAX_EXPANSION_RATIO,
        Codec::Lz4 | Codec::Lz4Raw => 255,
        Codec::Gzip => 1032,
        Codec::Zstd => 1 << 15,
        _ => usize::MAX,
    };
    ensure!(
        claimed <= stored.saturating_mul(ratio),
        "{stored} bytes of {codec} cannot hold the {claimed} that the page claims"
    );
    Ok(())
}

/// Fills `out`, which has the size that `input` must decompress to.
pub fn decompress(codec: Codec, input: &[u8], out: &mut [u8]) -> Result<()> {
    decompress_prefix(codec, input, out, usize::MAX)
}

/// Like [`decompress`], but only the first `wanted` bytes need to come out. Snappy stops there.
pub(crate) fn decompress_prefix(
    codec: Codec,
    input: &[u8],
    out: &mut [u8],
    wanted: usize,
) -> Result<()> {
    let written = match codec {
        Codec::Uncompressed => {
            out.iter_mut().zip(input).for_each(|(to, from)| *to = *from);
            Ok(input.len())
        }
        Codec::Snappy => snappy::decompress(input, out, wanted).map_err(text),
        Codec::Zstd => zstd(input, out),
        Codec::Gzip => drain(flate2::bufread::MultiGzDecoder::new(input), out),
        Codec::Brotli => drain(brotli::Decompressor::new(input, 32 << 10), out),
        Codec::Lz4Raw => lz4_block(input, out),
        // parquet-java frames it as Hadoop does, old parquet-cpp and fastparquet store a bare
        // block, and old parquet-rs an LZ4 frame.
        Codec::Lz4 => match lz4_hadoop(input, out) {
            Some(()) => Ok(out.len()),
            None if input.starts_with(&[0x04, 0x22, 0x4d, 0x18]) => {
                drain(lz4_flex::frame::FrameDecoder::new(input), out)
            }
            None => lz4_block(input, out),
        },
        Codec::Lzo | Codec::Unknown(_) => {
            let cause = format_args!("colfmt cannot read the compression {codec}");
            return Err(Error::unsupported(cause));
        }
    };
    let written =
        written.map_err(|cause| Error::corrupt(format_args!("bad {codec} data: {cause}")))?;
    let claimed = out.len();
    ensure!(written == claimed, "the {codec} data does not have the {claimed} bytes claimed");
    Ok(())
}

fn text(cause: impl Display) -> String {
    cause.to_string()
}

fn zstd(input: &[u8], out: &mut [u8]) -> Result<usize, String> {
    thread_local! {
        // One for a thread, not for each of perhaps thousands of columns.
        static CONTEXT: RefCell<Option<zstd::bulk::Decompressor<'static>>> = const { RefCell::new(None) };
    }
    CONTEXT.with_borrow_mut(|context| {
        let context = match context {
            Some(context) => context,
            None => context.insert(zstd::bulk::Decompressor::new().map_err(text)?),
        };
        context.decompress_to_buffer(input, out).map_err(text)
    })
}

/// Reads to the stream's end, where its own checksum is tested.
fn drain(mut stream: impl Read, out: &mut [u8]) -> Result<usize, String> {
    stream.read_exact(out).map_err(text)?;
    Ok(out.len() + stream.read(&mut [0]).map_err(text)?)
}

fn lz4_block(input: &[u8], out: &mut [u8]) -> Result<usize, String> {
    lz4_flex::block::decompress_into(input, out).map_err(text)
}

/// ```text
/// frame   plain size (u32, big-endian) | block …
/// block   stored size (u32, big-endian) | LZ4 block
/// ```
fn lz4_hadoop(mut input: &[u8], mut out: &mut [u8]) -> Option<()> {
    fn size(input: &mut &[u8]) -> Option<usize> {
        Some(u32::from_be_bytes(input.split_off(..4)?.try_into().ok()?) as usize)
    }
    while !input.is_empty() {
        let mut frame = out.split_off_mut(..size(&mut input)?)?;
        while !frame.is_empty() {
            let stored = size(&mut input)?;
            let written = lz4_block(input.split_off(..stored)?, frame).ok()?;
            frame.split_off_mut(..written)?;
        }
    }
    out.is_empty().then_some(())
}
