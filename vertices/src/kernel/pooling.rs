//! Pooling and its gradients, over one block of one channel. Sums are in `f32`, in the order of the windows.

use half::f16;
use isa::ElementType::{self, F16, F32};

use crate::window::{Block, PoolKind, Window, volume};

/// The type of what [`run`] gives. A maximum is one of the inputs, so it needs no rounding.
pub fn result_type(kind: PoolKind, ty: ElementType) -> ElementType {
    if kind == PoolKind::Max { ty } else { F32 }
}

/// Returns this block of the result. `operands` are the blocks that [`Window::operands`] gives, in row-major order.
pub fn run(window: &Window, ty: ElementType, block: &Block, operands: &[&[u8]]) -> Vec<u8> {
    let operands: Vec<Vec<f32>> = operands.iter().map(|bytes| widen(ty, bytes)).collect();
    let windows = window.windows_of(block);
    let held = window.covered(&windows);
    let mut result = vec![0.0; volume(block)];
    for (number, position) in points(&windows).enumerate() {
        let inputs = window.covered(&position.map(|at| at..at + 1));
        let divisor = |counts_padding: bool| {
            if counts_padding { window.size() as f32 } else { volume(&inputs) as f32 }
        };
        match window.kind {
            PoolKind::Max => result[number] = greatest(&operands[0], &held, &inputs).1,
            PoolKind::Average { counts_padding } => {
                let sum: f32 = points(&inputs).map(|point| operands[0][place(&held, point)]).sum();
                result[number] = sum / divisor(counts_padding);
            }
            PoolKind::MaxGrad => {
                let (winner, _) = greatest(&operands[1], &held, &inputs);
                if block.iter().zip(&winner).all(|(range, at)| range.contains(at)) {
                    result[place(block, winner)] += operands[0][number];
                }
            }
            PoolKind::AverageGrad { counts_padding } => {
                let share = operands[0][number] * (window.size() as f32 / divisor(counts_padding));
                let own = std::array::from_fn(|axis| {
                    inputs[axis].start.max(block[axis].start)..inputs[axis].end.min(block[axis].end)
                });
                points(&own).for_each(|point| result[place(block, point)] += share);
            }
        }
    }
    match result_type(window.kind, ty) {
        F16 => result.into_iter().flat_map(|value| f16::from_f32(value).to_le_bytes()).collect(),
        _ => result.into_iter().flat_map(f32::to_le_bytes).collect(),
    }
}

/// As in PyTorch, the first of equal values wins, and a NaN beats all that came before it.
fn greatest(values: &[f32], held: &Block, inputs: &Block) -> ([usize; 3], f32) {
    let first = inputs.each_ref().map(|range| range.start);
    let candidates = points(inputs).map(|point| (point, values[place(held, point)]));
    candidates.fold(
        (first, f32::NEG_INFINITY),
        |best, next| {
            if next.1 > best.1 || next.1.is_nan() { next } else { best }
        },
    )
}

fn points([depth, height, width]: &Block) -> impl Iterator<Item = [usize; 3]> {
    depth.clone().flat_map(move |d| height.clone().flat_map(move |h| width.clone().map(move |w| [d, h, w])))
}

fn place(block: &Block, point: [usize; 3]) -> usize {
    block.iter().zip(point).fold(0, |place, (range, at)| place * range.len() + at - range.start)
}

fn widen(ty: ElementType, bytes: &[u8]) -> Vec<f32> {
    match ty {
        F16 => bytes.as_chunks().0.iter().map(|&element| f16::from_le_bytes(element).to_f32()).collect(),
        _ => bytes.as_chunks().0.iter().map(|&element| f32::from_le_bytes(element)).collect(),
    }
}
