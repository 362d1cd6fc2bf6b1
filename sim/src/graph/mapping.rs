//! Tile mappings: how users say where a tensor lives, and the layouts that follow.

use std::hash::{BuildHasher, Hash};
use std::ops::Range;
use std::sync::Arc;

use backend::error::{Error, Result};
use backend::geometry::{HOST, Layout, REMOTE, even_cuts};
use backend::ids::VarId;
use backend::program::Variable;
use backend::tensor::Tensor;
use isa::ElementType;
use rustc_hash::FxBuildHasher;
use vertices::kernel::mix;

use super::builder::Graph;
use super::layout_table::SlotId;

/// Where a tensor's elements go.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub enum Mapping {
    /// Spread from tile 0, as Poplar's `mapTensorLinearly` does.
    #[default]
    Linear,
    /// The same from this tile, wrapping round the chip.
    LinearFrom(u32),
    /// The same from where the last `LinearFrom` or `LinearNext` tensor ended.
    LinearNext,
    /// All on one tile.
    Tile(u32),
    /// Linear over a range of tiles.
    Tiles(Range<u32>),
    /// Cut into this many blocks along each axis, one a tile, in row-major order.
    Grid(Vec<usize>),
    /// Tiles with ranges of the flattened elements, which must cover each once.
    Intervals(Vec<(u32, Range<usize>)>),
    /// Each element on the tile of the same element of another tensor or view. If that would cut it into more
    /// than 65,536 intervals, it is mapped linearly.
    Like(Tensor),
    /// As the first op to use it prefers.
    Auto,
    /// In the host's memory, reached only by `copy`.
    Host,
    /// In streaming memory, reached only by `copy`.
    Remote,
}

impl Graph {
    /// The slot for a new variable of this shape, and the order in which it stores the axes.
    pub(super) fn place(
        &mut self,
        name: &str,
        ty: ElementType,
        shape: &[usize],
        mapping: Mapping,
    ) -> Result<(SlotId, Vec<usize>)> {
        let len = shape.iter().product::<usize>() as u64;
        let tiles = self.target.tiles();
        let layout = match mapping {
            Mapping::Like(other) => return self.place_like(name, shape, &other),
            Mapping::Auto => None,
            Mapping::Linear => Some(self.linear(len, ty, 0, tiles)),
            Mapping::LinearFrom(first) => {
                Some(self.linear_from(len, ty, self.context.ipu, Some(self.tile(first)?)))
            }
            Mapping::LinearNext => Some(self.linear_from(len, ty, self.context.ipu, None)),
            Mapping::Tiles(range) if range.is_empty() => {
                return Err(Error::invalid(format!("the range of tiles {range:?} for `{name}` is empty"))
                    .with_help("a range is half-open: [first, end]"));
            }
            Mapping::Tiles(range) => {
                self.tile(range.end - 1)?;
                Some(self.linear(len, ty, range.start, range.end - range.start))
            }
            Mapping::Tile(tile) => Some(Arc::new(Layout::on_tile(len, self.tile(tile)?))),
            Mapping::Host => Some(Arc::new(Layout::on_tile(len, HOST))),
            Mapping::Remote => Some(Arc::new(Layout::on_tile(len, REMOTE))),
            Mapping::Grid(blocks) => Some(Arc::new(grid(name, shape, &blocks, tiles)?)),
            Mapping::Intervals(list) => {
                list.iter().try_for_each(|&(tile, _)| self.tile(tile).map(drop))?;
                Some(Arc::new(intervals(name, len as usize, list)?))
            }
        };
        Ok((self.layouts.add_slot(layout), (0..shape.len()).collect()))
    }

    pub(crate) fn tile(&self, tile: u32) -> Result<u32> {
        let (name, tiles) = (self.target.name(), self.target.tiles());
        (tile < tiles).then_some(tile).ok_or_else(|| {
            Error::invalid(format!("there is no tile {tile}"))
                .with_help(format!("`{name}` has {tiles} tiles, numbered 0 to {}", tiles - 1))
        })
    }

    pub(crate) fn linear(&mut self, len: u64, ty: ElementType, first: u32, count: u32) -> Arc<Layout> {
        self.layouts.linear(&self.target, len, ty, first, count)
    }

    /// Without a `first` tile, it starts where the IPU's last such layout ended.
    fn linear_from(&mut self, len: u64, ty: ElementType, ipu: u32, first: Option<u32>) -> Arc<Layout> {
        let first = first.or(self.layouts.next_tiles.get(&ipu).copied()).unwrap_or(0);
        let layout = self.linear(len, ty, first, self.target.tiles());
        self.layouts.next_tiles.insert(ipu, (first + layout.shares().len() as u32) % self.target.tiles());
        layout
    }

    fn place_like(&mut self, name: &str, shape: &[usize], other: &Tensor) -> Result<(SlotId, Vec<usize>)> {
        self.check_own(other)?;
        if shape.iter().product::<usize>() as u64 != other.elements() || !other.shifts.is_empty() {
            return Err(Error::invalid(format!(
                "`{name}` {shape:?} cannot be mapped like {}",
                other.describe()
            ))
            .with_help("`like` takes a tensor or a fixed view with as many elements"));
        }
        let other = other.with_shape(shape);
        let order = other.storage_order();
        let stored = other.permute(&order);
        if stored.is_variable() {
            return Ok((self.layouts.slot_of[other.var], order));
        }
        let layout = self.layout_of_view(&stored);
        Ok((self.layouts.add_slot(Some(layout)), order))
    }

