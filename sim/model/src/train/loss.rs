//! Chooses the number that training lowers, or appends the nodes that make it.

use crate::error::{ModelError, Result, ensure};
use crate::ir::DataType::{I64, KeptF32};
use crate::ir::{
    Builder, Function, LossReduction, Model, Nll, Op, Origin, Reduction, Source, TensorType, Term, ValueId,
};
use crate::passes::drop_dead_nodes;

/// The one output of a model that trains.
pub const LOSS: &str = "loss";
/// The input that an appended loss adds.
pub const LABELS: &str = "labels";

/// The label that stands for none, as in PyTorch.
const NO_LABEL: i64 = -100;

/// `name` is one of the model's outputs, `cross_entropy` or `mse`. The loss becomes the only output.
pub fn choose_loss(model: Model, name: &str) -> Result<Model> {
    let (mut builder, nodes) = Builder::rebuilding(model);
    nodes.into_iter().for_each(|node| builder.keep(node));
    builder.origin = Origin { path: LOSS.into(), module: LOSS.into(), op_type: name.into() }.into();
    builder.name = LOSS.into();
    let outputs = std::mem::take(&mut builder.model.outputs);
    let first = outputs[0].1;
    let loss = match (outputs.iter().find(|output| output.0 == name), name) {
        (Some(&(_, loss)), _) => {
            let given = builder.type_of(loss);
            ensure!(
                given.ty.is_float() && given.elements() == 1,
                "the loss `{name}` must be one float, but is {given}"
            );
            builder.reshape(loss, &[])?
        }
        (None, "cross_entropy") => cross_entropy(&mut builder, first)?,
        (None, "mse") => mean_square_error(&mut builder, first)?,
        (None, _) => {
            let names = Vec::from_iter(outputs.iter().map(|output| format!("`{}`", output.0))).join(", ");
            return Err(ModelError::invalid(format!("it has no output `{name}` to be the loss")).with_help(format!(
                "give `--loss cross_entropy` or `--loss mse` to add one, or name one of its outputs: {names}"
            )));
        }
    };
    builder.model.outputs.push((LOSS.to_owned(), loss));
    drop_dead_nodes(&mut builder.model);
    Ok(builder.model)
}

fn add_labels(builder: &mut Builder, output: ValueId, tensor_type: TensorType) -> Result<ValueId> {
    let model = &builder.model;
    ensure!(model.type_of(output).ty.is_float(), "a loss cannot be added to {}", model.type_of(output));
    if model.inputs.iter().any(|&input| &*model.values[input].name == LABELS) {
        return Err(ModelError::invalid(format!("it has an input `{LABELS}` already"))
            .with_help("if it computes its own loss, name that output with `--loss`"));
    }
    let labels = builder.add_value(LABELS.into(), tensor_type, Source::Input)?;
    builder.model.inputs.push(labels);
    Ok(labels)
}

/// The sums are in `f32`, since a few thousand tokens' losses would overflow `f16`.
fn cross_entropy(builder: &mut Builder, scores: ValueId) -> Result<ValueId> {
    let shape = builder.shape(scores);
    let Some((&classes, samples)) = shape.split_last() else {
        return Err(ModelError::invalid(
            "`cross_entropy` needs an axis of classes, and the first output has none",
        ));
    };
    let (labels, rows) =
        (add_labels(builder, scores, TensorType::new(I64, samples))?, samples.iter().product());
    let (scores, labels) = (builder.reshape(scores, &[rows, classes])?, builder.reshape(labels, &[rows])?);
    let logs = builder.apply(Op::Softmax { axis: 1, log: true }, &[scores])?;
    let nll = Nll { reduction: LossReduction::None, ignored: Some(NO_LABEL) };
    let losses = builder.apply(Op::Nll(nll), &[logs, labels])?;
    let mut total = |term: Term<ValueId>| {
        builder.map(term.cast(KeptF32)).and_then(|wide| builder.reduce_all(wide, Reduction::Sum))
    };
    let sum = total(losses.into())?;
    let count = total(Term::from(labels).binary(Function::NotEqual, NO_LABEL as f64))?;
    builder.map(Term::from(sum) / Term::from(count).binary(Function::Maximum, 1.0))
}

fn mean_square_error(builder: &mut Builder, output: ValueId) -> Result<ValueId> {
    let labels = add_labels(builder, output, builder.type_of(output).clone())?;
    let error = builder.map(Term::from(output) - labels)?;
    let squares = builder.map(Term::from(error).cast(KeptF32).binary(Function::Power, 2.0))?;
    builder.reduce_all(squares, Reduction::Mean)
}
