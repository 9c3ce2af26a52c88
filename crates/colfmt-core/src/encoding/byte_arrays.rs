//! Byte arrays as the encoders take them.

/// Values that lie one after the other: value `i` is `bytes[offsets[i]..offsets[i + 1]]`.
#[derive(Clone, Copy, Debug)]
pub struct ByteArrays<'a> {
    /// One more than there are values, rising from 0 and under 2^31.
    pub offsets: &'a [u32],
    /// The values, and perhaps more.
    pub bytes: &'a [u8],
}

impl<'a> ByteArrays<'a> {
    /// The value at `index`.
    #[inline(always)]
    pub fn get(self, index: usize) -> &'a [u8] {
        &self.bytes[self.offsets[index] as usize..self.offsets[index + 1] as usize]
    }

    /// The values.
    #[inline(always)]
    pub fn iter(self) -> impl ExactSizeIterator<Item = &'a [u8]> + Clone {
        self.offsets.windows(2).map(move |ends| &self.bytes[ends[0] as usize..ends[1] as usize])
    }

    /// All values, joined.
    pub fn joined(self) -> &'a [u8] {
        &self.bytes[..self.offsets.last().map_or(0, |&end| end as usize)]
    }
}
