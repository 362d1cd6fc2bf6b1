//! `reduce`: a step for each stage that [the planner](backend::planner) chooses.

use std::sync::Arc;

use backend::error::{Error, Result};
use backend::geometry::Layout;
use backend::planner::ReductionProblem;
use backend::program::{Action, Map, Reduce, ReductionInputs, ReductionStage};
use backend::tensor::Tensor;
use isa::ElementType;
use strum::{IntoStaticStr, VariantArray, VariantNames};
use vertices::cost::Work;
use vertices::formula::{self, Formula, Op};
use vertices::kernel::reduce::{accumulator_type, identity};

use crate::graph::{Graph, Label};

/// How a reduction combines elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, VariantArray, VariantNames)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Reduction {
    /// Their sum.
    Sum,
    /// The sum of their squares.
    SquareSum,
    /// The greatest.
    Max,
    /// The least.
    Min,
    /// Their product.
    Product,
}

super::choice::named_choice!(Reduction);

/// What a stage has to combine.
struct Partials {
    tensor: Tensor,
    kind: formula::Reduction,
    inputs: Arc<ReductionInputs>,
    /// Whether `tensor` holds what each tile made of the inputs, and not the inputs themselves.
    after_on_tiles: bool,
}

impl Graph {
    /// Reduces `x` along `axes` (by default all), which `out` drops or keeps with extent 1.
    pub fn reduce(
        &mut self,
        out: &Tensor,
        x: &Tensor,
        kind: Reduction,
        axes: Option<&[isize]>,
    ) -> Result<()> {
        let kind = match kind {
            Reduction::Sum => formula::Reduction::Sum,
            Reduction::SquareSum => formula::Reduction::SquareSum,
            Reduction::Max => formula::Reduction::Max,
            Reduction::Min => formula::Reduction::Min,
            Reduction::Product => formula::Reduction::Product,
        };
        self.op("reduce", |graph| {
            graph.check_operand("out", out)?;
            graph.check_operand("x", x)?;
            let kept = kept_shape(out, x, axes)?;
            if x.elements() == 0 {
                return graph.fill_identity(out, kind, x.ty);
            }
            // The stages number the outputs as they are stored, so that the last can write them in place.
            let order = out.with_shape(&kept).storage_order();
            let (out, x) = (out.with_shape(&kept).permute(&order), x.permute(&order));
            let partials = graph.partials_of(&x, out.shape(), kind);
            graph.reduce_in_stages(&out, partials)
        })
    }

    fn partials_of(&mut self, x: &Tensor, kept: &[usize], kind: formula::Reduction) -> Partials {
        let inputs = ReductionInputs {
            layers: x.layers.to_vec(),
            layout: self.fix_layout(x.var),
            kept: kept.to_vec(),
        };
        Partials { tensor: x.clone(), kind, inputs: inputs.into(), after_on_tiles: false }
    }

    fn reduce_in_stages(&mut self, out: &Tensor, mut partials: Partials) -> Result<()> {
        let home = self.layout_of_view(out);
        let problem =
            ReductionProblem { inputs: partials.inputs.clone(), ty: partials.tensor.ty, home: home.clone() };
        let staging = self.cache.of_target(&self.target).staging(problem);
        if let Some(layout) = &staging.on_tiles {
            partials = self.reduce_on_tiles(out, partials, layout)?;
        }
        for layout in &staging.in_groups {
            partials = self.reduce_in_groups(partials, layout)?;
        }

        let moves_only = partials.after_on_tiles && partials.tensor.elements() == out.elements();
        let layout = staging.spread.clone().unwrap_or_else(|| home.clone());
        if out.is_variable() && out.var != partials.tensor.var && layout == home {
            self.emit_stage(out, &partials, partials.across_tiles(1), moves_only);
            return Ok(());
        }
        let result =
            self.temporary_in(Label::after(out, "result"), out.ty, &[out.elements() as usize], &[0], layout);
        self.emit_stage(&result, &partials, partials.across_tiles(1), moves_only);
        self.op("copy", |graph| graph.emit_copy(&out.flatten(), &result))
    }

