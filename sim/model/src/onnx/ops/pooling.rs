//! Poolings. The vendor's library has no dilation and only even padding, so other windows are made of simpler ops.

use super::table::OpTable;
use super::table::Translation::One;
use super::windows::{auto_pad, window};
use crate::error::{Result, ensure};
use crate::ir::{Convolution, DataType, Function, Op, Pooling, Reduction, Span, Term, ValueId};
use crate::onnx::context::{Context, counts, required};

pub(super) const OPS: OpTable = &[
    ("MaxPool", One(max_pool)),
    ("AveragePool", One(|cx| pool(cx, cx.input(0)?, Reduction::Mean))),
    ("GlobalMaxPool", One(|cx| whole_field(cx, Reduction::Max))),
    ("GlobalAveragePool", One(|cx| whole_field(cx, Reduction::Mean))),
];

fn whole_field(cx: &mut Context, kind: Reduction) -> Result<ValueId> {
    let x = cx.input(0)?;
    cx.builder.reduce(x, kind, &Vec::from_iter(2..cx.rank(x)))
}

fn max_pool(cx: &mut Context) -> Result<ValueId> {
    let x = cx.input(0)?;
    let ty = cx.data_type(x);
    let floats = if ty.is_float() { x } else { cx.cast(x, DataType::KeptF32)? };
    let pooled = pool(cx, floats, Reduction::Max)?;
    cx.cast(pooled, ty)
}

/// The windows along one axis.
#[derive(Clone, Copy)]
struct Windows {
    field: usize,
    kernel: usize,
    stride: usize,
    dilation: usize,
    padding: (usize, usize),
    count: usize,
}

impl Windows {
    fn along(
        axis: usize,
        field: usize,
        kernel: usize,
        window: &Convolution,
        rounds_up: bool,
    ) -> Result<Self> {
        let (stride, padding, reach) =
            (window.stride[axis], window.padding[axis], window.reach(axis, kernel));
        let padded = field + padding.0 + padding.1;
        let room = if rounds_up { padded + stride - 1 } else { padded };
        ensure!(
            field > 0 && reach <= room,
            "its kernel is larger than the padded input along axis {}",
            axis + 2
        );
        let mut count = (room - reach) / stride + 1;
        if rounds_up && (count - 1) * stride >= field + padding.0 {
            count -= 1;
        }
        Ok(Self { field, kernel, stride, dilation: window.dilation[axis], padding, count })
    }

    /// How far past the field the last window reaches.
    fn overhang(self) -> usize {
        ((self.count - 1) * self.stride + (self.kernel - 1) * self.dilation + 1)
            .saturating_sub(self.padding.0 + self.field)
    }

    /// Whether the library's pooling, with the same padding on both sides, has these windows and counts them alike.
    fn is_native(self, counts_padding: bool) -> bool {
        let (before, after) = self.padding;
        let is_covered = self.overhang() <= before && (self.overhang() <= after || !counts_padding);
        self.dilation == 1 && before <= self.kernel / 2 && is_covered
    }

    /// How many of a window's positions count towards its mean.
    fn size(self, number: usize, counts_padding: bool) -> usize {
        let (before, after) = self.padding;
        let (low, high) =
            if counts_padding { (0, before + self.field + after) } else { (before, before + self.field) };
        let below =
            |end: usize| end.saturating_sub(number * self.stride).div_ceil(self.dilation).min(self.kernel);
        below(high) - below(low)
    }
}

fn pool(cx: &mut Context, x: ValueId, kind: Reduction) -> Result<ValueId> {
    let kernel = counts(&required(cx.ints("kernel_shape"), "kernel_shape")?, "kernel_shape", 1)?;
    let (shape, counts_padding) = (cx.shape(x), cx.flag("count_include_pad", false));
    let window = window(cx, &shape, &kernel)?;
    let rounds_up = cx.flag("ceil_mode", false) && matches!(auto_pad(cx)?, "NOTSET" | "");
    let along = |axis: usize| Windows::along(axis, shape[2 + axis], kernel[axis], &window, rounds_up);
    let axes = (0..kernel.len()).map(along).collect::<Result<Vec<_>>>()?;
    let is_native = axes.iter().all(|axis| axis.is_native(counts_padding));

    let (mut pooled, mut padding) = (x, Vec::from_iter(axes.iter().map(|axis| axis.padding.0)));
    if !is_native {
        let margins =
            [(0, 0); 2].into_iter().chain(axes.iter().map(|axis| (axis.padding.0, axis.overhang())));
        pooled = cx.pad(
            x,
            &Vec::from_iter(margins),
            if kind == Reduction::Max { f64::NEG_INFINITY } else { 0.0 },
        )?;
        padding.fill(0);
    }
    if axes.iter().all(|axis| axis.dilation == 1) {
        let pooling = Pooling { kernel, stride: window.stride, padding, counts_padding };
        let op = if kind == Reduction::Max { Op::MaxPool(pooling) } else { Op::AveragePool(pooling) };
        pooled = cx.apply(op, &[pooled])?;
        let extents = shape[..2].iter().copied().chain(axes.iter().map(|axis| axis.count));
        pooled = cx.slice(pooled, extents.map(|extent| Span::run(0, extent)).collect())?;
    } else {
        pooled =
            (2..).zip(&axes).try_fold(pooled, |x, (axis, &windows)| dilated(cx, x, axis, windows, kind))?;
    }
    if kind == Reduction::Max || is_native {
        Ok(pooled)
    } else {
        reweighted(cx, pooled, &axes, counts_padding)
    }
}

/// Pools one padded axis, with a pass for each position of the kernel.
fn dilated(cx: &mut Context, x: ValueId, axis: usize, windows: Windows, kind: Reduction) -> Result<ValueId> {
    let span = |position: usize| Span {
        start: position * windows.dilation,
        len: windows.count,
        step: windows.stride as isize,
    };
    let function = if kind == Reduction::Max { Function::Maximum } else { Function::Add };
    let mut total = cx.slice_axis(x, axis, span(0))?;
    for position in 1..windows.kernel {
        let next = cx.slice_axis(x, axis, span(position))?;
        total = cx.map(Term::from(total).binary(function, next))?;
    }
    if kind == Reduction::Max { Ok(total) } else { cx.map(Term::from(total) / windows.kernel as f64) }
}

/// Turns means over whole kernels into means over the positions that count.
fn reweighted(cx: &mut Context, means: ValueId, axes: &[Windows], counts_padding: bool) -> Result<ValueId> {
    let factor = |(axis, &number): (&Windows, &usize)| {
        axis.kernel as f64 / axis.size(number, counts_padding).max(1) as f64
    };
    let shape = Vec::from_iter(axes.iter().map(|axis| axis.count));
    let ty = cx.data_type(means);
    let factors =
        cx.generate(ty, &shape, |index| axes.iter().zip(index).map(factor).product::<f64>().into())?;
    cx.map(Term::from(means) * factors)
}
