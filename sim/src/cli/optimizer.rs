//! `ipusim optimizer`: simulates optimizer steps over a model's weights, as a generated program.

use std::path::PathBuf;

use backend::error::Result;
use clap::Args;

use super::flags::{ProgramFlags, RunFlags, count};
use super::generated::GeneratedFlags;
use super::outputs::OutputFlags;
use crate::file::tensors;
use crate::jobs::Job;
use crate::jobs::optimizer::{Checkpoint, Roles};
use crate::syntax::Value;

#[derive(Args)]
pub(super) struct Arguments {
    /// A .safetensors or .npz file, a model folder, or a JSON file of shapes
    checkpoint: PathBuf,

    /// sgd0, sgd1, sgd2, adam, adam_no_bias, adamax, lamb, lamb_no_bias, adagrad, rmsprop, centered_rmsprop,
    /// adadelta, or a .json file that defines one. `--set` takes its hyperparameters, as in learning_rate=0.01
    #[arg(long, value_name = "KIND|FILE", required_unless_present = "vary")]
    kind: Option<String>,

    /// How many steps to take [default: 1]
    #[arg(long, value_name = "N", value_parser = count)]
    steps: Option<u64>,

    /// The gradients of every step, under the weights' names [default: seeded random]
    #[arg(long, value_name = "FILE")]
    grads: Option<PathBuf>,

    /// The type of the weights and gradients [default: f16 for those saved so, and otherwise f32]
    #[arg(long = "type", value_name = "f16|f32")]
    ty: Option<String>,

    /// Leave the tensors whose names match off the chip; may be repeated
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,

    /// How many IPUs train the model, each with its own gradients [default: 1]
    #[arg(long, value_name = "N", value_parser = count)]
    replicas: Option<u64>,

    #[command(flatten)]
    generated: GeneratedFlags,
    #[command(flatten)]
    program: ProgramFlags,
    #[command(flatten)]
    outputs: OutputFlags,
    #[command(flatten)]
    simulation: RunFlags,
}

pub(super) fn execute(arguments: &Arguments) -> Result<()> {
    arguments.generated.execute(&arguments.job()?, &arguments.outputs, &arguments.simulation)
}

impl Arguments {
    fn job(&self) -> Result<Job> {
        let mut checkpoint =
            Checkpoint::new(tensors::open(&self.checkpoint)?, &self.exclude, &Roles::default())?;
        if let Some(path) = &self.grads {
            checkpoint.set_gradients(tensors::open(path)?, self.program.partial_input)?;
        }
        let texts = [("kind", &self.kind), ("type", &self.ty)]
            .map(|(key, text)| (key, text.clone().map(Value::Text)));
        let counts = [("steps", self.steps), ("replicas", self.replicas)];
        let counts = counts.map(|(key, count)| (key, count.map(|count| Value::Integer(count.into()))));
        let flags: Vec<_> =
            texts.into_iter().chain(counts).filter_map(|(key, value)| Some((key, value?))).collect();
        self.program.apply(Job::of_checkpoint(checkpoint, &self.program.inputs()?).with(&flags)?)
    }
}
