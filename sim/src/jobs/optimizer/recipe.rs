//! What has been chosen for an `optimizer` run, and the program file that says the same.

use serde_json::{Map, Value as Json, json};
use traces::text::bytes;

use super::model::Model;
use crate::optimizers::{HYPERPARAMETERS, Kind};
use crate::syntax::Value;
use crate::{ElementType, Error, Graph, Hyperparameter, Program, Result, Target};

/// The optimizer's name, with which the names of its state begin.
pub(super) const OPTIMIZER: &str = "opt";

const GRADIENT_STD: f64 = 0.01;

const OWN_KEYS: &[&str] = &["kind", "type", "steps", "replicas", "target"];

#[derive(Clone)]
pub(crate) struct Recipe {
    kind: Option<Kind>,
    ty: Option<ElementType>,
    steps: u64,
    replicas: u32,
    target: Target,
    target_fields: Vec<(String, Json)>,
    float: Map<String, Json>,
    hyperparameters: Vec<(String, Value)>,
}

impl Recipe {
    pub fn new(target: Target) -> Self {
        Self {
            kind: None,
            ty: None,
            steps: 1,
            replicas: 1,
            target,
            target_fields: Vec::new(),
            float: Map::new(),
            hyperparameters: Vec::new(),
        }
    }

    pub fn check_key(key: &str) -> Result<()> {
        let keys = || HYPERPARAMETERS.iter().map(|known| known.0).chain(OWN_KEYS.iter().copied());
        match key {
            _ if keys().any(|known| known == key) => Ok(()),
            _ if key.contains('.') || Target::default().get(key).is_ok() => {
                Program::from_json(&json!({"format": 1, "program": []}))?.check_key(key)
            }
            "lr" => {
                Err(Error::invalid("unknown hyperparameter `lr`").with_help("did you mean `learning_rate`?"))
            }
            _ => Err(Error::unknown("hyperparameter", key, keys())),
        }
    }

    pub fn set(&mut self, key: &str, value: Value) -> Result<()> {
        Self::check_key(key)?;
        self.store(key, value).map_err(|mut error| {
            error.0.message = format!("cannot set `{key}`: {}", error.message());
            error
        })
    }

    pub fn set_target(&mut self, target: Target) {
        self.target = target;
    }

    fn store(&mut self, key: &str, value: Value) -> Result<()> {
        match (key, key.split_once('.')) {
            ("kind", _) => self.kind = Some(Kind::named(value.text()?)?),
            ("type", _) => {
                let name = value.text()?;
                let float = ElementType::from_name(name).filter(|ty| ty.is_float());
                let unsuitable = || Error::invalid(format!("weights are `f16` or `f32`, not `{name}`"));
                self.ty = Some(float.ok_or_else(unsuitable)?);
            }
            ("steps", _) => self.steps = value.whole()?,
            ("replicas", _) => self.replicas = value.whole()?,
            ("target", _) => self.target = Target::load(value.text()?)?,
            (_, Some(("target", field))) => self.target_fields.push((field.to_owned(), value.to_json())),
            (_, Some((_, field))) => drop(self.float.insert(field.to_owned(), value.to_json())),
            _ => {
                self.hyperparameters.retain(|(earlier, _)| earlier != key);
                self.hyperparameters.push((key.to_owned(), value));
            }
        }
        Ok(())
    }

    pub fn kind(&self) -> Result<Kind> {
        self.kind.ok_or_else(|| {
            Error::invalid("no kind of optimizer is chosen")
                .with_help("pass `--kind adam` or `--vary kind=sgd1,adam`")
        })
    }

    fn hyperparameter(&self, key: &str) -> Option<&Value> {
        self.hyperparameters.iter().find(|(name, _)| name == key).map(|(_, value)| value)
    }

    fn type_of(&self, saved: &str) -> ElementType {
        self.ty.unwrap_or(if saved == "f16" { ElementType::F16 } else { ElementType::F32 })
    }

    pub fn json(&self, model: &Model) -> Result<Json> {
        let mut tensors = Map::new();
        for (seed, weight) in model.weights.iter().enumerate() {
            let (name, ty, shape) = (&weight.name, self.type_of(weight.type_name()).name(), &weight.shape);
            tensors.insert(name.clone(), json!({"type": ty, "shape": shape, "mapping": "linear_next"}));
            let mut gradient = json!({"type": ty, "shape": shape, "mapping": {"like": name}});
            if model.gradients.is_none() {
                gradient["init"] = json!({"normal": {"std": GRADIENT_STD, "seed": seed}});
            }
            tensors.insert(model.gradient_name(name), gradient);
        }
        let mut body = vec![json!({"op": "optimizer_step", "optimizer": OPTIMIZER})];
        if let Some(count) =
            self.hyperparameter("accumulation_steps").filter(|count| count.number().is_ok_and(|n| n > 1.0))
        {
            let accumulate = json!({"op": "optimizer_accumulate", "optimizer": OPTIMIZER});
            body.insert(0, json!({"op": "repeat", "name": "micro_batch", "count": count.to_json(), "body": [accumulate]}));
        }
        Ok(json!({
            "format": 1,
            "params": {"kind": self.kind()?.name, "steps": self.steps},
            "target": self.target_json()?,
            "replicas": self.replicas,
            "float": self.float,
            "optimizers": {OPTIMIZER: self.optimizer_json(model)?},
            "program": [{"op": "repeat", "name": "train", "count": "$steps", "body": body}],
            "tensors": tensors,
            "outputs": model.names().collect::<Json>(),
        }))
    }

