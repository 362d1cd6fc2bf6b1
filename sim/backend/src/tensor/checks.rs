//! The checks that ops make of two operands. Each error names the op's field.

use super::view::Tensor;
use crate::error::{Error, Result};

#[doc(hidden)]
impl Tensor {
    /// Requires that the operand in `field` has this one's shape.
    pub fn check_shape_of(&self, field: &str, other: &Tensor) -> Result<()> {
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

    pub fn check_type_of(&self, field: &str, other: &Tensor) -> Result<()> {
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
    pub fn check_shape(&self, field: &str, wanted: &[usize]) -> Result<()> {
        if self.shape() != wanted {
            return Err(Error::invalid(format!(
                "`{field}` must have shape {wanted:?}, but is {}",
                self.describe()
            ))
            .at(field));
        }
        Ok(())
    }

    pub fn broadcast_to(&self, result: &Tensor) -> Result<Tensor> {
        self.broadcast(result.shape()).ok_or_else(|| {
            Error::invalid(format!("{} does not broadcast to {}", self.describe(), result.describe()))
                .with_help("counting from the last axis, each extent must be the result's or 1; `x[:, None]` adds an axis")
        })
    }
}
