//! From a lowered program to what a run needs: each step's price, each variable's lifetime, and each tile's memory.

mod caller_names;
mod code_size;
mod executable;
mod expand;
mod gateway;
mod liveness;
mod memory;
mod out_of_memory;
mod outline;
mod peaks;
mod placement;
mod prices;
mod unknown;
mod written;

pub use self::executable::{Executable, compile};
pub(crate) use self::expand::{Item, ItemKind, visit};
pub use self::liveness::Liveness;
pub use self::out_of_memory::out_of_memory;
pub use self::outline::StepFacts;
