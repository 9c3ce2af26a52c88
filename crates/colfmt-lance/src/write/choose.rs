//! Picks the codec and the layout that make a page's values smallest, among those that keep the
//! cost of a random row low.

use std::sync::Arc;

use arrow_buffer::NullBuffer;
use arrow_schema::DataType;
use colfmt_common::Result;
use colfmt_common::keys::key_capacity;
use foldhash::HashMap;

use super::categories::DeclaredCategories;
use super::slots::Slots;
use crate::FileVersion;
use crate::codec::bitpack::{self, BLOCK, ROW_BYTES, Word};
use crate::codec::fsst::SymbolTable;
use crate::codec::general::{Compressor, Scheme};
use crate::codec::{Codec, run_length, with_word};
use crate::layers::{Layer, bits_for};

/// From this many bytes on, a value is read more cheaply alone than in a chunk.
const MIN_FULL_ZIP_BYTES: usize = 256;
/// Among narrow strings, a few of up to this length do not call for another layout.
const MAX_CHUNKED_STRING_BYTES: usize = 2 << 10;
/// From this average length on, zstd finds enough within one value to beat FSST.
const MIN_ZSTD_VALUE_BYTES: usize = 8 << 10;
/// Below this many bytes, a symbol table costs more than it saves.
const MIN_FSST_BYTES: usize = 32 << 10;
/// The first random row of a page costs the read of its whole dictionary.
const MAX_DICTIONARY_ENTRIES: usize = 1 << 17;
const MIN_DICTIONARY_VALUES: usize = 100;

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
    /// What that dictionary starts with.
    pub categories: Option<DeclaredCategories>,
    /// Whether the values are blob descriptors of blob v1.
    pub holds_blobs: bool,
}

/// How a page's values are stored.
pub struct PageEncoding {
    pub codec: Codec,
    /// Applied to what `codec` makes of each chunk.
    pub compression: Option<Scheme>,
    /// What stands in for the values: keys, FSST codes or compressed values.
    recoded: Option<Slots>,
    pub dictionary: Option<Slots>,
    pub is_wide: bool,
}

impl PageEncoding {
    pub fn plain(slots: &Slots) -> Self {
        let codec = slots.plain_codec();
        Self { codec, compression: None, recoded: None, dictionary: None, is_wide: false }
    }

    /// What is stored for the page's own `slots`.
    pub fn values<'a>(&'a self, slots: &'a Slots) -> &'a Slots {
        self.recoded.as_ref().unwrap_or(slots)
    }
}

/// `None` if the field is a dictionary whose keys cannot tell so many values apart.
pub fn choose(
    slots: &Slots,
    nulls: Option<&NullBuffer>,
    options: &PageOptions,
) -> Result<Option<PageEncoding>> {
    if let Some(key_type) = &options.key_type {
        let starting_with = |first| keyed(slots, nulls, first, key_type, key_capacity(key_type));
        let declared = options.categories.as_ref().map(|declared| &declared.entries);
        return match starting_with(declared)? {
            None if declared.is_some() => starting_with(None),
            choice => Ok(choice),
        };
    }
    let mut choice = PageEncoding::plain(slots);
    let plain_size = match slots.layout {
        Codec::Variable { offset_bytes, .. } => slots.bytes.len() + slots.len * offset_bytes,
        Codec::Flat { bits: bits @ (32 | 64) }
            if options.is_float && options.compression.is_some() =>
        {
            (choice.codec, choice.compression) =
                (Codec::Split { word_bytes: bits / 8 }, options.compression);
            return Ok(Some(choice));
        }
        Codec::Flat { bits: 8.. } if slots.bytes.len() < MIN_FULL_ZIP_BYTES * slots.len => {
            let size;
            (choice.codec, size) = smallest_for_words(slots);
            size
        }
        _ => 0,
    };
    if let Some(keyed) = dictionary_if_smaller(slots, nulls, plain_size)? {
        return Ok(Some(PageEncoding { compression: options.compression, ..keyed }));
    }
    choice.is_wide = match slots.layout {
        Codec::Variable { offset_bytes, .. } => {
            return strings(slots, offset_bytes, options.compression).map(Some);
        }
        Codec::VariablePacked { .. } => true,
        // A zipped value has to fill whole bytes.
        _ if slots.layout.has_booleans() => choice
            .codec
            .plain_bits()
            .is_some_and(|bits| bits % 8 == 0 && bits / 8 >= MIN_FULL_ZIP_BYTES),
        _ => slots.bytes.len() >= MIN_FULL_ZIP_BYTES * slots.len,
    };
    if let Codec::Flat { .. } | Codec::Bitpacked { .. } | Codec::RunLength { .. } = choice.codec {
        choice.compression = options.compression;
    }
    Ok(Some(choice))
}

