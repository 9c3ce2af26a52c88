//! Bitmaps, least significant bit first, as Parquet and Arrow both lay them out.

/// The low `count` bits set, for a `count` up to 64.
#[inline]
pub fn low_bits(count: usize) -> u64 {
    if count >= 64 { u64::MAX } else { (1 << count) - 1 }
}

/// The eight bytes from `at` on, with zeros past the end.
#[inline]
pub(crate) fn load_word(bytes: &[u8], at: usize) -> u64 {
    #[cold]
    fn padded(rest: &[u8]) -> u64 {
        rest.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte))
    }
    let rest = bytes.get(at..).unwrap_or_default();
    rest.first_chunk().map_or_else(|| padded(rest), |&word| u64::from_le_bytes(word))
}

/// A borrowed run of bits that may start anywhere in a byte.
#[derive(Clone, Copy, Debug)]
pub struct Bits<'a> {
    bytes: &'a [u8],
    offset: usize,
    len: usize,
}

impl<'a> Bits<'a> {
    /// The `len` bits of `bytes` from bit `offset` on.
    #[inline]
    pub fn new(bytes: &'a [u8], offset: usize, len: usize) -> Self {
        debug_assert!(offset + len <= bytes.len() * 8);
        Self { bytes, offset, len }
    }

    /// How many bits there are.
    #[inline]
    pub fn len(self) -> usize {
        self.len
    }

    /// Whether there are no bits.
    pub fn is_empty(self) -> bool {
        self.len == 0
    }

    /// The `len` bits from `start` on.
    #[inline]
    pub fn slice(self, start: usize, len: usize) -> Self {
        debug_assert!(start + len <= self.len);
        Self { bytes: self.bytes, offset: self.offset + start, len }
    }

    /// The 64 bits from `start` on, with zeros past the end.
    #[inline(always)]
    pub fn word_at(self, start: usize) -> u64 {
        let (byte, shift) = ((self.offset + start) / 8, (self.offset + start) % 8);
        if start + 64 <= self.len
            && let Some(&[ref eight @ .., ninth]) =
                self.bytes.get(byte..).and_then(<[u8]>::first_chunk::<9>)
        {
            return u64::from_le_bytes(*eight) >> shift | u64::from(ninth) << 1 << (63 - shift);
        }
        let ninth = u64::from(self.bytes.get(byte + 8).copied().unwrap_or(0));
        let word = load_word(self.bytes, byte) >> shift | ninth << 1 << (63 - shift);
        word & low_bits(self.len.saturating_sub(start))
    }

    /// The bits before the first whole byte, the whole words from there on, and the bits after them.
    #[inline]
    pub(crate) fn split_words(self) -> (Self, &'a [[u8; 8]], Self) {
        let lead = (self.offset.wrapping_neg() % 8).min(self.len);
        let start = (self.offset + lead) / 8;
        let words = (self.len - lead) / 64;
        let rest = lead + words * 64;
        let whole = self.bytes[start..start + words * 8].as_chunks().0;
        (self.slice(0, lead), whole, self.slice(rest, self.len - rest))
    }

    /// The bits, 64 at a time; the last word is filled with zeros.
    #[inline]
    pub fn words(self) -> impl DoubleEndedIterator<Item = u64> + ExactSizeIterator + 'a {
        Words { bits: self, indices: 0..self.len.div_ceil(64) }
    }

    /// The position of the last set bit.
    #[inline]
    pub fn last_one(self) -> Option<usize> {
        let (index, word) = self.words().enumerate().rfind(|&(_, word)| word != 0)?;
        Some(index * 64 + word.ilog2() as usize)
    }

    /// The positions of the set bits.
    #[inline]
    pub fn ones(self) -> impl Iterator<Item = usize> + 'a {
        self.words()
            .enumerate()
            .flat_map(|(index, word)| ones(word).map(move |bit| index * 64 + bit))
    }
}

/// Unlike a mapped range, it is always compiled into the kernel that uses it.
struct Words<'a> {
    bits: Bits<'a>,
    indices: std::ops::Range<usize>,
}

impl Iterator for Words<'_> {
    type Item = u64;

    #[inline(always)]
    fn next(&mut self) -> Option<u64> {
        Some(self.bits.word_at(self.indices.next()? * 64))
    }

    #[inline(always)]
    fn size_hint(&self) -> (usize, Option<usize>) {
        self.indices.size_hint()
    }
}

impl DoubleEndedIterator for Words<'_> {
    #[inline(always)]
    fn next_back(&mut self) -> Option<u64> {
        Some(self.bits.word_at(self.indices.next_back()? * 64))
    }
}

