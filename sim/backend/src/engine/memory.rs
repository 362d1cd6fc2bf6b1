//! One IPU's memory. A variable's bytes are its layout's shares, end to end, and exist only while it is live.

use std::sync::Arc;

use index_vec::IndexVec;

use super::context::RunContext;
use super::strided::transfer;
use crate::array::bits_of;
use crate::buffer::Buffer;
use crate::error::Result;
use crate::ids::VarId;
use crate::tensor::{PLACE, Tensor};
use crate::tiling::{Message, fetch};

#[derive(Clone)]
pub(super) struct ReplicaMemory<'a> {
    context: &'a RunContext<'a>,
    /// A variable of one element is the slot of its own number. The slots after those are the scalar code's.
    pub slots: Vec<u32>,
    /// Replicas, and a variable and its copy, share their bytes until one of them writes.
    buffers: IndexVec<VarId, Option<Arc<Buffer>>>,
}

impl<'a> ReplicaMemory<'a> {
    pub fn new(context: &'a RunContext<'a>, slots: Vec<u32>) -> Self {
        Self { context, slots, buffers: context.program.variables.iter().map(|_| None).collect() }
    }

    pub fn element_size(&self, var: VarId) -> usize {
        self.context.program.variables[var].ty.size()
    }

    fn is_slot(&self, var: VarId) -> bool {
        self.context.program.variables[var].len == 1
    }

    pub fn holds(&self, var: VarId) -> bool {
        self.is_slot(var) || self.buffers[var].is_some()
    }

    /// Gives a variable its bytes, all zero, unless it has them.
    pub fn allocate(&mut self, var: VarId) -> Result<()> {
        if self.holds(var) { Ok(()) } else { self.renew(var, true) }
    }

    /// Gives a variable bytes of its own, with any contents, for a step that writes them all.
    pub fn allocate_to_overwrite(&mut self, var: VarId) -> Result<()> {
        let is_own = self.buffers[var].as_ref().is_some_and(|buffer| Arc::strong_count(buffer) == 1);
        if is_own || self.is_slot(var) { Ok(()) } else { self.renew(var, false) }
    }

    fn renew(&mut self, var: VarId, zeroed: bool) -> Result<()> {
        let len = self.context.layouts[var].elements() as usize * self.element_size(var);
        let buffer = self.context.spares.take(len, &self.context.program.variables[var].name, zeroed)?;
        self.put(var, buffer);
        Ok(())
    }

    pub fn release(&mut self, var: VarId) {
        if let Some(freed) = self.buffers[var].take().and_then(Arc::into_inner) {
            self.context.spares.give(freed);
        }
    }

    /// Copies a whole variable to one that is stored alike. Neither may be a slot.
    pub fn share_bytes(&mut self, src: VarId, dst: VarId) {
        let bytes = self.buffers[src].clone();
        self.release(dst);
        self.buffers[dst] = bytes;
    }

    /// Lends a variable's bytes out, so that they can be written while others are read.
    pub fn take(&mut self, var: VarId) -> Buffer {
        if self.is_slot(var) {
            Buffer::holding(self.bytes(var))
        } else {
            let own_copy = |shared: Arc<Buffer>| {
                let mut copy = self.context.spares.working(shared.len());
                copy.copy_from_slice(&shared);
                copy
            };
            self.buffers[var]
                .take()
                .map(|bytes| Arc::try_unwrap(bytes).unwrap_or_else(own_copy))
                .unwrap_or_default()
        }
    }

    pub fn put(&mut self, var: VarId, buffer: Buffer) {
        if self.is_slot(var) {
            self.slots[var.index()] = bits_of(&buffer);
        } else {
            self.buffers[var] = Some(buffer.into());
        }
    }

    /// This is empty for a variable that is not in memory.
    pub fn bytes(&self, var: VarId) -> &[u8] {
        if self.is_slot(var) {
            &bytemuck::bytes_of(&self.slots[var.index()])[..self.element_size(var)]
        } else {
            self.buffers[var].as_deref().map_or(&[], |buffer| buffer)
        }
    }

    /// All that a tile can see of a variable.
    pub fn share(&self, var: VarId, tile: u32) -> &[u8] {
        self.context.layouts[var]
            .share_on(tile)
            .map_or(&[], |share| &self.bytes(var)[share.bytes(self.element_size(var))])
    }

    /// Carries out the receiving end of an exchange.
    pub fn receive(&self, messages: &[Message], into: &mut [u8]) {
        for message in messages {
            transfer(&message.nest, message.element_size.into(), self.share(message.var, message.from), into);
        }
    }

    /// The bits of a view's one element.
    pub fn element(&self, view: &Tensor) -> u32 {
        if self.is_slot(view.var) {
            return self.slots[view.var.index()];
        }
        let (tile, place) = view.first_element(&self.context.layouts[view.var]);
        bits_of(&self.share(view.var, tile)[place as usize * view.ty.size()..][..view.ty.size()])
    }

    /// A view's elements in row-major order.
    pub fn read(&self, view: &Tensor) -> Result<Buffer> {
        let mut dense = Buffer::try_zeroed(view.bytes() as usize, &view.name)?;
        self.receive(&fetch(view, self.context.layouts), &mut dense);
        Ok(dense)
    }

    pub fn write(&mut self, view: &Tensor, dense: &[u8]) {
        let (layout, size) = (&self.context.layouts[view.var], view.ty.size());
        let mut buffer = self.take(view.var);
        for (tile, nest) in view.pieces(layout) {
            let share = layout.share_on(tile).map_or(0..0, |share| share.bytes(size));
            transfer(&nest.tidy(PLACE), size, dense, &mut buffer[share]);
        }
        self.put(view.var, buffer);
    }
}
