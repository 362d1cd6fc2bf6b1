//! A tensor's initial values.

use std::sync::Arc;

use isa::ElementType;

use super::Graph;
use crate::array::{Source, encode};
use crate::{Array, Error, Result};

#[derive(Debug)]
pub(crate) enum Initial {
    Given(Init),
    Streamed(Arc<dyn Source>),
    /// The program needs an input here and has none, which matters only if the values do. It says why.
    Missing(Option<String>),
}

/// A tensor's initial values. Without one they are zero.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Init {
    /// One value for every element.
    Constant(f64),
    /// Every element, in row-major order.
    Values(Vec<f64>),
    /// An array of the tensor's shape, converted to its type.
    Array(Array),
    /// Normally distributed.
    Normal { mean: f64, std: f64, seed: u64 },
    /// Uniform in `low..high`.
    Uniform { low: f64, high: f64, seed: u64 },
    /// `start + step * i` for element `i`.
    Iota { start: f64, step: f64 },
}

impl Graph {
    /// Sets a tensor's initial values, in place of any earlier ones.
    pub fn init(&mut self, name: &str, init: Init) -> Result<()> {
        let named = self.named_mut(name)?;
        check_init(&init, name, named.tensor.ty, named.shape()).map_err(|error| error.at("init"))?;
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

fn check_init(init: &Init, name: &str, ty: ElementType, shape: &[usize]) -> Result<()> {
    let len: usize = shape.iter().product();
    let fits = |value: f64| {
        encode(ty, value).map(drop).ok_or_else(|| {
            Error::invalid(format!("`{name}` is {ty}, which cannot hold {value}"))
                .with_help("change the value or the type")
        })
    };
    let require = |holds: bool, what: String| holds.then_some(()).ok_or_else(|| Error::invalid(what));
    match *init {
        Init::Constant(value) => fits(value),
        Init::Values(ref values) => {
            require(
                values.len() == len,
                format!("`{name}` {shape:?} needs {len} values, not {}", values.len()),
            )?;
            values.iter().copied().try_for_each(fits)
        }
        Init::Array(ref array) => {
            require(
                array.shape() == shape,
                format!("`{name}` has shape {shape:?}, not {:?}", array.shape()),
            )?;
            if array.element_type() == ty { Ok(()) } else { array.to_f64().into_iter().try_for_each(fits) }
        }
        Init::Normal { mean, std, .. } => {
            require(
                mean.is_finite() && std.is_finite() && std >= 0.0,
                format!("`{name}` needs a finite `mean` and a finite `std` of 0 or more"),
            )?;
            if ty.is_float() { fits(mean).and(fits(std)) } else { fits(mean.round()) }
        }
        Init::Uniform { low, high, .. } => {
            require(
                low.is_finite() && high.is_finite() && low <= high,
                format!("`{name}` needs a finite `low` and `high`, in that order"),
            )?;
            let integers = [low.ceil(), (high.ceil() - 1.0).max(low.ceil())];
            (if ty.is_float() { [low, high] } else { integers }).into_iter().try_for_each(fits)
        }
        Init::Iota { start, step } => {
            (0..len.min(2)).chain(len.checked_sub(1)).try_for_each(|i| fits(start + step * i as f64))
        }
    }
}
