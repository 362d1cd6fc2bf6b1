//! The checks that ops make of their operands. Each error names the op's field.

use backend::error::{Error, Result};
use backend::geometry::HOST;
use backend::tensor::Tensor;

use super::builder::Graph;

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
        let problem = match self.known_layout(tensor.var).and_then(|layout| layout.off_chip()) {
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

    /// Requires a view of any tensor, whose run-time indices are on the chip.
    pub(crate) fn check_copyable(&self, field: &str, tensor: &Tensor) -> Result<()> {
        self.check_own(tensor)?;
        tensor.shifts.iter().try_for_each(|shift| self.check_operand(field, &shift.index))
    }

    pub(crate) fn is_off_chip(&self, tensor: &Tensor) -> bool {
        self.known_layout(tensor.var).is_some_and(|layout| layout.off_chip().is_some())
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
