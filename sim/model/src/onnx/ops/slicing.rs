//! The ops that cut tensors, join them and pad them.

use super::table::OpTable;
use super::table::Translation::{Many, One, Sequence};
use crate::error::{ModelError, Result, ensure};
use crate::ir::{Span, ValueId, from_either_end};
use crate::limits::{NODES, REPEATS_IN_PADDING};
use crate::onnx::context::{Binding, Context, axes_among, counts, required};

pub(super) const OPS: OpTable = &[
    ("Slice", One(slice)),
    ("Split", Many(split)),
    ("SplitToSequence", Sequence(split_to_sequence)),
    ("SequenceAt", One(sequence_at)),
    ("Concat", One(|cx| cx.builder.concat(&cx.all_inputs()?, cx.axis(cx.input(0)?, 0)?))),
    ("Pad", One(pad)),
];

fn slice(cx: &mut Context) -> Result<ValueId> {
    let x = cx.input(0)?;
    let (starts, ends) = (required(cx.list("starts", 1)?, "starts")?, required(cx.list("ends", 2)?, "ends")?);
    let axes =
        axes_among(&cx.list("axes", 3)?.unwrap_or_else(|| (0..starts.len() as i64).collect()), cx.rank(x))?;
    let steps = cx.known_ints(4)?.unwrap_or_else(|| vec![1; starts.len()]);
    ensure!([ends.len(), axes.len(), steps.len()] == [starts.len(); 3], "its lists have different lengths");
    ensure!(!steps.contains(&0), "one of its `steps` is 0");
    let mut spans = cx.whole_spans(x);
    for (number, axis) in axes.into_iter().enumerate() {
        spans[axis] = span(starts[number], ends[number], steps[number], spans[axis].len);
    }
    cx.slice(x, spans)
}

/// The ends may be anything up to the limits of 64 bits, which stand for the ends of the axis.
fn span(start: i64, end: i64, step: i64, extent: usize) -> Span {
    let extent = extent as i64;
    let from_start = |position: i64| if position < 0 { position + extent } else { position };
    let (start, distance) = match step > 0 {
        _ if extent == 0 => (0, 0),
        true => {
            let start = from_start(start).clamp(0, extent);
            (start, from_start(end).clamp(0, extent) - start)
        }
        false => {
            let start = from_start(start).clamp(0, extent - 1);
            (start, start - from_start(end).clamp(-1, extent - 1))
        }
    };
    match (distance.max(0) as u64).div_ceil(step.unsigned_abs()) as usize {
        0 => Span::run(0, 0),
        len => Span { start: start as usize, len, step: if len == 1 { 1 } else { step as isize } },
    }
}

fn split(cx: &mut Context) -> Result<Vec<ValueId>> {
    let x = cx.input(0)?;
    let (axis, parts) = (cx.axis(x, 0)?, cx.output_count().max(1));
    let extent = cx.shape(x)[axis];
    let sizes = match cx.list("split", 1)? {
        Some(given) => counts(&given, "split", 0)?,
        None => in_parts_of(extent.div_ceil(parts), extent, parts),
    };
    cut(cx, x, axis, &sizes)
}

/// The last parts take what is left.
fn in_parts_of(size: usize, extent: usize, parts: usize) -> Vec<usize> {
    (0..parts).map(|part| size.min(extent.saturating_sub(part * size))).collect()
}

fn cut(cx: &mut Context, x: ValueId, axis: usize, sizes: &[usize]) -> Result<Vec<ValueId>> {
    let total = sizes.iter().fold(0_usize, |total, &size| total.saturating_add(size));
    ensure!(total == cx.shape(x)[axis], "parts of {sizes:?} do not make up axis {axis} of {}", cx.type_of(x));
    let starts = sizes.iter().scan(0, |end, size| Some(std::mem::replace(end, *end + size)));
    starts.zip(sizes).map(|(start, size)| cx.narrow(x, axis, start..start + size)).collect()
}

fn split_to_sequence(cx: &mut Context) -> Result<Vec<ValueId>> {
    let (x, given) = (cx.input(0)?, cx.optional(1)?);
    let (axis, mut sizes) = (cx.axis(x, 0)?, counts(&cx.known_ints(1)?.unwrap_or(vec![1]), "split", 0)?);
    if given.is_none_or(|given| cx.rank(given) == 0) {
        let extent = cx.shape(x)[axis];
        ensure!(
            sizes[0] > 0 && extent / sizes[0] <= NODES,
            "it cannot cut {extent} elements into parts of {}",
            sizes[0]
        );
        sizes = in_parts_of(sizes[0], extent, extent.div_ceil(sizes[0]));
    }
    let parts = cut(cx, x, axis, &sizes)?;
    if given.is_some() || cx.flag("keepdims", true) {
        return Ok(parts);
    }
    parts.into_iter().map(|part| cx.squeeze(part, &[axis])).collect()
}

