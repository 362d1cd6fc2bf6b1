//! Every variable's layout, as far as it is decided.

use std::sync::Arc;

use backend::geometry::{Layout, even_cuts};
use backend::ids::VarId;
use backend::program::{Layouts, Variable};
use index_vec::IndexVec;
use isa::{ElementType, Target};
use rustc_hash::{FxHashMap, FxHashSet};

index_vec::define_index_type! {
    /// Variables that are mapped alike share a slot, which stays empty until an op decides an `auto` one.
    pub(crate) struct SlotId = u32;
}

#[derive(Debug, Default)]
pub(crate) struct LayoutTable {
    slots: IndexVec<SlotId, Option<Arc<Layout>>>,
    /// The slots that started empty.
    left_to_ops: FxHashSet<SlotId>,
    pub(super) slot_of: IndexVec<VarId, SlotId>,
    /// Equal layouts are one object, so that telling them equal takes no time.
    distinct: FxHashSet<Arc<Layout>>,
    /// Linear layouts by their length, type, first tile and count of tiles.
    linear: FxHashMap<(u64, ElementType, u32, u32), Arc<Layout>>,
    /// Where the next `linear_next` tensor starts, on each IPU that has had one.
    pub(super) next_tiles: FxHashMap<u32, u32>,
    /// The layouts that were given to a matmul's `auto` operands.
    pub made_for_operands: FxHashSet<Arc<Layout>>,
}

impl LayoutTable {
    pub fn intern(&mut self, layout: impl Into<Arc<Layout>>) -> Arc<Layout> {
        let layout = layout.into();
        self.distinct.get(&layout).cloned().unwrap_or_else(|| {
            self.distinct.insert(layout.clone());
            layout
        })
    }

    pub(super) fn add_slot(&mut self, layout: Option<Arc<Layout>>) -> SlotId {
        let layout = layout.map(|layout| self.intern(layout));
        self.left_to_ops.extend(layout.is_none().then(|| self.slots.next_idx()));
        self.slots.push(layout)
    }

    /// Whether the variable was mapped `auto`, or like one that was.
    pub fn is_auto(&self, var: VarId) -> bool {
        self.left_to_ops.contains(&self.slot_of[var])
    }

    /// For each variable, the first that `can_lead` among those that were declared like one another.
    pub fn leaders(&self, can_lead: impl Fn(VarId) -> bool) -> IndexVec<VarId, Option<VarId>> {
        let mut of_slot: IndexVec<SlotId, Option<VarId>> = index_vec::index_vec![None; self.slots.len()];
        for (var, &slot) in self.slot_of.iter_enumerated().filter(|&(var, _)| can_lead(var)) {
            of_slot[slot].get_or_insert(var);
        }
        self.slot_of.iter().map(|&slot| of_slot[slot]).collect()
    }

    pub(super) fn in_slot(&self, slot: SlotId) -> Option<&Arc<Layout>> {
        self.slots[slot].as_ref()
    }

    /// The variable's layout. One that is still `auto` takes this one.
    pub(super) fn prefer(&mut self, var: VarId, layout: Arc<Layout>) -> Arc<Layout> {
        let layout = self.intern(layout);
        self.slots[self.slot_of[var]].get_or_insert(layout).clone()
    }

    pub(super) fn linear(
        &mut self,
        target: &Target,
        len: u64,
        ty: ElementType,
        first: u32,
        count: u32,
    ) -> Arc<Layout> {
        let key = (len, ty, first, count);
        self.linear.get(&key).cloned().unwrap_or_else(|| {
            let layout = self.intern(linear(target, len, ty, first, count));
            self.linear.insert(key, layout.clone());
            layout
        })
    }

    /// A variable that is still `auto` was used by no op that had a preference, so it is mapped linearly.
    pub(super) fn all(&self, target: &Target, variables: &IndexVec<VarId, Variable>) -> Layouts {
        let (mut undecided, mut fallbacks) = (FxHashMap::default(), Self::default());
        let layout = |(&slot, Variable { len, ty, .. }): (&SlotId, &Variable)| {
            let fallback = || fallbacks.linear(target, *len, *ty, 0, target.tiles());
            self.in_slot(slot).cloned().unwrap_or_else(|| {
                let layout = undecided.entry(slot).or_insert_with(fallback);
                self.distinct.get(layout).unwrap_or(layout).clone()
            })
        };
        self.slot_of.iter().zip(variables).map(layout).collect()
    }
}

/// PopLibs' linear mapping over `count` tiles from `first`: whole vectors, and 128 bytes a tile at least.
fn linear(target: &isa::Target, len: u64, ty: ElementType, first: u32, count: u32) -> Layout {
    const LEAST_BYTES: u64 = 128;
    if len == 0 {
        return Layout::runs([]);
    }
    let grain = target.vector_width(ty).max(1);
    let grains = len.div_ceil(grain);
    let least = LEAST_BYTES.div_ceil(grain * ty.size() as u64);
    let most = grains.div_ceil(count.into()).max(grains.div_ceil((grains / least).max(1)));
    let cuts: Vec<u64> =
        even_cuts(0..grains, grains.div_ceil(most)).map(|cut| (cut * grain).min(len)).collect();
    Layout::runs(cuts.windows(2).zip(first..).map(|(run, tile)| (tile % target.tiles(), run[1] - run[0])))
}
