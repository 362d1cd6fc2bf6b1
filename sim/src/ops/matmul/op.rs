//! A matmul's options, and the checks of its operands.

use backend::error::{Error, Result};
use backend::program::Amp;
use backend::tensor::Tensor;
use isa::ElementType;
use vertices::cost::Work;

use super::options::PlanOptions;
use crate::graph::Graph;

/// The options of [`Graph::matmul`].
#[derive(Clone, Copy, Debug, Default)]
pub struct MatMul {
    transpose_a: bool,
    transpose_b: bool,
    pub(crate) plan: PlanOptions,
}

impl MatMul {
    pub(crate) fn with_plan(plan: PlanOptions) -> Self {
        Self { plan, ..Self::default() }
    }

    /// Swaps the last two axes of `a`.
    #[must_use]
    pub fn transpose_a(self, transpose_a: bool) -> Self {
        Self { transpose_a, ..self }
    }

    /// Swaps the last two axes of `b`.
    #[must_use]
    pub fn transpose_b(self, transpose_b: bool) -> Self {
        Self { transpose_b, ..self }
    }

    /// The type that sums are kept in: `f32` by default, which `f32` operands always use.
    #[must_use]
    pub fn partials(self, partials: ElementType) -> Self {
        Self { plan: self.plan.partials(partials), ..self }
    }

    /// The share of a tile's memory that the plan's temporaries may take: 0.6 by default.
    #[must_use]
    pub fn available_memory(self, available_memory: f64) -> Self {
        Self { plan: self.plan.available_memory(available_memory), ..self }
    }

    /// Loads the AMP units' weights 128 bits at a time, and not 64.
    #[must_use]
    pub fn wide_weight_loads(self, wide_weight_loads: bool) -> Self {
        Self { plan: self.plan.wide_weight_loads(wide_weight_loads), ..self }
    }
}

impl Graph {
    /// `out = a @ b`. Leading axes are a batch, and broadcast.
    pub fn matmul(&mut self, out: &Tensor, a: &Tensor, b: &Tensor, options: MatMul) -> Result<()> {
        self.op("matmul", |graph| {
            for (field, operand) in [("out", out), ("a", a), ("b", b)] {
                graph.check_float(field, operand)?;
                if operand.shape().len() < 2 {
                    return Err(Error::invalid(format!("{} is not a matrix", operand.describe()))
                        .with_help("give a vector a second axis, as in `v[:, None]` or `v[None]`")
                        .at(field));
                }
            }
            a.check_type_of("b", b)?;
            graph.check_plan_options("matmul", a, options.plan)?;
            let [out, a, b] =
                as_batches(out, &transposed(a, options.transpose_a), &transposed(b, options.transpose_b))?;
            if out.elements() == 0 || a.elements() == 0 {
                return graph.set(&out, 0, Work::Fill(out.ty));
            }
            let plan = graph.plan_product([&out, &a, &b], None, options.plan);
            graph.warn_if_over_budget(&out, &plan, options.plan);
            graph.lower_matmul(&out, &a, &b, &plan)
        })
    }

    /// The planner's cycles for a step of a matmul, had it these extents and this type.
    pub(crate) fn replanned_cycles(&self, step: &Amp, extents: [u64; 4], ty: ElementType) -> u64 {
        let options = PlanOptions::default().partials(step.vertex.partials);
        self.plan_extents(extents, None, [ty, ty], options.wide_weight_loads(step.vertex.wide_weight_loads))
            .cycles
    }
}

fn transposed(matrix: &Tensor, swap: bool) -> Tensor {
    let rank = matrix.shape().len();
    let mut order: Vec<usize> = (0..rank).collect();
    if swap {
        order.swap(rank - 2, rank - 1);
    }
    matrix.permute(&order)
}

/// The three as `[batch, rows, columns]`. A batch that shares one `b` becomes more rows.
fn as_batches(out: &Tensor, a: &Tensor, b: &Tensor) -> Result<[Tensor; 3]> {
    let split = |tensor: &Tensor| {
        let (batch, matrix) = tensor.shape().split_at(tensor.shape().len() - 2);
        (batch.to_vec(), matrix[0], matrix[1])
    };
    let ((a_batch, m, k), (b_batch, b_rows, n)) = (split(a), split(b));
    if k != b_rows {
        return Err(Error::invalid(format!("cannot multiply {} by {}", a.describe(), b.describe()))
            .with_help(format!(
                "after any transposes, the {k} columns of `a` must match the {b_rows} rows of `b`"
            ))
            .at("b"));
    }
    let mut batch = vec![1; a_batch.len().max(b_batch.len())];
    for operand in [&a_batch, &b_batch] {
        batch
            .iter_mut()
            .rev()
            .zip(operand.iter().rev())
            .filter(|pair| *pair.1 != 1)
            .for_each(|(all, &own)| *all = own);
    }
    let shape = |rows: usize, columns: usize| [&batch[..], &[rows, columns]].concat();
    let (Some(all_a), Some(all_b)) = (a.broadcast(&shape(m, k)), b.broadcast(&shape(k, n))) else {
        return Err(
            Error::invalid(format!("the batches of {} and {} differ", a.describe(), b.describe())).at("b")
        );
    };
    out.check_shape("out", &shape(m, n))?;
    let count: usize = batch.iter().product();
    Ok(match b_batch.iter().all(|&extent| extent == 1) {
        true => [
            out.with_shape(&[1, count * m, n]),
            all_a.with_shape(&[1, count * m, k]),
            b.with_shape(&[1, k, n]),
        ],
        false => [
            out.with_shape(&[count, m, n]),
            all_a.with_shape(&[count, m, k]),
            all_b.with_shape(&[count, k, n]),
        ],
    })
}
