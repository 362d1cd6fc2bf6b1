//! Appends ops to a model. It infers their shapes, and folds those whose inputs are constants.

use std::sync::Arc;

use index_vec::{IndexVec, index_vec};

use super::constant::Constant;
use super::fold::fold;
use super::graph::{Model, Node, Origin, Pass, Source, Value, ValueId};
use super::infer::infer;
use super::number::Number;
use super::op::Op;
use super::shape::count_elements;
use super::term::{Expression, Function, Term};
use super::types::{DataType, TensorType};
use crate::error::{ModelError, Result};
use crate::limits::{CONSTANT_ELEMENTS, FOLDED_ELEMENTS, VALUES};

#[derive(Debug, Default)]
pub struct Builder {
    pub model: Model,
    /// What the next nodes come from, and what their results are called.
    pub origin: Arc<Origin>,
    pub pass: Pass,
    pub stage: usize,
    pub name: Arc<str>,
    /// The position of the node that makes each value.
    producers: IndexVec<ValueId, Option<usize>>,
    constant_elements: usize,
}

impl Builder {
    /// Starts a model's nodes afresh, and gives back the old ones, which a pass keeps or replaces.
    pub fn rebuilding(mut model: Model) -> (Self, Vec<Node>) {
        let (nodes, producers) = (std::mem::take(&mut model.nodes), index_vec![None; model.values.len()]);
        (Self { model, producers, ..Self::default() }, nodes)
    }

    /// Appends a node whose results exist already.
    pub fn keep(&mut self, node: Node) {
        node.outputs.iter().for_each(|&output| self.producers[output] = Some(self.model.nodes.len()));
        self.model.nodes.push(node);
    }

    pub fn add_value(&mut self, name: Arc<str>, tensor_type: TensorType, source: Source) -> Result<ValueId> {
        count_elements(&tensor_type.shape)?;
        if self.model.values.len() >= VALUES {
            return Err(ModelError::limit(format!("the model is translated to more than {VALUES} values")));
        }
        self.producers.push(None);
        Ok(self.model.values.push(Value { name, tensor_type, source }))
    }

    pub fn constant(&mut self, constant: Constant) -> Result<ValueId> {
        self.count_constant(constant.kept().len())?;
        self.add_value(self.name.clone(), constant.tensor_type(), Source::Constant(constant))
    }

    /// A constant whose elements follow from their indices. Its size is checked before any is made.
    pub fn generate(
        &mut self,
        ty: DataType,
        shape: &[usize],
        element: impl FnMut(&[usize]) -> Number,
    ) -> Result<ValueId> {
        self.count_constant(count_elements(shape)?)?;
        let constant = Constant::from_fn(ty, shape, element);
        self.add_value(self.name.clone(), constant.tensor_type(), Source::Constant(constant))
    }

    pub fn fill(&mut self, ty: DataType, shape: &[usize], value: impl Into<Number>) -> Result<ValueId> {
        self.constant(Constant::fill(ty, shape, value.into()))
    }

    fn count_constant(&mut self, elements: usize) -> Result<()> {
        self.constant_elements += elements;
        if self.constant_elements > CONSTANT_ELEMENTS {
            return Err(ModelError::limit(format!(
                "the constants fold to more than {CONSTANT_ELEMENTS} elements"
            ))
            .with_help("make the large ones inputs or initializers, or choose smaller dimensions"));
        }
        Ok(())
    }

    /// Appends an op, and returns its first result.
    pub fn apply(&mut self, op: Op, inputs: &[ValueId]) -> Result<ValueId> {
        Ok(self.apply_all(op, inputs)?[0])
    }

