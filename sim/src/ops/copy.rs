//! `copy` and `sync`.

use crate::graph::{Action, Copy};
use crate::{Error, Graph, Mapping, Result, Tensor};

impl Graph {
    /// Copies `src`, broadcast to the shape of `dst`. Either may be off the chip, or have run-time indices.
    pub fn copy(&mut self, dst: &Tensor, src: &Tensor) -> Result<()> {
        self.op("copy", |graph| {
            for (field, tensor) in [("dst", dst), ("src", src)] {
                graph.check_own(tensor)?;
                tensor.shifts.iter().try_for_each(|shift| graph.check_operand(field, &shift.index))?;
            }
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
        self.settle_together(&[dst, &src].into_iter().chain(indices).collect::<Vec<_>>())?;
        let off_chip =
            |tensor: &Tensor| self.settled(tensor.var).is_some_and(|layout| layout.off_chip().is_some());
        if off_chip(dst) && off_chip(&src) {
            return Err(Error::invalid(format!("both `{}` and `{}` are off the chip", dst.name, src.name))
                .with_help("copy through a tensor on the chip"));
        }
        if dst.clobbers(&src) {
            let place = Mapping::Like(dst.shifted(&[]));
            let staged = self.temporary(&format!("{} (old)", src.name), src.ty, src.shape(), place)?;
            self.emit(Action::Copy(vec![Copy { dst: staged.clone(), src }]));
            src = staged;
        }
        self.emit(Action::Copy(vec![Copy { dst: dst.clone(), src }]));
        Ok(())
    }
}
