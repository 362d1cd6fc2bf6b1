//! The choice of the host's vector instructions, made at run time.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "aarch64")]
mod neon;
mod portable;
mod task;
mod vector;

pub(super) use portable::Word;
pub(super) use task::SimdTask;
pub(super) use vector::{LANES, Vector};

/// A set of vector instructions that this host has. Each gives the same results.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Simd(Level);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Level {
    Portable,
    #[cfg(target_arch = "x86_64")]
    Avx2(avx2::Detected),
    #[cfg(target_arch = "aarch64")]
    Neon,
}

impl Simd {
    /// Picks the fastest instructions that this host has.
    pub fn detect() -> Self {
        cfg_select! {
            target_arch = "x86_64" => { Self(avx2::Detected::new().map_or(Level::Portable, Level::Avx2)) }
            target_arch = "aarch64" => { Self(Level::Neon) }
            _ => { Self::portable() }
        }
    }

    /// Picks plain Rust, which runs on any host.
    pub fn portable() -> Self {
        Self(Level::Portable)
    }

    pub fn name(self) -> &'static str {
        match self.0 {
            Level::Portable => "portable",
            #[cfg(target_arch = "x86_64")]
            Level::Avx2(_) => "avx2",
            #[cfg(target_arch = "aarch64")]
            Level::Neon => "neon",
        }
    }

    #[inline]
    pub(super) fn run<T: SimdTask>(self, task: T) -> T::Output {
        match self.0 {
            Level::Portable => portable::run(task),
            #[cfg(target_arch = "x86_64")]
            Level::Avx2(detected) => detected.run(task),
            #[cfg(target_arch = "aarch64")]
            Level::Neon => neon::run(task),
        }
    }
}
