//! The checks on saved state that a run resumes from.

use backend::error::{Error, Result};
use rustc_hash::FxHashSet;

use super::instance::Instance;
use super::weight::ACCUMULATOR;
use crate::graph::Graph;

/// The optimizer's name in a generated program, with which the names of its state begin.
pub(crate) const OPTIMIZER: &str = "opt";

/// The letters of all the built-in kinds' state. `a` is the accumulator, which depends on the settings and not the kind.
const LETTERS: [&str; 8] = ["m", "v", "t", "s", "c", "d", "p", ACCUMULATOR];

/// The letter and the weight of a name such as `opt.m.w`, if it is one of this optimizer's form.
pub(crate) fn split_any_state_name<'n>(optimizer: &str, name: &'n str) -> Option<(&'n str, &'n str)> {
    name.strip_prefix(optimizer)?.strip_prefix('.')?.split_once('.')
}

/// The same, if the letter is a built-in kind's.
pub(crate) fn split_state_name<'n>(optimizer: &str, name: &'n str) -> Option<(&'n str, &'n str)> {
    split_any_state_name(optimizer, name).filter(|(letter, _)| LETTERS.contains(letter))
}

impl Instance {
    /// Checks the names of saved tensors, whose values the graph has taken where it has such a tensor.
    /// Returns those that this optimizer has no use for: the accumulators of a finished step.
    /// `has_taken` says whether the saved run was in the middle of a step.
    pub(super) fn check_saved<'n>(
        &self,
        graph: &Graph,
        saved: &[&'n str],
        has_taken: bool,
    ) -> Result<Vec<&'n str>> {
        let weights: FxHashSet<&str> = self.weights.iter().map(|weight| weight.name.as_str()).collect();
        let own = self.weights.iter().flat_map(|weight| &weight.state).map(|(letter, _)| letter.as_str());
        let letters: FxHashSet<&str> = own.chain(LETTERS).collect();
        let letter_of = |name| {
            split_any_state_name(&self.name, name)
                .filter(|(letter, weight)| letters.contains(letter) && weights.contains(weight))
        };
        let record = |key: &str| format!("{}.{key}", self.name);
        let counters = [record("n"), record("taken")];
        if !saved.iter().any(|name| letter_of(name).is_some() || *name == record("kind")) {
            return Ok(Vec::new());
        }
        self.check_kind(graph)?;
        let mut spare = Vec::new();
        for &name in saved.iter().filter(|name| !graph.has_tensor(name)) {
            match letter_of(name) {
                Some((ACCUMULATOR, _)) => spare.push(name),
                Some(_) => {
                    return Err(self.unsuitable(format!("it has `{name}`, which this one does not keep")));
                }
                None => spare.extend(counters.iter().any(|counter| counter == name).then_some(name)),
            }
        }
        if has_taken && (!spare.is_empty() || graph.replicas > 1) {
            return Err(self.unsuitable("it was saved between two gradients of one step".to_owned()).with_help(
                "such state resumes only on one replica, with the same settings; save it after an `optimizer_step`",
            ));
        }
        let mut needed = self.moments().chain(self.accumulators().filter(|_| has_taken));
        match needed.find(|state| !graph.has_initial_values(&state.name)) {
            Some(missing) => Err(self.unsuitable(format!("it lacks `{}`", missing.name))),
            None => Ok(spare),
        }
    }

    /// Checks what can be known only when the graph is complete.
    pub(super) fn check_before_run(&self, graph: &Graph) -> Result<()> {
        self.check_kind(graph)?;
        let Some(taken) = self.records.taken.as_ref().filter(|taken| !graph.has_initial_values(&taken.name))
        else {
            return Ok(());
        };
        if self.steps_without_gradients() {
            return Err(Error::invalid(format!(
                "`{}` has `accumulation_steps` above 1 but no `optimizer_accumulate`, so its steps take no gradient",
                self.name
            ))
            .with_help(format!(
                "run `optimizer_accumulate` before each step, or resume from state that has `{}`",
                taken.name
            )));
        }
        Ok(())
    }

    fn check_kind(&self, graph: &Graph) -> Result<()> {
        let bytes = graph.initial_values(&self.records.kind.name)?;
        let saved: String =
            bytes.iter().take_while(|&&byte| byte != 0.0).map(|&byte| byte as u8 as char).collect();
        if saved == self.kind_name {
            Ok(())
        } else {
            Err(self.unsuitable(format!("it was saved by `{saved}`")))
        }
    }

    fn unsuitable(&self, why: String) -> Error {
        let (name, kind) = (&self.name, &self.kind_name);
        Error::invalid(format!("the saved state does not suit `{name}`, which is `{kind}`: {why}")).with_help(
            "resume with the kind, the `momentum` and the weights that saved it, or start without it",
        )
    }
}
