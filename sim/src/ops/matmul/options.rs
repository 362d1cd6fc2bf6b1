//! The options that matmuls and convolutions give their planner.

use backend::error::{Error, Result};
use backend::planner::{MatMulPlan, MatMulProblem, Pass, RowBlock, USUAL_MEMORY};
use backend::tensor::Tensor;
use isa::ElementType::{self, F16, F32};
use vertices::sliding::ConvAxis;

use crate::graph::Graph;

/// How a [`Convolution`](crate::Convolution) is planned. A [`MatMul`](crate::MatMul) has the same options.
#[derive(Clone, Copy, Debug)]
pub struct PlanOptions {
    partials: ElementType,
    available_memory: f64,
    wide_weight_loads: bool,
    in_rows: Option<RowBlock>,
}

impl Default for PlanOptions {
    fn default() -> Self {
        Self { partials: F32, available_memory: USUAL_MEMORY, wide_weight_loads: false, in_rows: None }
    }
}

impl PlanOptions {
    pub(super) fn in_rows(self, block: RowBlock) -> Self {
        Self { in_rows: Some(block), ..self }
    }

    /// The type that sums are kept in: `f32` by default, which `f32` operands always use.
    #[must_use]
    pub fn partials(self, partials: ElementType) -> Self {
        Self { partials, ..self }
    }

    /// The share of a tile's memory that the plan's temporaries may take: 0.6 by default.
    #[must_use]
    pub fn available_memory(self, available_memory: f64) -> Self {
        Self { available_memory, ..self }
    }

    /// Loads the AMP units' weights 128 bits at a time, and not 64.
    #[must_use]
    pub fn wide_weight_loads(self, wide_weight_loads: bool) -> Self {
        Self { wide_weight_loads, ..self }
    }
}

impl Graph {
    /// `op` says what kind of op has these options and this operand.
    pub(in crate::ops) fn check_plan_options(
        &mut self,
        op: &str,
        operand: &Tensor,
        options: PlanOptions,
    ) -> Result<()> {
        if !options.partials.is_float() {
            return Err(Error::invalid(format!("`partials` must be f32 or f16, not {}", options.partials))
                .at("partials"));
        } else if !(options.available_memory > 0.0 && options.available_memory <= 1.0) {
            return Err(Error::invalid(format!("`available_memory` is {}", options.available_memory))
                .with_help("it is a share of a tile's memory: above 0, and 1 at most")
                .at("available_memory"));
        }
        if operand.ty == F32 && options.partials == F16 {
            self.warn(
                "partials_widened",
                format!("`{}` is f32, so its {op} keeps f32 partials", operand.name),
            );
        }
        Ok(())
    }

    /// Plans `out = a @ b`, whose first three axes are those of a batch of matrices.
    pub(in crate::ops) fn plan_product(
        &self,
        [out, a, b]: [&Tensor; 3],
        spatial: Option<([ConvAxis; 3], Pass)>,
        options: PlanOptions,
    ) -> MatMulPlan {
        let extents = [a.shape()[0], a.shape()[1], a.shape()[2], b.shape()[2]].map(|extent| extent as u64);
        self.plan_extents(extents, spatial, [a.ty, out.ty], options)
    }

    pub(super) fn plan_extents(
        &self,
        extents: [u64; 4],
        spatial: Option<([ConvAxis; 3], Pass)>,
        [input, output]: [ElementType; 2],
        options: PlanOptions,
    ) -> MatMulPlan {
        let problem = MatMulProblem {
            extents,
            in_rows: options.in_rows,
            spatial,
            input,
            partials: if input == F32 { F32 } else { options.partials },
            output,
            wide_weight_loads: options.wide_weight_loads,
            budget: self.budget(options),
        };
        self.cache.of_target(&self.target).matmul_plan(problem)
    }

    pub(in crate::ops) fn warn_if_over_budget(
        &mut self,
        out: &Tensor,
        plan: &MatMulPlan,
        options: PlanOptions,
    ) {
        let (name, asked, taken) = (&out.name, self.budget(options), plan.budget);
        if taken > asked {
            let op = if plan.split.spatial.is_some() { "convolution" } else { "matmul" };
            let message = format!(
                "no plan for the {op} into `{name}` keeps to {asked} bytes a tile, so it may take {taken}"
            );
            self.warn("matmul_over_budget", message);
        }
    }

    fn budget(&self, options: PlanOptions) -> u64 {
        (options.available_memory * self.target.tile_bytes() as f64) as u64
    }
}
