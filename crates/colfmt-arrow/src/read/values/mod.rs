//! A leaf's values, from pages straight into Arrow buffers.
//!
//! A builder collects the selected values that are not null, side by side, and spreads them over
//! their slots when the batch is finished. So decoding never looks at a level.

mod arrays;
mod boolean;
mod convert;
mod fixed;
mod keys;
mod offsets;
mod strings;
mod views;

use std::sync::Arc;

use arrow_array::{ArrayRef, NullArray};
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow_schema::DataType;
use colfmt_common::{Error, Result, ensure};
use colfmt_core::bits::{Bitmap, Bits};
use colfmt_core::encoding::{BLOCK, hybrid};
use colfmt_core::kernels;
use colfmt_core::metadata::{Encoding, PhysicalType};
use colfmt_scan::fragment::Purpose;

use super::plan::LeafPlan;

/// Collects values of one Arrow layout.
trait ValueBuilder: Send {
    /// Takes the dictionary that [`Self::gather`] uses: an array without nulls, of this layout.
    fn set_dictionary(&mut self, dictionary: &ArrayRef) -> Result<()>;

    /// Adds the dictionary's values at `indices`.
    fn gather(&mut self, indices: &[u32]) -> Result<()>;

    /// Starts on a page of `count` values that are not indices.
    fn start_page(&mut self, encoding: Encoding, page: &[u8], count: usize) -> Result<()>;

    /// Adds the page's next `count` values, or those of them at which `mask` is set.
    fn decode(&mut self, page: &Buffer, count: usize, mask: Option<Bits>) -> Result<()>;

    /// Passes over the page's next `count` values.
    fn skip(&mut self, page: &[u8], count: usize) -> Result<()>;

    /// Makes room for about that many values.
    fn reserve(&mut self, count: usize) -> Result<()>;

    /// The values so far, as an array.
    fn finish(&mut self, layout: SlotLayout) -> Result<ArrayRef>;
}

/// Where the collected values go in their array.
#[derive(Clone)]
struct SlotLayout {
    slots: usize,
    /// The slots that have a value, unless all do.
    filled: Option<NullBuffer>,
    /// Whether the other slots are null, or only lie under a null parent.
    nullable: bool,
}

impl SlotLayout {
    fn dense(slots: usize) -> Self {
        Self { slots, filled: None, nullable: false }
    }

    fn words(&self) -> Option<&[u64]> {
        self.filled.as_ref().map(|filled| filled.buffer().typed_data())
    }

    fn nulls(self) -> Option<NullBuffer> {
        self.filled.filter(|_| self.nullable)
    }
}

/// `validity` as Arrow has it: absent where nothing is null.
pub(super) fn null_buffer(validity: Bitmap) -> Option<NullBuffer> {
    let len = validity.len();
    let nulls = NullBuffer::new(BooleanBuffer::new(validity.into_words().into(), 0, len));
    (nulls.null_count() > 0).then_some(nulls)
}

/// The type that a leaf's dictionary is decoded to.
pub(crate) fn dictionary_type(wanted: &DataType, purpose: Purpose) -> DataType {
    use DataType::*;
    match (wanted, purpose) {
        (Dictionary(_, values), _) => dictionary_type(values, purpose),
        // A test needs no copy of the strings.
        (Utf8 | LargeUtf8, Purpose::Test { .. }) => Utf8View,
        (Binary | LargeBinary, Purpose::Test { .. }) => BinaryView,
        _ => wanted.clone(),
    }
}

/// `borrow` lets views keep their pages alive, which is wasteful unless most of a page is wanted.
/// `limit` bounds the strings of a batch.
fn builder(
    physical: PhysicalType,
    data_type: &DataType,
    borrow: bool,
    limit: usize,
) -> Result<Box<dyn ValueBuilder>> {
    use {DataType::*, offsets::Offsets, strings::Strings, views::Views};
    let text = matches!(data_type, Utf8 | LargeUtf8 | Utf8View);
    Ok(match (physical, data_type) {
        (PhysicalType::Boolean, Boolean) => Box::<boolean::Booleans>::default(),
        (PhysicalType::ByteArray, Utf8 | Binary) => {
            Box::new(Strings::new(Offsets::<i32>::new(text, limit), text))
        }
        (PhysicalType::ByteArray, LargeUtf8 | LargeBinary) => {
            Box::new(Strings::new(Offsets::<i64>::new(text, limit), text))
        }
        (PhysicalType::ByteArray, Utf8View | BinaryView) => {
            Box::new(Strings::new(Views::new(text, borrow, limit), text))
        }
        _ => Box::new(fixed::Fixed::new(physical, data_type)?),
    })
}

/// Decodes `count` PLAIN values, such as a dictionary or some bounds, to a type without keys.
pub(crate) fn decode_plain(
    physical: PhysicalType,
    data_type: &DataType,
    page: Buffer,
    count: usize,
) -> Result<ArrayRef> {
    ensure!(
        count <= page.len().max(1).saturating_mul(8),
        "{} bytes cannot hold {count} values",
        page.len()
    );
    let mut builder = builder(physical, data_type, true, usize::MAX)?;
    builder.start_page(Encoding::Plain, &page, count)?;
    builder.reserve(count.min(page.len()))?;
    builder.decode(&page, count, None)?;
    builder.finish(SlotLayout::dense(count))
}

