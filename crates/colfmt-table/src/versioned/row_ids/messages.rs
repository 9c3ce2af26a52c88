//! The stored forms of a list of numbers.
//!
//! ```text
//! 4 5 6 7     a range       4..8
//! 4 5 7       with holes    4..8, and the array [6]
//! 4 6         with a bitmap 4..7, and the bits 0b101, the lowest first
//! 4 900       a sorted array
//! 7 4         an array
//! ```
//!
//! An array is a base and little-endian offsets from it, of 2, 4 or 8 bytes.

use std::ops::Range;

use bytes::Bytes;
use colfmt_common::{Error, Result, ensure};
use prost::{Message, Oneof};

/// Ascending ids that are further apart than this go into separate segments.
const MAX_GAP: u64 = 1024;
/// With fewer ids than this for each segment, one array is smaller and quicker to search.
const MIN_SEGMENT_IDS: usize = 16;

#[derive(Clone, PartialEq, Message)]
pub(super) struct IdSequence {
    #[prost(message, repeated, tag = "1")]
    pub segments: Vec<Segment>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct VersionSequence {
    #[prost(message, repeated, tag = "1")]
    pub runs: Vec<VersionRun>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct VersionRun {
    /// Only its length counts: each run starts where the one before ends.
    #[prost(message, optional, tag = "1")]
    pub span: Option<Segment>,
    #[prost(uint64, tag = "2")]
    pub version: u64,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Segment {
    #[prost(oneof = "Form", tags = "1, 2, 3, 4, 5")]
    form: Option<Form>,
}

#[derive(Clone, PartialEq, Oneof)]
enum Form {
    #[prost(message, tag = "1")]
    Range(Bounded),
    #[prost(message, tag = "2")]
    WithHoles(Bounded),
    #[prost(message, tag = "3")]
    WithBitmap(Bounded),
    #[prost(message, tag = "4")]
    SortedArray(Array),
    #[prost(message, tag = "5")]
    Array(Array),
}

#[derive(Clone, PartialEq, Message)]
struct Bounded {
    #[prost(uint64, tag = "1")]
    start: u64,
    #[prost(uint64, tag = "2")]
    end: u64,
    /// Nothing, an encoded [`Array`] of holes, or a bitmap.
    #[prost(bytes = "bytes", tag = "3")]
    members: Bytes,
}

#[derive(Clone, PartialEq, Message)]
struct Array {
    #[prost(oneof = "Width", tags = "1, 2, 3")]
    width: Option<Width>,
}

#[derive(Clone, PartialEq, Oneof)]
enum Width {
    #[prost(message, tag = "1")]
    Two(Offsets),
    #[prost(message, tag = "2")]
    Four(Offsets),
    /// Its base is always zero.
    #[prost(message, tag = "3")]
    Eight(Offsets),
}

#[derive(Clone, PartialEq, Message)]
struct Offsets {
    #[prost(uint64, tag = "1")]
    base: u64,
    #[prost(bytes = "bytes", tag = "2")]
    offsets: Bytes,
}

impl IdSequence {
    pub fn of(ids: &[u64]) -> Self {
        let stretches = ids.chunk_by(|a, b| a < b && b - a <= MAX_GAP);
        let segments = match stretches.clone().count() > ids.len().div_ceil(MIN_SEGMENT_IDS) {
            true if ids.is_sorted() => vec![Form::SortedArray(Array::of(ids)).into()],
            true => vec![Form::Array(Array::of(ids)).into()],
            false => stretches.map(Segment::ascending).collect(),
        };
        Self { segments }
    }
}

impl From<Form> for Segment {
    fn from(form: Form) -> Self {
        Self { form: Some(form) }
    }
}

impl Segment {
    pub fn range(Range { start, end }: Range<u64>) -> Self {
        Form::Range(Bounded { start, end, members: Bytes::new() }).into()
    }

    /// The smallest form of some `ids`, which ascend and are at least one.
    fn ascending(ids: &[u64]) -> Self {
        let start = ids[0];
        let end = ids[ids.len() - 1] + 1;
        let span = (end - start) as usize;
        let bitmap_bytes = span.div_ceil(8);
        let missing = span - ids.len();
        if missing == 0 {
            Self::range(start..end)
        } else if 4 * missing < bitmap_bytes {
            let holes: Vec<_> = ids.windows(2).flat_map(|pair| pair[0] + 1..pair[1]).collect();
            let members = Array::of(&holes).encode_to_vec().into();
            Form::WithHoles(Bounded { start, end, members }).into()
        } else if 4 * ids.len() < bitmap_bytes {
            Form::SortedArray(Array::of(ids)).into()
        } else {
            let mut bitmap = vec![0_u8; bitmap_bytes];
            for bit in ids.iter().map(|id| (id - start) as usize) {
                bitmap[bit / 8] |= 1 << (bit % 8);
            }
            Form::WithBitmap(Bounded { start, end, members: bitmap.into() }).into()
        }
    }

    /// Calls `each` with its numbers in order, as ranges.
    pub fn for_each(&self, mut each: impl FnMut(Range<u64>) -> Result<()>) -> Result<()> {
        match self.form.as_ref().ok_or_else(unknown_form)? {
            Form::Range(bounded) => each(bounded.range()?),
            Form::WithHoles(bounded) => {
                let mut rest = bounded.range()?;
                let holes = Array::decode(bounded.members.clone()).map_err(Error::corrupt)?;
                holes.for_each(|hole| {
                    ensure!(rest.contains(&hole.start), "a hole is out of place");
                    each(std::mem::replace(&mut rest.start, hole.end)..hole.start)
                })?;
                each(rest)
            }
            Form::WithBitmap(bounded) => {
                let Range { start, end } = bounded.range()?;
                let bitmap = &bounded.members;
                let fits = (end - start).div_ceil(8) == bitmap.len() as u64;
                ensure!(fits, "a bitmap is not as long as its range");
                let is_set = |bit: &u64| bitmap[(bit / 8) as usize] >> (bit % 8) & 1 == 1;
                (0..end - start)
                    .filter(is_set)
                    .try_for_each(|bit| each(start + bit..start + bit + 1))
            }
            Form::SortedArray(array) | Form::Array(array) => array.for_each(each),
        }
    }
}

impl Bounded {
    fn range(&self) -> Result<Range<u64>> {
        ensure!(self.start <= self.end, "a range ends before it starts");
        Ok(self.start..self.end)
    }
}

impl Array {
    fn of(values: &[u64]) -> Self {
        let low = values.iter().copied().min().unwrap_or(0);
        let high = values.iter().copied().max().unwrap_or(0);
        let offsets = |base: u64, bytes: usize| {
            let each = |value: &u64| (value - base).to_le_bytes().into_iter().take(bytes);
            Offsets { base, offsets: values.iter().flat_map(each).collect() }
        };
        let width = match high - low {
            0..=0xffff => Width::Two(offsets(low, 2)),
            0x1_0000..=0xffff_ffff => Width::Four(offsets(low, 4)),
            _ => Width::Eight(offsets(0, 8)),
        };
        Self { width: Some(width) }
    }

    /// Calls `each` with the range of each value alone.
    fn for_each(&self, mut each: impl FnMut(Range<u64>) -> Result<()>) -> Result<()> {
        let (Offsets { base, offsets }, bytes) =
            match self.width.as_ref().ok_or_else(unknown_form)? {
                Width::Two(offsets) => (offsets, 2),
                Width::Four(offsets) => (offsets, 4),
                Width::Eight(offsets) => (offsets, 8),
            };
        ensure!(offsets.len() % bytes == 0, "an array ends within a number");
        offsets.chunks_exact(bytes).try_for_each(|offset| {
            let mut word = [0; 8];
            word[..bytes].copy_from_slice(offset);
            let value = base.saturating_add(u64::from_le_bytes(word));
            ensure!(value < u64::MAX, "a number is out of range");
            each(value..value + 1)
        })
    }
}

fn unknown_form() -> Error {
    Error::corrupt("a segment is of no known form")
}
