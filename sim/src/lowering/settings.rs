//! How a model is to be run.

use std::path::PathBuf;

use backend::error::Error;
use isa::ElementType;
use model::onnx::{Dimensions, GivenShapes};
use strum::{EnumString, VariantNames};

use crate::ops::PlanOptions;
use crate::optimizers::Optimizer;

/// `docs/models.md` says what each means.
#[derive(Clone, Debug)]
pub(crate) struct ModelSettings {
    pub file: PathBuf,
    pub dimensions: Dimensions,
    pub batch_dim: Option<String>,
    pub shapes: GivenShapes,
    /// The shapes of the values that the run is given.
    pub given: GivenShapes,
    pub float: Option<ElementType>,
    pub partials: ElementType,
    pub available_memory: f64,
    pub wide_weight_loads: bool,
    pub fuses_attention: bool,
    pub uses_tanh_gelu: bool,
    pub steps: u32,
    pub micro_batches: u32,
    pub io: Io,
    pub io_tiles: u32,
    pub training: Option<Training>,
    pub ipus: u32,
    pub stages: Vec<String>,
}

#[derive(Clone, Debug)]
pub(crate) struct Training {
    /// It has its hyperparameters, and no weights yet.
    pub optimizer: Optimizer,
    pub loss: String,
    pub freeze: Vec<String>,
    pub recomputes: bool,
}

/// How inputs and outputs reach the host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Io {
    /// At no cost.
    None,
    /// While every tile waits.
    Blocking,
    /// Through tiles that are set aside for it, while the others compute.
    Overlapped,
}

impl ModelSettings {
    /// Puts the model's file before an error's message.
    pub fn in_file(&self, error: Error) -> Error {
        error.reworded(|why| format!("`{}`: {why}", self.file.display()))
    }

    /// How often each replica runs the model.
    pub fn runs(&self) -> u64 {
        u64::from(self.steps) * u64::from(self.micro_batches)
    }

    pub fn plan_for(&self, operands: ElementType) -> PlanOptions {
        let plan = PlanOptions::default().partials(self.partials_for(operands));
        plan.available_memory(self.available_memory).wide_weight_loads(self.wide_weight_loads)
    }

    /// The type that a matmul or a convolution of operands of this type sums in.
    pub fn partials_for(&self, operands: ElementType) -> ElementType {
        if operands == ElementType::F16 { self.partials } else { ElementType::F32 }
    }
}
