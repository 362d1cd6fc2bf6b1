//! Fixes the shapes of a model's inputs, from what the user says and from the values that are given.

use indexmap::{IndexMap, IndexSet};

use super::proto::{DimensionProto, ValueInfoProto};
use super::tensor::data_type;
use crate::error::{ModelError, Result, ensure};
use crate::ir::TensorType;

/// The extents of symbolic axes, by name.
pub type Dimensions = IndexMap<String, usize>;

/// Shapes, by the names of tensors.
pub type GivenShapes = IndexMap<String, Vec<usize>>;

pub(super) struct InputShapes<'s> {
    pub dimensions: Dimensions,
    /// In place of the declared ones.
    pub replaced: &'s GivenShapes,
    /// Those of the values that the run is given, which may have one more leading axis.
    pub given: &'s GivenShapes,
}

impl<'s> InputShapes<'s> {
    /// The type of each input. The dimensions gain those that the given values decide.
    pub fn settle(&mut self, inputs: &[&ValueInfoProto]) -> Result<Vec<TensorType>> {
        let symbols: IndexSet<&str> = inputs
            .iter()
            .flat_map(|input| declared_axes(input).unwrap_or_default())
            .filter_map(symbol)
            .collect();
        check_known("dimension", self.dimensions.keys(), symbols.iter().copied())?;
        check_known("input", self.replaced.keys(), inputs.iter().map(|input| &*input.name))?;
        for input in inputs {
            let (axes, shape) = (declared_axes(input).unwrap_or_default(), self.stated_shape(input));
            for (axis, &extent) in axes.iter().zip(shape.unwrap_or_default()) {
                if let Some(name) = symbol(axis) {
                    self.dimensions.entry(name.to_owned()).or_insert(extent);
                }
            }
        }
        let open = Vec::from_iter(symbols.into_iter().filter(|name| !self.dimensions.contains_key(*name)));
        if !open.is_empty() {
            let flags = Vec::from_iter(open.iter().map(|name| format!("--dim {name}=N")));
            return Err(ModelError::invalid(format!(
                "its inputs have open dimensions: {}",
                quoted(open.into_iter())
            ))
            .with_help(format!("fix them with `{}`, or give the inputs with `--input`", flags.join(" "))));
        }
        let within = |input: &ValueInfoProto, error: ModelError| {
            error.within(format_args!("the input `{}`", input.name))
        };
        inputs.iter().map(|input| self.type_of(input).map_err(|error| within(input, error))).collect()
    }

    /// The shape that the user has stated for an input, or else that of one run's given values.
    fn stated_shape(&self, input: &ValueInfoProto) -> Option<&'s [usize]> {
        let of_values = || {
            let given = self.given.get(&input.name)?;
            let rank = declared_axes(input).map_or(given.len(), <[_]>::len);
            given.len().checked_sub(rank).filter(|&leading| leading <= 1).map(|leading| &given[leading..])
        };
        self.replaced.get(&input.name).map(Vec::as_slice).or_else(of_values)
    }

    fn type_of(&self, input: &ValueInfoProto) -> Result<TensorType> {
        let declared = input.r#type.as_ref().and_then(|ty| ty.tensor_type.as_ref());
        let ty = data_type(declared.ok_or_else(|| ModelError::invalid("it is no tensor"))?.elem_type.into())?;
        let stated = self.stated_shape(input);
        let extent = |(number, axis): (usize, &DimensionProto)| match symbol(axis) {
            Some(name) => self.dimensions.get(name).copied(),
            None => fixed(axis).or_else(|| stated?.get(number).copied()),
        };
        let shape = match declared_axes(input) {
            Some(axes) if self.replaced.contains_key(&input.name) => {
                let shape = stated.unwrap_or_default();
                ensure!(
                    shape.len() == axes.len(),
                    "it has {} axes, so its shape cannot be {shape:?}",
                    axes.len()
                );
                Some(shape.to_vec())
            }
            Some(axes) => axes.iter().enumerate().map(extent).collect(),
            None => stated.map(<[usize]>::to_vec),
        };
        shape.map(|shape| TensorType::new(ty, shape)).ok_or_else(|| {
            ModelError::invalid("it has an axis with neither an extent nor a name")
                .with_help(format!("give its whole shape, as in `--shape {}=8,128`", input.name))
        })
    }
}

/// `None` if even their number is open.
pub(super) fn declared_axes(input: &ValueInfoProto) -> Option<&[DimensionProto]> {
    Some(&input.r#type.as_ref()?.tensor_type.as_ref()?.shape.as_ref()?.dim)
}

/// Some exporters write -1 for an open axis.
fn fixed(axis: &DimensionProto) -> Option<usize> {
    axis.dim_value?.try_into().ok()
}

pub(super) fn symbol(axis: &DimensionProto) -> Option<&str> {
    Some(&*axis.dim_param).filter(|name| !matches!(*name, "" | "?") && fixed(axis).is_none())
}

fn check_known<'n>(
    what: &str,
    mut given: impl Iterator<Item = &'n String>,
    known: impl ExactSizeIterator<Item = &'n str> + Clone,
) -> Result<()> {
    let Some(stray) = given.find(|name| !known.clone().any(|other| other == *name)) else { return Ok(()) };
    let help = match known.len() {
        0 => "its shapes are fixed, and `--shape INPUT=8,128` replaces one".to_owned(),
        _ => format!("it has {}", quoted(known)),
    };
    Err(ModelError::invalid(format!("it has no {what} `{stray}`")).with_help(help))
}

fn quoted<'n>(names: impl Iterator<Item = &'n str>) -> String {
    Vec::from_iter(names.map(|name| format!("`{name}`"))).join(", ")
}
