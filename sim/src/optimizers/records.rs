//! What the simulator records about an optimizer's run, beside the state that the chip keeps.

use backend::array::Array;
use backend::error::Result;
use backend::program::Init;
use backend::tensor::Tensor;
use isa::ElementType::{U8, U32};

use crate::graph::Graph;

/// A kind's name is padded with zeros to this many bytes, so that any kind's has the same shape.
pub(crate) const KIND_BYTES: usize = 32;

/// A name as it is recorded. One that is too long ends in a checksum of the whole, which must never change.
pub(super) fn recorded_name(name: String) -> String {
    if name.len() <= KIND_BYTES {
        return name;
    }
    let checksum = name.bytes().fold(0u32, |sum, byte| sum.wrapping_mul(31).wrapping_add(byte.into()));
    let ending = format!("~{checksum:08x}");
    format!("{}{ending}", &name[..name.floor_char_boundary(KIND_BYTES - ending.len())])
}

/// These tensors take no cycles and none of the chip's memory.
#[derive(Debug)]
pub(super) struct Records {
    pub kind: Tensor,
    /// How many steps have been taken, from which stochastic rounding gets fresh bits.
    pub steps: Tensor,
    /// How many gradients have been accumulated since the last step, if the optimizer accumulates.
    pub taken: Option<Tensor>,
}

impl Records {
    pub fn declare(graph: &mut Graph, optimizer: &str, kind: &str, accumulates: bool) -> Result<Self> {
        let mut declare =
            |key: &str, ty, shape: &[usize]| graph.add_record(&format!("{optimizer}.{key}"), ty, shape);
        let records = Self {
            kind: declare("kind", U8, &[KIND_BYTES])?,
            steps: declare("steps", U32, &[])?,
            taken: accumulates.then(|| declare("taken", U32, &[])).transpose()?,
        };
        let mut name = kind.as_bytes().to_vec();
        name.resize(KIND_BYTES, 0);
        graph.init(&records.kind.name, Init::Array(Array::from_bytes(U8, &[KIND_BYTES], &name)?))?;
        graph.step_counters.push(records.steps.var);
        Ok(records)
    }

    pub fn all(&self) -> impl Iterator<Item = &Tensor> {
        [&self.kind, &self.steps].into_iter().chain(&self.taken)
    }
}
