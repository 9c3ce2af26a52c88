//! Chooses, at run time, between a kernel's SIMD form and its portable twin.

#![allow(unsafe_code)]

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

/// Proof that the processor has AVX2, BMI1, BMI2, LZCNT and POPCNT, or else NEON.
#[derive(Clone, Copy, Debug)]
pub struct Simd(());

/// The instruction set that a kernel is running with.
#[derive(Clone, Copy, Debug)]
pub struct Isa {
    simd: Option<Simd>,
    /// Before Zen 3, AMD's `pext` and `pdep` take hundreds of cycles.
    fast_pext: bool,
}

impl Isa {
    /// What every processor has.
    pub const PORTABLE: Self = Self { simd: None, fast_pext: false };

    /// The best that this processor has. In a debug build, setting `COLFMT_PORTABLE` pins the
    /// portable kernels, so that every test can be run on them. Miri always gets those.
    #[inline]
    pub fn detect() -> Self {
        static LEVEL: AtomicU8 = AtomicU8::new(0);
        let mut level = LEVEL.load(Relaxed);
        if level == 0 {
            level = if is_pinned() { 1 } else { probe() };
            LEVEL.store(level, Relaxed);
        }
        Self { simd: (level >= 2).then_some(Simd(())), fast_pext: level >= 3 }
    }

    /// The proof that AVX2 or NEON may be used, if it may.
    #[inline(always)]
    pub fn simd(self) -> Option<Simd> {
        self.simd
    }

    /// Whether [`Self::extract`] and [`Self::deposit`] are single instructions.
    #[inline(always)]
    pub fn has_fast_pext(self) -> bool {
        self.fast_pext
    }

    /// Runs `kernel` compiled for this instruction set. Mark the closure `#[inline(always)]`, and
    /// what it calls too: only inlined code is compiled twice.
    #[inline(always)]
    pub fn run<R>(self, kernel: impl FnOnce(Self) -> R) -> R {
        #[cfg(target_arch = "x86_64")]
        if self.simd.is_some() {
            #[target_feature(enable = "avx2,bmi1,bmi2,lzcnt,popcnt")]
            fn with_avx2<R>(fast_pext: bool, kernel: impl FnOnce(Isa) -> R) -> R {
                kernel(Isa { simd: Some(Simd(())), fast_pext })
            }
            // SAFETY: a `Simd` exists only where these features were detected.
            return unsafe { with_avx2(self.fast_pext, kernel) };
        }
        // On Arm, all code is compiled with NEON.
        kernel(if cfg!(target_arch = "aarch64") { self } else { Self::PORTABLE })
    }

    /// One bit for each of 64 bytes that are 0 or 1.
    #[inline(always)]
    pub fn flag_bits(self, flags: &[u8; 64]) -> u64 {
        #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
        if let Some(proof) = self.simd {
            return super::arch::flag_bits(proof, flags);
        }
        // The product gathers the low bit of each of eight bytes in its top byte.
        const GATHER: u64 = 0x0102_0408_1020_4080;
        let mut word = 0;
        for (index, &eight) in flags.as_chunks().0.iter().enumerate() {
            word |= u64::from_le_bytes(eight).wrapping_mul(GATHER) >> 56 << (8 * index);
        }
        word
    }

    /// The bits of `word` where `mask` is set, packed low.
    #[inline(always)]
    pub fn extract(self, word: u64, mask: u64) -> u64 {
        #[cfg(target_arch = "x86_64")]
        if self.fast_pext {
            // SAFETY: `fast_pext` is set only where BMI2 was detected.
            return unsafe { std::arch::x86_64::_pext_u64(word, mask) };
        }
        if mask == u64::MAX {
            return word;
        }
        let picked = crate::bits::ones(mask).map(|bit| word >> bit & 1);
        picked.enumerate().fold(0, |packed, (rank, bit)| packed | bit << rank)
    }

    /// The low bits of `word`, spread over the set bits of `mask`.
    #[inline(always)]
    pub fn deposit(self, word: u64, mask: u64) -> u64 {
        #[cfg(target_arch = "x86_64")]
        if self.fast_pext {
            // SAFETY: `fast_pext` is set only where BMI2 was detected.
            return unsafe { std::arch::x86_64::_pdep_u64(word, mask) };
        }
        let places = crate::bits::ones(mask).enumerate();
        places.fold(0, |spread, (rank, bit)| spread | (word >> rank & 1) << bit)
    }
}

/// Asks for the cache line of `values[at]`, which need not be in bounds.
#[inline(always)]
pub fn prefetch<T>(values: &[T], at: usize) {
    let _place = values.as_ptr().wrapping_add(at);
    #[cfg(all(target_arch = "x86_64", not(miri)))]
    // SAFETY: SSE is part of x86-64, and a prefetch of any address is harmless.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(_place.cast());
    }
    #[cfg(all(target_arch = "aarch64", not(miri)))]
    // SAFETY: a prefetch of any address is harmless.
    unsafe {
        std::arch::asm!("prfm pldl1keep, [{0}]", in(reg) _place, options(nostack, readonly, preserves_flags));
    }
}

#[cold]
fn is_pinned() -> bool {
    cfg!(miri) || cfg!(debug_assertions) && std::env::var_os("COLFMT_PORTABLE").is_some()
}

#[cfg(target_arch = "x86_64")]
#[cold]
fn probe() -> u8 {
    use std::arch::is_x86_feature_detected as has;
    use std::arch::x86_64::__cpuid;
    if !(has!("avx2") && has!("bmi1") && has!("bmi2") && has!("lzcnt") && has!("popcnt")) {
        return 1;
    }
    const ZEN_3: u32 = 0x19;
    let amd = matches!(&__cpuid(0).ebx.to_le_bytes(), b"Auth" | b"Hygo");
    let signature = __cpuid(1).eax;
    let family = (signature >> 8 & 0xf) + (signature >> 20 & 0xff);
    if amd && family < ZEN_3 { 2 } else { 3 }
}

#[cfg(not(target_arch = "x86_64"))]
fn probe() -> u8 {
    if cfg!(all(target_arch = "aarch64", target_feature = "neon")) { 2 } else { 1 }
}
