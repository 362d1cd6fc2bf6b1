//! Collectives: rings over the IPU-Links between replicas.

use backend::error::{Error, Result};
use backend::program::{Action, CollectiveKind, CollectiveStep};
use backend::tensor::Tensor;
use strum::{IntoStaticStr, VariantArray, VariantNames};

use crate::graph::Graph;

/// How replicas' values are combined.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, VariantArray, VariantNames)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Collective {
    /// Their sum.
    Sum,
    /// Their sum, divided by the number of replicas.
    Mean,
}

super::choice::named_choice!(Collective);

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
            graph.emit_collective(CollectiveKind::AllReduce, kind, x, x)
        })
    }

    /// Each replica's `shard` becomes its part of the combined, flattened `whole`, padded with zeros.
    pub(crate) fn reduce_scatter(&mut self, shard: &Tensor, whole: &Tensor, kind: Collective) -> Result<()> {
        self.op("reduce_scatter", |graph| {
            graph.emit_collective(CollectiveKind::ReduceScatter, kind, shard, whole)
        })
    }

    /// Each replica's `whole` becomes all the replicas' shards, end to end.
    pub(crate) fn all_gather(&mut self, whole: &Tensor, shard: &Tensor) -> Result<()> {
        self.op("all_gather", |graph| {
            graph.emit_collective(CollectiveKind::AllGather, Collective::Sum, whole, shard)
        })
    }

    /// Each replica's `shard` becomes its part of its own flattened `whole`, padded with zeros.
    pub(crate) fn own_shard(&mut self, shard: &Tensor, whole: &Tensor) -> Result<()> {
        self.op("own_shard", |graph| {
            graph.emit_collective(CollectiveKind::OwnShard, Collective::Sum, shard, whole)
        })
    }

    fn emit_collective(
        &mut self,
        kind: CollectiveKind,
        combine: Collective,
        dst: &Tensor,
        src: &Tensor,
    ) -> Result<()> {
        if self.replicas == 1 || dst.elements() == 0 {
            return self.emit_copy(&dst.flatten(), &src.flatten());
        }
        self.fix_layouts_together(&[dst, src]);
        let exchange =
            CollectiveStep { kind, mean: combine == Collective::Mean, dst: dst.clone(), src: src.clone() };
        self.emit(Action::Collective(Box::new(exchange)));
        Ok(())
    }
}
