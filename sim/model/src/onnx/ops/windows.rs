//! The attributes that convolutions and poolings share.

use crate::error::{Result, ensure};
use crate::ir::Convolution;
use crate::onnx::context::{Context, count, counts};

/// A list of `len` numbers for the axes of the field. `least` is also the default.
pub(super) fn per_axis(cx: &Context, name: &str, len: usize, least: usize) -> Result<Vec<usize>> {
    let given = cx.ints(name).map_or_else(|| Ok(vec![least; len]), |given| counts(&given, name, least))?;
    ensure!(given.len() == len, "its `{name}` {given:?} must have {len} numbers");
    Ok(given)
}

/// The window as the attributes state it, before any automatic padding. `shape` is the input's.
pub(super) fn stated_window(cx: &Context, shape: &[usize]) -> Result<Convolution> {
    ensure!(
        (3..=5).contains(&shape.len()),
        "its input {shape:?} must have a batch, channels and 1 to 3 more axes"
    );
    let rank = shape.len() - 2;
    let pads = per_axis(cx, "pads", 2 * rank, 0)?;
    Ok(Convolution {
        stride: per_axis(cx, "strides", rank, 1)?,
        dilation: per_axis(cx, "dilations", rank, 1)?,
        padding: (0..rank).map(|axis| (pads[axis], pads[rank + axis])).collect(),
        groups: count(cx.int("group").or(Some(1)), "group", 1)?,
    })
}

pub(super) fn auto_pad(cx: &Context) -> Result<&'static str> {
    cx.choice("auto_pad", &["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", ""])
}

/// The window of a convolution or a pooling, with its padding worked out.
pub(super) fn window(cx: &Context, shape: &[usize], kernel: &[usize]) -> Result<Convolution> {
    let (mut window, mode) = (stated_window(cx, shape)?, auto_pad(cx)?);
    ensure!(
        kernel.len() + 2 == shape.len() && !kernel.contains(&0),
        "the kernel {kernel:?} does not suit the input {shape:?}"
    );
    for (axis, &field) in shape[2..].iter().enumerate() {
        let reach = window.reach(axis, kernel[axis]);
        ensure!(reach <= crate::limits::ELEMENTS, "the dilated kernel is longer than 2^48");
        let last_start = field.saturating_sub(1) / window.stride[axis] * window.stride[axis];
        let total = (last_start + reach).saturating_sub(field);
        window.padding[axis] = match mode {
            "VALID" => (0, 0),
            "SAME_UPPER" => (total / 2, total.div_ceil(2)),
            "SAME_LOWER" => (total.div_ceil(2), total / 2),
            _ => window.padding[axis],
        };
    }
    Ok(window)
}