    fn reduce_on_tiles(
        &mut self,
        out: &Tensor,
        partials: Partials,
        layout: &Arc<Layout>,
    ) -> Result<Partials> {
        // Results that are complete take the output's type at once.
        let ty =
            if layout.elements() == out.elements() { out.ty } else { accumulator_type(partials.tensor.ty) };
        let tensor = self.temporary_in(
            Label::after(out, "partials"),
            ty,
            &[layout.elements() as usize],
            &[0],
            layout.clone(),
        );
        self.op("on_tiles", |graph| {
            graph.emit_stage(&tensor, &partials, ReductionStage::OnTiles, false);
            Ok(())
        })?;
        Ok(Partials { tensor, kind: later(partials.kind), after_on_tiles: true, ..partials })
    }

    fn reduce_in_groups(&mut self, partials: Partials, layout: &Arc<Layout>) -> Result<Partials> {
        let outputs = partials.inputs.outputs();
        let groups = layout.elements() / outputs;
        let (ty, shape) = (accumulator_type(partials.tensor.ty), [groups as usize, outputs as usize]);
        let tensor = self.temporary_in("reduction partials", ty, &shape, &[0, 1], layout.clone());
        self.op("in_groups", |graph| {
            graph.emit_stage(&tensor, &partials, partials.across_tiles(groups), false);
            Ok(())
        })?;
        Ok(self.partials_of(&tensor, &[1, outputs as usize], later(partials.kind)))
    }

    fn emit_stage(&mut self, dst: &Tensor, partials: &Partials, stage: ReductionStage, moves_only: bool) {
        self.fix_layout(dst.var);
        let (dst, src, inputs) = (dst.clone(), partials.tensor.clone(), partials.inputs.clone());
        self.emit(Action::Reduce(vec![Reduce { kind: partials.kind, dst, src, inputs, stage, moves_only }]));
    }

    fn fill_identity(&mut self, out: &Tensor, kind: formula::Reduction, ty: ElementType) -> Result<()> {
        let mut formula = Formula::default();
        let start = formula.push(Op::Constant(identity(kind, ty)), accumulator_type(ty));
        formula.push(Op::Cast(start), out.ty);
        self.emit_map(Map {
            out: out.clone(),
            inputs: Vec::new(),
            formula: Arc::new(formula),
            work: Work::Fill(out.ty),
        })
    }
}

impl Partials {
    fn across_tiles(&self, groups: u64) -> ReductionStage {
        ReductionStage::AcrossTiles { after_on_tiles: self.after_on_tiles, groups }
    }
}

/// Only the first stage squares.
fn later(kind: formula::Reduction) -> formula::Reduction {
    if kind == formula::Reduction::SquareSum { formula::Reduction::Sum } else { kind }
}

/// The shape of `x` with 1 for each reduced axis.
fn kept_shape(out: &Tensor, x: &Tensor, axes: Option<&[isize]>) -> Result<Vec<usize>> {
    let mut reduced = vec![axes.is_none(); x.shape().len()];
    for &axis in axes.unwrap_or_default() {
        if std::mem::replace(&mut reduced[x.axis(axis).map_err(|error| error.at("axes"))?], true) {
            return Err(Error::invalid(format!("axis {axis} is given twice")).at("axes"));
        }
    }
    let extents = || x.shape().iter().copied().zip(&reduced);
    let kept: Vec<usize> = extents().map(|(extent, &gone)| if gone { 1 } else { extent }).collect();
    let dropped: Vec<usize> = extents().filter(|&(_, &gone)| !gone).map(|(extent, _)| extent).collect();
    if out.shape() != kept && !(dropped.is_empty() && out.elements() == 1) {
        out.check_shape("out", &dropped)
            .map_err(|error| error.with_help(format!("or {kept:?}, to keep the reduced axes")))?;
    }
    Ok(kept)
}