/// Decodes the pages of one leaf.
pub(super) struct Values {
    /// `None` for the null type, whose values are not looked at.
    builder: Option<Box<dyn ValueBuilder>>,
    dictionary: Option<ArrayRef>,
    page: Buffer,
    /// Where the page holds dictionary indices.
    indices: Option<hybrid::Decoder>,
    block: Vec<u32>,
    /// The rows and the slots of the last batch, by which the next one's size is guessed.
    last_batch: (usize, usize),
}

impl Values {
    pub fn new(
        physical: PhysicalType,
        plan: &LeafPlan,
        whole_pages: bool,
        limit: usize,
    ) -> Result<Self> {
        let LeafPlan { data_type: wanted, purpose, has_categories, .. } = plan;
        let purpose = *purpose;
        let value_type = dictionary_type(wanted, purpose);
        let tested = purpose != Purpose::Output;
        let values = || builder(physical, &value_type, whole_pages || tested, limit);
        let builder = match wanted {
            _ if value_type == DataType::Null => None,
            _ if tested && physical != PhysicalType::Boolean => {
                Some(keys::Keys::boxed(values()?, None, false))
            }
            DataType::Dictionary(keys, _) => {
                Some(keys::Keys::boxed(values()?, Some((**keys).clone()), *has_categories))
            }
            _ => Some(values()?),
        };
        let (dictionary, page, indices, block) = Default::default();
        Ok(Self { builder, dictionary, page, indices, block, last_batch: (1, 1) })
    }

    pub fn has_storage(&self) -> bool {
        self.builder.is_some()
    }

    /// Prepares for a batch of that many rows.
    pub fn expect(&mut self, rows: usize) -> Result<()> {
        let (last_rows, last_slots) = self.last_batch;
        self.last_batch.0 = rows;
        let slots = rows.saturating_mul(last_slots) / last_rows;
        let margin = if slots == rows { 0 } else { slots / 16 };
        self.builder
            .as_mut()
            .map_or(Ok(()), |builder| builder.reserve((slots + margin).min(1 << 24)))
    }

    pub fn set_dictionary(&mut self, dictionary: ArrayRef) -> Result<()> {
        let known = self.dictionary.as_ref().is_some_and(|known| Arc::ptr_eq(known, &dictionary));
        match &mut self.builder {
            Some(builder) if !known => builder.set_dictionary(self.dictionary.insert(dictionary)),
            _ => Ok(()),
        }
    }

    pub fn start_page(&mut self, encoding: Encoding, page: Buffer, count: usize) -> Result<()> {
        self.indices =
            encoding.is_dictionary().then(|| hybrid::Decoder::for_indices(&page)).transpose()?;
        self.page = page;
        match &mut self.builder {
            Some(builder) if self.indices.is_none() => {
                builder.start_page(encoding, &self.page, count)
            }
            _ => Ok(()),
        }
    }

    /// Lets go of the page.
    pub fn end_page(&mut self) {
        self.page = Buffer::default();
    }

    pub fn skip(&mut self, count: usize) -> Result<()> {
        match (&mut self.builder, &mut self.indices) {
            (None, _) => Ok(()),
            _ if count == 0 => Ok(()),
            (_, Some(indices)) => Ok(indices.skip(&self.page, count)?),
            (Some(builder), None) => builder.skip(&self.page, count),
        }
    }

    /// Adds the next `count` values, or those of them at which `mask` is set.
    pub fn read(&mut self, count: usize, mask: Option<Bits>) -> Result<()> {
        let Some(builder) = self.builder.as_mut().filter(|_| count > 0) else { return Ok(()) };
        let Some(indices) = &mut self.indices else {
            return builder.decode(&self.page, count, mask);
        };
        for (count, mask) in blocks(count, mask) {
            let block = scratch(&mut self.block, count);
            indices.decode(&self.page, block)?;
            let kept = mask.map_or(count, |mask| kernels::compress(block, mask));
            builder.gather(&block[..kept])?;
        }
        Ok(())
    }

    pub fn finish(
        &mut self,
        slots: usize,
        validity: Option<Bitmap>,
        nullable: bool,
    ) -> Result<ArrayRef> {
        self.last_batch.1 = slots;
        match &mut self.builder {
            Some(builder) => builder.finish(SlotLayout {
                slots,
                filled: validity.and_then(null_buffer),
                nullable,
            }),
            None => Ok(Arc::new(NullArray::new(slots))),
        }
    }
}

/// `count` values and their mask, in blocks that stay in the L1 cache.
fn blocks(count: usize, mask: Option<Bits<'_>>) -> impl Iterator<Item = (usize, Option<Bits<'_>>)> {
    (0..count).step_by(BLOCK).map(move |start| {
        let count = BLOCK.min(count - start);
        (count, mask.map(|mask| mask.slice(start, count)))
    })
}

/// The first `count` elements of a scratch vector, which grows only as far as it is used.
fn scratch<T: Clone + Default>(vector: &mut Vec<T>, count: usize) -> &mut [T] {
    if vector.len() < count {
        vector.resize(count, T::default());
    }
    &mut vector[..count]
}

/// The last few bytes of a page, filled up with zeros to the size of a fixed load.
#[cold]
#[inline(never)]
fn padded<const LOAD: usize>(rest: &[u8]) -> [u8; LOAD] {
    std::array::from_fn(|at| rest.get(at).copied().unwrap_or(0))
}

fn no_page() -> Error {
    Error::invalid("values were read before their page")
}

/// Checks that the values collected are as many as the slots that the levels give them.
fn check_count(values: usize, layout: &SlotLayout) -> Result<()> {
    let filled = layout.slots - layout.filled.as_ref().map_or(0, NullBuffer::null_count);
    ensure!(values == filled, "the levels have room for {filled} of {values} values");
    Ok(())
}
