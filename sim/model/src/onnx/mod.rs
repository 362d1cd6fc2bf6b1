//! Reads ONNX files. Nothing here optimises: each node is only translated to the ops of the IR.

mod context;
mod file;
mod functions;
mod import;
mod inputs;
mod mapped;
mod ops;
mod order;
mod origin;
mod proto;
mod tensor;

pub use self::file::OnnxFile;
pub use self::import::{ImportOptions, import};
pub use self::inputs::{Dimensions, GivenShapes};
