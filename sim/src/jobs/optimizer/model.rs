//! Which tensors of a checkpoint are weights, and where their gradients come from.

use std::path::Path;
use std::sync::Arc;

use traces::text::{counted, printable};

use crate::file::program::Inputs;
use crate::file::tensors::{Collection, Entry};
use crate::optimizers::NamePattern;
use crate::{Error, Result};

pub(crate) struct Model {
    /// In order of name.
    pub weights: Vec<Arc<Entry>>,
    /// One for each weight, if a file gives them.
    pub gradients: Option<Vec<Arc<Entry>>>,
    /// Starts the gradients' names, and no weight's.
    gradient_prefix: String,
    /// What was passed over.
    pub notes: Vec<String>,
}

impl Model {
    /// Unless `partial`, a gradient that matches no tensor of the checkpoint is an error.
    pub fn new(
        checkpoint: Collection,
        exclude: &[String],
        gradients: Option<Collection>,
        partial: bool,
    ) -> Result<Self> {
        let Collection { origin, entries: all } = &checkpoint;
        if all.iter().any(|entry| entry.name.is_empty()) {
            return Err(Error::invalid(format!("`{origin}` holds a tensor with no name")).with_help(
                "a checkpoint is a `.safetensors` or `.npz` file, a model folder or a JSON file of shapes",
            ));
        }
        let (mut kept, mut notes) = (all.clone(), Vec::new());
        for text in exclude {
            let pattern = NamePattern::new(text)?;
            if !all.iter().any(|entry| pattern.matches(&entry.name)) {
                notes.push(format!("`--exclude {text}` matches no tensor"));
            }
            kept.retain(|entry| !pattern.matches(&entry.name));
        }
        let (weights, skipped): (Vec<_>, Vec<_>) = kept.into_iter().partition(|entry| entry.is_float());
        notes.extend(note_skipped(&skipped));
        if weights.is_empty() {
            return Err(Error::invalid(format!("`{origin}` leaves no weights to update"))
                .with_help("every floating-point tensor that `--exclude` does not match is a weight"));
        }
        let known = (!partial).then_some(&checkpoint);
        let gradients = gradients.map(|given| pair_gradients(&given, &weights, known)).transpose()?;
        let mut gradient_prefix = "grad.".to_owned();
        while weights.iter().any(|weight| weight.name.starts_with(&gradient_prefix)) {
            gradient_prefix.insert(0, '_');
        }
        Ok(Self { weights, gradients, gradient_prefix, notes })
    }

    pub fn has_values(&self) -> bool {
        self.weights.iter().all(|weight| weight.has_values())
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.weights.iter().map(|weight| weight.name.as_str())
    }

    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.weights.iter().map(|weight| weight.path.as_path())
    }

    pub fn gradient_name(&self, weight: &str) -> String {
        format!("{}{weight}", self.gradient_prefix)
    }

    pub fn values(&self) -> Inputs {
        let mut inputs = Inputs::default();
        self.weights.iter().for_each(|weight| inputs.add_entry(&weight.name, weight.clone()));
        for gradient in self.gradients.iter().flatten() {
            inputs.add_entry(&self.gradient_name(&gradient.name), gradient.clone());
        }
        inputs
    }
}

fn note_skipped(skipped: &[Arc<Entry>]) -> Option<String> {
    const NAMED: usize = 3;
    let describe = |entry: &Arc<Entry>| format!("`{}` ({})", printable(&entry.name), entry.type_name());
    let names: Vec<String> = skipped.iter().take(NAMED).map(describe).collect();
    let (count, more) =
        (counted(skipped.len() as u64, "tensor"), if skipped.len() > NAMED { ", ..." } else { "" });
    (!names.is_empty())
        .then(|| format!("skipped {count} of no floating-point type: {}{more}", names.join(", ")))
}

/// If `known` is given, each of the gradients' names must be among those.
fn pair_gradients(
    gradients: &Collection,
    weights: &[Arc<Entry>],
    known: Option<&Collection>,
) -> Result<Vec<Arc<Entry>>> {
    let gradient_of = |weight: &Arc<Entry>| match gradients.find(&weight.name) {
        Some(gradient) if gradient.shape == weight.shape => Ok(gradient.clone()),
        Some(gradient) => Err(Error::invalid(format!(
            "{} has the shape {:?}, but its weight has {:?}",
            gradient.describe(),
            gradient.shape,
            weight.shape
        ))),
        None => Err(Error::invalid(format!("`{}` has no gradient for `{}`", gradients.origin, weight.name))
            .with_help("add one under that name, or leave the weight out with `--exclude`")),
    };
    let paired = weights.iter().map(gradient_of).collect::<Result<_>>()?;
    match gradients
        .entries
        .iter()
        .find(|gradient| known.is_some_and(|known| known.find(&gradient.name).is_none()))
    {
        Some(stray) => {
            Err(Error::invalid(format!("{} matches no tensor of the checkpoint", stray.describe()))
                .with_help("`--partial-input` passes over such names"))
        }
        None => Ok(paired),
    }
}
