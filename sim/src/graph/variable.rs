//! Variables and their names.

use std::sync::Arc;

use backend::error::{Error, Result};
use backend::geometry::{Layer, Layout};
use backend::ids::VarId;
use backend::interrupt;
use backend::limits::OFF_CHIP_BYTES;
use backend::program::{Named, Role, Variable};
use backend::tensor::{Tensor, count_elements};
use isa::ElementType;
use smallvec::smallvec;

use super::builder::{Companions, Graph};
use super::layout_table::SlotId;
use super::mapping::Mapping;

/// What the summary of memory calls a temporary.
pub(crate) struct Label {
    text: Arc<str>,
    derivation: Option<(VarId, &'static str)>,
}

impl Label {
    /// A label such as `w (rearranged)`, which follows the tensor's name under each caller.
    pub fn after(tensor: &Tensor, purpose: &'static str) -> Self {
        Self { text: format!("{} ({purpose})", tensor.name).into(), derivation: Some((tensor.var, purpose)) }
    }
}

impl<T: AsRef<str> + ?Sized> From<&T> for Label {
    fn from(text: &T) -> Self {
        Self { text: text.as_ref().into(), derivation: None }
    }
}

impl Graph {
    /// Declares a tensor.
    pub fn add_tensor(
        &mut self,
        name: &str,
        ty: ElementType,
        shape: &[usize],
        mapping: Mapping,
    ) -> Result<Tensor> {
        self.check_unused(name)?;
        let tensor = self.add_variable(name, ty, shape, mapping, Role::Declared)?;
        self.names
            .insert(name.to_owned(), Named { tensor: tensor.clone(), initial: None, whole_shape: None });
        Ok(tensor)
    }

    /// Declares a tensor that the simulator keeps for itself. Inputs and outputs can name it, but it is not on the chip.
    pub(crate) fn add_record(&mut self, name: &str, ty: ElementType, shape: &[usize]) -> Result<Tensor> {
        let tensor = self.add_tensor(name, ty, shape, Mapping::Tile(0))?;
        self.variables[tensor.var].role = Role::Uncounted;
        Ok(tensor)
    }

    /// Declares a tensor of which each replica holds a part. Inputs and outputs see the whole.
    pub(crate) fn add_sharded(
        &mut self,
        name: &str,
        ty: ElementType,
        whole: &[usize],
        mapping: Mapping,
    ) -> Result<Tensor> {
        let len = count_elements(whole)?.div_ceil(self.replicas.into());
        let tensor = self.add_tensor(name, ty, &[len as usize], mapping)?;
        self.named_mut(name)?.whole_shape = Some(whole.to_vec());
        Ok(tensor)
    }

    pub(crate) fn check_unused(&self, name: &str) -> Result<()> {
        if self.has_tensor(name) {
            return Err(Error::invalid(format!("there is already a tensor called `{name}`"))
                .with_help("rename one of them"));
        }
        Ok(())
    }

    /// A tensor with no name, which takes memory only while it is live.
    pub(crate) fn temporary(
        &mut self,
        label: impl Into<Label>,
        ty: ElementType,
        shape: &[usize],
        mapping: Mapping,
    ) -> Result<Tensor> {
        self.add_variable(label, ty, shape, mapping, self.temporary_role())
    }

    pub(crate) fn temporary_like(
        &mut self,
        label: impl Into<Label>,
        ty: ElementType,
        like: &Tensor,
    ) -> Result<Tensor> {
        self.temporary(label, ty, like.shape(), Mapping::Like(like.clone()))
    }

    /// A temporary with this layout, which stores the axes in the given order.
    pub(crate) fn temporary_in(
        &mut self,
        label: impl Into<Label>,
        ty: ElementType,
        shape: &[usize],
        order: &[usize],
        layout: Arc<Layout>,
    ) -> Tensor {
        let slot = self.layouts.add_slot(Some(layout));
        self.push_variable(label.into(), ty, shape, order, slot, self.temporary_role())
    }

    fn temporary_role(&self) -> Role {
        if self.context.free { Role::Uncounted } else { Role::Temporary }
    }

    pub(crate) fn add_variable(
        &mut self,
        label: impl Into<Label>,
        ty: ElementType,
        shape: &[usize],
        mapping: Mapping,
        role: Role,
    ) -> Result<Tensor> {
        interrupt::check();
        let label = label.into();
        let name = &*label.text;
        let elements = count_elements(shape).map_err(|error| error.at("shape"))?;
        let (slot, order) = self.place(name, ty, shape, mapping).map_err(|error| error.at("mapping"))?;
        if self.layouts.in_slot(slot).is_some_and(|layout| layout.off_chip().is_some()) {
            self.count_off_chip(name, elements * ty.size() as u64)?;
        }
        Ok(self.push_variable(label, ty, shape, &order, slot, role))
    }

