//! A page whose values are all the same, or all null.
//!
//! ```text
//! buffers   [the value, unless it is inline or null] [repetition levels, definition levels]
//! value     number of Arrow buffers (u32) | size of each (u32) | the buffers
//! ```

use std::ops::Range;

use arrow_buffer::Buffer;
use colfmt_common::{Error, Result, ensure};
use colfmt_core::levels::Levels;

use super::arrays::mismatch;
use super::batch::{Batch, PageInfo};
use super::decode::Dictionary;
use super::entries::{Entries, Position};
use super::values::Values;
use crate::codec::{Codec, levels, little_endian, take_bytes, take_number};
use crate::layers::Layers;
use crate::proto::layouts::{ConstantLayout, OptionalCodec};

pub struct Constant {
    value: Option<Dictionary>,
    entries: Entries,
}

impl Constant {
    pub fn open(message: ConstantLayout, page: PageInfo) -> Result<Self> {
        let (value, levels) = match (&message.inline_value, page.buffers) {
            (Some(inline), levels) => (Some(vec![&inline[..]]), levels),
            (None, [value, levels @ ..]) if levels.len() % 2 == 0 => {
                (Some(split_value(value)?), levels)
            }
            (None, levels) => (None, levels),
        };
        let Layers { max_repetition, max_definition, .. } = *page.layers;
        let rows = page.stored.rows.len();
        // Levels are flat unless the message names a codec, and absent if their buffer is empty.
        let decode = |coded: OptionalCodec, count: u64, bytes: &Buffer, max| {
            let (codec, count) = match coded {
                _ if bytes.is_empty() => return Ok(None),
                Some(_) => (Codec::parse(coded)?, count as usize),
                None => (levels::FLAT, bytes.len() / 2),
            };
            levels::decode(&codec, bytes, count, max, page.limit).map(Some)
        };
        let (repetition, mut definition) = match levels {
            [] => (None, None),
            [repetition, definition] => (
                decode(message.repetition, message.repetition_levels, repetition, max_repetition)?,
                decode(message.definition, message.definition_levels, definition, max_definition)?,
            ),
            _ => return Err(Error::corrupt("a constant page has the wrong number of buffers")),
        };
        let count = repetition.as_ref().map_or(rows, Levels::len);
        if value.is_none() && definition.is_none() {
            ensure!(max_definition > 0, "a constant page has neither a value nor nulls");
            definition = Some(Levels::full(1, count));
        }
        let entries = Entries::new(repetition, definition, count, page.layers)?;
        let is_whole = entries.end.row == rows && !entries.continues_row();
        ensure!(is_whole, "the levels do not hold the page's {rows} rows");
        let empty = || Values::for_dictionary(page.data_type, 1, page.limit);
        let value = value.map(|buffers| parse_value(&buffers, empty()?));
        Ok(Self { value: value.transpose()?, entries })
    }

    pub fn memory(&self) -> usize {
        let has_planes = self.entries.repetition.max() > 0 || self.entries.definition.max() > 1;
        let entries = self.entries.end.entry;
        let levels = if has_planes { entries } else { entries.min(1 << 23) / 8 };
        levels + self.value.as_ref().map_or(0, Dictionary::memory)
    }

    /// Adds `rows` to the batch, and moves `position` to their end.
    pub fn read(&self, rows: Range<usize>, position: &mut Position, out: &mut Batch) -> Result<()> {
        let from = self.entries.seek(*position, rows.start);
        *position = self.entries.seek(from, rows.end);
        out.push_levels(&self.entries, from, *position)?;
        let count = position.slot - from.slot;
        let first = |keys: &mut [u32]| {
            keys.fill(0);
            Ok(())
        };
        match &self.value {
            Some(value) => value.push(count, first, &mut out.values),
            None => out.values.push_defaults(count),
        }
    }
}

fn split_value(mut bytes: &[u8]) -> Result<Vec<&[u8]>> {
    let count = take_number(&mut bytes, 4)?;
    let sizes = take_bytes(&mut bytes, count * 4)?.chunks(4);
    sizes.map(|size| take_bytes(&mut bytes, little_endian(size) as usize)).collect()
}

/// From the buffers of an Arrow array of one element.
fn parse_value(buffers: &[&[u8]], mut value: Values) -> Result<Dictionary> {
    match (buffers, &mut value) {
        ([[byte, ..]], Values::Bits(bits)) => bits.push_word(u64::from(byte & 1), 1),
        ([stored], Values::Fixed { width, bytes }) if stored.len() == *width => {
            bytes.extend_from_slice(stored)?;
        }
        ([offsets, bytes], Values::Strings(strings)) if matches!(offsets.len(), 8 | 16) => {
            let (start, end) = offsets.split_at(offsets.len() / 2);
            let bounds = [start, end].map(|offset| little_endian(offset) as usize);
            strings.push_between(&bounds, bytes, None)?;
        }
        _ => return Err(mismatch()),
    }
    Dictionary::new(value)
}
