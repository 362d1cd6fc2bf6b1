//! `reduce`, staged across tiles as PopLibs stages it.

use std::sync::Arc;

use isa::ElementType;
use vertices::cost::Work;
use vertices::formula::{self, Formula, Op};
use vertices::kernel::reduce::{accumulator_type, identity};

use crate::geometry::{Layer, Layout, Nest, pack_walk};
use crate::graph::{Action, Map, Reduce};
use crate::plan::{by_tile, reduce_jobs};
use crate::{Error, Graph, Result, Tensor};

super::kinds! {
    /// How a reduction combines elements.
    Reduction {
        /// Their sum.
        Sum "sum",
        /// The sum of their squares.
        SquareSum "square_sum",
        /// The greatest.
        Max "max",
        /// The least.
        Min "min",
        /// Their product.
        Product "product",
    }
}

/// More partial results than this for each output call for a further stage.
const FAN_IN: u64 = 64;

/// What a stage has to combine. A piece's walks are the output that each element belongs to, and its place on the tile.
struct Partials {
    tensor: Tensor,
    pieces: Vec<(u32, Nest)>,
    kind: formula::Reduction,
    /// The tile of the first input.
    first_tile: u32,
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

    /// Sums `x` over its first axis in one stage, into a variable of the same order as its other axes.
    pub(super) fn sum_into(&mut self, dst: &Tensor, x: &Tensor) {
        let partials = self.partials_of(x, &[&[1], &x.shape()[1..]].concat(), formula::Reduction::Sum);
        self.stage(dst, partials, false);
    }

    fn partials_of(&mut self, x: &Tensor, kept: &[usize], kind: formula::Reduction) -> Partials {
        let mut outputs = Layer { shape: x.shape().into(), ..Layer::row_major(kept) };
        outputs
            .strides
            .iter_mut()
            .zip(kept)
            .filter(|&(_, &extent)| extent == 1)
            .for_each(|(stride, _)| *stride = 0);
        let mut pieces = Vec::new();
        for (tile, nest) in x.pieces(&self.settle(x.var)) {
            outputs.apply(nest, 0, &mut |part| pieces.push((tile, part.tidy(1))));
        }
        Partials { tensor: x.clone(), first_tile: pieces[0].0, pieces, kind }
    }

    fn reduce_in_stages(&mut self, out: &Tensor, mut partials: Partials) -> Result<()> {
        let outputs = out.elements();
        let home = self.layout_of_view(out)?;
        let mut complete = false;
        let mut layout = home.clone();
        if !is_local(&partials, &home) {
            (partials, complete) = self.reduce_on_tiles(partials, out)?;
            while let Some(groups) = self.groups(&partials, outputs) {
                partials = self.reduce_in_groups(partials, outputs, groups)?;
            }
            let spread = self.by_outputs(&partials, outputs);
            if !complete && self.pays_to_spread(&partials, outputs, &home, &spread) {
                layout = spread;
            }
        }
        if out.is_variable() && out.var != partials.tensor.var && Arc::ptr_eq(&layout, &home) {
            self.stage(out, partials, complete);
            return Ok(());
        }
        let result =
            self.temporary_in(&format!("{} (result)", out.name), out.ty, &[outputs as usize], &[0], layout);
        self.stage(&result, partials, complete);
        self.op("copy", |graph| graph.emit_copy(&out.flatten(), &result))
    }

    /// Each tile reduces what it holds, unless that would shrink nothing. Says if that completed every output.
    fn reduce_on_tiles(&mut self, partials: Partials, out: &Tensor) -> Result<(Partials, bool)> {
        let (mut regions, mut pieces, mut runs) = (Vec::new(), Vec::new(), Vec::new());
        for (tile, mut nests) in by_tile(partials.pieces.clone()) {
            let (parts, used) = pack_walk(&mut nests, 0);
            runs.push((tile, used));
            pieces.extend(parts.into_iter().map(|part| (tile, part)));
            regions.extend(nests.into_iter().map(|nest| (tile, (tile, nest))));
        }
        let count: u64 = runs.iter().map(|run| run.1).sum();
        if count >= partials.tensor.elements() {
            return Ok((partials, false));
        }
        let complete = count == out.elements();
        let ty = if complete { out.ty } else { accumulator_type(partials.tensor.ty) };
        let layout = self.layouts.intern(Layout::runs(runs));
        let tensor =
            self.temporary_in(&format!("{} (partials)", out.name), ty, &[count as usize], &[0], layout);
        let kind = partials.kind;
        self.op("on_tiles", |graph| {
            graph.emit_stage(&tensor, &partials, regions, false);
            Ok(())
        })?;
        Ok((Partials { tensor, pieces, kind: later(kind), first_tile: partials.first_tile }, complete))
    }

