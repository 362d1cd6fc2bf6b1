//! A model as plain data.

use std::fmt;
use std::sync::Arc;

use index_vec::{IndexVec, index_vec};
use isa::ElementType;
use rustc_hash::FxHashSet;

use super::constant::Constant;
use super::number::Number;
use super::op::Op;
use super::stored::StoredTensor;
pub use super::term::ValueId;
use super::term::{Function, Term};
use super::types::TensorType;

#[derive(Clone, Debug, Default)]
pub struct Model {
    pub values: IndexVec<ValueId, Value>,
    /// Each comes after those that make its inputs.
    pub nodes: Vec<Node>,
    pub inputs: Vec<ValueId>,
    pub outputs: Vec<(String, ValueId)>,
    /// The stored tensors that each run changes, as a batch norm does its statistics, each with its new value.
    pub updates: Vec<(ValueId, ValueId)>,
    /// The values that pass no gradient on.
    pub detached: FxHashSet<ValueId>,
    /// The type that the chip holds floating-point tensors in, if the user has chosen one.
    pub float: Option<ElementType>,
}

#[derive(Clone, Debug)]
pub struct Value {
    /// The file's name for it, or for the first of its values that it helps to make.
    pub name: Arc<str>,
    pub tensor_type: TensorType,
    pub source: Source,
}

#[derive(Clone, Debug)]
pub enum Source {
    Input,
    Stored(Arc<StoredTensor>),
    Constant(Constant),
    /// A `u32` from which a dropout draws its mask. It differs for each such value, and for each run of the model.
    Key(u32),
    /// An `f32` that the loss is multiplied by before it is differentiated.
    LossScale,
    Node,
    /// Views are nodes until they are [detached](crate::passes::detach_views).
    View(Box<View>),
}

/// Another value's elements, rearranged.
#[derive(Clone, Debug)]
pub struct View {
    pub op: Op,
    pub input: ValueId,
    /// The value at the start of the chain of views.
    pub root: ValueId,
    /// Chains of the same ops have the same number, which is never 0.
    pub chain: usize,
}

#[derive(Clone, Debug)]
pub struct Node {
    pub op: Op,
    pub inputs: Vec<ValueId>,
    pub outputs: Vec<ValueId>,
    pub origin: Arc<Origin>,
    pub pass: Pass,
    /// Its stage of the pipeline. With N forward stages, the backward pass of stage s is in stage 2(N - 1) - s.
    pub stage: usize,
}

/// The node of the file that a node comes from.
#[derive(Debug, Default)]
pub struct Origin {
    /// Such as `bert.encoder.layer.3.attention`. Globs and errors use it.
    pub path: String,
    /// The path without a last part that only names the op. Steps are named by it.
    pub module: String,
    pub op_type: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Pass {
    #[default]
    Forward,
    Recomputed,
    Backward,
}

impl Model {
    pub fn type_of(&self, value: ValueId) -> &TensorType {
        &self.values[value].tensor_type
    }

    pub fn constant(&self, value: ValueId) -> Option<&Constant> {
        if let Source::Constant(constant) = &self.values[value].source { Some(constant) } else { None }
    }

    pub fn stored(&self, value: ValueId) -> Option<&Arc<StoredTensor>> {
        if let Source::Stored(stored) = &self.values[value].source { Some(stored) } else { None }
    }

    /// The number that a constant of one element is.
    pub fn scalar(&self, value: ValueId) -> Option<Number> {
        self.constant(value).filter(|_| self.type_of(value).elements() == 1)?.as_fill()
    }

    /// The values that are needed once the last node has run.
    pub fn results(&self) -> impl Iterator<Item = ValueId> {
        self.outputs.iter().map(|output| output.1).chain(self.updates.iter().map(|update| update.1))
    }

    /// Whether a node costs nothing. A cast between two types that the chip holds alike is a view too.
    pub fn is_view(&self, node: &Node) -> bool {
        match &node.op {
            Op::Map(Term::Apply(Function::Cast(ty), operands)) if operands[0] == Term::Operand(0) => {
                self.type_of(node.inputs[0]).ty.on_chip(self.float) == ty.on_chip(self.float)
            }
            op => op.is_view(),
        }
    }

    pub fn view(&self, value: ValueId) -> Option<&View> {
        if let Source::View(view) = &self.values[value].source { Some(view) } else { None }
    }

    /// The value that a detached view is of, or else the value itself.
    pub fn root(&self, value: ValueId) -> ValueId {
        self.view(value).map_or(value, |view| view.root)
    }

    /// For each value, the position of the last node that reads it or a detached view of it. That of a result is
    /// past the last node.
    pub fn last_reads(&self) -> IndexVec<ValueId, Option<usize>> {
        let mut last = index_vec![None; self.values.len()];
        for (position, node) in self.nodes.iter().enumerate() {
            node.inputs.iter().for_each(|&input| last[self.root(input)] = Some(position));
        }
        self.results().for_each(|result| last[self.root(result)] = Some(self.nodes.len()));
        last
    }

    /// For each value, the one that a chain of view nodes makes it from, or else itself.
    pub fn roots(&self) -> IndexVec<ValueId, ValueId> {
        let mut roots: IndexVec<ValueId, ValueId> = self.values.indices().collect();
        for node in self.nodes.iter().filter(|node| self.is_view(node)) {
            roots[node.outputs[0]] = roots[node.inputs[0]];
        }
        roots
    }

    /// Two for each multiply-add of a matmul or a convolution, as the model states it.
    pub fn flops(&self, node: &Node) -> f64 {
        let per_output = |weights: &TensorType| weights.shape[1..].iter().product::<usize>();
        let [a, b, result] = match (&node.inputs[..], &node.outputs[..]) {
            (&[a, b], &[result]) => [a, b, result].map(|value| self.type_of(value)),
            _ => return 0.0,
        };
        let (outputs, depth) = match node.op {
            Op::MatMul => (result.elements(), a.shape[a.rank() - 1]),
            Op::Conv(_) => (result.elements(), per_output(b)),
            Op::ConvTranspose(..) => (a.elements(), per_output(b)),
            Op::ConvWeightsGrad(..) => (a.elements(), per_output(result)),
            _ => (0, 0),
        };
        2.0 * outputs as f64 * depth as f64
    }
}

impl Pass {
    pub fn name(self) -> &'static str {
        ["forward", "recomputed", "backward"][self as usize]
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "in `{}` ({})", self.path, self.op_type)
    }
}
