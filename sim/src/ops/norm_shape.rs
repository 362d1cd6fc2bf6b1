//! The kinds of norm, and the one shape in which all of them are computed.

use backend::error::{Error, Result};
use backend::tensor::Tensor;
use strum::{IntoStaticStr, VariantArray, VariantNames};

/// Which elements a norm takes its statistics over. The last two take `x` as [batch, channels, ...].
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr, VariantArray, VariantNames)]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum NormKind {
    /// The trailing axes.
    Layer,
    /// The same, without subtracting the mean.
    Rms,
    /// Each sample's groups of channels.
    Group,
    /// Each channel, over the whole batch.
    Batch,
}

super::choice::named_choice!(NormKind);

/// The choices of a norm, which its gradient takes too.
#[derive(Clone, Copy, Debug)]
pub struct Norm {
    pub(super) kind: NormKind,
    axis: Option<isize>,
    groups: Option<usize>,
    pub(super) eps: f64,
    pub(super) momentum: f64,
    pub(super) training: bool,
    pub(super) stable: bool,
    pub(super) has_exact_variance: bool,
}

impl Norm {
    /// A norm with PyTorch's defaults.
    pub fn new(kind: NormKind) -> Self {
        Self {
            kind,
            axis: None,
            groups: None,
            eps: 1e-5,
            momentum: 0.1,
            training: true,
            stable: false,
            has_exact_variance: false,
        }
    }

    /// The first axis that a layer or RMS norm covers: the last by default.
    #[must_use]
    pub fn axis(self, axis: isize) -> Self {
        Self { axis: Some(axis), ..self }
    }

    /// Into how many groups a group norm cuts the channels.
    #[must_use]
    pub fn groups(self, groups: usize) -> Self {
        Self { groups: Some(groups), ..self }
    }

    /// What is added to the variance: 1e-5 by default.
    #[must_use]
    pub fn eps(self, eps: f64) -> Self {
        Self { eps, ..self }
    }

    /// The weight of this batch in a batch norm's running statistics: 0.1 by default.
    #[must_use]
    pub fn momentum(self, momentum: f64) -> Self {
        Self { momentum, ..self }
    }

    /// Whether a batch norm takes the batch's own statistics, as it does by default, or the running ones.
    #[must_use]
    pub fn training(self, training: bool) -> Self {
        Self { training, ..self }
    }

    /// Whether the mean is subtracted before the squares are summed. That is slower, and keeps its precision
    /// where the mean is far larger than the deviation.
    #[must_use]
    pub fn stable(self, stable: bool) -> Self {
        Self { stable, ..self }
    }

    /// Gives the values of the stable form at the price of the usual one, since a model's values are ONNX's.
    pub(crate) fn with_exact_variance(self) -> Self {
        Self { has_exact_variance: true, ..self }
    }
}

/// Every norm sees its input as [samples, groups, channels of a group, positions].
pub(super) struct NormShape {
    pub whole: [usize; 4],
    /// The axes that the statistics are taken over, and those that the scale and the bias repeat along.
    pub statistic_axes: &'static [usize],
    pub parameter_axes: &'static [usize],
    /// The shapes that users give the statistics and the parameters.
    statistics: Vec<usize>,
    parameters: Vec<usize>,
}

impl NormShape {
    pub fn of(norm: &Norm, x: &Tensor) -> Result<Self> {
        let refuse = |field: &str, problem: String| Err(Error::invalid(problem).at(field));
        let (shape, kind) = (x.shape(), norm.kind);
        let count = |extents: &[usize]| extents.iter().product::<usize>();
        let is_by_axis = matches!(kind, NormKind::Layer | NormKind::Rms);
        let misplaced = [
            ("axis", norm.axis.is_some() && !is_by_axis),
            ("groups", norm.groups.is_some() && kind != NormKind::Group),
            ("training", !norm.training && kind != NormKind::Batch),
        ];
        if let Some((field, _)) = misplaced.into_iter().find(|&(_, is_misplaced)| is_misplaced) {
            return refuse(field, format!("a `{}` norm has no `{field}`", kind.name()));
        } else if x.elements() == 0 {
            return refuse("x", format!("{} has no elements to normalise", x.describe()));
        } else if is_by_axis {
            let (rows, row) =
                shape.split_at(x.axis(norm.axis.unwrap_or(-1)).map_err(|error| error.at("axis"))?);
            let (whole, statistics, parameters) =
                ([count(rows), 1, count(row), 1], rows.to_vec(), row.to_vec());
            return Ok(Self {
                whole,
                statistic_axes: &[2, 3],
                parameter_axes: &[0, 3],
                statistics,
                parameters,
            });
        }
        let &[samples, channels, ref field @ ..] = shape else {
            return refuse("x", format!("{} must have a batch axis and a channel axis", x.describe()));
        };
        let (groups, statistic_axes, statistics): (_, &[usize], _) = match norm.groups {
            _ if kind == NormKind::Batch => (channels, &[0, 2, 3], vec![channels]),
            Some(groups) if groups > 0 && channels % groups == 0 => (groups, &[2, 3], vec![samples, groups]),
            _ => {
                return refuse(
                    "groups",
                    format!("a `group` norm needs `groups` that divide its {channels} channels"),
                );
            }
        };
        let whole = [samples, groups, channels / groups, count(field)];
        Ok(Self { whole, statistic_axes, parameter_axes: &[0, 3], statistics, parameters: vec![channels] })
    }

    /// How many elements each statistic is taken over.
    pub fn population(&self) -> f64 {
        self.statistic_axes.iter().map(|&axis| self.whole[axis] as f64).product()
    }

    /// Checks a statistic's shape, and views it with the input's four axes.
    pub fn statistic(&self, field: &str, tensor: &Tensor) -> Result<Tensor> {
        tensor.check_shape(field, &self.statistics)?;
        Ok(self.without(self.statistic_axes, tensor))
    }

    /// The same for a scale, a bias, or the gradient of one.
    pub fn parameter(&self, field: &str, tensor: &Tensor) -> Result<Tensor> {
        tensor.check_shape(field, &self.parameters)?;
        Ok(self.without(self.parameter_axes, tensor))
    }

    fn without(&self, axes: &[usize], tensor: &Tensor) -> Tensor {
        let shape: [usize; 4] =
            std::array::from_fn(|axis| if axes.contains(&axis) { 1 } else { self.whole[axis] });
        tensor.with_shape(&shape)
    }
}

/// Refuses results that share a variable with another operand, since a norm reads and writes in many steps.
pub(super) fn check_apart(results: &[(&str, Option<&Tensor>)], others: &[Option<&Tensor>]) -> Result<()> {
    for (number, &(field, result)) in results.iter().enumerate() {
        let Some(result) = result else { continue };
        let mut rest =
            results[..number].iter().map(|earlier| earlier.1).chain(others.iter().copied()).flatten();
        if rest.any(|other| other.var == result.var && (result.walks_like(other) || result.clobbers(other))) {
            return Err(Error::invalid(format!("`{field}` overlaps another operand in `{}`", result.name))
                .with_help("give it a tensor of its own")
                .at(field));
        }
    }
    Ok(())
}
