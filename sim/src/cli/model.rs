//! `ipusim model`: simulates a whole model, as a program that has only a `model`.

use std::path::{Path, PathBuf};

use backend::error::Result;
use clap::Args;
use serde_json::{Map, Value as Json};

use super::flags::{ProgramFlags, RunFlags, count, setting};
use super::generated::GeneratedFlags;
use super::outputs::OutputFlags;
use crate::jobs::Job;
use crate::program_file::Program;
use crate::syntax::Value;

#[derive(Args)]
pub(super) struct Arguments {
    /// An ONNX file, or a folder with model.onnx or onnx/model.onnx
    file: PathBuf,
    #[command(flatten)]
    model: ModelFlags,
    #[command(flatten)]
    generated: GeneratedFlags,
    #[command(flatten)]
    program: ProgramFlags,
    #[command(flatten)]
    outputs: OutputFlags,
    #[command(flatten)]
    simulation: RunFlags,
}

/// `--set` takes each of these as model.KEY too, with partials, available_memory, wide_weight_loads, fuse_attention and gelu.
#[derive(Args, Clone)]
#[command(next_help_heading = "Model")]
pub(super) struct ModelFlags {
    /// Fix a symbolic axis of the inputs; may be repeated [default: from the inputs given]
    #[arg(long, value_name = "NAME=N", value_parser = setting)]
    pub dim: Vec<(String, Value)>,

    /// The axis that counts samples [default: batch]
    #[arg(long, value_name = "NAME")]
    pub batch_dim: Option<String>,

    /// Replace an input's shape; may be repeated
    #[arg(long, value_name = "INPUT=8,128", value_parser = shape)]
    pub shape: Vec<(String, Json)>,

    /// The type of all floating-point tensors [default: as stored]
    #[arg(long = "type", value_name = "f16|f32")]
    pub ty: Option<String>,

    /// Weight updates, or in inference repeats [default: 1]
    #[arg(long, value_name = "N", value_parser = count)]
    pub steps: Option<u64>,

    /// Runs of the model in a step, on each replica. Training accumulates their gradients [default: 1]
    #[arg(long, value_name = "N", value_parser = count)]
    pub micro_batches: Option<u64>,

    /// How inputs and outputs reach the host [default: blocking]
    #[arg(long, value_name = "none|blocking|overlapped")]
    pub io: Option<String>,

    /// Train with this optimizer, such as sgd2, adam, lamb or a .json file. `--set opt.learning_rate=0.01` tunes it
    #[arg(long, value_name = "KIND")]
    pub train: Option<String>,

    /// The output that is the loss, or one to add to the first output [default: the output `loss`]
    #[arg(long, value_name = "OUTPUT|cross_entropy|mse")]
    pub loss: Option<String>,

    /// Leave the weights that match untrained, by name or by the module that reads them; may be repeated
    #[arg(long, value_name = "GLOB")]
    pub freeze: Vec<String>,

    /// Keep only what enters each block, and run the block again in the backward pass
    #[arg(long)]
    pub recompute: bool,

    /// The IPUs that one replica is split over, as a pipeline; for `tune`, the whole machine [default: 1]
    #[arg(long, value_name = "N", value_parser = count)]
    pub ipus: Option<u64>,

    /// Start a stage at the first node that matches, on the next IPU or the one named; may be repeated [default: chosen]
    #[arg(long, value_name = "GLOB[@IPU]")]
    pub stage: Vec<String>,

    /// How many copies of the model run, each on its own samples [default: 1]
    #[arg(long, value_name = "N", value_parser = count)]
    pub replicas: Option<u64>,
}

pub(super) fn execute(
    Arguments { file, model, generated, program, outputs, simulation }: &Arguments,
) -> Result<()> {
    generated.execute(&model.job(file, program)?, outputs, simulation)
}

impl ModelFlags {
    pub fn job(&self, file: &Path, program: &ProgramFlags) -> Result<Job> {
        let job = Job::of_program(Program::of_model(file, self.lists())?, program.inputs()?);
        program.apply(job.with(&self.settings())?)
    }

    /// The keys that hold more than one value.
    fn lists(&self) -> Map<String, Json> {
        let shapes = (!self.shape.is_empty()).then(|| ("shapes", Json::from_iter(self.shape.clone())));
        let globs = [("freeze", &self.freeze), ("stages", &self.stage)]
            .into_iter()
            .filter(|(_, globs)| !globs.is_empty());
        let lists = shapes.into_iter().chain(globs.map(|(key, globs)| (key, globs.clone().into())));
        lists.map(|(key, list)| (key.to_owned(), list)).collect()
    }

    fn settings(&self) -> Vec<(String, Value)> {
        let (text, count) = (
            |text: &Option<String>| text.clone().map(Value::Text),
            |count: Option<u64>| count.map(|count| Value::Integer(count.into())),
        );
        let plain = [
            ("model.batch_dim", text(&self.batch_dim)),
            ("model.type", text(&self.ty)),
            ("model.steps", count(self.steps)),
            ("model.micro_batches", count(self.micro_batches)),
            ("model.io", text(&self.io)),
            ("model.train", text(&self.train)),
            ("model.loss", text(&self.loss)),
            ("model.recompute", self.recompute.then_some(Value::Bool(true))),
            ("model.ipus", count(self.ipus)),
            ("replicas", count(self.replicas)),
        ];
        let dimensions = self.dim.iter().map(|(name, extent)| (format!("dim.{name}"), extent.clone()));
        plain
            .into_iter()
            .filter_map(|(key, value)| Some((key.to_owned(), value?)))
            .chain(dimensions)
            .collect()
    }
}

fn shape(text: &str) -> Result<(String, Json), String> {
    let (input, extents) = text.rsplit_once('=').ok_or("expected INPUT=EXTENTS, such as input_ids=8,128")?;
    let extents = extents
        .trim_matches(['[', ']', '(', ')'])
        .split(',')
        .map(str::trim)
        .filter(|extent| !extent.is_empty());
    Ok((input.to_owned(), extents.map(count).collect::<Result<_, _>>()?))
}
