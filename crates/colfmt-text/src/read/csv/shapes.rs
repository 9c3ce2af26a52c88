//! Remembers the kinds of short values by their shapes, of which most columns have few.
//!
//! ```text
//! values   21168.23  45983.16  17.00  TRUCK
//! shapes   11111.11  11111.11  11.00  TRUCK
//! ```

use crate::read::infer::KindIndex;

const SHAPE_BYTES: usize = 16;
const SLOTS: usize = 256;

/// A value with each digit but zero made a one, and padded with a byte that UTF-8 lacks.
#[derive(Clone, Copy, PartialEq)]
pub struct Shape([u8; SHAPE_BYTES]);

impl Shape {
    /// That of the first `length` of `bytes`, if they are few and some more follow.
    #[inline(always)]
    pub fn of(bytes: &[u8], length: usize) -> Option<Self> {
        const PADDING: &[u8] = [[0; SHAPE_BYTES], [0xff; SHAPE_BYTES]].as_flattened();
        let padding: &[u8; SHAPE_BYTES] =
            PADDING[SHAPE_BYTES.checked_sub(length)?..].first_chunk()?;
        let mut shape: [u8; SHAPE_BYTES] = *bytes.first_chunk()?;
        for (byte, padding) in shape.iter_mut().zip(padding) {
            *byte = if byte.wrapping_sub(b'1') < 9 { b'1' } else { *byte } | padding;
        }
        Some(Self(shape))
    }

    #[inline(always)]
    fn slot(self) -> usize {
        let bits = u128::from_le_bytes(self.0);
        let folded = bits as u64 ^ ((bits >> 64) as u64).rotate_left(3);
        (folded.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - SLOTS.ilog2())) as usize
    }
}

/// A shape may push out another.
pub struct KnownShapes {
    shapes: [Shape; SLOTS],
    kinds: [Option<KindIndex>; SLOTS],
}

impl KnownShapes {
    pub fn new() -> Self {
        Self { shapes: [Shape([0; _]); _], kinds: [None; _] }
    }

    #[inline(always)]
    pub fn get(&self, shape: Shape) -> Option<KindIndex> {
        self.kinds[shape.slot()].filter(|_| self.shapes[shape.slot()] == shape)
    }

    #[inline(always)]
    pub fn insert(&mut self, shape: Shape, kind: KindIndex) {
        self.shapes[shape.slot()] = shape;
        self.kinds[shape.slot()] = Some(kind);
    }
}
