//! Turns pending entries into pages: settles their levels, and picks a layout.

use arrow_buffer::{BooleanBuffer, NullBuffer};
use arrow_schema::DataType;
use colfmt_scan::{Error, Result};

use super::slots::Slots;
use super::{choose, full_zip, mini_block};
use crate::file::codec::general::Scheme;
use crate::file::codec::levels;
use crate::file::layers::{Layer, Layers};
use crate::file::proto::layouts::{BlobLayout, ConstantLayout, Layout, PageLayout};
use crate::file::{FileVersion, blob};

/// The state of an entry at which the field at `depth` is null.
pub fn null_at(depth: usize) -> u8 {
    2 * depth as u8 + 1
}

/// The state of an entry at which the list at `depth` is empty.
pub fn empty_at(depth: usize) -> u8 {
    2 * depth as u8 + 2
}

/// Entries before their levels are known, which depend on what else the page has. Both marks count
/// from the top, so all leaves under a field start from the same ones.
#[derive(Clone)]
pub struct Marks {
    /// How many lists each entry continues.
    pub continued: Vec<u8>,
    /// Zero for a present value, and otherwise [`null_at`] or [`empty_at`].
    pub states: Vec<u8>,
    /// How many lists have been entered.
    pub lists: u8,
    /// States from 1 to this end at one of those lists, and have no slot.
    pub hidden: u8,
}

impl Marks {
    pub fn rows(count: usize) -> Self {
        Self { continued: vec![0; count], states: vec![0; count], lists: 0, hidden: 0 }
    }

    #[inline]
    pub fn has_slot(state: u8, hidden: u8) -> bool {
        state.wrapping_sub(1) >= hidden
    }

    /// Which slots have no value.
    pub fn nulls(&self) -> Option<NullBuffer> {
        (self.states.iter().max() > Some(&self.hidden)).then(|| {
            let mut slots = self.states.clone();
            slots.retain(|&state| Self::has_slot(state, self.hidden));
            BooleanBuffer::collect_bool(slots.len(), |slot| slots[slot] == 0).into()
        })
    }

    pub fn append(&mut self, more: Self) {
        self.continued.extend(more.continued);
        self.states.extend(more.states);
        (self.lists, self.hidden) = (more.lists, more.hidden);
    }
}

/// Whole rows of a column.
pub struct Pending {
    pub marks: Marks,
    pub slots: Slots,
}

impl Pending {
    /// Two parts, unless it is a single row.
    fn halves(&self) -> Result<Option<[Self; 2]>> {
        let Marks { continued, states, .. } = &self.marks;
        let (middle, starts_row) =
            (continued.len().div_ceil(2), |&entry: &usize| continued[entry] == 0);
        let cut = (middle..continued.len()).find(starts_row).or((1..middle).rfind(starts_row));
        let Some(cut) = cut else { return Ok(None) };
        let slot = states[..cut]
            .iter()
            .filter(|&&state| Marks::has_slot(state, self.marks.hidden))
            .count();
        let part = |entries: std::ops::Range<usize>, slots| {
            let (continued, states) =
                (continued[entries.clone()].to_vec(), states[entries].to_vec());
            Ok::<_, Error>(Self {
                marks: Marks { continued, states, ..self.marks },
                slots: self.slots.slice(slots)?,
            })
        };
        Ok(Some([part(0..cut, 0..slot)?, part(cut..continued.len(), slot..self.slots.len)?]))
    }
}

/// What holds for all pages of a column.
pub struct PageOptions {
    pub version: FileVersion,
    /// From the top down, with the states that are always declared.
    pub layers: Vec<Layer>,
    /// What the field's metadata asks for.
    pub compression: Option<Scheme>,
    pub is_float: bool,
    /// If the field is a dictionary, every page must have one, with keys of this type.
    pub key_type: Option<DataType>,
    /// Whether the values are blob descriptors of the first design.
    pub holds_blobs: bool,
}

/// A page's levels.
pub struct PageLevels {
    pub layers: Layers,
    pub repetition: Vec<u8>,
    pub definition: Vec<u8>,
    pub rows: usize,
}

pub struct Encoded {
    pub layout: Layout,
    pub buffers: Vec<Vec<u8>>,
    pub rows: usize,
}