    /// The variable's layout. One that is still `auto` becomes linear.
    pub(crate) fn fix_layout(&mut self, var: VarId) -> Arc<Layout> {
        self.known_layout(var).cloned().unwrap_or_else(|| {
            let layout = self.linear(self.variables[var].len, self.variables[var].ty, 0, self.target.tiles());
            self.prefer(var, layout)
        })
    }

    /// A linear mapping from a tile that `key` picks, as PopLibs dithers its small tensors. Those with other keys are
    /// spread round the chip, and those with the same key lie alike, whatever else the program holds.
    pub(crate) fn dithered(&self, key: impl Hash) -> Mapping {
        Mapping::LinearFrom(self.dithered_tile(key))
    }

    fn dithered_tile(&self, key: impl Hash) -> u32 {
        (mix(FxBuildHasher.hash_one(key), 0) % u64::from(self.target.tiles())) as u32
    }

    /// If the variable is still `auto`, it becomes [`dithered`](Self::dithered). Returns whether it did.
    pub(crate) fn fix_layout_dithered(&mut self, var: VarId, key: impl Hash) -> bool {
        let is_open = self.known_layout(var).is_none();
        if is_open {
            let Variable { len, ty, .. } = self.variables[var];
            let layout = self.linear(len, ty, self.dithered_tile(key), self.target.tiles());
            self.prefer(var, layout);
        }
        is_open
    }

    /// The variable's layout. One that is still `auto` takes this one.
    pub(crate) fn prefer(&mut self, var: VarId, layout: Arc<Layout>) -> Arc<Layout> {
        self.layouts.prefer(var, layout)
    }

    pub(crate) fn known_layout(&self, var: VarId) -> Option<&Arc<Layout>> {
        self.layouts.in_slot(self.layouts.slot_of[var])
    }

    /// Maps the `auto` operands of an element-wise op like its first mapped operand of their size.
    pub(crate) fn fix_layouts_together(&mut self, operands: &[&Tensor]) {
        if self.context.loading {
            return;
        }
        for operand in operands {
            if self.known_layout(operand.var).is_some() {
                continue;
            }
            // The I/O tiles and the memories off the chip are all numbered after the compute tiles.
            let on_compute_tiles = |other: &Tensor| {
                let first = |layout: &Arc<Layout>| layout.shares().first().map_or(0, |share| share.tile);
                self.known_layout(other.var).is_some_and(|layout| first(layout) < self.target.tiles())
            };
            let order = operand.storage_order();
            let model = (operands.iter())
                .filter(|other| {
                    other.shape() == operand.shape() && other.shifts.is_empty() && !other.repeats()
                })
                .find(|other| on_compute_tiles(other) && other.storage_order() == order);
            if let Some(model) = model.filter(|_| operand.permute(&order).is_variable()) {
                let layout = self.layout_of_view(&model.permute(&order));
                self.prefer(operand.var, layout);
            }
            self.fix_layout(operand.var);
        }
    }
}

fn grid(name: &str, shape: &[usize], blocks: &[usize], tiles: u32) -> Result<Layout> {
    if blocks.len() != shape.len() || blocks.contains(&0) {
        return Err(Error::invalid(format!("the grid {blocks:?} does not suit `{name}` {shape:?}"))
            .with_help("give a number of blocks, 1 or more, for each axis"));
    }
    let needed = blocks.iter().fold(1usize, |all, &count| all.saturating_mul(count));
    if needed > tiles as usize {
        return Err(Error::invalid(format!("the grid {blocks:?} of `{name}` needs {needed} tiles"))
            .with_help(format!("the target has {tiles}")));
    }
    let cuts: Vec<Vec<u64>> = shape
        .iter()
        .zip(blocks)
        .map(|(&extent, &count)| even_cuts(0..extent as u64, count as u64).collect())
        .collect();
    Ok(Layout::blocks(&cuts, |block| row_major(block, blocks) as u32))
}

fn row_major(coordinates: &[usize], extents: &[usize]) -> usize {
    coordinates.iter().zip(extents).fold(0, |flat, (coordinate, extent)| flat * extent + coordinate)
}

fn intervals(name: &str, len: usize, mut list: Vec<(u32, Range<usize>)>) -> Result<Layout> {
    let wrong = |what: String| {
        Error::invalid(format!("the intervals of `{name}` {what}")).with_help(format!(
            "they must cover each of its {len} elements once; an interval is [tile, begin, end]"
        ))
    };
    list.retain(|(_, range)| range.start != range.end);
    list.sort_by_key(|(_, range)| range.start);
    let mut covered = 0;
    for (_, range) in &list {
        if range.end > len || range.end < range.start {
            return Err(wrong(format!("include {range:?}, which is not a range of its elements")));
        } else if range.start < covered {
            return Err(wrong(format!("cover element {} twice", range.start)));
        } else if range.start > covered {
            break;
        }
        covered = range.end;
    }
    if covered < len {
        return Err(wrong(format!("leave out element {covered}")));
    }
    Ok(Layout::runs(list.into_iter().map(|(tile, range)| (tile, range.len() as u64))))
}
