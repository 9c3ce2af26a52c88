//! Deletion vectors: the positions of a file's deleted rows, in the log or in a file of their own.
//!
//! ```text
//! file     version 1 | size | bitmap | CRC-32 | size | bitmap | CRC-32 | …     big-endian
//! bitmap   magic number | a 64-bit Roaring bitmap                              little-endian
//! ```

use std::sync::Arc;

use colfmt_common::{Error, Result, ensure};
use colfmt_io::storage::Location;
use roaring::{RoaringBitmap, RoaringTreemap};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::DeltaStore;
use crate::data_file::DeletedRows;

const PORTABLE_MAGIC: u32 = 1_681_511_377;
/// An earlier layout: the number of 32-bit bitmaps, and each after its size.
const NATIVE_MAGIC: u32 = 1_681_511_376;
const ENCODED_UUID_LENGTH: usize = 20;
/// Memory for a larger vector is taken only once its file is known to be that large.
const MAX_UNCHECKED_BYTES: usize = 1 << 20;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct DeletionVector {
    storage_type: String,
    path_or_inline_dv: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    offset: Option<u32>,
    size_in_bytes: u32,
    cardinality: usize,
}

impl DeletionVector {
    pub fn unique_id(&self) -> String {
        let offset = self.offset.map(|offset| format!("@{offset}")).unwrap_or_default();
        format!("{}{}{offset}", self.storage_type, self.path_or_inline_dv)
    }

    /// It reads nothing yet.
    pub fn deleted_rows(self, store: &DeltaStore) -> Result<DeletedRows> {
        let file = match &*self.storage_type {
            "i" => None,
            "u" => Some(store.locate(&store.root, &self.relative_path()?)?),
            "p" => Some(store.locate(&store.root, &self.path_or_inline_dv)?),
            other => {
                let cause = format_args!("its deletion vector has the storage type {other:?}");
                return Err(Error::unsupported(cause));
            }
        };
        let count = Some(self.cardinality);
        let identity = self.unique_id();
        let read = move || {
            let rows = match &file {
                Some(file) => self.read(file).map_err(|error| error.with_file(file)),
                None => z85::decode(&self.path_or_inline_dv)
                    .map_err(Error::corrupt)
                    .and_then(|bytes| decode(&bytes)),
            };
            rows.map_err(|error| error.context("a deletion vector"))
        };
        Ok(DeletedRows { count, identity, read: Arc::new(read) })
    }

    /// The text is the name of a folder, which may be empty, and then a UUID.
    fn relative_path(&self) -> Result<String> {
        let text = &self.path_or_inline_dv;
        let path = || {
            let (folder, id) =
                text.split_at_checked(text.len().checked_sub(ENCODED_UUID_LENGTH)?)?;
            let id = Uuid::from_slice(&z85::decode(id).ok()?).ok()?;
            let slash = if folder.is_empty() { "" } else { "/" };
            Some(format!("{folder}{slash}deletion_vector_{id}.bin"))
        };
        path().ok_or_else(|| Error::corrupt(format_args!("{text:?} names no deletion vector")))
    }

    fn read(&self, file: &Location) -> Result<RoaringTreemap> {
        // The first byte is the file's version.
        let offset = u64::from(self.offset.unwrap_or(0).max(1));
        let size = self.size_in_bytes as usize;
        let source = file.open()?;
        if size > MAX_UNCHECKED_BYTES || !file.is_remote() {
            ensure!(offset + size as u64 + 8 <= source.size()?, "its file is cut short");
        }
        let mut framed = vec![0; size + 8];
        source.read_at(offset, &mut framed)?;
        let (stated, rest) = framed.split_at(4);
        let (bitmap, checksum) = rest.split_at(size);
        ensure!(stated == self.size_in_bytes.to_be_bytes(), "its size is not that in the log");
        ensure!(checksum == crc32fast::hash(bitmap).to_be_bytes(), "the checksum does not match");
        decode(bitmap)
    }
}

fn decode(bytes: &[u8]) -> Result<RoaringTreemap> {
    let rows = match bytes.split_first_chunk() {
        Some((&magic, rest)) if magic == PORTABLE_MAGIC.to_le_bytes() => {
            RoaringTreemap::deserialize_from(rest).ok()
        }
        Some((&magic, rest)) if magic == NATIVE_MAGIC.to_le_bytes() => {
            decode_native(rest, u32::from_le_bytes)
        }
        // As in the example of the specification.
        Some((&magic, rest)) if magic == NATIVE_MAGIC.to_be_bytes() => {
            decode_native(rest, u32::from_be_bytes)
        }
        _ => return Err(Error::corrupt("it lacks the magic number")),
    };
    rows.ok_or_else(|| Error::corrupt("it is no Roaring bitmap"))
}

fn decode_native(bytes: &[u8], number: fn([u8; 4]) -> u32) -> Option<RoaringTreemap> {
    let (&count, mut rest) = bytes.split_first_chunk()?;
    let bitmap = |high| {
        let (&size, after) = rest.split_first_chunk()?;
        let bitmap;
        (bitmap, rest) = after.split_at_checked(number(size) as usize)?;
        Some((high, RoaringBitmap::deserialize_from(bitmap).ok()?))
    };
    let bitmaps: Vec<_> = (0..number(count)).map(bitmap).collect::<Option<_>>()?;
    Some(RoaringTreemap::from_bitmaps(bitmaps.into_iter().filter(|(_, it)| !it.is_empty())))
}
