//! The `model` key, which stands in place of `tensors` and `program`.

use std::num::NonZeroU32;
use std::path::PathBuf;

use backend::error::{Error, Result};
use backend::planner::USUAL_MEMORY;
use isa::ElementType::{self, F16, F32};
use model::onnx::{Dimensions, GivenShapes, OnnxFile};
use strum::VariantNames;

use super::form::{Form, Key, optional, required};
use super::node::FileNode;
use super::{optimizer_file, optimizers};
use crate::graph::Graph;
use crate::lowering::{Io, ModelSettings, Training, from_model_error, lower_model};
use crate::optimizers::{HYPERPARAMETERS, OPTIMIZER, Optimizer};
use crate::syntax::Value;

const FLOAT_TYPE: Form = Form::Choice(|| vec!["f16", "f32"]);
const GLOBS: Form = Form::Either(&[Form::Text, Form::List(&Form::Text)]);

pub(super) const KEYS: &[Key] = &[
    required("file", Form::Text, "An ONNX file, or a folder that holds one, from the program's folder"),
    optional("dims", Form::Map(&Form::Integer), "The extents of the inputs' symbolic axes"),
    optional("batch_dim", Form::Text, "The axis that counts samples; `batch` by default"),
    optional("shapes", Form::Map(&Form::List(&Form::Integer)), "Shapes in place of the inputs' own"),
    optional("type", FLOAT_TYPE, "The type of all floating-point tensors; as stored by default"),
    optional("partials", FLOAT_TYPE, "The type that matmuls and convolutions sum in; `f32` by default"),
    optional("available_memory", Form::Number, "The share of a tile that each of their plans may take"),
    optional("wide_weight_loads", Form::Bool, "Load the AMP units' weights 128 bits at a time"),
    optional(
        "fuse_attention",
        Form::Bool,
        "In inference, keep each attention's scores on the tiles that make them",
    ),
    optional(
        "gelu",
        Form::Choice(|| vec!["as_stored", "tanh"]),
        "`tanh` runs every GELU in its cheaper form",
    ),
    optional("steps", Form::Integer, "Weight updates, or in inference repeats; 1 by default"),
    optional("micro_batches", Form::Integer, "Runs of the model in a step, on each replica; 1 by default"),
    optional("io", Form::Choice(|| Io::VARIANTS.to_vec()), "How inputs and outputs reach the host"),
    optional("io_tiles", Form::Integer, "The tiles that `overlapped` takes from compute; 32 by default"),
    optional(
        "train",
        optimizer_file::KIND,
        "The kind of optimizer that trains it, or its file; inference by default",
    ),
    optional("loss", Form::Text, "An output, `cross_entropy` or `mse`; the output `loss` by default"),
    optional("freeze", GLOBS, "Globs of the weights that are not trained, or of the nodes that read them"),
    optional("recompute", Form::Bool, "Run each block again in the backward pass, and keep only its inputs"),
    optional("ipus", Form::Integer, "The IPUs of one replica; 1 by default"),
    optional("stages", GLOBS, "Where each later stage starts, as `GLOB` or `GLOB@IPU`; chosen by default"),
    optional(OPTIMIZER, Form::Open(optimizers::OF_A_MODEL), "The optimizer's hyperparameters"),
];

/// What `--set` puts before the name of a dimension.
pub(super) const DIMENSION: &str = "dim.";

/// The keys under which a model's fields can be set from outside the file, dimensions apart.
pub(super) fn settable() -> impl Iterator<Item = String> {
    let plain = KEYS.iter().filter(|key| !matches!(key.form, Form::Map(_) | Form::Open(_)));
    let hyperparameters = HYPERPARAMETERS.iter().map(|known| format!("{OPTIMIZER}.{}", known.0));
    plain.map(|key| format!("model.{}", key.name)).chain(hyperparameters)
}

/// `given` has the shapes of the run's inputs.
pub(super) fn build(graph: &mut Graph, model: FileNode, given: GivenShapes) -> Result<()> {
    let shapes = model.members_of("shapes")?.map(|(input, shape)| Ok((input.key.clone(), shape.wholes()?)));
    let settings = ModelSettings {
        file: file(model)?,
        dimensions: dimensions(model)?,
        batch_dim: field(model, "batch_dim", text)?,
        shapes: shapes.collect::<Result<_>>()?,
        given,
        float: field(model, "type", float_type)?,
        partials: field(model, "partials", float_type)?.unwrap_or(F32),
        available_memory: field(model, "available_memory", memory_share)?.unwrap_or(USUAL_MEMORY),
        wide_weight_loads: field(model, "wide_weight_loads", Value::truth)?.unwrap_or(false),
        fuses_attention: field(model, "fuse_attention", Value::truth)?.unwrap_or(false),
        uses_tanh_gelu: field(model, "gelu", |form| {
            one_of(form, "form of GELU", [("as_stored", false), ("tanh", true)])
        })?
        .unwrap_or(false),
        steps: field(model, "steps", count)?.unwrap_or(1),
        micro_batches: field(model, "micro_batches", count)?.unwrap_or(1),
        io: field(model, "io", io)?.unwrap_or(Io::Blocking),
        io_tiles: field(model, "io_tiles", count)?.unwrap_or(32),
        training: training(graph, model)?,
        ipus: field(model, "ipus", count)?.unwrap_or(1),
        stages: globs(model, "stages")?,
    };
    lower_model(graph, &settings)
}