/// The codec for values of one width, and about the size that it gives.
fn smallest_for_words(slots: &Slots) -> (Codec, usize) {
    fn sizes<T: Word>(bytes: &[u8]) -> [usize; 2] {
        let words: &[T] = bytemuck::cast_slice(bytes);
        let packed = |block| bitpack::width_of(block) * ROW_BYTES + 16;
        [
            words.chunks(BLOCK).map(packed).sum(),
            run_length::count_runs(words) * (size_of::<T>() + 1),
        ]
    }
    let word_bytes = slots.start(1);
    let flat = (Codec::Flat { bits: word_bytes * 8 }, slots.bytes.len());
    if !matches!(word_bytes, 1 | 2 | 4 | 8) {
        return flat;
    }
    let [packed, runs] = with_word!(word_bytes, sizes(&slots.bytes));
    let others = [
        (Codec::Bitpacked { word_bytes, width: None }, packed),
        (Codec::RunLength { word_bytes }, runs),
    ];
    others.into_iter().fold(flat, |best, other| if other.1 < best.1 { other } else { best })
}

/// The values as keys into a dictionary, if that saves a fifth of their `plain_size`.
fn dictionary_if_smaller(
    slots: &Slots,
    nulls: Option<&NullBuffer>,
    plain_size: usize,
) -> Result<Option<PageEncoding>> {
    let budget = plain_size / 5 * 4;
    if slots.len < MIN_DICTIONARY_VALUES || budget == 0 {
        return Ok(None);
    }
    let key_bits = (budget * 8 / slots.len).min(bits_for(MAX_DICTIONARY_ENTRIES as u64 - 1));
    let size = |keyed: &PageEncoding| {
        let entries = keyed.dictionary.as_ref().map_or(0, Slots::memory);
        entries + smallest_for_words(keyed.values(slots)).1
    };
    let max_entries = (slots.len / 2).min(1 << key_bits);
    if nulls.is_none() && rises_more_often_than(slots, max_entries) {
        return Ok(None);
    }
    let keyed = keyed(slots, nulls, None, &DataType::UInt32, max_entries)?;
    Ok(keyed.filter(|keyed| size(keyed) < budget))
}

/// Whether it starts with sorted bytes, of which over `count` differ. That takes no hash table.
fn rises_more_often_than(slots: &Slots, count: usize) -> bool {
    let steps = slots.values().zip(slots.values().skip(1)).map(|(before, value)| before.cmp(value));
    steps.take_while(|step| step.is_le()).filter(|step| step.is_lt()).nth(count).is_some()
}

