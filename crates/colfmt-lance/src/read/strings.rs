//! Strings and binary values, kept as bytes or as keys until their layout is chosen.

#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use arrow_array::builder::make_view;
use arrow_array::types::{
    BinaryType, BinaryViewType, ByteArrayType, ByteViewType, LargeBinaryType, LargeUtf8Type,
    StringViewType, Utf8Type,
};
use arrow_array::{ArrayRef, GenericByteArray, GenericByteViewArray, UInt32Array};
use arrow_buffer::{Buffer, NullBuffer};
use arrow_schema::DataType;
use colfmt_common::buffer::Pooled;
use colfmt_common::decoded::{check_decoded, validated_in_debug};
use colfmt_common::error::overflow;
use colfmt_common::keys::{key_capacity, with_key_type};
use colfmt_common::{Result, ensure};
use colfmt_core::kernels::{self, CONCATENATE_SLACK, Span};

use super::arrays::{mismatch, to_offsets};
use crate::codec::fsst::SymbolTable;

/// A view holds a string of up to this length itself.
const MAX_INLINE_BYTES: u32 = 12;
/// Entries of up to this length are not worth measuring one by one.
const SHORT_ENTRY_BYTES: usize = 256;
/// Keys are turned into bytes this many at a time, so that their spans stay in L1.
const KEYS_PER_BLOCK: usize = 1024;

/// The distinct strings of a page.
pub struct StringDictionary {
    /// With slack at the end, so that any entry can be copied as a block.
    bytes: Buffer,
    spans: Vec<Span>,
    longest: usize,
    is_utf8: bool,
    views: OnceLock<Vec<u128>>,
}

impl StringDictionary {
    pub fn new(mut entries: Strings) -> Result<Self> {
        entries.flatten()?;
        ensure!(entries.bytes.len() <= i32::MAX as usize, "a dictionary has over 2 GiB");
        let span =
            |range: Range<usize>| Span { start: range.start as u32, len: range.len() as u32 };
        let spans = entries.ranges().map(span).collect();
        let is_utf8 = entries.is_utf8();
        let longest = entries.ranges().map(|range| range.len()).max().unwrap_or(0);
        entries.bytes.grow(CONCATENATE_SLACK)?.fill(0);
        Ok(Self { bytes: entries.bytes.finish(), spans, longest, is_utf8, views: OnceLock::new() })
    }

    pub fn len(&self) -> usize {
        self.spans.len()
    }

    pub fn memory(&self) -> usize {
        self.bytes.len() + self.spans.len() * (size_of::<Span>() + size_of::<u128>())
    }

    /// About how many bytes the entries with these `keys` have.
    fn bytes_of(&self, keys: &[u32]) -> usize {
        if self.longest <= SHORT_ENTRY_BYTES {
            return keys.len() * (self.bytes.len() - CONCATENATE_SLACK) / self.spans.len().max(1);
        }
        let spans = keys.iter().filter_map(|&key| self.spans.get(key as usize));
        spans.map(|span| span.len as usize).sum()
    }

    fn views(&self) -> &[u128] {
        let view = |span: &Span| make_view(span.of(&self.bytes), 0, span.start);
        self.views.get_or_init(|| self.spans.iter().map(view).collect())
    }
}

/// Strings that are followed by keys into dictionaries.
#[derive(Default)]
pub struct Strings {
    expected: usize,
    /// The most that `bytes` may hold.
    pub limit: usize,
    /// Where each string starts in `bytes`: ascending from zero.
    starts: Pooled<usize>,
    bytes: Pooled<u8>,
    keys: Pooled<u32>,
    /// Each with the first of the keys that refer to it.
    dictionaries: Vec<(Arc<StringDictionary>, usize)>,
    /// How many of the first `bytes` came from dictionaries that are known to be text.
    checked: usize,
}

impl Strings {
    pub fn new(expected: usize, limit: usize) -> Self {
        Self { expected, limit, ..Self::default() }
    }

    pub fn len(&self) -> usize {
        self.starts.len() + self.keys.len()
    }

    /// About how many bytes they have, with the keys spelled out.
    pub fn plain_bytes(&self) -> usize {
        let keyed = self.keyed().map(|(dictionary, keys)| dictionary.bytes_of(keys));
        self.bytes.len() + keyed.sum::<usize>()
    }

    /// Starts a string, and returns the bytes so far with `room` for more, to be added to.
    #[inline]
    pub fn start(&mut self, room: usize) -> Result<&mut Pooled<u8>> {
        self.prepare(room)?;
        self.starts.push(self.bytes.len())?;
        Ok(&mut self.bytes)
    }

    /// Adds a string that is stored as it is, or in FSST codes.
    #[inline]
    pub fn push(&mut self, stored: &[u8], symbols: Option<&SymbolTable>) -> Result<()> {
        match symbols {
            Some(table) => table.decode(stored, self.start(SymbolTable::room_for(stored))?),
            None => self.start(stored.len())?.extend_from_slice(stored),
        }
    }

