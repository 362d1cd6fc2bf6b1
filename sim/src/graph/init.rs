//! Giving a tensor its initial values.

use backend::error::Result;
use backend::program::{Init, Initial};

use super::builder::Graph;

impl Graph {
    /// Sets a tensor's initial values, in place of any earlier ones.
    pub fn init(&mut self, name: &str, init: Init) -> Result<()> {
        let named = self.named_mut(name)?;
        init.check(name, named.tensor.ty, named.shape()).map_err(|error| error.at("init"))?;
        named.initial = Some(Initial::Given(init));
        Ok(())
    }

    pub(crate) fn init_from(&mut self, name: &str, initial: Initial) -> Result<()> {
        self.named_mut(name)?.initial = Some(initial);
        Ok(())
    }

    pub(crate) fn has_initial_values(&self, name: &str) -> bool {
        self.names.get(name).is_some_and(|named| named.initial.is_some())
    }

    /// The initial values of a small tensor, if they were given one by one.
    pub(crate) fn initial_values(&self, name: &str) -> Result<Vec<f64>> {
        let named = self.named_tensor(name)?;
        Ok(match &named.initial {
            Some(Initial::Streamed(source)) => source.to_array(named.tensor.ty, named.shape())?.to_f64(),
            Some(Initial::Given(Init::Array(array))) => array.to_f64(),
            Some(Initial::Given(Init::Values(values))) => values.clone(),
            Some(Initial::Given(Init::Constant(value))) => vec![*value],
            _ => Vec::new(),
        })
    }
}
