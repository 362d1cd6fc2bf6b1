//! Steps whose values follow from each element's index, for the ops that need them.

use backend::error::Result;
use backend::program::{Action, Generate, Sequence};
use backend::tensor::Tensor;
use isa::ElementType;
use vertices::cost::Work;

use crate::graph::{Graph, Label};

impl Graph {
    pub(super) fn generate(&mut self, out: &Tensor, sequence: Sequence, work: Option<Work>) {
        let step = Generate { out: out.clone(), sequence, work };
        for view in step.operand().into_iter().chain([out]) {
            self.fix_layout(view.var);
        }
        if out.elements() > 0 {
            self.emit(Action::Generate(Box::new(step)));
        }
    }

    /// A temporary for what a vertex has in its registers, which takes none of the chip's memory.
    pub(super) fn in_registers(
        &mut self,
        purpose: &'static str,
        ty: ElementType,
        like: &Tensor,
    ) -> Result<Tensor> {
        let label = Label::after(like, purpose);
        self.with_context(|context| context.free = true, |graph| graph.temporary_like(label, ty, like))
    }

    /// Each element's position along an axis. It is free, since a loop knows its own count.
    pub(super) fn positions(&mut self, like: &Tensor, axis: usize, ty: ElementType) -> Result<Tensor> {
        let positions = self.in_registers("positions", ty, like)?;
        self.uncounted(|graph| {
            graph.generate(&positions, Sequence::Positions { axis }, None);
            Ok(())
        })?;
        Ok(positions)
    }
}
