//! The transforms and the vertices that poplin tries for a convolution, before it splits it.

use std::array::from_fn;

use isa::ElementType::{self, F16};
use vertices::cost::ConvMethod;
use vertices::sliding::ConvAxis;

use super::conv_plan::{ConvSizes, Transform};
use crate::limits::ELEMENTS;
use crate::program::windows_of;

/// An expansion is one copy for each kernel element, or for each output if those are fewer. This bounds the
/// work of compiling them.
const MOST_COPIES: u64 = 256;

/// The likeliest winners come first, so that their cycles rule the others out sooner.
pub(super) fn transforms(sizes: &ConvSizes, axes: &[ConvAxis; 3], usually_swapped: bool) -> Vec<Transform> {
    let mut all = Vec::new();
    for subset in 0..8 {
        let expanded: [bool; 3] = from_fn(|axis| subset >> axis & 1 == 1);
        let chosen = || axes.iter().zip(expanded).filter_map(|(axis, expanded)| expanded.then_some(axis));
        let copies = chosen().map(|axis| axis.kernel.min(axis.output)).fold(1, u64::saturating_mul);
        let windows = windows_of(axes, expanded);
        if chosen().any(|axis| axis.is_pointwise())
            || copies > MOST_COPIES
            || sizes.inputs(&windows) > ELEMENTS
        {
            continue;
        }
        let readers = |axis: &ConvAxis| {
            axis.reach(1, axis.kernel).div_ceil(axis.stride).min(axis.kernel).min(axis.output)
        };
        let transform =
            Transform { expanded, repeats: chosen().map(readers).product(), windows, swapped: false };
        match transform.slides() {
            true => all.push(transform),
            false => all.extend(
                [usually_swapped, !usually_swapped].map(|swapped| Transform { swapped, ..transform }),
            ),
        }
    }
    all
}

/// `sizes` are those after the transform. A matmul has only the vertices for matrices.
pub(super) fn methods(sizes: &ConvSizes, transform: &Transform, input: ElementType) -> Vec<ConvMethod> {
    if !transform.slides() {
        return vec![ConvMethod::Amp, ConvMethod::NarrowAmp, ConvMethod::Hmac];
    }
    let (windows, kernel) = (&transform.windows, sizes.input_channels.spatial());
    let height: u64 = (0..2).filter(|&axis| windows[axis].is_some()).map(|axis| kernel[axis]).product();
    let is_narrow = sizes.input_channels.first() <= if input == F16 { 2 } else { 1 };
    let combined = [1, 2, 4, 8, 16]
        .into_iter()
        .filter(|&groups| groups == 1 || is_narrow && u64::from(groups) <= sizes.groups);
    let mut all = Vec::new();
    if windows[2].is_some_and(|row| row.stride <= 2 && row.dilation == 1) {
        all.extend([1, 2, 4].map(|channels| ConvMethod::Slic { channels }));
    }
    for groups in combined {
        let rows = [1, 2, 4].into_iter().filter(|&rows| u64::from(rows) < 2 * height);
        all.extend(rows.map(|rows| ConvMethod::AmpWindows { rows, groups }));
    }
    if sizes.groups == 1 {
        all.sort_by_key(|method| matches!(method, ConvMethod::Slic { .. }));
    }
    all.extend([ConvMethod::Vmac, ConvMethod::Hmac]);
    all
}
