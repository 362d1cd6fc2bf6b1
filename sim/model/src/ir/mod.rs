//! The model itself: values, the ops that make them, and the builder that appends those.

mod builder;
mod constant;
mod fold;
mod graph;
mod infer;
mod number;
mod op;
mod shape;
mod stored;
mod term;
mod types;
mod views;
mod window;

pub use self::builder::Builder;
pub use self::constant::Constant;
pub use self::graph::{Model, Node, Origin, Pass, Source, Value, ValueId, View};
pub use self::number::Number;
pub use self::op::{Activation, HandOver, LossReduction, Nll, Norm, NormKind, Op, Reduction, Span};
pub use self::shape::{broadcast_shapes, count_elements, from_either_end};
pub use self::stored::{Location, Role, StoredTensor};
pub use self::term::{Expression, Function, Term};
pub use self::types::{DataType, TensorType};
pub use self::window::{Convolution, Pooling};
