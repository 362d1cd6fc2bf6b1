//! The ops, each lowered to the graph's primitives as PopART and PopLibs lower it. No op has a cost of its own.

mod accumulate;
mod collective;
mod constant;
mod control;
mod copy;
mod execute;
mod expr;
mod gather;
mod increment_mod;
mod loops;
mod map;
pub(crate) mod matmul;
mod merge;
mod reduce;
mod scaled_add;
mod thresholded_relu;

pub use accumulate::Accumulation;
pub use collective::Collective;
pub(crate) use constant::constant_bits;
pub use control::Function;
pub(crate) use control::check_called;
pub use execute::{Listing, Vertex, VertexCost};
pub use expr::Expr;
pub use gather::OutOfRange;
pub use matmul::MatMul;
pub use reduce::Reduction;

/// Declares an op's `kind`: a public enum that parses from its names in a program file.
macro_rules! kinds {
    ($(#[$doc:meta])* $kind:ident { $($(#[$about:meta])* $variant:ident $name:literal),* $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum $kind { $($(#[$about])* $variant),* }

        impl $kind {
            pub(crate) const NAMES: &[&str] = &[$($name),*];

            /// The name in a program file.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name),* }
            }
        }

        impl std::str::FromStr for $kind {
            type Err = crate::Error;

            fn from_str(name: &str) -> crate::Result<Self> {
                match name {
                    $($name => Ok(Self::$variant),)*
                    _ => Err(crate::Error::unknown("kind", name, Self::NAMES).at("kind")),
                }
            }
        }
    };
}
pub(crate) use kinds;