    pub fn apply_all(&mut self, op: Op, inputs: &[ValueId]) -> Result<Vec<ValueId>> {
        let results = infer(&op, &Vec::from_iter(inputs.iter().map(|&input| self.type_of(input))))?;
        results.iter().try_for_each(|result| count_elements(&result.shape).map(drop))?;
        let constants: Option<Vec<&Constant>> =
            inputs.iter().map(|&input| self.model.constant(input)).collect();
        if let Some(constants) = constants.filter(|_| !op.is_hand_over())
            && let Some(folded) = fold(&op, &constants, &results[0])?
        {
            self.count_constant(if folded.shares_elements_with(constants[0]) {
                0
            } else {
                folded.kept().len()
            })?;
            return Ok(vec![self.add_value(
                self.name.clone(),
                folded.tensor_type(),
                Source::Constant(folded),
            )?]);
        }
        let outputs =
            results.into_iter().map(|result| self.add_value(self.name.clone(), result, Source::Node));
        let outputs = outputs.collect::<Result<Vec<_>>>()?;
        let (origin, pass, stage) = (self.origin.clone(), self.pass, self.stage);
        self.keep(Node { op, inputs: inputs.to_vec(), outputs: outputs.clone(), origin, pass, stage });
        Ok(outputs)
    }

    /// Appends an element-wise expression, which must read at least one value.
    pub fn map(&mut self, expression: Expression) -> Result<ValueId> {
        if let Term::Operand(value) = expression {
            return Ok(value);
        }
        let mut inputs = Vec::new();
        let term = expression.with_leaves(&mut |value| {
            Term::Operand(inputs.iter().position(|&input| input == value).unwrap_or_else(|| {
                inputs.push(value);
                inputs.len() - 1
            }))
        });
        self.apply(Op::Map(term), &inputs)
    }

    pub fn cast(&mut self, x: ValueId, ty: DataType) -> Result<ValueId> {
        if self.data_type(x) == ty { Ok(x) } else { self.map(Term::from(x).cast(ty)) }
    }

    pub fn type_of(&self, value: ValueId) -> &TensorType {
        self.model.type_of(value)
    }

    pub fn data_type(&self, value: ValueId) -> DataType {
        self.type_of(value).ty
    }

    pub fn shape(&self, value: ValueId) -> Vec<usize> {
        self.type_of(value).shape.clone()
    }

    pub fn rank(&self, value: ValueId) -> usize {
        self.type_of(value).rank()
    }

    pub fn producer(&self, value: ValueId) -> Option<&Node> {
        self.producers[value].map(|position| &self.model.nodes[position])
    }

    /// If one function of values makes this value, that function and those values.
    pub fn as_call(&self, value: ValueId) -> Option<(Function, Vec<ValueId>)> {
        let Node { op: Op::Map(Term::Apply(function, operands)), inputs, .. } = self.producer(value)? else {
            return None;
        };
        let input =
            |operand: &Term<usize>| if let Term::Operand(at) = operand { Some(inputs[*at]) } else { None };
        Some((*function, operands.iter().map(input).collect::<Option<_>>()?))
    }

    /// The elements of a value that decides a shape. Stored tensors are read for it, though they are never folded.
    pub fn known(&self, value: ValueId) -> Result<Option<Constant>> {
        const MOST_VISITED: usize = 256;
        self.known_within(value, &mut { MOST_VISITED })
    }

    fn known_within(&self, value: ValueId, visits: &mut usize) -> Result<Option<Constant>> {
        let node = match (&self.model.values[value].source, self.producer(value)) {
            _ if *visits == 0 || self.type_of(value).elements() > FOLDED_ELEMENTS => return Ok(None),
            (Source::Constant(constant), _) => return Ok(Some(constant.clone())),
            (Source::Stored(stored), _) => return stored.read().map(Some),
            (_, Some(node)) => node,
            (_, None) => return Ok(None),
        };
        *visits -= 1;
        let inputs = node.inputs.iter().map(|&input| self.known_within(input, visits));
        let Some(inputs) = inputs.collect::<Result<Option<Vec<_>>>>()? else { return Ok(None) };
        fold(&node.op, &Vec::from_iter(&inputs), self.type_of(value))
    }
}