    fn count_off_chip(&mut self, name: &str, bytes: u64) -> Result<()> {
        if self.off_chip_bytes + bytes > OFF_CHIP_BYTES {
            let most = traces::text::bytes(OFF_CHIP_BYTES);
            return Err(Error::limit(format!("with `{name}`, more than {most} are off the chip"))
                .with_help("a loop can stream the same smaller tensor again, for the same cycles")
                .at("shape"));
        }
        self.off_chip_bytes += bytes;
        Ok(())
    }

    fn push_variable(
        &mut self,
        label: Label,
        ty: ElementType,
        shape: &[usize],
        order: &[usize],
        slot: SlotId,
        role: Role,
    ) -> Tensor {
        let stored = Layer::row_major(&order.iter().map(|&axis| shape[axis]).collect::<Vec<_>>());
        let mut layer = Layer::row_major(shape);
        order.iter().zip(&stored.strides).for_each(|(&axis, &stride)| layer.strides[axis] = stride);
        let (Label { text: name, derivation }, len) = (label, layer.elements());
        let var = self.variables.push(Variable {
            name: name.clone(),
            ty,
            len,
            role,
            ipu: self.context.ipu,
            kind: None,
            derivation,
        });
        self.layouts.slot_of.push(slot);
        Tensor { graph: self.id, var, var_len: len, name, ty, layers: smallvec![layer], shifts: Vec::new() }
    }

    /// The tensor of this name. Inside a counted loop its index is one too, and inside a function its arguments.
    pub fn tensor(&self, name: &str) -> Result<Tensor> {
        let local = self.locals().find(|local| &*local.name == name);
        local.map_or_else(|| self.named_tensor(name).map(|named| &named.tensor), Ok).cloned()
    }

    /// Whether [`Graph::tensor`] knows this name.
    pub fn has_tensor(&self, name: &str) -> bool {
        self.names.contains_key(name) || self.locals().any(|local| &*local.name == name)
    }

    /// The names that [`Graph::tensor`] knows.
    pub fn tensor_names(&self) -> impl Iterator<Item = &str> {
        self.names.keys().map(String::as_str).chain(self.locals().map(|local| &*local.name))
    }

    /// Appends ops that can name only the tensors that they [show](Self::show_as) themselves.
    pub(crate) fn with_own_names<T>(&mut self, build: impl FnOnce(&mut Self) -> T) -> T {
        let (names, indices) = (std::mem::take(&mut self.names), std::mem::take(&mut self.indices));
        let parameters = self.parameters.as_mut().map(std::mem::take);
        let built = build(self);
        (self.names, self.indices, self.parameters) = (names, indices, parameters);
        built
    }

    pub(crate) fn show_as(&mut self, name: &str, tensor: Tensor) {
        self.names.insert(name.to_owned(), Named { tensor, initial: None, whole_shape: None });
    }

    /// The tensors that only the ops being built can name. Each hides any later one of its name.
    fn locals(&self) -> impl Iterator<Item = &Tensor> {
        self.parameters.iter().flatten().chain(self.indices.iter().rev())
    }

    /// The type and shape that an input of this name must have.
    pub(crate) fn declared(&self, name: &str) -> Result<(ElementType, Vec<usize>)> {
        self.named_tensor(name).map(|named| (named.tensor.ty, named.shape().to_vec()))
    }

    pub(super) fn named_tensor(&self, name: &str) -> Result<&Named> {
        self.names.get(name).ok_or_else(|| Error::unknown("tensor", name, self.tensor_names()))
    }

    pub(super) fn named_mut(&mut self, name: &str) -> Result<&mut Named> {
        self.named_tensor(name)?;
        self.names.get_mut(name).ok_or_else(|| Error::invalid(format!("unknown tensor `{name}`")))
    }

    /// Makes a tensor's final values part of the run's result.
    pub fn output(&mut self, name: &str) -> Result<()> {
        let var = self.named_tensor(name)?.tensor.var;
        if self.output_vars.insert(var) {
            self.outputs.push(name.to_owned());
            let is_complete = |group: &mut Companions| group.awaited.remove(&var) && group.awaited.is_empty();
            let complete: Vec<_> = self.companions.extract_if(.., is_complete).collect();
            complete
                .iter()
                .flat_map(|group| &group.tensors)
                .try_for_each(|tensor| self.output(&tensor.name))?;
        }
        Ok(())
    }

    /// Makes `tensors` outputs as soon as all of `awaited` are.
    pub(crate) fn output_with<'a>(
        &mut self,
        tensors: Vec<Tensor>,
        awaited: impl Iterator<Item = &'a Tensor>,
    ) {
        self.companions.push(Companions { awaited: awaited.map(|tensor| tensor.var).collect(), tensors });
    }
}
