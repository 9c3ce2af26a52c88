//! A page's cached metadata: its parsed layout, with the small buffers that index it.

use std::ops::Range;

use arrow_array::ArrayRef;
use arrow_buffer::Buffer;
use arrow_schema::DataType;
use colfmt_common::{Error, Result};

use super::batch::PageInfo;
use super::constant::Constant;
use super::file::StoredPage;
use super::full_zip::FullZip;
use super::mini_block::MiniBlock;
use super::values::Values;
use crate::layers::Layers;
use crate::proto::layouts::{LayoutKind, PageLayout};
use crate::proto::{parse, required};

pub struct Page {
    pub layout: PageDecoder,
    pub layers: Layers,
    /// In a page of blob descriptors, the meaning of the levels that those hold.
    pub blob_layers: Option<Layers>,
    /// About how many value slots a row has.
    pub slots_per_row: f64,
}

pub enum PageDecoder {
    MiniBlock(MiniBlock),
    FullZip(FullZip),
    Constant(Constant),
}

/// A page of which only the message has been read.
pub struct PageDescriptor {
    layout: LayoutKind,
    blob_layers: Option<Layers>,
}

fn unknown_layout() -> Error {
    Error::unsupported("the page has a layout that colfmt does not know")
}

impl PageDescriptor {
    pub fn new(stored: &StoredPage) -> Result<Self> {
        let message: PageLayout = parse(stored.encoding.clone(), "the page's layout")?;
        Ok(match message.layout.ok_or_else(unknown_layout)? {
            LayoutKind::Blob(blob) => Self {
                layout: required(blob.descriptors.and_then(|inner| inner.layout), "a layout")?,
                blob_layers: Some(Layers::parse(&blob.layers)?),
            },
            layout => Self { layout, blob_layers: None },
        })
    }

    /// The buffers that are needed before any row can be read.
    pub fn index_buffers<'a>(
        &self,
        stored: &'a StoredPage,
    ) -> impl Iterator<Item = Range<u64>> + 'a {
        let is_needed: fn(usize) -> bool = match self.layout {
            LayoutKind::MiniBlock(_) => |index| index != MiniBlock::CHUNKS,
            LayoutKind::Constant(_) => |_| true,
            _ => |_| false,
        };
        // No layout has more.
        let buffers = stored.buffers.iter().take(4).enumerate();
        buffers.filter(move |&(index, _)| is_needed(index)).map(|(_, buffer)| buffer.clone())
    }

    pub fn open(
        self,
        stored: &StoredPage,
        buffers: &[Buffer],
        data_type: &DataType,
        limit: usize,
    ) -> Result<Page> {
        let (layers, slots) = match &self.layout {
            LayoutKind::MiniBlock(message) => (&message.layers, message.slots),
            LayoutKind::FullZip(message) => (&message.layers, message.slots.into()),
            LayoutKind::Constant(message) => (&message.layers, 0),
            LayoutKind::Blob(_) => return Err(unknown_layout()),
        };
        let layers = Layers::parse(layers)?;
        let info = PageInfo { stored, buffers, layers: &layers, data_type, limit };
        let layout = match self.layout {
            LayoutKind::MiniBlock(message) => {
                PageDecoder::MiniBlock(MiniBlock::open(message, info)?)
            }
            LayoutKind::FullZip(message) => PageDecoder::FullZip(FullZip::open(message, info)?),
            LayoutKind::Constant(message) => PageDecoder::Constant(Constant::open(message, info)?),
            LayoutKind::Blob(_) => return Err(unknown_layout()),
        };
        let slots_per_row = (slots as f64 / stored.rows.len() as f64).max(1.0);
        Ok(Page { layout, layers, blob_layers: self.blob_layers, slots_per_row })
    }
}

impl Page {
    /// The layers that lead from the top-level field to this column.
    pub fn field_layers(&self) -> &Layers {
        self.blob_layers.as_ref().unwrap_or(&self.layers)
    }

    /// The entries of its dictionary, if it has one, for a column of the `stored` type.
    pub fn entries(&self, stored: &DataType, output: &DataType) -> Result<Option<ArrayRef>> {
        let PageDecoder::MiniBlock(MiniBlock { dictionary: Some(dictionary), .. }) = &self.layout
        else {
            return Ok(None);
        };
        let mut entries = Values::new(stored, 0, usize::MAX)?;
        let all = |keys: &mut [u32]| {
            (0..).zip(keys).for_each(|(index, key)| *key = index);
            Ok(())
        };
        dictionary.push(dictionary.len(), all, &mut entries)?;
        entries.finish(output, None).map(Some)
    }

    /// About how many bytes it holds.
    pub fn memory(&self) -> usize {
        let layout = match &self.layout {
            PageDecoder::MiniBlock(page) => page.memory(),
            PageDecoder::FullZip(_) => 0,
            PageDecoder::Constant(page) => page.memory(),
        };
        // Enough for the codecs, a symbol table among them.
        layout + (5 << 10)
    }
}
