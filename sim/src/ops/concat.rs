//! `concat` and `pad`.

use backend::error::{Error, Result};
use backend::tensor::Tensor;
use vertices::cost::Work;

use super::constant::constant_bits;
use crate::graph::Graph;

impl Graph {
    /// `numpy.concatenate`.
    pub fn concat(&mut self, out: &Tensor, inputs: &[&Tensor], axis: isize) -> Result<()> {
        self.op("concat", |graph| {
            graph.check_operand("out", out)?;
            let axis = out.axis(axis).map_err(|error| error.at("axis"))?;
            let mut shape = out.shape().to_vec();
            let mut ends = vec![0];
            for input in inputs {
                graph.check_operand("inputs", input)?;
                out.check_type_of("inputs", input)?;
                shape[axis] = input.shape().get(axis).copied().unwrap_or(1);
                input.check_shape("inputs", &shape)?;
                ends.push(ends[ends.len() - 1] + shape[axis] as u64);
            }
            shape[axis] = ends[ends.len() - 1] as usize;
            out.check_shape("out", &shape)?;

            let sources =
                inputs.iter().map(|input| graph.saved_from(out, input)).collect::<Result<Vec<_>>>()?;
            let parts: Vec<Tensor> =
                ends.array_windows().map(|&[start, end]| out.narrow(axis, start..end)).collect();
            graph.copy_together("copy", parts.iter().zip(&sources).collect())
        })
    }

    /// `numpy.pad` with a constant. `before` and `after` say how many elements each axis gains at its ends.
    pub fn pad(
        &mut self,
        out: &Tensor,
        x: &Tensor,
        before: &[usize],
        after: &[usize],
        value: f64,
    ) -> Result<()> {
        self.op("pad", |graph| {
            graph.check_operand("out", out)?;
            graph.check_operand("x", x)?;
            x.check_type_of("out", out)?;
            for (field, counts) in [("before", before), ("after", after)] {
                if counts.len() != x.shape().len() {
                    return Err(Error::invalid(format!(
                        "`{field}` needs a count for each axis of {}",
                        x.describe()
                    ))
                    .at(field));
                }
            }
            let padded =
                |axis: usize| x.shape()[axis].saturating_add(before[axis]).saturating_add(after[axis]);
            out.check_shape("out", &Vec::from_iter((0..before.len()).map(padded)))?;
            let bits = constant_bits("the `value`", value, x.ty).map_err(|error| error.at("value"))?;

            let source = graph.saved_from(out, x)?;
            let (mut middle, mut margins) = (out.clone(), Vec::new());
            for (axis, &extent) in x.shape().iter().enumerate() {
                let (start, end) = (before[axis] as u64, (before[axis] + extent) as u64);
                margins
                    .extend([middle.narrow(axis, 0..start), middle.narrow(axis, end..padded(axis) as u64)]);
                middle = middle.narrow(axis, start..end);
            }
            margins.retain(|margin| margin.elements() > 0);
            graph.op("fill", |graph| {
                graph.merged(margins.len(), |graph, at| graph.set(&margins[at], bits, Work::Fill(out.ty)))
            })?;
            graph.op("copy", |graph| graph.emit_copy(&middle, &source))
        })
    }
}