impl ExactSizeIterator for Words<'_> {}

/// The positions of the set bits of `word`.
#[inline]
pub fn ones(mut word: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let bit = word.trailing_zeros() as usize;
        word &= word.wrapping_sub(1);
        (bit < 64).then_some(bit)
    })
}

/// A growing bitmap. The bits past its length are zero.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Bitmap {
    words: Vec<u64>,
    len: usize,
}

impl Bitmap {
    /// `len` bits that are all set.
    pub fn full(len: usize) -> Self {
        Self::from_words(vec![u64::MAX; len.div_ceil(64)], len)
    }

    /// The first `len` bits of `words`.
    pub fn from_words(words: Vec<u64>, len: usize) -> Self {
        let mut bitmap = Self { len: words.len() * 64, words };
        bitmap.truncate(len);
        bitmap
    }

    /// How many bits there are.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no bits.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// All the bits.
    #[inline]
    pub fn bits(&self) -> Bits<'_> {
        Bits::new(bytemuck::cast_slice(&self.words), 0, self.len)
    }

    /// The bits, 64 at a time.
    #[inline]
    pub fn words(&self) -> &[u64] {
        &self.words
    }

    /// Combines each word with that of `other`, which is as long. Two zeros must give a zero.
    #[inline]
    pub fn combine(mut self, other: &Self, operation: impl Fn(u64, u64) -> u64) -> Self {
        let pairs = self.words.iter_mut().zip(&other.words);
        pairs.for_each(|(ours, &theirs)| *ours = operation(*ours, theirs));
        self
    }

    /// The bits that are set in both masks, where `None` stands for all.
    pub fn both(left: Option<Self>, right: Option<Self>) -> Option<Self> {
        match (left, right) {
            (Some(left), Some(right)) => Some(left.combine(&right, |a, b| a & b)),
            (left, right) => left.or(right),
        }
    }

    /// Gives up the words.
    pub fn into_words(self) -> Vec<u64> {
        self.words
    }

    /// Makes room for `more` bits.
    pub fn reserve(&mut self, more: usize) {
        self.words.reserve(more / 64 + 1);
    }

    /// Drops the bits from `len` on.
    #[inline]
    pub fn truncate(&mut self, len: usize) {
        if len < self.len {
            self.words.truncate(len.div_ceil(64));
            if let Some(partial) = self.words.get_mut(len / 64) {
                *partial &= low_bits(len % 64);
            }
            self.len = len;
        }
    }

    /// Drops all bits, and keeps the memory.
    #[inline]
    pub fn clear(&mut self) {
        self.words.clear();
        self.len = 0;
    }

    /// Adds the low `count` bits of `word`, whose other bits are zero.
    #[inline]
    pub fn push_word(&mut self, word: u64, count: usize) {
        debug_assert!(count <= 64 && word & !low_bits(count) == 0);
        let used = self.len % 64;
        if used > 0
            && let Some(last) = self.words.last_mut()
        {
            *last |= word << used;
        }
        self.len += count;
        if self.len > self.words.len() * 64 {
            self.words.push(word >> ((64 - used) % 64));
        }
    }

    /// Adds `count` copies of `bit`.
    #[inline]
    pub fn push_run(&mut self, bit: bool, count: usize) {
        let word = if bit { u64::MAX } else { 0 };
        if count <= 64 {
            return self.push_word(word & low_bits(count), count);
        }
        let lead = self.len.wrapping_neg() % 64;
        self.push_word(word & low_bits(lead), lead);
        let (whole, rest) = ((count - lead) / 64, (count - lead) % 64);
        self.words.resize(self.words.len() + whole, word);
        self.len += whole * 64;
        self.push_word(word & low_bits(rest), rest);
    }

    /// Adds a copy of `bits`.
    #[inline]
    pub fn extend(&mut self, bits: Bits) {
        // Once the last word is full, whole words are added with one shift.
        let lead = (self.len.wrapping_neg() % 64).min(bits.len);
        self.push_word(bits.word_at(0) & low_bits(lead), lead);
        let rest = bits.slice(lead, bits.len - lead);
        self.words.extend(rest.words());
        self.len += rest.len;
    }
}

impl FromIterator<bool> for Bitmap {
    fn from_iter<I: IntoIterator<Item = bool>>(bits: I) -> Self {
        let mut bitmap = Self::default();
        bits.into_iter().for_each(|bit| bitmap.push_word(bit.into(), 1));
        bitmap
    }
}
