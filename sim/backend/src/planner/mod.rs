//! Chooses how a large op is spread over the tiles. Each choice is a pure function of its problem.

mod conv_cost;
mod conv_forms;
mod conv_parts;
mod conv_plan;
mod conv_search;
mod lookup;
mod matmul;
mod matmul_layout;
mod matmul_text;
mod pooling;
mod reduction;

pub use self::conv_plan::{layers_of_sum, reduction_stages};
pub use self::conv_search::Pass;
pub(crate) use self::lookup::plan_lookup;
pub use self::lookup::{LookupPlan, LookupProblem, TableBlock};
pub(crate) use self::matmul::plan_matmul;
pub use self::matmul::{MatMulPlan, MatMulProblem, RowBlock, USUAL_MEMORY};
pub use self::matmul_layout::StoredMatrix;
pub use self::pooling::plan_pooling;
pub use self::reduction::ReductionProblem;
pub(crate) use self::reduction::{Staging, plan_reduction};