    fn optimizer_json(&self, model: &Model) -> Result<Json> {
        let mut optimizer = json!({"kind": "$kind"});
        for (key, value) in &self.hyperparameters {
            // The file would take a word for a tensor's name.
            if let Value::Text(word) = value {
                self.kind()?.check(
                    &Graph::new(self.target.clone()),
                    key,
                    &Hyperparameter::Choice(word.clone()),
                )?;
            }
            optimizer[key] = value.to_json();
        }
        optimizer["weights"] = model.names().collect();
        optimizer["grads"] = model.names().map(|name| model.gradient_name(name)).collect();
        Ok(optimizer)
    }

    fn target(&self) -> Result<Target> {
        let mut target = self.target.clone();
        self.target_fields.iter().try_for_each(|(field, value)| target.set(field, value.clone()))?;
        Ok(target)
    }

    fn target_json(&self) -> Result<Json> {
        let target = self.target()?;
        let is_builtin = Target::builtin(target.name()).is_ok_and(|builtin| builtin == target);
        Ok(if is_builtin { target.name().into() } else { target.to_json() })
    }

    /// Why no choice of state can make the model fit, if that is so.
    pub fn hopeless(&self, model: &Model) -> Option<String> {
        let target = self.target().ok()?;
        let elements =
            |shape: &[usize]| shape.iter().fold(1u64, |all, &extent| all.saturating_mul(extent as u64));
        let weights = model.weights.iter().map(|weight| elements(&weight.shape)).fold(0, u64::saturating_add);
        let least = weights.saturating_mul(2 * ElementType::F16.size() as u64);
        let room = target.tile_bytes().saturating_mul(target.tiles().into());
        (least > room).then(|| {
            format!(
                "nothing makes it fit: even in f16 the weights and gradients take {}, and the chip has {}; \
                 leave some out with `--exclude`, or pass `--allow-oversize` to time it as if it did",
                bytes(least),
                bytes(room)
            )
        })
    }

    /// Changes that save memory, each before those that include it.
    pub fn economies(&self, model: &Model) -> Vec<Vec<(&'static str, Value)>> {
        const REPLICAS: [u32; 6] = [2, 4, 8, 16, 32, 64];
        let word = |key, word: &str| (key, Value::Text(word.to_owned()));
        let is_half = model.weights.iter().all(|weight| self.type_of(weight.type_name()) == ElementType::F16);
        let sharded = |replicas: u32| {
            let more = (replicas > self.replicas).then(|| ("replicas", Value::Integer(replicas.into())));
            more.into_iter().chain([word("state_location", "sharded")]).collect()
        };
        let mut locations: Vec<Vec<_>> = vec![vec![word("state_location", "remote")]];
        locations.extend((self.replicas > 1).then(|| sharded(self.replicas)));
        locations.extend(REPLICAS.into_iter().filter(|&replicas| replicas > self.replicas).map(sharded));

        let mut changes = vec![vec![word("type", "f16"), word("state_type", "f16")]];
        changes.extend(locations.clone());
        changes.extend(locations.into_iter().map(|location| [vec![word("type", "f16")], location].concat()));
        let is_news = |(key, value): &(&str, Value)| {
            self.hyperparameter(key) != Some(value) && !(*key == "type" && is_half)
        };
        changes.iter_mut().for_each(|change| change.retain(is_news));
        changes.retain(|change: &Vec<_>| !change.is_empty());
        changes
    }
}

/// The program as a file, with a line for each tensor.
pub(super) fn text(program: &Json) -> String {
    let lines = |members: Vec<String>, indent: &str| {
        format!("{{\n{indent}  {}\n{indent}}}", members.join(&format!(",\n{indent}  ")))
    };
    let member = |key: &String, value: String| format!("{}: {value}", json!(key));
    let top = program.as_object().into_iter().flatten().map(|(key, value)| match value.as_object() {
        Some(tensors) if key == "tensors" => member(
            key,
            lines(tensors.iter().map(|(name, tensor)| member(name, tensor.to_string())).collect(), "  "),
        ),
        _ => member(key, value.to_string()),
    });
    lines(top.collect(), "") + "\n"
}
