//! `Resize`, one axis at a time.

use super::table::OpTable;
use super::table::Translation::One;
use crate::error::{Result, ensure};
use crate::ir::{DataType, Number, Op, Term, ValueId, count_elements};
use crate::onnx::context::{Context, axes_among, counts, required};

pub(super) const OPS: OpTable = &[("Resize", One(resize))];

const TRANSFORMATIONS: &[&str] = &[
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "align_corners",
    "asymmetric",
    "tf_half_pixel_for_nn",
];

/// How one axis is resized.
struct Stretch {
    axis: usize,
    old: usize,
    new: usize,
    scale: f64,
    transformation: &'static str,
}

impl Stretch {
    /// Where a position of the result lies in the input.
    fn source(&self, position: usize) -> f64 {
        let (position, old, new, scale) = (position as f64, self.old as f64, self.new as f64, self.scale);
        let centred = (position + 0.5) / scale - 0.5;
        let source = match self.transformation {
            "pytorch_half_pixel" | "align_corners" if self.new == 1 => 0.0,
            "align_corners" => position * (old - 1.0) / (new - 1.0),
            "asymmetric" => position / scale,
            "tf_half_pixel_for_nn" => (position + 0.5) / scale,
            "half_pixel_symmetric" => centred + old / 2.0 * (1.0 - new / (old * scale)),
            _ => centred,
        };
        source.clamp(0.0, old - 1.0)
    }
}

fn resize(cx: &mut Context) -> Result<ValueId> {
    ensure!(!cx.flag("antialias", false), "its `antialias` is not supported");
    cx.choice("keep_aspect_ratio_policy", &["stretch"])?;
    let (mut x, is_linear) = (cx.input(0)?, cx.choice("mode", &["nearest", "linear"])? == "linear");
    ensure!(
        !is_linear || cx.data_type(x).is_float(),
        "a linear resize takes floats, and is given {}",
        cx.type_of(x)
    );
    for stretch in stretches(cx, x)?.iter().filter(|stretch| stretch.scale != 1.0) {
        ensure!(stretch.old > 0, "axis {} of its input is empty", stretch.axis);
        x = if is_linear { linear(cx, x, stretch)? } else { nearest(cx, x, stretch)? };
    }
    Ok(x)
}

fn stretches(cx: &Context, x: ValueId) -> Result<Vec<Stretch>> {
    let (shape, is_old) = (cx.shape(x), cx.opset() < 11);
    let axes = cx
        .ints("axes")
        .map_or_else(|| Ok((0..shape.len()).collect()), |given| axes_among(&given, shape.len()))?;
    let transformation =
        if is_old { "asymmetric" } else { cx.choice("coordinate_transformation_mode", TRANSFORMATIONS)? };
    let scales = cx.known_input(if is_old { 1 } else { 2 })?.filter(|scales| !scales.is_empty());
    let sizes = match scales {
        Some(_) => Vec::new(),
        None => counts(&required(cx.known_ints(3)?, "scales` or `sizes")?, "sizes", 1)?,
    };
    ensure!(
        scales.as_ref().map_or(sizes.len(), Vec::len) == axes.len(),
        "it has not one scale or size for each axis"
    );
    let stretch = |(number, axis): (usize, usize)| {
        let old = shape[axis];
        let (scale, new) = match &scales {
            Some(scales) => (scales[number].to_f64(), (old as f32 * scales[number].to_f64() as f32) as usize),
            None => (sizes[number] as f64 / old as f64, sizes[number]),
        };
        let is_positive = scale > 0.0;
        ensure!(is_positive, "its scale for axis {axis} is {scale}");
        count_elements(&[new]).map(|_| Stretch { axis, old, new, scale, transformation })
    };
    axes.into_iter().enumerate().map(stretch).collect()
}

fn nearest(cx: &mut Context, x: ValueId, stretch: &Stretch) -> Result<ValueId> {
    let rounding = match cx.opset() {
        ..11 if stretch.scale < 1.0 => "ceil",
        ..11 => "floor",
        _ => cx.choice("nearest_mode", &["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"])?,
    };
    // A position that is whole or a half in exact arithmetic must round as one.
    let exact = |position: usize| f64::from(stretch.source(position) as f32);
    let rows = cx.generate(DataType::I64, &[stretch.new], |index| {
        Number::Float(match rounding {
            "floor" => exact(index[0]).floor(),
            "ceil" => exact(index[0]).ceil(),
            "round_prefer_ceil" => (exact(index[0]) + 0.5).floor(),
            _ => (exact(index[0]) - 0.5).ceil(),
        })
    })?;
    let (axis, times) = (stretch.axis, stretch.new / stretch.old);
    let repeated = (0..stretch.new).map(|position| Number::from(position / times.max(1)));
    if stretch.new != times * stretch.old
        || !cx.model.constant(rows).is_some_and(|rows| rows.kept().eq(repeated))
    {
        return cx.apply(Op::Gather { axis }, &[x, rows]);
    }
    // Each element is only repeated, which a view can do.
    let mut shape = cx.shape(x);
    let with_copies = |copies: usize| [&shape[..=axis], &[copies], &shape[axis + 1..]].concat();
    let single = cx.reshape(x, &with_copies(1))?;
    let copies = cx.broadcast(single, &with_copies(times))?;
    shape[axis] = stretch.new;
    cx.reshape(copies, &shape)
}

fn linear(cx: &mut Context, x: ValueId, stretch: &Stretch) -> Result<ValueId> {
    let (axis, ty, rank) = (stretch.axis, cx.data_type(x), cx.rank(x));
    let mut neighbours = |round: fn(f64) -> f64| {
        let rows =
            cx.generate(DataType::I64, &[stretch.new], |index| round(stretch.source(index[0])).into())?;
        cx.apply(Op::Gather { axis }, &[x, rows])
    };
    let (below, above) = (neighbours(f64::floor)?, neighbours(f64::ceil)?);
    let shares = cx.generate(ty, &[stretch.new], |index| stretch.source(index[0]).fract().into())?;
    let shares = cx.along(shares, axis, rank)?;
    cx.map((Term::from(above) - below) * shares + below)
}
