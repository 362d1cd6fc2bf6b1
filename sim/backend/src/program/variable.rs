//! Variables, and the names by which inputs and outputs know them.

use std::sync::Arc;

use isa::ElementType;

use super::init::Initial;
use crate::ids::VarId;
use crate::tensor::Tensor;

/// The storage behind a tensor and all its views.
#[derive(Debug)]
pub struct Variable {
    pub name: Arc<str>,
    pub ty: ElementType,
    pub len: u64,
    pub role: Role,
    /// The IPU whose tiles its layout speaks of.
    pub ipu: u32,
    /// What the summary of memory counts it as, such as `weights`, if its role says too little.
    pub kind: Option<&'static str>,
    /// For a temporary that is named after a tensor, that tensor's variable and the temporary's purpose.
    pub derivation: Option<(VarId, &'static str)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Declared,
    Temporary,
    /// A temporary of ops that run at no cost, which takes none of the chip's memory.
    Uncounted,
}

/// A tensor that inputs and outputs can name.
#[derive(Debug)]
pub struct Named {
    pub tensor: Tensor,
    pub initial: Option<Initial>,
    /// If each replica holds one equal part of a flattened whole, the shape of that whole.
    pub whole_shape: Option<Vec<usize>>,
}

impl Named {
    pub fn shape(&self) -> &[usize] {
        self.whole_shape.as_deref().unwrap_or(self.tensor.shape())
    }
}
