//! A set of row ids, as Lance stores it.
//!
//! ```text
//! set     groups (u32) | group | group …
//! group   the ids' upper half (u32) | size (u32) | their lower halves, as a portable Roaring bitmap
//! ```

use colfmt_common::{Error, Result, ensure};
use colfmt_lance::required;
use roaring::RoaringBitmap;

use crate::row_ids::ids_of;

#[derive(Default)]
pub(super) struct IdSet(Vec<(u32, RoaringBitmap)>);

impl IdSet {
    /// Adds `ids`, which ascend and are above all that it has.
    pub fn append(&mut self, ids: &[u64]) -> Result<()> {
        for group in ids.chunk_by(|a, b| a >> 32 == b >> 32) {
            let upper = (group[0] >> 32) as u32;
            let mut lower = self.0.pop_if(|last| last.0 == upper).unwrap_or_default().1;
            lower.append(group.iter().map(|&id| id as u32)).map_err(Error::corrupt)?;
            self.0.push((upper, lower));
        }
        Ok(())
    }

    pub fn count(&self) -> u64 {
        self.0.iter().map(|(_, lower)| lower.len()).sum()
    }

    /// Each upper half, with its lower ones.
    pub fn groups(&self) -> impl Iterator<Item = (u32, impl Iterator<Item = u32>)> {
        self.0.iter().map(|(upper, lower)| (*upper, lower.iter()))
    }

    pub fn iter(&self) -> impl Iterator<Item = u64> {
        self.groups().flat_map(ids_of)
    }

    pub fn encode(self) -> Result<Vec<u8>> {
        let mut bytes = Vec::from((self.0.len() as u32).to_le_bytes());
        for (upper, mut lower) in self.0 {
            lower.optimize();
            bytes.extend(upper.to_le_bytes());
            bytes.extend((lower.serialized_size() as u32).to_le_bytes());
            lower.serialize_into(&mut bytes)?;
        }
        Ok(bytes)
    }

    pub fn decode(mut bytes: &[u8]) -> Result<Self> {
        let mut groups = Vec::new();
        for _ in 0..take_word(&mut bytes)? {
            let upper = take_word(&mut bytes)?;
            let size = take_word(&mut bytes)? as usize;
            let stored = required(bytes.split_off(..size), "the rest of a bitmap")?;
            // Lance has a size of zero mean a whole fragment, but never in an index.
            let lower = RoaringBitmap::deserialize_from(stored);
            let damaged = |error| Error::corrupt(format_args!("a bitmap is damaged ({error})"));
            groups.push((upper, lower.map_err(damaged)?));
        }
        ensure!(bytes.is_empty(), "a bitmap has bytes after its end");
        ensure!(groups.is_sorted_by(|a, b| a.0 < b.0), "the parts of a bitmap are out of order");
        Ok(Self(groups))
    }
}

fn take_word(bytes: &mut &[u8]) -> Result<u32> {
    let (word, rest) = required(bytes.split_first_chunk(), "the rest of a bitmap")?;
    *bytes = rest;
    Ok(u32::from_le_bytes(*word))
}
