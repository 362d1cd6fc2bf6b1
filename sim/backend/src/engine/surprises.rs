//! Values that are right for the chip but surprising, and the first step at which each kind appears.

use isa::ElementType;
use parking_lot::Mutex;
use traces::profile::Warning;
use traces::text::grouped;
use vertices::kernel::{FloatMode, Surprise};

/// One execution of a step. Work is reordered, so each piece carries its place in the program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Moment<'a> {
    /// How many pieces of work the replica had started by then.
    pub order: u64,
    pub step: &'a str,
    /// How often the step had run, this time included.
    pub execution: u64,
}

#[derive(Default)]
pub(super) struct Sightings(Mutex<Vec<(Surprise, u64, String)>>);

impl Sightings {
    /// Puts down to `moment` whatever this thread's kernels have met since they were last asked.
    #[inline]
    pub fn collect(&self, moment: Moment) {
        for surprise in Surprise::take() {
            self.record(surprise, moment);
        }
    }

    #[cold]
    fn record(&self, surprise: Surprise, moment: Moment) {
        let mut earliest = self.0.lock();
        let is_earlier = |known: &(Surprise, u64, String)| {
            known.0 == surprise
                && (known.1 < moment.order || known.1 == moment.order && known.2 <= moment.to_string())
        };
        if !earliest.iter().any(is_earlier) {
            earliest.retain(|known| known.0 != surprise);
            earliest.push((surprise, moment.order, moment.to_string()));
        }
    }

    pub fn warnings(&self, mode: FloatMode) -> Vec<Warning> {
        let mut earliest = self.0.lock().clone();
        earliest.sort_by_key(|&(surprise, order, _)| (order, surprise as u8));
        let overflowed = if mode.overflow_to_nan { "NaN" } else { "±65504" };
        let warning = |(surprise, _, moment): (Surprise, u64, String)| {
            let (code, message) = match surprise {
                Surprise::Overflow => {
                    ("overflow", format!("an f16 result first overflows to {overflowed} at {moment}"))
                }
                Surprise::ScalarLost => (
                    "scalar_rounded",
                    format!("an f32 scalar that meets f16 first rounds to 0 or to 1 at {moment}"),
                ),
            };
            Warning { code: code.to_owned(), message }
        };
        earliest.into_iter().map(warning).collect()
    }
}

impl std::fmt::Display for Moment<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "`{}`, in execution {} of that step", self.step, grouped(self.execution))
    }
}

/// With no early exit, so that it vectorises.
pub(super) fn all_finite(ty: ElementType, bytes: &[u8]) -> bool {
    match ty {
        ElementType::F32 => {
            bytes.as_chunks().0.iter().fold(true, |all, &x| all & f32::from_le_bytes(x).is_finite())
        }
        ElementType::F16 => {
            bytes.as_chunks().0.iter().fold(true, |all, &x| all & half::f16::from_le_bytes(x).is_finite())
        }
        _ => true,
    }
}
