//! Arithmetic on hyperparameters: folded if all are constants, and otherwise computed by scalar steps.

use backend::error::Result;
use backend::tensor::Tensor;
use isa::ElementType::{self, F32};
use rustc_hash::FxHashMap;

use crate::graph::{Graph, Scalar};
use crate::ops::Expr;

#[derive(Clone, Debug)]
pub(crate) enum Factor {
    Plain(Scalar),
    /// An `f32` expression, to be computed on the tile of the first tensor in it.
    Computed {
        expr: Expr,
        home: Tensor,
    },
}

impl Factor {
    pub fn is(&self, value: f64) -> bool {
        matches!(self, Self::Plain(scalar) if scalar.is(value))
    }

    pub fn expr(&self) -> Expr {
        match self {
            Self::Plain(Scalar::Tensor(tensor)) => as_type(&tensor.with_shape(&[]), F32),
            Self::Plain(constant) => constant.into(),
            Self::Computed { expr, .. } => expr.clone(),
        }
    }

    fn home(&self) -> Option<&Tensor> {
        match self {
            Self::Plain(Scalar::Tensor(home)) | Self::Computed { home, .. } => Some(home),
            Self::Plain(_) => None,
        }
    }
}

/// A tensor in an expression of this type, with a cast only if it needs one.
pub(super) fn as_type(tensor: &Tensor, ty: ElementType) -> Expr {
    if tensor.ty == ty { tensor.into() } else { Expr::from(tensor).cast(ty) }
}

impl<T: Into<Scalar>> From<T> for Factor {
    fn from(scalar: T) -> Self {
        Self::Plain(scalar.into())
    }
}

macro_rules! operators {
    ($($operator:ident $method:ident $identity:literal),*) => {$(
        impl<T: Into<Factor>> std::ops::$operator<T> for Factor {
            type Output = Factor;

            fn $method(self, right: T) -> Factor {
                let right: Factor = right.into();
                match (&self, &right, self.home().or(right.home())) {
                    (Self::Plain(Scalar::Constant(a)), Self::Plain(Scalar::Constant(b)), _) => a.$method(b).into(),
                    (_, _, Some(home)) if !right.is($identity) => {
                        Self::Computed { expr: self.expr().$method(right.expr()), home: home.clone() }
                    }
                    _ => self,
                }
            }
        }

        impl std::ops::$operator<Factor> for f64 {
            type Output = Factor;

            fn $method(self, right: Factor) -> Factor {
                Factor::from(self).$method(right)
            }
        }
    )*};
}

operators!(Sub sub 0.0, Mul mul 1.0, Div div 1.0);

impl std::ops::Neg for Factor {
    type Output = Factor;

    fn neg(self) -> Factor {
        self * -1.0
    }
}

/// The factors that a step needs. Each is computed once, before the first weight.
#[derive(Default)]
pub(crate) struct Scalars {
    known: FxHashMap<(usize, String), Tensor>,
    pending: Vec<(String, Tensor, Expr)>,
}

impl Scalars {
    /// Within one group of weights, a label always stands for the same factor.
    pub fn get(&mut self, graph: &mut Graph, group: usize, label: &str, factor: Factor) -> Result<Scalar> {
        let (expr, home) = match factor {
            Factor::Plain(scalar) => return Ok(scalar),
            Factor::Computed { expr, home } => (expr, home),
        };
        if let Some(known) = self.known.get(&(group, label.to_owned())) {
            return Ok(known.into());
        }
        let result = graph.temporary_like(label, F32, &home.with_shape(&[]))?;
        self.known.insert((group, label.to_owned()), result.clone());
        self.pending.push((label.to_owned(), result.clone(), expr));
        Ok(Scalar::Tensor(result))
    }

    pub fn compute(self, graph: &mut Graph) -> Result<()> {
        if self.pending.is_empty() {
            return Ok(());
        }
        graph.op("scalars", |graph| {
            self.pending
                .into_iter()
                .try_for_each(|(label, result, expr)| graph.named(&label).map(&result, expr))
        })
    }
}
