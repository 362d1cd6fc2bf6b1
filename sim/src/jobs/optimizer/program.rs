//! The program that steps over a checkpoint's weights, and the keys under which it takes its settings.

use backend::error::{Error, Result};
use serde_json::{Map, Value as Json, json};

use super::checkpoint::Checkpoint;
use crate::optimizers::{HYPERPARAMETERS, OPTIMIZER, Optimizer};
use crate::program_file::{Choices, Program, is_optimizer_file, is_word};
use crate::syntax::Value;
use crate::target::Target;

const GRADIENT_STD: f64 = 0.01;

/// `type` decides how the tensors are declared, and the others are the program's own keys.
const OWN_KEYS: [&str; 5] = ["kind", "type", "steps", "replicas", "target"];

/// A hyperparameter needs no `opt.` before it, since there is only one optimizer. If a file may define the kind,
/// any other word may be one of its hyperparameters.
pub(crate) fn program_key(key: &str, may_be_a_files: bool) -> Result<String> {
    let hyperparameters = || HYPERPARAMETERS.iter().map(|known| known.0);
    let bare = key.strip_prefix(OPTIMIZER).and_then(|rest| rest.strip_prefix('.')).unwrap_or(key);
    match bare {
        _ if hyperparameters().any(|known| known == bare) => Ok(format!("{OPTIMIZER}.{bare}")),
        _ if OWN_KEYS.contains(&key) || bare == "kind" => Ok(bare.to_owned()),
        _ if may_be_a_files && is_word(bare) && Target::default().get(key).is_err() => {
            Ok(format!("{OPTIMIZER}.{bare}"))
        }
        "lr" => Err(Error::invalid("unknown hyperparameter `lr`").with_help("did you mean `learning_rate`?")),
        _ if bare.contains('.') || Target::default().get(key).is_ok() => {
            Program::from_json(&json!({"format": 1, "program": []}))?.check_key(key).map(|()| key.to_owned())
        }
        _ => Err(Error::unknown(
            "hyperparameter",
            if OWN_KEYS.contains(&bare) { key } else { bare },
            hyperparameters().chain(OWN_KEYS),
        )),
    }
}

/// A built-in kind's name or a file's path, which is known to be sound.
pub(crate) fn chosen_kind(choices: &Choices) -> Result<&str> {
    let kind = choices.get("kind").ok_or_else(|| {
        Error::invalid("no kind of optimizer is chosen")
            .with_help("pass `--kind adam` or `--vary kind=sgd1,adam`")
    })?;
    kind.text()
        .and_then(|kind| {
            if is_optimizer_file(kind) { Optimizer::load(kind) } else { Optimizer::new(kind) }.map(|_| kind)
        })
        .map_err(|error| error.reworded(|why| format!("cannot set `kind`: {why}")))
}

/// Its outputs are the new weights.
pub(crate) fn program(checkpoint: &Checkpoint, choices: &Choices) -> Result<Program> {
    let mut body = vec![json!({"op": "optimizer_step", "optimizer": OPTIMIZER})];
    let micro_batches = choices.get(&format!("{OPTIMIZER}.accumulation_steps"));
    if let Some(count) = micro_batches.filter(|count| count.number().map_or(true, |count| count > 1.0)) {
        let accumulate = json!({"op": "optimizer_accumulate", "optimizer": OPTIMIZER});
        body.insert(
            0,
            json!({"op": "repeat", "name": "micro_batch", "count": count.to_json(), "body": [accumulate]}),
        );
    }
    let (weights, gradients): (Vec<_>, Vec<_>) =
        checkpoint.names().map(|name| (name, checkpoint.gradient_name(name))).unzip();
    let steps = choices.get("steps").map_or(Ok(1), Value::whole::<u64>);
    let steps = steps.map_err(|error| error.reworded(|why| format!("cannot set `steps`: {why}")))?;
    let file = json!({
        "format": 1,
        "params": {"kind": chosen_kind(choices)?, "steps": steps},
        "optimizers": {OPTIMIZER: {"kind": "$kind", "weights": weights, "grads": gradients}},
        "program": [{"op": "repeat", "name": "train", "count": "$steps", "body": body}],
        "tensors": tensors(checkpoint, choices.get("type"))?,
        "outputs": weights,
    });
    let mut choices = choices.clone();
    choices.settings.retain(|(key, _)| !["kind", "type", "steps"].contains(&key.as_str()));
    Ok(Program::from_json(&file)?.with_choices(&choices))
}

fn tensors(checkpoint: &Checkpoint, chosen_type: Option<&Value>) -> Result<Json> {
    let chosen_type = chosen_type.map(|ty| match ty.text() {
        Ok(name @ ("f16" | "f32")) => Ok(name),
        Ok(other) => {
            Err(Error::invalid(format!("cannot set `type`: weights are `f16` or `f32`, not `{other}`")))
        }
        Err(error) => Err(error.reworded(|why| format!("cannot set `type`: {why}"))),
    });
    let (chosen_type, mut tensors) = (chosen_type.transpose()?, Map::new());
    for (seed, weight) in checkpoint.weights.iter().enumerate() {
        let (name, shape) = (&weight.name, &weight.shape);
        let ty = chosen_type.unwrap_or(if weight.type_name() == "f16" { "f16" } else { "f32" });
        tensors.insert(name.clone(), json!({"type": ty, "shape": shape, "mapping": "linear_next"}));
        let mut gradient = json!({"type": ty, "shape": shape, "mapping": {"like": name}});
        if !checkpoint.has_gradients() {
            gradient["init"] = json!({"normal": {"std": GRADIENT_STD, "seed": seed}});
        }
        tensors.insert(checkpoint.gradient_name(name), gradient);
    }
    Ok(tensors.into())
}
