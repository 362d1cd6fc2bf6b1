//! A tensor's initial values.

use std::sync::Arc;

use isa::ElementType;

use crate::array::{Array, ArraySource, encode};
use crate::error::{Error, Result};

#[derive(Debug)]
pub enum Initial {
    Given(Init),
    Streamed(Arc<dyn ArraySource>),
    /// The program needs an input here and has none, which matters only if the values do. The text says why.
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

impl Init {
    /// Checks that these values suit the tensor of this name.
    #[doc(hidden)]
    pub fn check(&self, name: &str, ty: ElementType, shape: &[usize]) -> Result<()> {
        let len: usize = shape.iter().product();
        let fits = |value: f64| {
            encode(ty, value).map(drop).ok_or_else(|| {
                Error::invalid(format!("`{name}` is {ty}, which cannot hold {value}"))
                    .with_help("change the value or the type")
            })
        };
        let require = |holds: bool, what: String| holds.then_some(()).ok_or_else(|| Error::invalid(what));
        match *self {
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
                if array.element_type() == ty {
                    Ok(())
                } else {
                    array.to_f64().into_iter().try_for_each(fits)
                }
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
}
