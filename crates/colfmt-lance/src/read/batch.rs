//! What every layout of a page is given: once to be opened, and then for each batch to add to.

use arrow_buffer::Buffer;
use arrow_schema::DataType;
use colfmt_common::Result;
use colfmt_common::decoded::{check_decoded, slot_bytes};

use super::entries::{Entries, Position};
use super::file::StoredPage;
use super::structure::Structure;
use super::values::Values;
use crate::layers::Layers;

/// Room that is made ahead, on the strength of a page's own claims, is at most this.
const MAX_PREALLOCATED_BYTES: usize = 256 << 20;

/// What a page is opened with.
pub struct PageInfo<'a> {
    pub stored: &'a StoredPage,
    /// Those that are needed before any row can be read.
    pub buffers: &'a [Buffer],
    pub layers: &'a Layers,
    /// The type of the column's values.
    pub data_type: &'a DataType,
    /// The most bytes that something may inflate to.
    pub limit: usize,
}

/// What is being gathered for one batch.
pub struct Batch {
    pub values: Values,
    pub structure: Structure,
    slot_bytes: usize,
    bytes: usize,
    limit: usize,
}

impl Batch {
    /// A batch of about `expected` values, and of so many `shapes`, that may take `limit` bytes.
    pub fn new(data_type: &DataType, expected: usize, shapes: usize, limit: usize) -> Result<Self> {
        let slot_bytes = slot_bytes(data_type);
        let expected = expected.min(MAX_PREALLOCATED_BYTES.min(limit) / slot_bytes);
        let values = Values::new(data_type, expected, limit)?;
        Ok(Self { values, structure: Structure::new(shapes), slot_bytes, bytes: 0, limit })
    }

    /// About how many bytes it has once it is an array.
    pub fn bytes(&self) -> usize {
        self.bytes.saturating_add(self.values.string_bytes())
    }

    /// Changes how many bytes it may take.
    pub fn set_limit(&mut self, limit: usize) {
        self.limit = limit;
        self.values.set_limit(limit);
    }

    /// Counts `entries` and their value `slots` against the limit, before memory is taken for them.
    #[inline]
    pub fn reserve_bytes(&mut self, entries: usize, slots: usize) -> Result<()> {
        self.bytes = self.bytes.saturating_add(slots.saturating_mul(self.slot_bytes).max(entries));
        check_decoded(self.bytes, self.limit)
    }

    /// Adds the levels between two places, and admits the values that are to follow.
    #[inline]
    pub fn push_levels(&mut self, entries: &Entries, from: Position, to: Position) -> Result<()> {
        self.reserve_bytes(to.entry - from.entry, to.slot - from.slot)?;
        self.structure.push(&entries.repetition, &entries.definition, from.entry..to.entry);
        Ok(())
    }
}
