//! What is laid over a program file. The same choices serve every command and every language.

use super::inputs::Inputs;
use crate::syntax::Value;
use crate::target::Target;

#[derive(Clone, Debug, Default)]
pub(crate) struct Choices {
    /// In place of the file's.
    pub target: Option<Target>,
    /// Under the keys of `--set`, in the order given. The last for a key wins.
    pub settings: Vec<(String, Value)>,
    pub inputs: Inputs,
}

impl Choices {
    pub fn get(&self, key: &str) -> Option<&Value> {
        self.settings.iter().rfind(|(other, _)| other == key).map(|(_, value)| value)
    }
}
