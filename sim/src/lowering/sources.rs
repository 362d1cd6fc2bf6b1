//! The tensors that no node makes: inputs, weights, constants and dropout's keys.

use std::sync::Arc;

use backend::error::Result;
use backend::program::{Init, Initial};
use backend::tensor::Tensor;
use isa::ElementType::{self, F16, U32};
use model::ir::{Constant, Location, Number, Source, StoredTensor, ValueId};

use super::prepare::from_model_error;
use super::state::{ACTIVATIONS, Lowering, WEIGHTS};
use crate::file::tensors::Entry;
use crate::graph::{Graph, Mapping};
use crate::ops::Expr;
use crate::storage::SourceFile;

/// The least `f16`. A mask's lower values stand for minus infinity, so they become this.
pub(super) const LOWEST_HALF: f64 = -65504.0;

pub(super) fn saturated(number: f64, ty: ElementType) -> f64 {
    if ty == F16 && number < LOWEST_HALF { LOWEST_HALF } else { number }
}

impl Lowering<'_> {
    pub fn source(&mut self, graph: &mut Graph, value: ValueId) -> Result<Tensor> {
        let place = (value, graph.context.ipu);
        if let Some(tensor) = self
            .resident
            .get(&place)
            .cloned()
            .map_or_else(|| self.fetch(graph, value), |tensor| Ok(Some(tensor)))?
        {
            return Ok(tensor);
        }
        let tensor = match &self.model.values[value].source {
            Source::Input => {
                let tensor = self.buffer(graph, self.name_of(value), value, Mapping::Auto, ACTIVATIONS)?;
                self.streamed.push((value, tensor.clone()));
                return Ok(tensor);
            }
            Source::Key(node) => return self.dropout_key(graph, *node),
            Source::Stored(stored) => self.stored(graph, value, stored)?,
            Source::Constant(constant) => self.constant(graph, value, constant)?,
            Source::LossScale => {
                let scale = self.optimizer.as_ref().map_or(Ok(1.0), |optimizer| optimizer.loss_scaling())?;
                self.constant(graph, value, &Constant::fill(self.model.type_of(value).ty, &[], scale.into()))?
            }
            Source::Node | Source::View(_) => unreachable!("a node is lowered before those that read it"),
        };
        self.resident.insert(place, tensor.clone());
        Ok(tensor)
    }

    /// A temporary of the value's type and shape, which the summary of memory counts as `kind`.
    pub fn buffer(
        &self,
        graph: &mut Graph,
        label: &str,
        value: ValueId,
        mapping: Mapping,
        kind: &'static str,
    ) -> Result<Tensor> {
        let tensor = graph.temporary(label, self.type_of(value), self.shape_of(value), mapping)?;
        graph.variables[tensor.var].kind = Some(kind);
        Ok(tensor)
    }

    fn is_elsewhere(&self, value: ValueId) -> bool {
        (0..self.settings.ipus).any(|ipu| self.resident.contains_key(&(value, ipu)))
    }

    /// Only initializers go by their own names, on the first IPU that holds them. Other values may share theirs with each other or with an output.
    fn declare(&self, graph: &mut Graph, value: ValueId, shape: &[usize]) -> Result<Tensor> {
        let name = match self.model.stored(value) {
            Some(stored) if stored.is_initializer && !self.is_elsewhere(value) => {
                self.name_of(value).to_owned()
            }
            _ => format!("{} (constant {})", self.name_of(value), graph.names.len()),
        };
        let tensor = graph.add_tensor(&name, self.type_of(value), shape, Mapping::Auto)?;
        graph.variables[tensor.var].kind = Some(WEIGHTS);
        Ok(tensor)
    }

    /// A fill takes the room of all its elements, as the weight that it often stands for would.
    fn constant(&self, graph: &mut Graph, value: ValueId, constant: &Constant) -> Result<Tensor> {
        let element = |number: Number| saturated(number.to_f64(), self.type_of(value));
        let (shape, init) = match constant.as_fill() {
            Some(number) => (constant.shape(), Init::Constant(element(number))),
            None => (constant.kept_shape(), Init::Values(constant.kept().map(element).collect())),
        };
        let tensor = self.declare(graph, value, shape)?;
        graph.init(&tensor.name, init)?;
        Ok(tensor.broadcast(constant.shape()).expect("a constant repeats what it keeps"))
    }

    fn stored(&mut self, graph: &mut Graph, value: ValueId, stored: &StoredTensor) -> Result<Tensor> {
        let (name, ty, shape) = (self.name_of(value), stored.tensor_type.ty.name(), self.shape_of(value));
        if self.type_of(value) == F16 && self.model.is_mask(value) {
            return self.constant(graph, value, &stored.read().map_err(from_model_error)?);
        }
        let tensor = self.declare(graph, value, shape)?;
        let entry = match &stored.location {
            _ if stored.is_initializer && self.settings.given.contains_key(name) => None,
            Location::Inside(bytes) => {
                Some(Entry::in_memory(name, ty, shape, &self.settings.file, Arc::new(bytes.clone())))
            }
            Location::External { path, offset } => {
                if !self.data_files.contains_key(path) {
                    let file = path.exists().then(|| SourceFile::open(path)).transpose()?;
                    self.data_files.insert(path.clone(), file.map(|(file, _)| file.into()));
                }
                let bytes = *offset..offset.saturating_add(stored.byte_count() as u64);
                self.data_files[path].clone().map(|file| Entry::in_file(name, ty, shape, file, bytes))
            }
        };
        entry.map_or(Ok(()), |entry| graph.init_from(&tensor.name, Initial::Streamed(Arc::new(entry))))?;
        Ok(tensor)
    }

    /// It follows from the node and the run alone, so any stage or pass can make it again.
    fn dropout_key(&self, graph: &mut Graph, node: u32) -> Result<Tensor> {
        // It is odd, so a node's keys repeat only after 2^32 runs, and so large that two nodes' seldom meet.
        const STRIDE: f64 = 2_654_435_761.0;
        let run = self.run.as_ref().expect("a run is numbered before its nodes are lowered");
        let key = graph.temporary("dropout key", U32, &[], Mapping::Tile(0))?;
        graph.named("key").map(&key, Expr::from(run) * STRIDE + f64::from(node))?;
        Ok(key)
    }
}
