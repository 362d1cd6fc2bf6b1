//! A step whose values follow from each element's index.

use vertices::cost::Work;

use crate::tensor::Tensor;

/// It runs on the tiles that hold `out`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Generate {
    pub out: Tensor,
    pub sequence: Sequence,
    /// The vertex that writes `out`. Without one, a later step's vertex stands for it.
    pub work: Option<Work>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Sequence {
    /// Each element's position along an axis, as a 32-bit integer.
    Positions { axis: usize },
    /// 1 where the position along `axis` is the label, and 0 elsewhere. `labels` are broadcast along that axis.
    /// One that is out of range is a fault, unless it is `ignored`.
    OneHot { axis: usize, labels: Tensor, ignored: Option<i64> },
    /// Draws that follow the run's seed, `seed`, and the one element of `state`, with which every tile is seeded.
    Random { distribution: Distribution, seed: u64, state: Tensor },
}

/// Each number is the bits of an `f64`, so that steps can be compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Distribution {
    Uniform { low: u64, high: u64 },
    Normal { mean: u64, std: u64 },
}

impl Generate {
    pub fn operand(&self) -> Option<&Tensor> {
        match &self.sequence {
            Sequence::Positions { .. } => None,
            Sequence::OneHot { labels: operand, .. } | Sequence::Random { state: operand, .. } => {
                Some(operand)
            }
        }
    }

    pub(super) fn views_mut(&mut self) -> Vec<&mut Tensor> {
        match &mut self.sequence {
            Sequence::Positions { .. } => vec![&mut self.out],
            Sequence::OneHot { labels: operand, .. } | Sequence::Random { state: operand, .. } => {
                vec![operand, &mut self.out]
            }
        }
    }
}