/// What was set for a key, or else what the file has there.
fn field<T>(model: FileNode, key: &str, read: impl Fn(&Value) -> Result<T>) -> Result<Option<T>> {
    match model.loader.bindings.setting(&format!("model.{key}"), &read)? {
        None => model.optional(key, |node| node.blame(read(&*node.value("a value")?))),
        set => Ok(set),
    }
}

/// A path in the file starts from the file's folder, and is never a parameter.
pub(super) fn file(model: FileNode) -> Result<PathBuf> {
    let (set, written) = (model.loader.bindings.setting("model.file", text)?, model.at("file").json);
    let path = match (set, written.as_text()) {
        (Some(path), _) => path.into(),
        (None, Some(path)) => model.loader.program.folder.join(path),
        (None, None) => return Err(written.mismatch("a path")),
    };
    OnnxFile::locate(&path).map_err(from_model_error)
}

fn dimensions(model: FileNode) -> Result<Dimensions> {
    let mut dimensions = Dimensions::new();
    for (name, extent) in model.members_of("dims")? {
        dimensions.insert(name.key.clone(), extent.blame(count(&*extent.value("a whole number")?))? as usize);
    }
    for (key, _) in &model.loader.program.choices.settings {
        if let Some(name) = key.strip_prefix(DIMENSION) {
            dimensions.extend(
                model.loader.bindings.setting(key, count)?.map(|extent| (name.to_owned(), extent as usize)),
            );
        }
    }
    Ok(dimensions)
}

/// An empty text is no glob.
pub(super) fn globs(model: FileNode, key: &str) -> Result<Vec<String>> {
    match model.get(key).filter(|list| list.items().is_ok()) {
        Some(list) if model.loader.program.choices.get(&format!("model.{key}")).is_none() => {
            list.each(FileNode::text)
        }
        _ => Ok(Vec::from_iter(field(model, key, text)?.filter(|glob| !glob.is_empty()))),
    }
}

fn training(graph: &mut Graph, model: FileNode) -> Result<Option<Training>> {
    let (loss, freeze) = (field(model, "loss", text)?, globs(model, "freeze")?);
    let recomputes = field(model, "recompute", Value::truth)?.unwrap_or(false);
    let is_set = |key: &str| {
        let written = model.get(OPTIMIZER).and_then(|node| node.get(key));
        written.is_some() || model.loader.program.choices.get(&format!("{OPTIMIZER}.{key}")).is_some()
    };
    if field(model, "train", |_| Ok(()))?.is_none() {
        let others = [("loss", loss.is_some()), ("freeze", !freeze.is_empty()), ("recompute", recomputes)];
        let written = optimizer_file::hyperparameters_in(model.at(OPTIMIZER), &["groups"]);
        let keys =
            HYPERPARAMETERS.iter().map(|known| known.0).chain(written.iter().map(|(member, _)| &*member.key));
        let mut given = keys.map(|key| (key, is_set(key))).chain(others);
        return given.find(|&(_, is_given)| is_given).map_or(Ok(None), |(key, _)| {
            Err(Error::invalid(format!("`{key}` is for training, and no optimizer is chosen"))
                .with_help("choose one, as with `--train adam`"))
        });
    }
    if is_set("accumulation_steps") {
        return Err(Error::invalid("a model's `accumulation_steps` are its micro-batches")
            .with_help("give `--micro-batches` instead"));
    }
    let chosen = optimizers::chosen_kind(model.at("train"), "model.train")?;
    let optimizer = Optimizer::of_kind(chosen.kind.clone()).set("accumulation", "mean");
    let optimizer =
        optimizers::configured(graph, OPTIMIZER, (model.at(OPTIMIZER), &["groups"]), &chosen, optimizer)?;
    Ok(Some(Training {
        optimizer,
        loss: loss.unwrap_or_else(|| model::train::LOSS.to_owned()),
        freeze,
        recomputes,
    }))
}

/// A name that looks like a number, such as the module `0`, is read as one.
fn text(value: &Value) -> Result<String> {
    if let Value::Integer(number) = value { Ok(number.to_string()) } else { value.text().map(str::to_owned) }
}

fn count(value: &Value) -> Result<u32> {
    let count = value.whole().ok().and_then(NonZeroU32::new);
    count
        .map(NonZeroU32::get)
        .ok_or_else(|| value.mismatch(&format!("a whole number from 1 to {}", u32::MAX)))
}

fn memory_share(value: &Value) -> Result<f64> {
    Some(value.number()?)
        .filter(|&share| share > 0.0 && share <= 1.0)
        .ok_or_else(|| value.mismatch("a share above 0, and 1 at most"))
}

fn io(value: &Value) -> Result<Io> {
    let name = value.text()?;
    name.parse().map_err(|_| Error::unknown("`io`", name, Io::VARIANTS))
}

fn float_type(value: &Value) -> Result<ElementType> {
    one_of(value, "floating-point type", [("f16", F16), ("f32", F32)])
}

fn one_of<T: Copy>(value: &Value, what: &str, choices: [(&str, T); 2]) -> Result<T> {
    let name = value.text()?;
    let chosen = choices.iter().find(|choice| choice.0 == name).map(|choice| choice.1);
    chosen.ok_or_else(|| Error::unknown(what, name, choices.map(|choice| choice.0)))
}
