//! Several IPUs in one replica: what each holds, the copies between them, and the schedule that they keep.

use std::sync::Arc;

use backend::error::{Error, Result};
use backend::geometry::{Layout, even_cuts};
use backend::program::{Action, LinkCopy, ProgramNode, TensorCopy, walk};
use backend::tensor::{Tensor, count_elements};
use isa::{ElementType, Parameter};
pub(crate) use traces::schedule::Lane;
use traces::schedule::Pipeline;

use crate::graph::{Graph, Label};

#[cfg(test)]
mod tests;

pub(crate) type Part = traces::schedule::Part<ProgramNode>;

impl Graph {
    /// Gives each replica this many IPUs. Call it before any tensor.
    pub(crate) fn set_ipus(&mut self, ipus: u32) -> Result<()> {
        let most = self.target.ipus_per_rack();
        if ipus == 0 {
            return Err(Error::invalid(format!("`ipus` must be from 1 to {most}, not 0")).at("ipus"));
        } else if ipus > most {
            return Err(Error::limit(format!("`ipus` must be from 1 to {most}, not {ipus}"))
                .with_help("a replica lies within one rack; use more replicas for more IPUs")
                .at("ipus"));
        }
        self.check_empty("the IPUs")?;
        self.ipus = ipus;
        Ok(())
    }

    /// Takes the last `count` tiles of every IPU from all plans and mappings. Call it before any tensor.
    pub(crate) fn set_io_tiles(&mut self, count: u32) -> Result<()> {
        // PopART wants 32. A target with few tiles could not spare those, so it gives the same share.
        const LEAST: u32 = 32;
        const TILES_FOR_EACH: u32 = 38;
        let tiles = self.whole_chip.tiles();
        let least = (tiles / TILES_FOR_EACH).next_multiple_of(2).clamp(2, LEAST);
        if count != 0 && !(count.is_multiple_of(2) && (least..tiles).contains(&count)) {
            return Err(Error::invalid(format!("`io_tiles` cannot be {count}"))
                .with_help(format!(
                    "give an even number, at least {least} and below the target's {tiles} tiles"
                ))
                .at("io_tiles"));
        }
        self.check_empty("the I/O tiles")?;
        let mut compute = (*self.whole_chip).clone();
        compute.set(Parameter::Tiles.key(), &(tiles - count).into()).expect("some tiles are left");
        self.target = compute.into();
        Ok(())
    }

    fn check_empty(&self, what: &str) -> Result<()> {
        if !self.variables.is_empty() || !self.steps.is_empty() {
            return Err(Error::invalid(format!("{what} must be set before any tensor or op is added")));
        }
        Ok(())
    }

    /// The variables that `build` declares, and the steps that it appends, are this IPU's.
    pub(crate) fn on_ipu<T>(&mut self, ipu: u32, build: impl FnOnce(&mut Self) -> T) -> T {
        assert!(ipu < self.ipus, "there is no IPU {ipu}");
        self.with_context(|context| context.ipu = ipu, build)
    }

    /// Has each IPU run what `build` appends for it, side by side. `label` is what a trace calls that.
    pub(crate) fn on_each_ipu(
        &mut self,
        label: &str,
        mut build: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let ipus = self.ipus;
        if ipus == 1 {
            return build(self);
        }
        let part = |ipu| {
            let nodes = self.on_ipu(ipu, |graph| graph.capture(&mut build))?;
            Ok(Part { label: label.to_owned(), lane: Lane::Compute(ipu), first_round: Some(0), nodes })
        };
        let parts = (0..ipus).map(part).collect::<Result<_>>()?;
        self.pipeline(1, vec![parts])
    }

    /// A temporary that is spread evenly over the I/O tiles.
    pub(crate) fn temporary_on_io_tiles(
        &mut self,
        label: &str,
        ty: ElementType,
        shape: &[usize],
    ) -> Result<Tensor> {
        let (len, tiles) = (count_elements(shape)?, self.target.tiles()..self.whole_chip.tiles());
        if tiles.is_empty() {
            return Err(Error::invalid(format!("there are no I/O tiles to hold `{label}`")));
        }
        let grain = self.target.vector_width(ty).max(1);
        let cuts = even_cuts(0..len.div_ceil(grain), tiles.len() as u64).map(|cut| (cut * grain).min(len));
        let cuts: Vec<u64> = cuts.collect();
        let layout =
            Layout::runs(tiles.zip(cuts.array_windows()).map(|(tile, [start, end])| (tile, end - start)));
        Ok(self.temporary_in(label, ty, shape, &Vec::from_iter(0..shape.len()), Arc::new(layout)))
    }

    /// Makes these copies, each a destination and its source, as one exchange over the links. All of them read
    /// the values from before it.
    pub(crate) fn copy_between_ipus(&mut self, copies: &[(Tensor, Tensor)]) -> Result<()> {
        self.op("copy_between_ipus", |graph| {
            let mut links = Vec::new();
            for (dst, src) in copies {
                graph.check_operand("dst", dst)?;
                graph.check_operand("src", src)?;
                dst.check_type_of("src", src)?;
                dst.check_shape_of("src", src)?;
                let (from, to) = (graph.variables[src.var].ipu, graph.variables[dst.var].ipu);
                if from == to {
                    return Err(Error::invalid(format!(
                        "`{}` and `{}` are both on IPU {to}",
                        dst.name, src.name
                    )));
                } else if dst.elements() == 0 {
                    continue;
                }
                graph.fix_layouts_together(&[src, dst]);
                let is_overwritten = copies.iter().any(|(other, _)| other.var == src.var);
                let src = if is_overwritten {
                    graph.on_ipu(from, |graph| graph.set_aside(src))?
                } else {
                    src.clone()
                };
                links.push(LinkCopy { copy: TensorCopy::new(dst.clone(), src), from, to });
            }
            if !links.is_empty() {
                graph.emit(Action::LinkCopy(links));
            }
            Ok(())
        })
    }

    fn set_aside(&mut self, tensor: &Tensor) -> Result<Tensor> {
        let old = self.temporary_like(Label::after(tensor, "old"), tensor.ty, tensor)?;
        self.emit_copy(&old, tensor).map(|()| old)
    }

    /// Sends micro-batches through the parts, as [`Pipeline`] says. Each part's nodes stand in the program once.
    pub(crate) fn pipeline(&mut self, micro_batches: u64, phases: Vec<Vec<Part>>) -> Result<()> {
        let pipeline = Pipeline::new(micro_batches, phases)
            .ok_or_else(|| Error::invalid(format!("a pipeline cannot have {micro_batches} micro-batches")))?;
        for Part { label, lane, nodes, .. } in pipeline.parts() {
            let mut has_fixed_time = true;
            walk(nodes, &mut |node| {
                has_fixed_time &= !matches!(
                    node,
                    ProgramNode::While(_) | ProgramNode::Switch { .. } | ProgramNode::Pipeline(_)
                )
            });
            if !has_fixed_time {
                return Err(Error::invalid(format!(
                    "the part `{label}` holds a branch, a `while` loop or a pipeline"
                )));
            } else if let Some(ipu) = lane.ipu().filter(|&ipu| ipu >= self.ipus) {
                return Err(Error::invalid(format!("there is no IPU {ipu} to run the part `{label}`")));
            }
        }
        self.block.nodes.push(ProgramNode::Pipeline(pipeline));
        Ok(())
    }
}