    /// Spreads the outputs in whole vectors, over as many tiles as can each get [`FAN_IN`] partials.
    fn by_outputs(&mut self, partials: &Partials, outputs: u64) -> Arc<Layout> {
        // Every holder sends to every such tile, so beyond this many they take the linear mapping's longer runs.
        const FINE_TILES: u64 = 128;
        const LONG_RUN: u64 = 32;
        let least = FAN_IN
            .div_ceil((partials.tensor.elements() / outputs).max(1))
            .max(LONG_RUN.min(outputs / FINE_TILES));
        let each = outputs.div_ceil(self.target.tiles().into()).max(least);
        let each = each.next_multiple_of(self.target.vector_width(ElementType::F32));
        let lens = (0..outputs).step_by(each as usize).map(|start| each.min(outputs - start));
        self.layouts.intern(Layout::runs((0..).zip(lens)))
    }

    /// How many groups a further stage would leave for each output, if one is called for.
    fn groups(&mut self, partials: &Partials, outputs: u64) -> Option<u64> {
        let tiles = u64::from(self.target.tiles());
        let holders = self.settle(partials.tensor.var).shares().len() as u64;
        let fan_in = partials.tensor.elements() / outputs;
        let crowded = 4 * holders > 3 * tiles && fan_in * fan_in < 4 * tiles;
        let chunks = self.by_outputs(partials, outputs).shares().len() as u64;
        let groups = (fan_in.min(holders) / FAN_IN).min(tiles / chunks);
        (!crowded && groups > 1).then_some(groups)
    }

    /// Splits the outputs over tiles, and each output's partials into groups that other tiles reduce.
    fn reduce_in_groups(&mut self, partials: Partials, outputs: u64, groups: u64) -> Result<Partials> {
        let chunks = self.by_outputs(&partials, outputs);
        let lens = (0..groups).flat_map(|_| chunks.shares().iter().map(|share| share.len));
        // Starting where the data starts keeps many reductions' exchange code off the same few tiles.
        let (first, tiles) = (partials.first_tile, self.target.tiles());
        let layout = self.layouts.intern(Layout::runs((first..).map(|tile| tile % tiles).zip(lens)));
        let (ty, shape) = (accumulator_type(partials.tensor.ty), [groups as usize, outputs as usize]);
        let tensor = self.temporary_in("reduction partials", ty, &shape, &[0, 1], layout);
        let dealt = by_tile(partials.pieces).into_iter().zip((0..groups).cycle()).flat_map(
            |((tile, nests), group)| {
                nests.into_iter().map(move |mut nest| {
                    nest.walk_mut(0)[0] += (group * outputs) as i64;
                    (tile, nest)
                })
            },
        );
        let partials = Partials { pieces: dealt.collect(), ..partials };
        let kind = later(partials.kind);
        self.op("in_groups", |graph| {
            graph.stage(&tensor, partials, false);
            Ok(())
        })?;
        Ok(self.partials_of(&tensor, &[1, outputs as usize], kind))
    }

    /// Whether the last stage is cheaper over the whole chip, with a copy after it, than on the output's tiles.
    fn pays_to_spread(&self, partials: &Partials, outputs: u64, home: &Layout, spread: &Layout) -> bool {
        let largest = |layout: &Layout| layout.shares().iter().map(|share| share.len).max().unwrap_or(0);
        let fan_in = partials.tensor.elements() / outputs;
        let exchange =
            |words: u64| self.target.sync().total() + self.target.exchange(0, words, false).total();
        exchange(largest(spread) * fan_in) + exchange(largest(home)) < exchange(largest(home) * fan_in)
    }

    /// Combines the partials on the tiles that hold `dst`, a whole variable.
    fn stage(&mut self, dst: &Tensor, mut partials: Partials, moves_only: bool) {
        let layout = self.settle(dst.var);
        let mut regions = Vec::new();
        for (from, nest) in std::mem::take(&mut partials.pieces) {
            layout.locate(nest, 0, &mut |tile, part| regions.push((tile, (from, part))));
        }
        self.emit_stage(dst, &partials, regions, moves_only);
    }

    fn emit_stage(
        &mut self,
        dst: &Tensor,
        partials: &Partials,
        regions: Vec<(u32, (u32, Nest))>,
        moves_only: bool,
    ) {
        let jobs = reduce_jobs(&partials.tensor, regions);
        self.emit(Action::Reduce(vec![Reduce {
            kind: partials.kind,
            dst: dst.clone(),
            src: partials.tensor.clone(),
            jobs,
            moves_only,
        }]));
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

/// Only the first stage squares.
fn later(kind: formula::Reduction) -> formula::Reduction {
    if kind == formula::Reduction::SquareSum { formula::Reduction::Sum } else { kind }
}

fn is_local(partials: &Partials, home: &Layout) -> bool {
    partials.pieces.iter().all(|(from, nest)| {
        let mut local = true;
        home.locate(nest.clone(), 0, &mut |tile, _| local &= tile == *from);
        local
    })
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
