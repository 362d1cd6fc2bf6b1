//! Variables and their names.

use std::sync::Arc;

use isa::ElementType;
use rustc_hash::FxHashSet;
use smallvec::smallvec;

use super::mapping::Slot;
use super::{Graph, Initial, Mapping, Tensor};
use crate::geometry::{Layer, Layout};
use crate::limits::{AXES, ELEMENTS, OFF_CHIP_BYTES};
use crate::{Error, Result, interrupt};

pub(crate) type VarId = usize;

/// The storage behind a tensor and all its views.
#[derive(Debug)]
pub(crate) struct Variable {
    pub name: Arc<str>,
    pub ty: ElementType,
    pub len: u64,
    pub slot: Slot,
    pub role: Role,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Declared,
    Temporary,
    /// A temporary of ops that run at no cost, which takes none of the chip's memory.
    Weightless,
}

/// A tensor that inputs and outputs can name.
#[derive(Debug)]
pub(crate) struct Named {
    pub tensor: Tensor,
    pub initial: Option<Initial>,
    /// If each replica holds one equal part of a flattened whole, the shape of that whole.
    pub whole_shape: Option<Vec<usize>>,
}

/// Tensors that become outputs by themselves, once all of some others are.
#[derive(Debug)]
pub(crate) struct Companions {
    awaited: FxHashSet<VarId>,
    tensors: Vec<Tensor>,
}

impl Named {
    pub fn shape(&self) -> &[usize] {
        self.whole_shape.as_deref().unwrap_or(self.tensor.shape())
    }
}

/// The elements of a shape that is within the limits.
pub(crate) fn count_elements(shape: &[usize]) -> Result<u64> {
    if shape.len() > AXES {
        return Err(Error::limit(format!("a tensor may have {AXES} axes, not {}", shape.len()))
            .with_help("merge some of them"));
    }
    let span = shape.iter().fold(1u64, |all, &extent| all.saturating_mul(extent.max(1) as u64));
    if span > ELEMENTS {
        return Err(Error::limit(format!("the shape {shape:?} is too large to simulate"))
            .with_help(format!("a tensor may have 2^{} elements", ELEMENTS.ilog2())));
    }
    Ok(if shape.contains(&0) { 0 } else { span })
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
        self.variables[tensor.var].role = Role::Weightless;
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
        label: &str,
        ty: ElementType,
        shape: &[usize],
        mapping: Mapping,
    ) -> Result<Tensor> {
        self.add_variable(label, ty, shape, mapping, self.temporary_role())
    }

    pub(crate) fn temporary_like(&mut self, label: &str, ty: ElementType, like: &Tensor) -> Result<Tensor> {
        self.temporary(label, ty, like.shape(), Mapping::Like(like.clone()))
    }

    /// A temporary with this layout, which stores the axes in the given order.
    pub(crate) fn temporary_in(
        &mut self,
        label: &str,
        ty: ElementType,
        shape: &[usize],
        order: &[usize],
        layout: Arc<Layout>,
    ) -> Tensor {
        let slot = self.layouts.slot(Some(layout));
        self.push_variable(label, ty, shape, order, slot, self.temporary_role())
    }

    fn temporary_role(&self) -> Role {
        if self.context.free { Role::Weightless } else { Role::Temporary }
    }

    pub(crate) fn add_variable(
        &mut self,
        name: &str,
        ty: ElementType,
        shape: &[usize],
        mapping: Mapping,
        role: Role,
    ) -> Result<Tensor> {
        interrupt::check();
        let elements = count_elements(shape).map_err(|error| error.at("shape"))?;
        let (slot, order) = self.place(name, ty, shape, mapping).map_err(|error| error.at("mapping"))?;
        if self.layouts.get(slot).is_some_and(|layout| layout.off_chip().is_some()) {
            self.count_off_chip(name, elements * ty.size() as u64)?;
        }
        Ok(self.push_variable(name, ty, shape, &order, slot, role))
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
        name: &str,
        ty: ElementType,
        shape: &[usize],
        order: &[usize],
        slot: Slot,
        role: Role,
    ) -> Tensor {
        let stored = Layer::row_major(&order.iter().map(|&axis| shape[axis]).collect::<Vec<_>>());
        let mut layer = Layer::row_major(shape);
        order.iter().zip(&stored.strides).for_each(|(&axis, &stride)| layer.strides[axis] = stride);
        let (name, len): (Arc<str>, u64) = (name.into(), layer.elements());
        self.variables.push(Variable { name: name.clone(), ty, len, slot, role });
        let var = self.variables.len() - 1;
        Tensor { graph: self.id, var, var_len: len, name, ty, layers: smallvec![layer], shifts: Vec::new() }
    }

    /// The tensor of this name. Inside a counted loop, its index is one too.
    pub fn tensor(&self, name: &str) -> Result<Tensor> {
        let index = self.indices.iter().rev().find(|index| &*index.name == name);
        index.map_or_else(|| self.named_tensor(name).map(|named| &named.tensor), Ok).cloned()
    }

    /// Whether [`Graph::tensor`] knows this name.
    pub fn has_tensor(&self, name: &str) -> bool {
        self.names.contains_key(name) || self.indices.iter().any(|index| &*index.name == name)
    }

    /// The names that [`Graph::tensor`] knows.
    pub fn tensor_names(&self) -> impl Iterator<Item = &str> {
        self.names.keys().map(String::as_str).chain(self.indices.iter().map(|index| &*index.name))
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
