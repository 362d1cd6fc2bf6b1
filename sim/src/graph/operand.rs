//! The checks that ops make of their operands. Each error names the op's field.

use super::{Graph, Tensor};
use crate::geometry::HOST;
use crate::{Error, Result};

/// A number that an op takes. The two forms lower, and so cost, differently.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Scalar {
    /// Known when compiling, so it is on every tile that needs it.
    Constant(f64),
    /// A tensor of one element, which is broadcast from its tile at each use.
    Tensor(Tensor),
}

impl From<f64> for Scalar {
    fn from(value: f64) -> Self {
        Self::Constant(value)
    }
}

impl From<&Tensor> for Scalar {
    fn from(tensor: &Tensor) -> Self {
        Self::Tensor(tensor.clone())
    }
}

impl From<&Scalar> for Scalar {
    fn from(scalar: &Scalar) -> Self {
        scalar.clone()
    }
}

impl Scalar {
    pub(crate) fn is(&self, value: f64) -> bool {
        *self == Self::Constant(value)
    }
}

impl Graph {
    pub(crate) fn check_own(&self, tensor: &Tensor) -> Result<()> {
        if tensor.graph != self.id {
            return Err(Error::invalid(format!("`{}` belongs to another graph", tensor.name)));
        }
        Ok(())
    }

    /// Requires a fixed view of a tensor on the chip.
    pub(crate) fn check_operand(&self, field: &str, tensor: &Tensor) -> Result<()> {
        self.check_own(tensor)?;
        let name = &tensor.name;
        let problem = match self.settled(tensor.var).and_then(|layout| layout.off_chip()) {
            Some(HOST) => format!("`{name}` is in host memory, which only `copy` can reach"),
            Some(_) => format!("`{name}` is in remote memory, which only `copy` can reach"),
            None if !tensor.shifts.is_empty() => {
                format!("`{name}` has a run-time index, which only `copy` takes")
            }
            None => return Ok(()),
        };
        Err(Error::invalid(problem)
            .with_help("copy the part that you need into a tensor on the chip")
            .at(field))
    }

    pub(crate) fn check_float(&self, field: &str, tensor: &Tensor) -> Result<()> {
        self.check_operand(field, tensor)?;
        if !tensor.ty.is_float() {
            return Err(Error::invalid(format!(
                "`{field}` must be f32 or f16, but is {}",
                tensor.describe()
            ))
            .at(field));
        }
        Ok(())
    }

    pub(crate) fn check_single(&self, field: &str, tensor: &Tensor) -> Result<()> {
        self.check_operand(field, tensor)?;
        if tensor.elements() != 1 {
            return Err(Error::invalid(format!(
                "`{field}` must have one element, but is {}",
                tensor.describe()
            ))
            .at(field));
        }
        Ok(())
    }

    pub(crate) fn check_float_scalar(&self, field: &str, scalar: &Scalar) -> Result<()> {
        match scalar {
            Scalar::Constant(_) => Ok(()),
            Scalar::Tensor(tensor) => {
                self.check_single(field, tensor).and_then(|()| self.check_float(field, tensor))
            }
        }
    }
}

impl Tensor {
    /// Requires that the operand in `field` has this one's shape.
    pub(crate) fn check_shape_of(&self, field: &str, other: &Tensor) -> Result<()> {
        if self.shape() != other.shape() {
            return Err(Error::invalid(format!(
                "{} and {} differ in shape",
                self.describe(),
                other.describe()
            ))
            .with_help("slice or reshape one of them")
            .at(field));
        }
        Ok(())
    }

    pub(crate) fn check_type_of(&self, field: &str, other: &Tensor) -> Result<()> {
        if self.ty != other.ty {
            return Err(Error::invalid(format!(
                "{} and {} differ in type",
                self.describe(),
                other.describe()
            ))
            .with_help("convert one of them with a `map`")
            .at(field));
        }
        Ok(())
    }

    /// Requires the shape that an op gives its result.
    pub(crate) fn check_shape(&self, field: &str, wanted: &[usize]) -> Result<()> {
        if self.shape() != wanted {
            return Err(Error::invalid(format!(
                "`{field}` must have shape {wanted:?}, but is {}",
                self.describe()
            ))
            .at(field));
        }
        Ok(())
    }
}

impl Tensor {
    pub(crate) fn broadcast_to(&self, result: &Tensor) -> Result<Tensor> {
        self.broadcast(result.shape()).ok_or_else(|| {
            Error::invalid(format!("{} does not broadcast to {}", self.describe(), result.describe()))
                .with_help("counting from the last axis, each extent must be the result's or 1; `x[:, None]` adds an axis")
        })
    }
}