    pub fn push_empty(&mut self, count: usize) -> Result<()> {
        self.prepare(0)?;
        self.starts.grow(count).map(|starts| starts.fill(self.bytes.len()))
    }

    /// Adds the strings of `source` that lie between neighbours of `bounds`.
    pub fn push_between(
        &mut self,
        bounds: &[usize],
        source: &[u8],
        symbols: Option<&SymbolTable>,
    ) -> Result<()> {
        let (&[first, .., last], Some(starts)) = (bounds, bounds.split_last()) else {
            return Ok(());
        };
        let ascend = bounds.windows(2).fold(true, |all, pair| all & (pair[0] <= pair[1]));
        ensure!(ascend && last <= source.len(), "the offsets of the strings are out of order");
        if symbols.is_some() {
            return bounds.windows(2).try_for_each(|at| self.push(&source[at[0]..at[1]], symbols));
        }
        self.prepare(last - first)?;
        let base = self.bytes.len();
        let slots = self.starts.grow(starts.1.len())?;
        slots.iter_mut().zip(bounds).for_each(|(slot, start)| *slot = start - first + base);
        self.bytes.extend_from_slice(&source[first..last])
    }

    /// Adds `count` entries of `dictionary`, and returns their keys to be overwritten.
    #[inline]
    pub fn grow_keys(
        &mut self,
        dictionary: &Arc<StringDictionary>,
        count: usize,
    ) -> Result<&mut [u32]> {
        if !self.dictionaries.last().is_some_and(|(last, _)| Arc::ptr_eq(last, dictionary)) {
            self.dictionaries.push((dictionary.clone(), self.keys.len()));
            self.keys.reserve(self.expected.saturating_sub(self.len()))?;
        }
        self.keys.grow(count)
    }

    #[inline]
    fn prepare(&mut self, room: usize) -> Result<()> {
        if !self.dictionaries.is_empty() {
            self.flatten()?;
        }
        check_decoded(self.bytes.len() + room, self.limit)?;
        if self.bytes.capacity() - self.bytes.len() < room { self.enlarge(room) } else { Ok(()) }
    }

    /// Once there is a sample, makes room for all that is expected: the bytes then move only once.
    #[cold]
    fn enlarge(&mut self, room: usize) -> Result<()> {
        let seen = self.starts.len();
        let left = self.expected.saturating_sub(self.starts.len());
        let likely = match seen > self.expected / 32 {
            true => self.bytes.len().div_ceil(seen).saturating_mul(left + left / 8).min(256 << 20),
            false => 0,
        };
        self.starts.reserve(left)?;
        let allowed = self.limit.saturating_sub(self.bytes.len());
        self.bytes.reserve(room.saturating_add(likely).min(allowed))
    }

    /// Each dictionary with its keys.
    fn keyed(&self) -> impl Iterator<Item = (&StringDictionary, &[u32])> {
        let ends =
            self.dictionaries.iter().skip(1).map(|&(_, start)| start).chain([self.keys.len()]);
        let keyed = self.dictionaries.iter().zip(ends);
        keyed.map(|((dictionary, start), end)| (&**dictionary, &self.keys[*start..end]))
    }

    /// Turns the keys into bytes.
    fn flatten(&mut self) -> Result<()> {
        let mut keyed = Self::default();
        (keyed.keys, keyed.dictionaries) =
            (std::mem::take(&mut self.keys), std::mem::take(&mut self.dictionaries));
        self.starts.reserve(keyed.keys.len())?;
        let mut spans = vec![Span::default(); keyed.keys.len().min(KEYS_PER_BLOCK)];
        for (dictionary, keys) in keyed.keyed() {
            let stays_checked = dictionary.is_utf8 && self.checked == self.bytes.len();
            for keys in keys.chunks(KEYS_PER_BLOCK) {
                let spans = &mut spans[..keys.len()];
                kernels::gather(&dictionary.spans, keys, spans)?;
                let (total, longest) = kernels::measure(spans);
                self.prepare(total + CONCATENATE_SLACK)?;
                let mut at = self.bytes.len();
                for (start, span) in self.starts.grow(spans.len())?.iter_mut().zip(&*spans) {
                    (*start, at) = (at, at + span.len as usize);
                }
                let room = self.bytes.spare(total + CONCATENATE_SLACK)?;
                kernels::concatenate(&dictionary.bytes, spans, longest, room);
                self.bytes.advance(total);
            }
            self.checked = if stays_checked { self.bytes.len() } else { self.checked };
        }
        Ok(())
    }

