//! A `deletion-vector-v1` blob of a Puffin file. The manifest says where it is.
//!
//! ```text
//! length of the next two, big-endian | D1 D3 39 64 | 64-bit Roaring bitmap | their CRC-32, big-endian
//! ```

use colfmt_common::{Error, Limits, Result, ensure};
use colfmt_core::limits::check_limit;
use colfmt_io::storage::Location;
use roaring::RoaringTreemap;

const MAGIC: &[u8] = &[0xd1, 0xd3, 0x39, 0x64];

pub(super) fn read(
    file: &Location,
    offset: u64,
    length: usize,
    limits: &Limits,
) -> Result<RoaringTreemap> {
    let read = || {
        check_limit("a deletion vector's size", length, "footer_bytes", limits.footer_bytes)?;
        let mut blob = vec![0; length];
        file.open()?.read_at(offset, &mut blob)?;
        decode(&blob)
    };
    read().map_err(|error| error.with_file(file))
}

fn decode(blob: &[u8]) -> Result<RoaringTreemap> {
    let parts = blob
        .split_first_chunk()
        .and_then(|(length, rest)| Some((length, rest.split_last_chunk()?)));
    let parts =
        parts.filter(|(length, (body, _))| u32::from_be_bytes(**length) as usize == body.len());
    let Some((_, (body, checksum))) = parts.filter(|(_, (body, _))| body.starts_with(MAGIC)) else {
        return Err(Error::corrupt("there is no deletion vector where the manifest says"));
    };
    let is_sound = crc32fast::hash(body) == u32::from_be_bytes(*checksum);
    ensure!(is_sound, "the checksum of a deletion vector does not match");
    RoaringTreemap::deserialize_from(&body[MAGIC.len()..])
        .map_err(|error| Error::corrupt(format_args!("a deletion vector is damaged: {error}")))
}
