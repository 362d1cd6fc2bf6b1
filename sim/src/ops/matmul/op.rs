//! A matmul's options, and the checks of its operands.

use backend::error::{Error, Result};
use backend::planner::MatMulProblem;
use backend::tensor::Tensor;
use isa::ElementType::{self, F16, F32};
use vertices::cost::Work;

use crate::graph::Graph;

/// The options of [`Graph::matmul`].
#[derive(Clone, Copy, Debug)]
pub struct MatMul {
    transpose_a: bool,
    transpose_b: bool,
    partials: ElementType,
    available_memory: f64,
    wide_weight_loads: bool,
}

impl Default for MatMul {
    fn default() -> Self {
        Self {
            transpose_a: false,
            transpose_b: false,
            partials: F32,
            available_memory: 0.6,
            wide_weight_loads: false,
        }
    }
}

impl MatMul {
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
            if !options.partials.is_float() {
                return Err(Error::invalid(format!(
                    "`partials` must be f32 or f16, not {}",
                    options.partials
                ))
                .at("partials"));
            } else if !(options.available_memory > 0.0 && options.available_memory <= 1.0) {
                return Err(Error::invalid(format!("`available_memory` is {}", options.available_memory))
                    .with_help("it is a share of a tile's memory: above 0, and 1 at most")
                    .at("available_memory"));
            }
            if a.ty == F32 && options.partials == F16 {
                graph.warn(
                    "partials_widened",
                    format!("`{}` is f32, so its matmul keeps f32 partials", a.name),
                );
            }
            let [out, a, b] =
                as_batches(out, &transposed(a, options.transpose_a), &transposed(b, options.transpose_b))?;
            if out.elements() == 0 || a.elements() == 0 {
                return graph.set(&out, 0, Work::Fill(out.ty));
            }
            let problem = MatMulProblem {
                extents: [a.shape()[0], a.shape()[1], a.shape()[2], b.shape()[2]].map(|extent| extent as u64),
                input: a.ty,
                partials: if a.ty == F32 { F32 } else { options.partials },
                output: out.ty,
                wide_weight_loads: options.wide_weight_loads,
                budget: (options.available_memory * graph.target.tile_bytes() as f64) as u64,
            };
            let plan = graph.cache.of_target(&graph.target).matmul_plan(problem);
            if plan.budget > problem.budget {
                let (name, asked, taken) = (&out.name, problem.budget, plan.budget);
                let message = format!("no plan for the matmul into `{name}` keeps to {asked} bytes a tile, so it may take {taken}");
                graph.warn("matmul_over_budget", message);
            }
            graph.lower_matmul(&out, &a, &b, &plan)
        })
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