    fn ranges(&self) -> impl Iterator<Item = Range<usize>> {
        let ends = self.starts.iter().skip(1).copied().chain([self.bytes.len()]);
        self.starts.iter().zip(ends).map(|(&start, end)| start..end)
    }

    /// Valid text is valid in every piece that is cut between characters.
    fn is_utf8(&self) -> bool {
        let unchecked = &self.bytes[self.checked..];
        let cuts = |&at: &usize| self.bytes.get(at).is_some_and(|byte| byte & 0xc0 == 0x80);
        unchecked.is_ascii()
            || simdutf8::basic::from_utf8(unchecked).is_ok() && !self.starts.iter().any(cuts)
    }

    /// `nulls` has a bit for each string.
    pub fn finish(self, data_type: &DataType, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
        assert!(nulls.as_ref().is_none_or(|nulls| nulls.len() == self.len()));
        match data_type {
            DataType::Utf8 => self.into_offsets::<Utf8Type>(nulls),
            DataType::LargeUtf8 => self.into_offsets::<LargeUtf8Type>(nulls),
            DataType::Binary => self.into_offsets::<BinaryType>(nulls),
            DataType::LargeBinary => self.into_offsets::<LargeBinaryType>(nulls),
            DataType::Utf8View => self.into_views::<StringViewType>(nulls),
            DataType::BinaryView => self.into_views::<BinaryViewType>(nulls),
            DataType::Dictionary(key, plain) => self.into_dictionary(key, plain, nulls),
            _ => Err(mismatch()),
        }
    }

    fn into_offsets<T>(mut self, nulls: Option<NullBuffer>) -> Result<ArrayRef>
    where
        T: ByteArrayType<Offset: bytemuck::Pod>,
    {
        self.flatten()?;
        let offsets = to_offsets(&self.starts, self.bytes.len())?;
        ensure!(!T::DATA_TYPE.is_string() || self.is_utf8(), "a string is not valid UTF-8");
        // SAFETY: the offsets end with the bytes, text was just checked, and `finish` has checked
        // the length of `nulls`.
        let array =
            unsafe { GenericByteArray::<T>::new_unchecked(offsets, self.bytes.finish(), nulls) };
        Ok(validated_in_debug(array))
    }

    fn into_views<T: ByteViewType>(self, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
        if self.bytes.len() > i32::MAX as usize {
            return Err(overflow("a row is too large for string views"));
        }
        let is_text = || self.is_utf8() && self.keyed().all(|(dictionary, _)| dictionary.is_utf8);
        ensure!(!T::IS_UTF8 || is_text(), "a string is not valid UTF-8");
        let mut views = Pooled::<u128>::with_capacity(self.len())?;
        for (view, range) in views.grow(self.starts.len())?.iter_mut().zip(self.ranges()) {
            *view = make_view(&self.bytes[range.clone()], 0, range.start as u32);
        }
        let has_bytes = !self.bytes.is_empty();
        let mut buffers = Vec::new();
        for (dictionary, keys) in self.keyed() {
            let views = views.grow(keys.len())?;
            kernels::gather(dictionary.views(), keys, views)?;
            let buffer = (usize::from(has_bytes) + buffers.len()) as u128;
            if buffer > 0 {
                let place =
                    |view: u128| if view as u32 > MAX_INLINE_BYTES { buffer << 64 } else { 0 };
                views.iter_mut().for_each(|view| *view |= place(*view));
            }
            buffers.push(dictionary.bytes.clone());
        }
        if has_bytes {
            buffers.insert(0, self.bytes.finish());
        }
        // SAFETY: each view was made from a range of the buffer that it names, text was checked
        // above, and `finish` has checked the length of `nulls`.
        let array = unsafe {
            GenericByteViewArray::<T>::new_unchecked(views.finish().into(), buffers.into(), nulls)
        };
        Ok(validated_in_debug(array))
    }

    /// Keeps the page's own dictionary, and so its order, where there is just one that fits.
    fn into_dictionary(
        self,
        key: &DataType,
        plain: &DataType,
        nulls: Option<NullBuffer>,
    ) -> Result<ArrayRef> {
        let data_type = DataType::Dictionary(Box::new(key.clone()), Box::new(plain.clone()));
        let dictionary = match &self.dictionaries[..] {
            [(only, _)] if self.starts.is_empty() && only.spans.len() <= key_capacity(key) => only,
            _ => return Ok(arrow_cast::cast(&self.finish(plain, nulls)?, &data_type)?),
        };
        let mut entries = Self::new(dictionary.spans.len(), usize::MAX);
        let all = entries.grow_keys(dictionary, dictionary.spans.len())?;
        (0..).zip(all).for_each(|(index, key)| *key = index);
        kernels::check_indices(&self.keys, dictionary.spans.len())?;
        let keys = UInt32Array::new(self.keys.finish().into(), nulls);
        with_key_type(&keys, key, &entries.finish(plain, None)?)
    }
}
