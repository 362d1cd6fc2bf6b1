//! Where the next op goes, and how it is to be treated.

use std::ops::Range;

use backend::program::{Origin, ProgramNode};
use rustc_hash::FxHashMap;

/// The list of nodes that ops are being appended to.
#[derive(Debug, Default)]
pub(crate) struct OpenBlock {
    pub nodes: Vec<ProgramNode>,
    pub(super) labels: Labels,
    pub(super) next_op: NextOp,
    pub(super) depth: usize,
}

/// The labels of the ops in the enclosing scope.
#[derive(Debug, Default)]
pub(super) struct Labels {
    /// How often each has been used.
    pub uses: FxHashMap<String, u32>,
    /// Those within each scope that can be entered again.
    pub inner: FxHashMap<String, Labels>,
}

/// What has been said about the next op, before it is appended.
#[derive(Debug, Default)]
pub(super) struct NextOp {
    pub label: Option<String>,
    /// The bytes of the program file that it is read from.
    pub source: Option<Range<usize>>,
}

/// How the ops being appended are to be treated.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct OpContext {
    /// The IPU that runs them, and that holds the variables that they declare.
    pub ipu: u32,
    /// They take no cycles and no memory.
    pub free: bool,
    /// They give state its first values, and so have no say in any layout.
    pub loading: bool,
    /// The rest are kept in each [`Step`](backend::program::Step).
    pub origin: Origin,
    pub bookkeeping: bool,
    pub in_optimizer: bool,
    pub shared_rounding: bool,
    pub unrolled: bool,
}
