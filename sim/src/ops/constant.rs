//! The one rule for a number that is compiled into an op: it may round, but not overflow, wrap or become 0.

use backend::array::{decode, encode};
use backend::error::{Error, Result};
use isa::ElementType;

/// The bits of a constant in this type. `what` is what an error calls it, such as "the `modulus`".
pub(crate) fn constant_bits(what: &str, value: f64, ty: ElementType) -> Result<u32> {
    let (problem, help) = match encode(ty, value) {
        Some(bits) if value == 0.0 || decode(ty, bits) != 0.0 => return Ok(bits),
        Some(_) => (format!("would become 0 in {ty}"), "give a larger value, or work in a wider type"),
        None if ty == ElementType::F16 => {
            (format!("is too large for {ty}"), "give a value within ±65504, or work in f32")
        }
        None => {
            (format!("is one that {ty} cannot hold"), "give another value, or work in a type that holds it")
        }
    };
    let value = format!("{value:?}");
    Err(Error::invalid(format!("{what}, {}, {problem}", value.trim_end_matches(".0"))).with_help(help))
}
