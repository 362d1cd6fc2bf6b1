//! Inside a call, a function's parameters go by the names of that call's arguments.

use std::sync::Arc;

use crate::ids::VarId;
use crate::program::LoweredProgram;

/// The names that the enclosing calls give to parameters. It is cheap to clone.
#[derive(Clone, Debug, Default)]
pub struct CallerNames(Arc<[(VarId, Arc<str>)]>);

impl CallerNames {
    /// The names inside a further call, which pairs each parameter with its argument.
    pub(super) fn entering(&self, program: &LoweredProgram, arguments: &[(VarId, VarId)]) -> Self {
        if arguments.is_empty() {
            return self.clone();
        }
        let own = arguments.iter().map(|&(parameter, argument)| (parameter, self.name_of(program, argument)));
        Self(own.chain(self.0.iter().cloned()).collect())
    }

    /// A temporary that is named after a parameter follows that parameter.
    pub fn name_of(&self, program: &LoweredProgram, var: VarId) -> Arc<str> {
        let variable = &program.variables[var];
        match (self.0.iter().find(|(parameter, _)| *parameter == var), variable.derivation) {
            (Some((_, argument)), _) => argument.clone(),
            (None, Some((origin, purpose))) if !self.0.is_empty() => {
                format!("{} ({purpose})", self.name_of(program, origin)).into()
            }
            _ => variable.name.clone(),
        }
    }
}
