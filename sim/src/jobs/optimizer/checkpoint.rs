//! A checkpoint's weights, the tensors that are left as they are, and where the gradients come from.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use backend::error::{Error, Result};
use serde_json::{Map, Value as Json, json};
use traces::text::{counted, listed};

use super::roles::{Roles, Untrained, is_saved_state};
use crate::file::tensors::{Collection, Entry};
use crate::optimizers::{NamePattern, OPTIMIZER, split_state_name};
use crate::program_file::Inputs;
use crate::storage::Files;

pub(crate) struct Checkpoint {
    pub tensors: Collection,
    /// In order of name.
    pub(super) weights: Vec<Arc<Entry>>,
    untrained: BTreeMap<String, Untrained>,
    /// Each other name of a tied weight, with the name that it is trained under.
    pub ties: BTreeMap<String, String>,
    /// The file of gradients, and each weight's gradient in it. Without one they are made up.
    gradients: Option<(Collection, Vec<Arc<Entry>>)>,
    /// Starts the gradients' names, and no weight's.
    gradient_prefix: String,
}

impl Checkpoint {
    pub fn new(tensors: Collection, exclude: &[String], roles: &Roles) -> Result<Self> {
        let Collection { origin, entries, .. } = &tensors;
        if entries.iter().any(|entry| entry.name.is_empty()) {
            return Err(Error::invalid(format!("`{origin}` holds a tensor with no name")).with_help(
                "a checkpoint is a `.safetensors` or `.npz` file, a model folder or a JSON file of shapes",
            ));
        }
        let mut untrained = BTreeMap::new();
        for pattern in exclude {
            let names = entries.iter().map(|entry| entry.name.as_str());
            let matches = NamePattern::new(pattern).select("tensor", names.clone());
            let matches = matches.map_err(|error| error.reworded(|why| format!("in `--exclude`, {why}")))?;
            untrained.extend(
                names
                    .zip(matches)
                    .filter(|pair| pair.1)
                    .map(|(name, _)| (name.to_owned(), Untrained::Excluded)),
            );
        }
        let (mut weights, mut trained_as) = (Vec::new(), BTreeMap::new());
        for entry in entries {
            if untrained.contains_key(&entry.name) {
                continue;
            }
            check_may_be_skipped_or_trained(entry, &tensors)?;
            let tie = roles.tied.get(&entry.name);
            let is_repeat = tie.is_some_and(|tie| trained_as.contains_key(tie));
            match roles.untrained(entry).or(is_repeat.then_some(Untrained::Tied)) {
                Some(why) => drop(untrained.insert(entry.name.clone(), why)),
                None => {
                    trained_as.extend(tie.map(|tie| (tie, &entry.name)));
                    weights.push(entry.clone());
                }
            }
        }
        if weights.is_empty() {
            return Err(Error::invalid(format!("`{origin}` leaves no weights to update")).with_help(
                "the weights are the floating-point tensors, less statistics, masks and those that `--exclude` matches",
            ));
        }
        let aliases = roles.tied.iter().filter(|(name, _)| untrained.contains_key(*name));
        let ties =
            aliases.filter_map(|(name, tie)| Some((name.clone(), (*trained_as.get(tie)?).clone()))).collect();
        let mut gradient_prefix = "grad.".to_owned();
        while weights.iter().any(|weight| weight.name.starts_with(&gradient_prefix)) {
            gradient_prefix.insert(0, '_');
        }
        Ok(Self { tensors, weights, untrained, ties, gradients: None, gradient_prefix })
    }

    /// Unless `partial`, a gradient that matches no tensor of the checkpoint is an error.
    pub fn set_gradients(&mut self, gradients: Collection, partial: bool) -> Result<()> {
        let gradient_of = |weight: &Arc<Entry>| {
            let aliases = self.ties.iter().filter(|(_, own)| **own == weight.name).map(|(alias, _)| alias);
            match [&weight.name].into_iter().chain(aliases).find_map(|name| gradients.find(name)) {
                Some(gradient) if gradient.shape == weight.shape => Ok(gradient.clone()),
                Some(gradient) => Err(Error::invalid(format!(
                    "{} has the shape {:?}, but its weight has {:?}",
                    gradient.describe(),
                    gradient.shape,
                    weight.shape
                ))),
                None => Err(Error::invalid(format!(
                    "`{}` has no gradient for `{}`",
                    gradients.origin, weight.name
                ))
                .with_help("add one under that name, or leave the weight out with `--exclude`")),
            }
        };
        let paired = self.weights.iter().map(gradient_of).collect::<Result<_>>()?;
        if let Some(stray) =
            gradients.entries.iter().find(|entry| !partial && self.tensors.find(&entry.name).is_none())
        {
            return Err(Error::invalid(format!("{} matches no tensor of the checkpoint", stray.describe()))
                .with_help("`--partial-input` passes over such names"));
        }
        self.gradients = Some((gradients, paired));
        Ok(())
    }

    pub fn has_values(&self) -> bool {
        self.weights.iter().all(|weight| weight.has_values())
    }

    pub fn has_gradients(&self) -> bool {
        self.gradients.is_some()
    }

