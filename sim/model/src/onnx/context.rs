//! What an op's translation works with: the node's inputs and attributes, and the builder.

use std::ops::{Deref, DerefMut};
use std::path::Path;

use super::functions::FlatNode;
use super::proto::AttributeProto;
use crate::error::{ModelError, Result, ensure};
use crate::ir::{Builder, Expression, Number, ValueId, from_either_end};
use crate::limits::ELEMENTS;

/// What a name of the file stands for.
#[derive(Clone, Debug)]
pub(super) enum Binding {
    Tensor(ValueId),
    Sequence(Vec<ValueId>),
}

/// It derefs to the builder, to which a translation appends.
pub(super) struct Context<'c> {
    pub builder: &'c mut Builder,
    pub node: &'c FlatNode,
    /// `None` for an input that is left empty.
    pub inputs: Vec<Option<Binding>>,
    /// Where external data starts.
    pub folder: &'c Path,
    /// Whether the model is to be trained.
    pub trains: bool,
    /// Whether the run is given values under the name of the node's result.
    pub is_given: bool,
}

impl<'c> Context<'c> {
    pub fn opset(&self) -> i64 {
        self.node.opset
    }

    pub fn optional(&self, position: usize) -> Result<Option<ValueId>> {
        match self.inputs.get(position) {
            Some(Some(Binding::Tensor(value))) => Ok(Some(*value)),
            Some(Some(Binding::Sequence(_))) => {
                Err(ModelError::invalid(format!("input {position} is a sequence")))
            }
            _ => Ok(None),
        }
    }

    pub fn input(&self, position: usize) -> Result<ValueId> {
        self.optional(position)?.ok_or_else(|| ModelError::invalid(format!("input {position} is missing")))
    }

    /// An input, as the start of an expression.
    pub fn term(&self, position: usize) -> Result<Expression> {
        self.input(position).map(Into::into)
    }

    /// All the inputs, of which there must be one at least.
    pub fn all_inputs(&self) -> Result<Vec<ValueId>> {
        (0..self.inputs.len().max(1)).map(|position| self.input(position)).collect()
    }

    pub fn output_count(&self) -> usize {
        self.node.proto.output.len()
    }

    pub fn has_output(&self, position: usize) -> bool {
        self.node.proto.output.get(position).is_some_and(|name| !name.is_empty())
    }

    /// The elements of an input that must be known before the model runs.
    pub fn known_input(&self, position: usize) -> Result<Option<Vec<Number>>> {
        let Some(value) = self.optional(position)? else { return Ok(None) };
        let constant = self.known(value)?.ok_or_else(|| {
            let name = &self.node.proto.input[position];
            ModelError::invalid(format!(
                "its input `{name}` must be a constant, and is known only as the model runs"
            ))
            .with_help(
                "the IPU's shapes are fixed when it compiles, so export the model with that value fixed",
            )
        })?;
        Ok(Some(constant.to_vec()))
    }

    pub fn known_number(&self, position: usize) -> Result<Option<Number>> {
        let Some(numbers) = self.known_input(position)? else { return Ok(None) };
        ensure!(numbers.len() == 1, "input {position} must be one number, and has {}", numbers.len());
        Ok(Some(numbers[0]))
    }

    pub fn known_ints(&self, position: usize) -> Result<Option<Vec<i64>>> {
        Ok(self.known_input(position)?.map(|numbers| numbers.into_iter().map(Number::to_i64).collect()))
    }

    /// A list that older opsets have as an attribute, and newer ones as an input.
    pub fn list(&self, name: &str, position: usize) -> Result<Option<Vec<i64>>> {
        self.ints(name).map_or_else(|| self.known_ints(position), |list| Ok(Some(list)))
    }

    pub fn attribute(&self, name: &str) -> Option<&'c AttributeProto> {
        self.node.proto.attribute.iter().find(|attribute| attribute.name == name)
    }

    pub fn int(&self, name: &str) -> Option<i64> {
        self.attribute(name).map(|attribute| attribute.i)
    }

    pub fn flag(&self, name: &str, default: bool) -> bool {
        self.int(name).map_or(default, |flag| flag != 0)
    }

    pub fn float(&self, name: &str, default: f32) -> f64 {
        self.attribute(name).map_or(default, |attribute| attribute.f).into()
    }

    pub fn ints(&self, name: &str) -> Option<Vec<i64>> {
        self.attribute(name).map(|attribute| attribute.ints.clone())
    }

    /// An attribute that is one of some words, of which the first is the default.
    pub fn choice(&self, name: &str, words: &[&'static str]) -> Result<&'static str> {
        let given = self.attribute(name).map_or(words[0].as_bytes(), |attribute| &attribute.s);
        words.iter().copied().find(|word| word.as_bytes() == given).ok_or_else(|| {
            ModelError::invalid(format!(
                "its `{name}` is `{}`, which is not supported",
                String::from_utf8_lossy(given)
            ))
            .with_help(format!("it can be `{}`", words.join("`, `")))
        })
    }

    /// The attribute `axis`, as one of a value's axes.
    pub fn axis(&self, value: ValueId, default: i64) -> Result<usize> {
        Ok(axes_among(&[self.int("axis").unwrap_or(default)], self.rank(value))?[0])
    }
}

impl Deref for Context<'_> {
    type Target = Builder;

    fn deref(&self) -> &Builder {
        self.builder
    }
}

impl DerefMut for Context<'_> {
    fn deref_mut(&mut self) -> &mut Builder {
        self.builder
    }
}

/// Something that a node must have. `name` is what ONNX calls it.
pub(super) fn required<T>(given: Option<T>, name: &str) -> Result<T> {
    given.ok_or_else(|| ModelError::invalid(format!("its `{name}` is missing")))
}

/// Distinct axes among `rank`, which count from the end if they are negative.
pub(super) fn axes_among(given: &[i64], rank: usize) -> Result<Vec<usize>> {
    let mut axes = Vec::new();
    for &axis in given {
        let found = from_either_end(axis, rank).filter(|found| !axes.contains(found));
        axes.push(
            found.ok_or_else(|| {
                ModelError::invalid(format!("{given:?} are not distinct axes among {rank}"))
            })?,
        );
    }
    Ok(axes)
}

/// Numbers of elements, each of which is `least` or more. `name` is what ONNX calls them.
pub(super) fn counts(given: &[i64], name: &str, least: usize) -> Result<Vec<usize>> {
    let count =
        |&number: &i64| usize::try_from(number).ok().filter(|count| (least..=ELEMENTS).contains(count));
    given.iter().map(count).collect::<Option<_>>().ok_or_else(|| {
        ModelError::invalid(format!("its `{name}` is {given:?}, and each must be from {least} to 2^48"))
    })
}

/// One such number.
pub(super) fn count(given: Option<i64>, name: &str, least: usize) -> Result<usize> {
    Ok(counts(&[required(given, name)?], name, least)?[0])
}
