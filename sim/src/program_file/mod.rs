//! The program file, which is read into a [`Graph`] through the public builder.

mod api;
mod bindings;
mod block;
mod build;
mod checks;
mod choices;
mod control;
mod conv;
mod emit;
mod execute;
mod form;
mod function_table;
mod functions;
mod inputs;
mod layers;
mod listed_inputs;
mod losses;
mod model;
mod node;
mod op_table;
mod ops;
mod optimizers;
mod outline;
mod pooling;
mod program;
mod random;
mod scans;
mod schema;
mod tensors;
mod validate;
mod vertices;

pub(crate) use self::checks::Case;
pub(crate) use self::choices::Choices;
pub(crate) use self::inputs::Inputs;
pub use self::program::Program;
pub(crate) use self::schema::schema;
