//! The graph: tensors, their mappings, and the program that ops append to. It holds no costs or values.

mod block;
mod builder;
mod init;
mod layout_table;
mod lowered;
mod mapping;
mod operand;
mod scope;
mod variable;
mod view_layout;

pub(crate) use self::block::OpContext;
pub(crate) use self::builder::ModelRecord;
pub use self::builder::{Graph, HalfOverflow};
pub use self::mapping::Mapping;
pub use self::operand::Scalar;
pub(crate) use self::variable::Label;