impl PageLevels {
    fn new(marks: &Marks, declared: &[Layer]) -> Result<Self> {
        let mut occurs = [false; 256];
        marks.states.iter().for_each(|&state| occurs[usize::from(state)] = true);
        let (mut has_outer_states, mut is_under_null) = (false, false);
        let layer = |(depth, layer): (usize, &Layer)| {
            let has_nulls = occurs[usize::from(null_at(depth))];
            // pylance sees that a field is null under a null struct only if it declares nulls too.
            is_under_null = !layer.is_list && (is_under_null || has_nulls);
            let nulls = layer.nulls || has_nulls || is_under_null;
            // pylance misplaces the states of outer fields if a list within them declares none.
            let is_needed = layer.is_list && has_outer_states && !nulls;
            let empties = is_needed || occurs[usize::from(empty_at(depth))];
            has_outer_states |= nulls || empties;
            Layer { nulls, empties, ..*layer }
        };
        let layers = Layers::new(&declared.iter().enumerate().map(layer).collect::<Vec<_>>())?;
        let mut level_of = [0; 256];
        for (depth, codes) in layers.codes.iter().enumerate() {
            level_of[usize::from(null_at(depth))] = codes.null();
            level_of[usize::from(empty_at(depth))] = codes.empty();
        }
        Ok(Self {
            repetition: marks.continued.iter().map(|continued| marks.lists - continued).collect(),
            definition: marks.states.iter().map(|&state| level_of[usize::from(state)]).collect(),
            rows: marks.continued.iter().filter(|&&continued| continued == 0).count(),
            layers,
        })
    }

    /// The repetition and the definition levels, each unless it is always zero.
    pub fn stored(&self) -> [Option<&[u8]>; 2] {
        let Layers { max_repetition, max_definition, .. } = self.layers;
        [
            (max_repetition > 0).then_some(&self.repetition),
            (max_definition > 0).then_some(&self.definition),
        ]
    }
}

/// Gives `write` one page, or several where the format's limits demand it.
pub fn encode(
    pending: Pending,
    options: &PageOptions,
    write: &mut dyn FnMut(Encoded) -> Result<()>,
) -> Result<()> {
    if pending.marks.states.is_empty() {
        return Ok(());
    }
    let levels = PageLevels::new(&pending.marks, &options.layers)?;
    if options.holds_blobs {
        return blob_page(pending.slots, &levels, options, write);
    }
    if !levels.definition.contains(&0) {
        return write(all_null_page(&levels, options.version));
    }
    let choice = choose::choose(&pending.slots, pending.marks.nulls().as_ref(), options)?;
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
            None if key_type.is_none() => write(full_zip::encode(
                &pending.slots,
                &choose::Choice::plain(&pending.slots),
                &levels,
            )?),
            None => Err(Error::unsupported("one row is too large for a page with a dictionary")),
        },
    }
}

fn all_null_page(levels: &PageLevels, version: FileVersion) -> Encoded {
    let mut layout =
        ConstantLayout { layers: levels.layers.numbers(), ..ConstantLayout::default() };
    let mut buffers = Vec::new();
    let ConstantLayout { repetition, definition, repetition_levels, definition_levels, .. } =
        &mut layout;
    let described = [(repetition, repetition_levels), (definition, definition_levels)];
    // A column at the top has only one way to be null.
    for (stored, (coded, count)) in
        levels.stored().into_iter().zip(described).filter(|_| levels.layers.codes.len() > 1)
    {
        let (mut buffer, mut codec) = (Vec::new(), levels::FLAT);
        if let Some(stored) = stored {
            if version >= FileVersion::V2_2 {
                codec = levels::choose(stored, 1, true);
                (*coded, *count) = (codec.to_message(), stored.len() as u64);
            }
            levels::encode(&codec, stored, &mut buffer);
        }
        buffers.push(buffer);
    }
    Encoded { layout: Layout::Constant(layout), buffers, rows: levels.rows }
}

/// The descriptors make a page without levels, and hold the levels themselves.
fn blob_page(
    mut descriptors: Slots,
    levels: &PageLevels,
    options: &PageOptions,
    write: &mut dyn FnMut(Encoded) -> Result<()>,
) -> Result<()> {
    let pairs: &mut [[u64; 2]] = bytemuck::cast_slice_mut(&mut descriptors.bytes);
    for ([position, _], &level) in pairs.iter_mut().zip(&levels.definition) {
        *position |= u64::from(level) << blob::DEFINITION_SHIFT;
    }
    let inner = PageOptions {
        layers: vec![Layer::default()],
        holds_blobs: false,
        key_type: None,
        ..*options
    };
    encode(Pending { marks: Marks::rows(levels.rows), slots: descriptors }, &inner, &mut |page| {
        let descriptors = Some(Box::new(PageLayout { layout: Some(page.layout) }));
        let layout = Layout::Blob(BlobLayout { descriptors, layers: levels.layers.numbers() });
        write(Encoded { layout, ..page })
    })
}
