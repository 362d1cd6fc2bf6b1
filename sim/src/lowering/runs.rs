//! Numbers the runs of a model, which decide its data and its dropout. The simulator counts them at no cost.

use backend::error::Result;
use backend::program::Role;
use backend::tensor::Tensor;
use isa::ElementType::U32;

use crate::graph::{Graph, Mapping};
use crate::ops::Expr;

/// The numbers of one run, from 0.
pub(super) struct RunNumber {
    /// Among its own replica's.
    pub own: Tensor,
    /// Among all the replicas', where the replica varies fastest.
    pub overall: Tensor,
}

/// Appends ops that number a run each time that they are reached. `overall` counts on from `earlier`.
pub(super) fn number_run(graph: &mut Graph, earlier: Option<&Tensor>) -> Result<RunNumber> {
    let mut scalar = |label| graph.add_variable(label, U32, &[], Mapping::Tile(0), Role::Uncounted);
    let (next, own, overall) = (scalar("next run")?, scalar("run")?, scalar("overall run")?);
    let among_replicas = Expr::from(&own) * f64::from(graph.replicas) + Expr::replica_index();
    let count = |graph: &mut Graph| {
        graph.evaluate(&own, (&next).into())?;
        graph.evaluate(&next, Expr::from(&next) + 1.0)?;
        graph.evaluate(&overall, earlier.into_iter().fold(among_replicas, |number, earlier| number + earlier))
    };
    graph.with_context(|context| context.bookkeeping = true, |graph| graph.uncounted(count))?;
    Ok(RunNumber { own, overall })
}