    /// What to tell the user of a run that computes values.
    pub fn gradients_note(&self) -> Option<String> {
        (self.has_values() && !self.has_gradients()).then(|| {
            "the gradients are made up, from seeded random numbers, so the new weights are not trained; \
             `--grads` gives real ones"
                .to_owned()
        })
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.weights.iter().map(|weight| weight.name.as_str())
    }

    /// How many weights all the trained tensors hold.
    pub fn elements(&self) -> u64 {
        self.weights
            .iter()
            .map(|weight| weight.shape.iter().product::<usize>() as u64)
            .fold(0, u64::saturating_add)
    }

    pub(super) fn gradient_name(&self, weight: &str) -> String {
        format!("{}{weight}", self.gradient_prefix)
    }

    /// The weights and gradients, and then the user's own inputs, such as the state to resume from.
    pub fn inputs(&self, given: &Inputs, notes: &mut Vec<String>) -> Inputs {
        let mut inputs = Inputs::default();
        let weights = self.weights.iter().map(|weight| (weight.name.clone(), weight.clone()));
        inputs.add_entries(&self.tensors, "the checkpoint", weights);
        let mut skipped = Vec::new();
        if let Some((file, gradients)) = &self.gradients {
            let names = self.names().map(|name| self.gradient_name(name));
            inputs.add_entries(file, "the gradients", names.zip(gradients.iter().cloned()));
            skipped.extend(
                file.entries
                    .iter()
                    .map(|entry| entry.name.clone())
                    .filter(|name| self.is_never_trained(name)),
            );
        }
        let is_needless =
            |name: &str| split_state_name(OPTIMIZER, name).is_some_and(|(_, of)| self.is_never_trained(of));
        let (given, state) = given.without(is_needless);
        for (what, names) in
            [("gradients", skipped), ("state", state)].into_iter().filter(|list| !list.1.is_empty())
        {
            notes.push(format!("skipped the {what} of tensors that are not weights: {}", listed(&names)));
        }
        inputs.extend(&given);
        inputs
    }

    /// Whether it is left alone for what it is, and not by the user's choice.
    fn is_never_trained(&self, name: &str) -> bool {
        let by_choice = |why: &Untrained| matches!(why, Untrained::Excluded | Untrained::Tied);
        self.untrained.get(name).is_some_and(|why| !by_choice(why))
    }

    /// Weights that follow made-up gradients must never take the place of real ones.
    pub fn protect(&self, files: &mut Files) {
        if self.has_gradients() {
            return;
        }
        const WHY: &str = "its weights, and its gradients are made up";
        files.forbid_updates(WHY, |name| self.tensors.find(name).is_some());
        let folder = Path::new(&self.tensors.origin);
        if folder.is_dir() {
            // A file of this name would hide the folder's other files.
            files.protect(&folder.join("model.safetensors"), WHY);
        }
    }

    pub fn notes(&self) -> Vec<String> {
        let (taken, all) = (self.weights.len(), counted(self.tensors.entries.len() as u64, "tensor"));
        let mut notes = vec![format!("took {taken} of {all}, with {}", counted(self.elements(), "weight"))];
        let mut left: BTreeMap<Untrained, Vec<&str>> = BTreeMap::new();
        self.untrained.iter().for_each(|(name, &why)| left.entry(why).or_default().push(name));
        notes.extend(
            left.iter().map(|(why, names)| {
                format!("left {} as {}: {}", names.len(), why.names().1, by_ending(names))
            }),
        );
        notes
    }

    /// The summary's `checkpoint`.
    pub fn summary(&self) -> Json {
        let left: Map<_, _> =
            self.untrained.iter().map(|(name, why)| (name.clone(), why.names().0.into())).collect();
        let gradients = if self.has_gradients() { "given" } else { "made_up" };
        json!({"tensors": self.weights.len(), "weights": self.elements(), "gradients": gradients, "left": left})
    }
}

fn check_may_be_skipped_or_trained(entry: &Entry, all: &Collection) -> Result<()> {
    if entry.is_opaque() {
        let (what, ty) = (entry.describe(), entry.type_name());
        return Err(Error::invalid(format!(
            "{what} has the type `{ty}`, which cannot be read, and it may be a weight"
        ))
        .with_help("save it as floats (`.safetensors` has bf16), or leave it out with `--exclude`"));
    } else if is_saved_state(&entry.name, all) {
        return Err(Error::invalid(format!(
            "{} is an optimizer's saved state, not a weight",
            entry.describe()
        ))
        .with_help("keep the state apart from the weights, and give it with `--input`"));
    }
    Ok(())
}

/// A few names in full, and many as globs of their last parts, such as `*.running_mean`.
fn by_ending(names: &[&str]) -> String {
    const IN_FULL: usize = 8;
    if names.len() <= IN_FULL {
        return listed(names);
    }
    let mut endings: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    names
        .iter()
        .for_each(|name| endings.entry(&name[name.rfind(['.', '/']).unwrap_or(0)..]).or_default().push(name));
    let glob = |(ending, names): (&str, Vec<&str>)| {
        if let [only] = names[..] { only.to_owned() } else { format!("*{ending}") }
    };
    listed(&endings.into_iter().map(glob).collect::<Vec<_>>())
}
