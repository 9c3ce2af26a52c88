//! Turns pending entries into pages: settles their levels, and picks a layout.

use colfmt_common::keys::key_capacity;
use colfmt_common::{Error, Result};

use super::choose::{self, PageEncoding, PageOptions};
use super::output::EncodedPage;
use super::page_levels::PageLevels;
use super::raw_levels::RawLevels;
use super::slots::Slots;
use super::{full_zip, mini_block};
use crate::codec::{Codec, levels};
use crate::layers::Layer;
use crate::proto::layouts::{BlobLayout, ConstantLayout, LayoutKind, PageLayout};
use crate::{FileVersion, blob};

/// Whole rows of a column.
pub struct Pending {
    pub raw_levels: RawLevels,
    pub slots: Slots,
}

impl Pending {
    pub fn new(layout: Codec) -> Self {
        Self { raw_levels: RawLevels::rows(0), slots: Slots::new(layout) }
    }

    /// Two parts, unless it is a single row.
    fn halves(&self) -> Result<Option<[Self; 2]>> {
        let RawLevels { continued, states, hidden, .. } = &self.raw_levels;
        let middle = continued.len().div_ceil(2);
        let starts_row = |&entry: &usize| continued[entry] == 0;
        let cut = (middle..continued.len()).find(starts_row).or((1..middle).rfind(starts_row));
        let Some(cut) = cut else { return Ok(None) };
        let slot =
            states[..cut].iter().filter(|&&state| RawLevels::has_slot(state, *hidden)).count();
        let part = |entries: std::ops::Range<usize>, slots| {
            let (continued, states) =
                (continued[entries.clone()].to_vec(), states[entries].to_vec());
            Ok::<_, Error>(Self {
                raw_levels: RawLevels { continued, states, ..self.raw_levels },
                slots: self.slots.slice(slots)?,
            })
        };
        Ok(Some([part(0..cut, 0..slot)?, part(cut..continued.len(), slot..self.slots.len)?]))
    }
}

/// Gives `write` one page, or several where the format's limits demand it.
pub fn encode(
    pending: Pending,
    options: &PageOptions,
    write: &mut dyn FnMut(EncodedPage) -> Result<()>,
) -> Result<()> {
    if pending.raw_levels.states.is_empty() {
        return Ok(());
    }
    let levels = PageLevels::new(&pending.raw_levels, &options.layers)?;
    if options.holds_blobs {
        return blob_page(pending.slots, &levels, options, write);
    }
    // A page of nulls has a dictionary too, if that is where the categories are kept.
    let has_categories =
        options.categories.as_ref().zip(options.key_type.as_ref()).is_some_and(
            |(declared, keys)| (1..=key_capacity(keys)).contains(&declared.entries.len),
        );
    let has_keys = has_categories && pending.slots.len > 0;
    if !has_keys && !levels.definition.contains(&0) {
        return write(all_null_page(&levels, options.version));
    }
    let choice = choose::choose(&pending.slots, pending.raw_levels.nulls().as_ref(), options)?;
    let page = match &choice {
        Some(choice) if choice.is_wide => {
            Some(full_zip::encode(choice.values(&pending.slots), choice, &levels)?)
        }
        Some(choice) => {
            mini_block::encode(choice.values(&pending.slots), choice, &levels, options.version)?
        }
        None => None,
    };
    match (page, &options.key_type) {
        (Some(page), _) => write(page),
        (None, key_type) => match pending.halves()? {
            Some(halves) => {
                drop((pending, levels, choice));
                halves.into_iter().try_for_each(|half| encode(half, options, write))
            }
            // Only chunks limit the entries of one row.
            None if key_type.is_none() => {
                let plain = PageEncoding::plain(&pending.slots);
                write(full_zip::encode(&pending.slots, &plain, &levels)?)
            }
            None => Err(Error::unsupported("one row is too large for a page with a dictionary")),
        },
    }
}

fn all_null_page(levels: &PageLevels, version: FileVersion) -> EncodedPage {
    let mut layout =
        ConstantLayout { layers: levels.layers.numbers(), ..ConstantLayout::default() };
    let mut buffers = Vec::new();
    let ConstantLayout { repetition, definition, repetition_levels, definition_levels, .. } =
        &mut layout;
    let described = [(repetition, repetition_levels), (definition, definition_levels)];
    // A column at the top has only one way to be null.
    if levels.layers.codes.len() > 1 {
        for (stored, (coded, count)) in levels.stored().into_iter().zip(described) {
            let mut codec = levels::FLAT;
            if let Some(stored) = stored
                && version >= FileVersion::V2_2
            {
                codec = levels::choose(stored, 1, true);
                (*coded, *count) = (codec.to_message(), stored.len() as u64);
            }
            buffers.push(levels::encode(&codec, stored.unwrap_or_default()));
        }
    }
    EncodedPage { layout: LayoutKind::Constant(layout), buffers, rows: levels.rows }
}

/// The descriptors make a page without levels, and hold the levels themselves.
fn blob_page(
    mut descriptors: Slots,
    levels: &PageLevels,
    options: &PageOptions,
    write: &mut dyn FnMut(EncodedPage) -> Result<()>,
) -> Result<()> {
    let pairs: &mut [[u64; 2]] = bytemuck::cast_slice_mut(&mut descriptors.bytes);
    for ([position, _], &level) in pairs.iter_mut().zip(&levels.definition) {
        *position |= u64::from(level) << blob::DEFINITION_SHIFT;
    }
    let inner = PageOptions {
        layers: vec![Layer::default()],
        holds_blobs: false,
        key_type: None,
        categories: None,
        ..*options
    };
    let pending = Pending { raw_levels: RawLevels::rows(levels.rows), slots: descriptors };
    encode(pending, &inner, &mut |page| {
        let descriptors = Some(Box::new(PageLayout { layout: Some(page.layout) }));
        let layout = LayoutKind::Blob(BlobLayout { descriptors, layers: levels.layers.numbers() });
        write(EncodedPage { layout, ..page })
    })
}