/// The values as keys into a dictionary, unless that would have more than `max_entries` entries.
fn keyed(
    slots: &Slots,
    nulls: Option<&NullBuffer>,
    first_entries: Option<&Slots>,
    key_type: &DataType,
    max_entries: usize,
) -> Result<Option<PageEncoding>> {
    let key_bytes = key_type.primitive_width().unwrap_or(4);
    let mut keys = Slots::new(Codec::Flat { bits: key_bytes * 8 });
    let mut entries = Slots::new(slots.layout.clone());
    let (mut known, mut key) = (HashMap::<&[u8], u64>::default(), 0);
    for entry in first_entries.into_iter().flat_map(Slots::values) {
        known.insert(entry, entries.len as u64);
        entries.push(&[entry])?;
    }
    if entries.len > max_entries {
        return Ok(None);
    }
    keys.bytes.reserve(slots.len * key_bytes + 8)?;
    for (slot, value) in slots.values().enumerate() {
        // A null repeats the key before it, which keeps a run going.
        if nulls.is_none_or(|nulls| nulls.is_valid(slot)) {
            key = *known.entry(value).or_insert(entries.len as u64);
            if key == entries.len as u64 {
                if entries.len == max_entries || entries.bytes.len() + value.len() > 1 << 30 {
                    return Ok(None);
                }
                entries.push(&[value])?;
            }
        }
        keys.bytes.spare(8)?.copy_from_slice(&key.to_le_bytes());
        keys.bytes.advance(key_bytes);
    }
    keys.len = slots.len;
    let (codec, _) = smallest_for_words(&keys);
    let plain = PageEncoding::plain(&keys);
    Ok(Some(PageEncoding { codec, recoded: Some(keys), dictionary: Some(entries), ..plain }))
}

fn strings(slots: &Slots, offset_bytes: usize, requested: Option<Scheme>) -> Result<PageEncoding> {
    let (average, longest) =
        (slots.bytes.len() / slots.len, slots.values().map(<[u8]>::len).max().unwrap_or(0));
    let is_wide = longest >= MIN_FULL_ZIP_BYTES
        && (average >= MIN_FULL_ZIP_BYTES / 2 || longest > MAX_CHUNKED_STRING_BYTES);
    let mut choice = PageEncoding { is_wide, ..PageEncoding::plain(slots) };
    if requested.is_some() && !is_wide {
        choice.compression = requested;
    } else if let Some(scheme) =
        requested.or((average >= MIN_ZSTD_VALUE_BYTES).then_some(Scheme::Zstd))
    {
        let mut compressor = Compressor::default();
        choice.recoded =
            recode(slots, requested.is_some(), |value| compressor.compress(scheme, value))?;
        if choice.recoded.is_some() {
            choice.codec = Codec::Compressed { scheme, inner: Box::new(choice.codec) };
        }
    } else if slots.bytes.len() >= MIN_FSST_BYTES {
        let compressor =
            fsst::Compressor::train(&slots.values().filter(|value| !value.is_empty()).collect());
        choice.recoded = recode(slots, false, |value| Ok(compressor.compress(value)))?;
        let symbols = compressor.symbol_table().iter().map(|symbol| symbol.to_u64().to_le_bytes());
        let symbols =
            symbols.zip(compressor.symbol_lengths().iter().copied()).take(compressor.n_symbols());
        let symbols = choice.recoded.is_some().then(|| Arc::new(SymbolTable::new(symbols)));
        choice.codec = Codec::Variable { offset_bytes, symbols };
    }
    Ok(choice)
}

/// Each value compressed, if that saves a twentieth both on a sample and on them all. If that
/// `is_requested`, any saving will do.
fn recode(
    slots: &Slots,
    is_requested: bool,
    mut compress: impl FnMut(&[u8]) -> Result<Vec<u8>>,
) -> Result<Option<Slots>> {
    let saves =
        |plain: usize, stored: usize| stored <= plain - if is_requested { 0 } else { plain / 20 };
    let sample = || slots.values().skip(31).step_by(32);
    let stored =
        sample().map(|value| compress(value).map(|stored| stored.len())).sum::<Result<usize>>()?;
    let plain = sample().map(<[u8]>::len).sum();
    if !is_requested && plain >= slots.bytes.len() / 64 && !saves(plain, stored) {
        return Ok(None);
    }
    let mut recoded = Slots::new(slots.layout.clone());
    slots.values().try_for_each(|value| recoded.push(&[&compress(value)?]))?;
    Ok(Some(recoded).filter(|recoded| saves(slots.bytes.len(), recoded.bytes.len())))
}
