//! Which tensors of a checkpoint are weights, and where their gradients come from.

use std::path::Path;
use std::sync::Arc;

use traces::text::{counted, printable};

use crate::cli::console;
use crate::file::tensors::{self, Entry};
use crate::optimizers::NamePattern;
use crate::{Error, Program, Result};

pub(super) struct Model {
    /// In order of name.
    pub weights: Vec<Arc<Entry>>,
    /// One for each weight, if a file gives them.
    pub gradients: Option<Vec<Arc<Entry>>>,
    /// Starts the gradients' names, and no weight's.
    gradient_prefix: String,
}

impl Model {
    /// Reads only the files' headers.
    pub fn open(
        checkpoint: &Path,
        exclude: &[String],
        gradients: Option<&Path>,
        partial: bool,
    ) -> Result<Self> {
        let all = tensors::open(checkpoint)?;
        if all.iter().any(|entry| entry.name.is_empty()) {
            return Err(Error::invalid(format!("`{}` holds a tensor with no name", checkpoint.display()))
                .with_help("a checkpoint is a `.safetensors` or `.npz` file, a model folder or a JSON file of shapes"));
        }
        let mut kept = all.clone();
        for text in exclude {
            let pattern = NamePattern::new(text)?;
            if !all.iter().any(|entry| pattern.matches(&entry.name)) {
                console::note(format!("note: `--exclude {text}` matches no tensor"));
            }
            kept.retain(|entry| !pattern.matches(&entry.name));
        }
        let (weights, skipped): (Vec<_>, Vec<_>) = kept.into_iter().partition(|entry| entry.is_float());
        note_skipped(&skipped);
        if weights.is_empty() {
            return Err(Error::invalid(format!("`{}` leaves no weights to update", checkpoint.display()))
                .with_help("every floating-point tensor that `--exclude` does not match is a weight"));
        }
        let gradients =
            gradients.map(|path| pair_gradients(path, &weights, (!partial).then_some(&all))).transpose()?;
        let mut gradient_prefix = "grad.".to_owned();
        while weights.iter().any(|weight| weight.name.starts_with(&gradient_prefix)) {
            gradient_prefix.insert(0, '_');
        }
        Ok(Self { weights, gradients, gradient_prefix })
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

    pub fn give_values(&self, program: &mut Program) {
        self.weights.iter().for_each(|weight| program.input_entry(&weight.name, weight.clone()));
        for gradient in self.gradients.iter().flatten() {
            program.input_entry(&self.gradient_name(&gradient.name), gradient.clone());
        }
    }
}

fn note_skipped(skipped: &[Arc<Entry>]) {
    const NAMED: usize = 3;
    let describe = |entry: &Arc<Entry>| format!("`{}` ({})", printable(&entry.name), entry.type_name());
    let names: Vec<String> = skipped.iter().take(NAMED).map(describe).collect();
    if !names.is_empty() {
        let (count, more) =
            (counted(skipped.len() as u64, "tensor"), if skipped.len() > NAMED { ", ..." } else { "" });
        console::note(format!("note: skipped {count} of no floating-point type: {}{more}", names.join(", ")));
    }
}

/// If `known` is given, each of the file's names must be among those.
fn pair_gradients(
    path: &Path,
    weights: &[Arc<Entry>],
    known: Option<&Vec<Arc<Entry>>>,
) -> Result<Vec<Arc<Entry>>> {
    let gradients = tensors::open(path)?;
    let find = |entries: &[Arc<Entry>], name: &str| {
        entries.binary_search_by_key(&name, |entry| &entry.name).ok().map(|at| entries[at].clone())
    };
    let gradient_of = |weight: &Arc<Entry>| match find(&gradients, &weight.name) {
        Some(gradient) if gradient.shape == weight.shape => Ok(gradient),
        Some(gradient) => Err(Error::invalid(format!(
            "{} has the shape {:?}, but its weight has {:?}",
            gradient.describe(),
            gradient.shape,
            weight.shape
        ))),
        None => Err(Error::invalid(format!("`{}` has no gradient for `{}`", path.display(), weight.name))
            .with_help("add one under that name, or leave the weight out with `--exclude`")),
    };
    let paired = weights.iter().map(gradient_of).collect::<Result<_>>()?;
    match gradients.iter().find(|gradient| known.is_some_and(|known| find(known, &gradient.name).is_none())) {
        Some(stray) => {
            Err(Error::invalid(format!("{} matches no tensor of the checkpoint", stray.describe()))
                .with_help("`--partial-input` passes over such names"))
        }
        None => Ok(paired),
    }
}
