//! The choice of the host's vector instructions, made at run time.

mod levels;
mod native;
mod task;
mod vector;
mod word;

pub(super) use task::SimdTask;
pub(super) use vector::{MOST_LANES, Vector};
pub(super) use word::Word;

/// A set of vector instructions that this host has. Each gives the same results.
#[derive(Clone, Copy, Debug)]
pub struct Simd(Instructions);

#[derive(Clone, Copy, Debug)]
enum Instructions {
    Portable,
    #[cfg(target_arch = "x86_64")]
    Avx2(fearless_simd::Avx2),
    #[cfg(target_arch = "x86_64")]
    Avx512(fearless_simd::Avx512),
    #[cfg(target_arch = "aarch64")]
    Neon(fearless_simd::Neon),
}

impl Simd {
    /// Every set that this host has, from the slowest.
    pub fn available() -> impl Iterator<Item = Self> {
        let host = fearless_simd::Level::new();
        let sets = [
            Some(Instructions::Portable),
            #[cfg(target_arch = "x86_64")]
            host.as_avx2().map(Instructions::Avx2),
            #[cfg(target_arch = "x86_64")]
            host.as_avx512().map(Instructions::Avx512),
            #[cfg(target_arch = "aarch64")]
            host.as_neon().map(Instructions::Neon),
        ];
        sets.into_iter().flatten().map(Self)
    }

    /// Picks the fastest instructions that this host has.
    pub fn detect() -> Self {
        Self::available().last().unwrap_or(Self::portable())
    }

    /// Picks plain Rust, which runs on any host.
    pub fn portable() -> Self {
        Self(Instructions::Portable)
    }

    pub fn name(self) -> &'static str {
        match self.0 {
            Instructions::Portable => "portable",
            #[cfg(target_arch = "x86_64")]
            Instructions::Avx2(_) => "avx2",
            #[cfg(target_arch = "x86_64")]
            Instructions::Avx512(_) => "avx512",
            #[cfg(target_arch = "aarch64")]
            Instructions::Neon(_) => "neon",
        }
    }

    #[inline]
    pub(super) fn run<T: SimdTask>(self, task: T) -> T::Output {
        match self.0 {
            Instructions::Portable => word::run(task),
            #[cfg(target_arch = "x86_64")]
            Instructions::Avx2(level) => native::run(level, task),
            #[cfg(target_arch = "x86_64")]
            Instructions::Avx512(level) => native::run(level, task),
            #[cfg(target_arch = "aarch64")]
            Instructions::Neon(level) => native::run(level, task),
        }
    }
}
