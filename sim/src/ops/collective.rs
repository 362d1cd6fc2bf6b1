//! Collectives: rings over the IPU-Links between replicas.

use crate::graph::{Action, Exchange, ExchangeKind};
use crate::{Error, Graph, Result, Tensor};

super::kinds! {
    /// How replicas' values are combined.
    Collective {
        /// Their sum.
        Sum "sum",
        /// Their sum, divided by the number of replicas.
        Mean "mean",
    }
}

impl Graph {
    /// Replaces every replica's `x` by the combination of all of them.
    pub fn all_reduce(&mut self, x: &Tensor, kind: Collective) -> Result<()> {
        self.op("all_reduce", |graph| {
            graph.check_operand("x", x)?;
            if x.ty == isa::ElementType::Bool {
                return Err(Error::invalid(format!("cannot add up {}", x.describe()))
                    .with_help("cast it to an integer")
                    .at("x"));
            }
            graph.emit_collective(ExchangeKind::AllReduce, kind, x, x)
        })
    }

    /// Each replica's `shard` becomes its part of the combined, flattened `whole`, padded with zeros.
    pub(crate) fn reduce_scatter(&mut self, shard: &Tensor, whole: &Tensor, kind: Collective) -> Result<()> {
        self.op("reduce_scatter", |graph| {
            graph.emit_collective(ExchangeKind::ReduceScatter, kind, shard, whole)
        })
    }

    /// Each replica's `whole` becomes all the replicas' shards, end to end.
    pub(crate) fn all_gather(&mut self, whole: &Tensor, shard: &Tensor) -> Result<()> {
        self.op("all_gather", |graph| {
            graph.emit_collective(ExchangeKind::AllGather, Collective::Sum, whole, shard)
        })
    }

    /// Each replica's `shard` becomes its part of its own flattened `whole`, padded with zeros.
    pub(crate) fn own_shard(&mut self, shard: &Tensor, whole: &Tensor) -> Result<()> {
        self.op("own_shard", |graph| {
            graph.emit_collective(ExchangeKind::OwnShard, Collective::Sum, shard, whole)
        })
    }

    fn emit_collective(
        &mut self,
        kind: ExchangeKind,
        combine: Collective,
        dst: &Tensor,
        src: &Tensor,
    ) -> Result<()> {
        if self.replicas == 1 || dst.elements() == 0 {
            return self.emit_copy(&dst.flatten(), &src.flatten());
        }
        self.settle_together(&[dst, src])?;
        let exchange =
            Exchange { kind, mean: combine == Collective::Mean, dst: dst.clone(), src: src.clone() };
        self.emit(Action::Collective(Box::new(exchange)));
        Ok(())
    }
}
