//! `cumsum`: passes of shifted adds, each of which doubles the number of elements in every sum.

use backend::error::{Error, Result};
use backend::tensor::Tensor;
use isa::ElementType::{Bool, F16, F32};

use super::expr::Expr;
use crate::graph::{Graph, Label};

impl Graph {
    /// The sums along `axis` up to and including each element, in place unless `out` is given.
    ///
    /// With `reverse` they start from the end, which is also the op's gradient.
    pub fn cumsum(&mut self, x: &Tensor, out: Option<&Tensor>, axis: isize, reverse: bool) -> Result<()> {
        self.op("cumsum", |graph| {
            let out = graph.check_unary(x, out)?;
            if x.ty == Bool {
                return Err(Error::invalid(format!("`x` must hold numbers, but is {}", x.describe())).at("x"));
            }
            let axis = x.axis(axis).map_err(|error| error.at("axis"))?;
            graph.fix_layouts_together(&[out, x]);
            let sums = match x.ty {
                F16 => graph.temporary_like(Label::after(out, "sums"), F32, out)?,
                _ => out.clone(),
            };
            graph.op("copy_in", |graph| graph.evaluate(&sums, x.into()))?;
            let extent = x.shape()[axis] as u64;
            for shift in (0..u64::BITS).map(|pass| 1 << pass).take_while(|&shift| shift < extent) {
                let (early, late) = (sums.narrow(axis, 0..extent - shift), sums.narrow(axis, shift..extent));
                let (written, added) = if reverse { (early, late) } else { (late, early) };
                graph.op("add", |graph| graph.evaluate(&written, Expr::from(&written) + &added))?;
            }
            if x.ty == F16 { graph.op("cast", |graph| graph.evaluate(out, sums.into())) } else { Ok(()) }
        })
    }
}
