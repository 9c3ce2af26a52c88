//! Writes the full-zip layout, which `read::full_zip` describes.

use colfmt_common::{Error, Result};

use super::choose::PageEncoding;
use super::output::EncodedPage;
use super::page_levels::PageLevels;
use super::slots::Slots;
use crate::codec::{Codec, Extent};
use crate::layers::{bits_for, control_bytes};
use crate::proto::layouts::{FullZipLayout, LayoutKind};

pub fn encode(slots: &Slots, choice: &PageEncoding, levels: &PageLevels) -> Result<EncodedPage> {
    // A lone boolean takes a byte here, just as it is held.
    let codec = match &choice.codec {
        Codec::Flat { bits: 1 } => &Codec::Flat { bits: 8 },
        other => other,
    };
    let is_as_held =
        !matches!(codec, Codec::List { .. }) || codec.plain_bits() == Some(slots.start(1) * 8);
    let extent = match slots.layout {
        Codec::Variable { offset_bytes, .. } => Extent::Prefixed(offset_bytes),
        Codec::VariablePacked { .. } => {
            Extent::Prefixed(if slots.bytes.len() >> 32 == 0 { 4 } else { 8 })
        }
        _ => Extent::Fixed(if is_as_held { slots.start(1) } else { rearranged(slots, 0).len() }),
    };

    let [repetition_bits, definition_bits] = level_bits(levels);
    let (data, row_starts) = zip(slots, levels, extent, is_as_held)?;
    let offset_bytes = bits_for(data.len() as u64).div_ceil(8).next_power_of_two();
    let index =
        row_starts.iter().flat_map(|start| start.to_le_bytes().into_iter().take(offset_bytes));
    let needs_index = repetition_bits > 0 || matches!(extent, Extent::Prefixed(_));
    let buffers = [data].into_iter().chain(needs_index.then(|| index.collect())).collect();

    let small = |number: usize| fitted(number, 4).map(|number| number as u32);
    let (value_bits, length_bits) = extent.bits();
    let layout = FullZipLayout {
        repetition_bits: repetition_bits as u32,
        definition_bits: definition_bits as u32,
        value_bits: value_bits.map(|bits| small(bits as usize)).transpose()?,
        length_bits: length_bits.map(|bits| bits as u32),
        levels: small(levels.definition.len())?,
        slots: small(slots.len)?,
        values: codec.to_message(),
        layers: levels.layers.numbers(),
    };
    Ok(EncodedPage { layout: LayoutKind::FullZip(layout), buffers, rows: levels.rows })
}

/// The entries, and where each row starts and the last one ends.
fn zip(
    slots: &Slots,
    levels: &PageLevels,
    extent: Extent,
    is_as_held: bool,
) -> Result<(Vec<u8>, Vec<usize>)> {
    let (layers, [repetition_bits, definition_bits]) = (&levels.layers, level_bits(levels));
    let control_bytes = control_bytes(repetition_bits + definition_bits);
    let mut data = Vec::with_capacity(slots.memory() + control_bytes * levels.definition.len());
    let mut row_starts = Vec::with_capacity(levels.rows + 1);
    let mut slot = 0;
    for (&repetition, &definition) in levels.repetition.iter().zip(&levels.definition) {
        row_starts.extend((repetition == layers.max_repetition).then_some(data.len()));
        let control = u32::from(repetition) << definition_bits | u32::from(definition);
        data.extend_from_slice(&control.to_le_bytes()[..control_bytes]);
        match extent {
            _ if definition > layers.max_visible_definition() => continue,
            Extent::Prefixed(_) if definition > 0 => {}
            Extent::Prefixed(width) => {
                let value = slots.value(slot);
                data.extend_from_slice(&fitted(value.len(), width)?.to_le_bytes()[..width]);
                data.extend_from_slice(value);
            }
            Extent::Fixed(_) if is_as_held => data.extend_from_slice(slots.value(slot)),
            Extent::Fixed(_) => data.extend(rearranged(slots, slot)),
        }
        slot += 1;
    }
    row_starts.push(data.len());
    Ok((data, row_starts))
}

fn level_bits(PageLevels { layers, .. }: &PageLevels) -> [usize; 2] {
    [layers.max_repetition, layers.max_definition].map(|max| bits_for(max.into()))
}

/// A list's bitmaps, and then its items.
fn rearranged(slots: &Slots, slot: usize) -> Vec<u8> {
    slots.plain_buffers(slot..slot + 1).concat()
}

fn fitted(number: usize, width: usize) -> Result<usize> {
    let fits = bits_for(number as u64) <= width * 8;
    fits.then_some(number).ok_or_else(|| Error::invalid("one row is too large for a Lance page"))
}
