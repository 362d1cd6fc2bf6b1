//! `copy` and `sync`.

use backend::error::{Error, Result};
use backend::program::{Action, TensorCopy};
use backend::tensor::Tensor;
use indexmap::IndexMap;
use isa::ElementType;

use crate::graph::{Graph, Label, Mapping};

impl Graph {
    /// Copies `src`, broadcast to the shape of `dst`. Either may be off the chip, or have run-time indices.
    pub fn copy(&mut self, dst: &Tensor, src: &Tensor) -> Result<()> {
        self.op("copy", |graph| {
            graph.check_copyable("dst", dst)?;
            graph.check_copyable("src", src)?;
            dst.check_type_of("src", src)?;
            graph.emit_copy(dst, src).map_err(|error| error.at("src"))
        })
    }

    /// A barrier for all tiles.
    pub fn sync(&mut self) -> Result<()> {
        self.op("sync", |graph| {
            graph.emit(Action::Sync);
            Ok(())
        })
    }

    pub(crate) fn emit_copy(&mut self, dst: &Tensor, src: &Tensor) -> Result<()> {
        let mut src = src.broadcast_to(dst)?;
        if dst.elements() == 0 || dst.var == src.var && dst.walks_like(&src) {
            return Ok(());
        }
        let indices = dst.shifts.iter().chain(&src.shifts).map(|shift| &shift.index);
        self.fix_layouts_together(&[dst, &src].into_iter().chain(indices).collect::<Vec<_>>());
        if self.is_off_chip(dst) && self.is_off_chip(&src) {
            return Err(Error::invalid(format!("both `{}` and `{}` are off the chip", dst.name, src.name))
                .with_help("copy through a tensor on the chip"));
        }
        if dst.clobbers(&src) {
            let place = Mapping::Like(dst.shifted(&[]));
            let staged = self.temporary(Label::after(&src, "old"), src.ty, src.shape(), place)?;
            self.emit(Action::Copy(vec![TensorCopy::new(staged.clone(), src)]));
            src = staged;
        }
        self.emit(Action::Copy(vec![TensorCopy::new(dst.clone(), src)]));
        Ok(())
    }

    /// One step of this name for all the copies, if there are any. They are between laid out variables that do not overlap.
    pub(super) fn copy_as(&mut self, name: &'static str, copies: Vec<TensorCopy>) -> Result<()> {
        if copies.is_empty() {
            return Ok(());
        }
        self.op(name, |graph| {
            graph.emit(Action::Copy(copies));
            Ok(())
        })
    }

    /// Makes independent copies, each a destination and its source, in as few steps as can hold them.
    pub(crate) fn copy_together(&mut self, label: &str, copies: Vec<(&Tensor, &Tensor)>) -> Result<()> {
        if copies.is_empty() {
            return Ok(());
        }
        self.op(label, |graph| {
            let mut by_type: IndexMap<ElementType, Vec<TensorCopy>> = IndexMap::new();
            for (dst, src) in copies.into_iter().filter(|(dst, _)| dst.elements() > 0) {
                let copy = TensorCopy::new(dst.clone(), src.clone());
                if copy.has_run_time_indices() || graph.is_off_chip(dst) || graph.is_off_chip(src) {
                    graph.emit_copy(dst, src)?;
                } else {
                    graph.fix_layouts_together(&[dst, src]);
                    by_type.entry(dst.ty).or_default().push(copy);
                }
            }
            by_type.into_values().for_each(|copies| graph.emit(Action::Copy(copies)));
            Ok(())
        })
    }
}
