//! The inner loops. Each has forms for AVX2 with FMA and for NEON, chosen at run time, and a plain
//! twin.
//!
//! In a debug build, setting `COLFMT_PORTABLE` pins the plain ones.

#![allow(unsafe_code)]

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "aarch64")]
mod neon;
mod plain;
#[cfg(test)]
mod tests;

/// How many centroids lie side by side in a panel.
pub const LANES: usize = 16;
/// One number for each centroid of a panel.
pub type Lanes = [f32; LANES];
/// How many rows' product codes lie side by side in a block.
pub const BLOCK_ROWS: usize = 32;
/// One number for each row of a block.
pub type Estimates = [f32; BLOCK_ROWS];
/// [`sum_nibbles`] is fastest with so many tables, which share the unpacking of the codes.
pub const TABLES_AT_ONCE: usize = 4;
/// The largest entry of a narrowed table. Two of them add up within a byte.
const NARROW_MAX: f32 = 127.0;

macro_rules! dispatch {
    ($($(#[$doc:meta])* fn $name:ident($($argument:ident: $type:ty),*) $(-> $result:ty)?;)*) => {$(
        $(#[$doc])*
        #[inline]
        pub fn $name($($argument: $type),*) $(-> $result)? {
            #[cfg(target_arch = "x86_64")]
            if has_avx2() {
                // SAFETY: the processor has the features that the kernel was compiled for.
                return unsafe { avx2::$name($($argument),*) };
            }
            #[cfg(target_arch = "aarch64")]
            if cfg!(target_feature = "neon") && !is_pinned() {
                // SAFETY: the whole program is compiled for NEON.
                #[allow(unused_unsafe, reason = "some of these kernels need no feature")]
                return unsafe { neon::$name($($argument),*) };
            }
            plain::$name($($argument),*)
        }
    )*};
}

dispatch! {
    /// The sum of squared differences. Here and below, both slices are equally long.
    fn squared_l2(a: &[f32], b: &[f32]) -> f32;
    /// The sum of products.
    fn dot(a: &[f32], b: &[f32]) -> f32;
    /// [`squared_l2`] to a scalar code.
    fn squared_l2_to_code(a: &[f32], code: &[u8]) -> f32;
    /// [`dot`] with a scalar code.
    fn dot_with_code(a: &[f32], code: &[u8]) -> f32;
    /// [`squared_l2`] between scalar codes.
    fn squared_l2_of_codes(a: &[u8], b: &[u8]) -> f32;
    /// For each row, the lane with the least `bias + row · weights`, counted across panels. A panel
    /// is a bias and then `width` weights. Row `n` starts at `rows[n * stride]`.
    fn argmin_lanes(panels: &[Lanes], width: usize, rows: &[f32], stride: usize, out: &mut [u32]);
    /// For each row, `bias + row · weights` in every lane of one such panel.
    fn score_rows(panel: &[Lanes], rows: &[f32], out: &mut [Lanes]);
    /// For each panel of `width` components, its centroids' distances from a sub-vector of `query`,
    /// squared or else as negated dot products. Each sub-vector has `repeats` panels.
    fn fill_table(panels: &[Lanes], shape: TableShape, query: &[f32], out: &mut [Lanes]);
    /// Rounds a table to seven bits. A sum of one entry from each line is `base + step * sum`, and
    /// these two are returned. `table` is overwritten.
    fn narrow_table(table: &mut [Lanes], out: &mut [[u8; LANES]]) -> (f32, f32);
    /// For each table, and each row of some blocks of 4-bit codes, its offset plus the distance of
    /// its entries. `out` has all blocks for the first table, then for the second, and so on.
    fn sum_nibbles(
        blocks: &[[u8; BLOCK_ROWS]],
        tables: &[&NarrowTable],
        offsets: &[Estimates],
        out: &mut [Estimates]
    );
    /// A bit for each estimate, which is set if that is no greater than `bound`.
    fn at_most(estimates: &Estimates, bound: f32) -> u32;
    /// Asks for memory that will soon be read.
    fn prefetch(bytes: &[u8]);
}

/// What [`narrow_table`] gives.
#[derive(Default)]
pub struct NarrowTable {
    pub lines: Vec<[u8; LANES]>,
    pub base: f32,
    pub step: f32,
}

impl NarrowTable {
    /// The distance that a `sum` of one entry from each line stands for.
    #[inline(always)]
    pub fn distance(&self, sum: u32) -> f32 {
        self.base + self.step * sum.cast_signed() as f32
    }
}

/// [`sum_nibbles`], from what it gives for one block and one table.
#[inline(always)]
fn for_each_block(
    blocks: &[[u8; BLOCK_ROWS]],
    tables: &[&NarrowTable],
    offsets: &[Estimates],
    out: &mut [Estimates],
    sum: impl Fn(&[[u8; BLOCK_ROWS]], &NarrowTable) -> [u32; BLOCK_ROWS],
) {
    for (table, out) in tables.iter().zip(out.chunks_exact_mut(offsets.len())) {
        let blocks = blocks.chunks_exact(blocks.len() / offsets.len());
        for ((block, offsets), out) in blocks.zip(offsets).zip(out) {
            let sums = sum(block, table);
            *out = std::array::from_fn(|row| offsets[row] + table.distance(sums[row]));
        }
    }
}

/// See [`fill_table`].
#[derive(Clone, Copy)]
pub struct TableShape {
    pub width: usize,
    pub repeats: usize,
    pub is_dot: bool,
}

#[cfg(target_arch = "x86_64")]
#[inline]
fn has_avx2() -> bool {
    use std::arch::is_x86_feature_detected as has;
    !is_pinned() && has!("avx2") && has!("fma")
}

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
#[inline]
fn is_pinned() -> bool {
    static PINNED: std::sync::LazyLock<bool> =
        std::sync::LazyLock::new(|| std::env::var_os("COLFMT_PORTABLE").is_some());
    cfg!(debug_assertions) && *PINNED
}