fn sequence_at(cx: &mut Context) -> Result<ValueId> {
    let Some(Some(Binding::Sequence(parts))) = cx.inputs.first() else {
        return Err(ModelError::invalid("its first input is no sequence"));
    };
    let position = required(cx.known_number(1)?, "position")?.to_i64();
    let found = from_either_end(position, parts.len()).map(|position| parts[position]);
    found.ok_or_else(|| {
        ModelError::invalid(format!("a sequence of {} has no position {position}", parts.len()))
    })
}

/// A negative count crops.
fn pad(cx: &mut Context) -> Result<ValueId> {
    let (mut x, pads) = (cx.input(0)?, required(cx.list("pads", 1)?, "pads")?);
    let rank = cx.rank(x);
    let axes = cx.known_ints(3)?.map_or_else(|| Ok((0..rank).collect()), |given| axes_among(&given, rank))?;
    ensure!(pads.len() == 2 * axes.len(), "its `pads` {pads:?} are not two for each of {} axes", axes.len());
    let added = counts(&Vec::from_iter(pads.iter().map(|&pad| pad.max(0))), "pads", 0)?;
    let (mut spans, mut margins) = (cx.whole_spans(x), vec![(0, 0); rank]);
    for (first, &axis) in axes.iter().enumerate() {
        let last = first + axes.len();
        let [before, after] = [first, last].map(|side| pads[side].min(0).unsigned_abs() as usize);
        let left = spans[axis].len.checked_sub(before.saturating_add(after));
        let left = left.ok_or_else(|| {
            ModelError::invalid(format!("its `pads` {pads:?} crop more than {}", cx.type_of(x)))
        })?;
        (spans[axis], margins[axis]) = (Span::run(before, left), (added[first], added[last]));
    }
    x = cx.slice(x, spans)?;
    let mode = cx.choice("mode", &["constant", "edge", "reflect", "wrap"])?;
    if mode == "constant" {
        let given = cx.known_input(2)?.and_then(|numbers| numbers.first().copied());
        return cx.builder.pad(x, &margins, given.map_or(cx.float("value", 0.0), |value| value.to_f64()));
    }
    for (axis, (before, after)) in margins.into_iter().enumerate() {
        x = extend(cx, x, axis, (before, after), mode)?;
    }
    Ok(x)
}

/// Pads one axis with the tensor's own elements.
fn extend(
    cx: &mut Context,
    x: ValueId,
    axis: usize,
    (before, after): (usize, usize),
    mode: &str,
) -> Result<ValueId> {
    let (mut shape, extent) = (cx.shape(x), cx.shape(x)[axis]);
    if (before, after) == (0, 0) {
        return Ok(x);
    }
    ensure!(extent > 0, "axis {axis} of {} has no elements to pad with", cx.type_of(x));
    let mut parts = Vec::new();
    if mode == "edge" || extent == 1 {
        for (edge, len) in [(0, before), (extent - 1, after)] {
            let edge = cx.narrow(x, axis, edge..edge + 1)?;
            shape[axis] = len;
            parts.push(cx.broadcast(edge, &shape)?);
        }
        parts.insert(1, x);
        return cx.concat(&parts, axis);
    }
    if (before + after) / extent > REPEATS_IN_PADDING {
        return Err(ModelError::limit(format!(
            "its padding repeats axis {axis} of {} more than {REPEATS_IN_PADDING} times",
            cx.type_of(x)
        )));
    }
    // The padded axis repeats with this period, in each of which it runs forwards, and then back if it reflects.
    let period = if mode == "wrap" { extent } else { 2 * (extent - 1) };
    let (mut phase, mut left) = ((period - before % period) % period, before + extent + after);
    while left > 0 {
        let span = match phase < extent {
            true => Span::run(phase, left.min(extent - phase)),
            false => Span { start: period - phase, len: left.min(period - phase), step: -1 },
        };
        parts.push(cx.slice_axis(x, axis, span)?);
        (phase, left) = ((phase + span.len) % period, left - span.len);
    }
    cx.concat(&parts, axis)
}
