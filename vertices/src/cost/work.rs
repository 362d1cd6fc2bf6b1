//! What a tile is asked to do.

use std::sync::Arc;

use isa::{ElementType, Listing};
use strum::IntoStaticStr;

use super::conv::{ConvMethod, ConvVertex};
use super::generator::Generator;
use super::pooling::PoolVertex;
use super::regions::Regions;
use super::sweep::{ConvBlock, Sweep};
use crate::formula::{Binary, Formula, FormulaNode, Op, Reduction};
use crate::sliding::Windows;

/// One tile's job in a compute set. The vertices that do it are chosen as PopLibs would choose them.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Work {
    /// A library vertex for one operation, and a generated codelet for more.
    Map {
        formula: Arc<Formula>,
        in_place: bool,
    },
    /// `x += scale * y`.
    ScaledAdd {
        x: ElementType,
        y: ElementType,
        scale: ElementType,
    },
    /// `x = a * x + b * y`, where `a` and `b` have the type `scale`.
    AxPlusBy {
        x: ElementType,
        y: ElementType,
        scale: ElementType,
    },
    /// An activation, or the gradient of one, that has a vertex of its own.
    NonLinearity(NonLinearity, ElementType),
    /// A binary operation whose second operand repeats. Each region is a row.
    BroadcastVector(Binary, Repeating, ElementType),
    Fill(ElementType),
    /// A copy within the tile.
    Copy(ElementType),
    /// A copy within the tile that exchanges rows and columns, in square blocks.
    Transpose(ElementType),
    Reduce {
        kind: Reduction,
        input: ElementType,
        output: ElementType,
    },
    /// Adds `offsets` scaled rows to the rows that they index, charged as if every index hit.
    MultiUpdateAdd {
        ty: ElementType,
        offsets: u64,
    },
    /// Copies the rows that `offsets` indices pick, charged as if every index hit.
    MultiSlice {
        ty: ElementType,
        offsets: u64,
    },
    /// Copies `slices` rows from, or with `update` to, places that are known only at run time.
    DynamicSlice {
        ty: ElementType,
        slices: u64,
        update: bool,
    },
    /// The product `[groups, m, k] @ [groups, k, n]`, whose right operand is the weights.
    ConvPartial {
        vertex: ConvVertex,
        /// The groups, m, k and n.
        extents: [u64; 4],
    },
    /// A block of a convolution whose kernel slides.
    ConvWindows {
        vertex: ConvVertex,
        sweep: Box<Sweep>,
    },
    /// Sums a matmul's partials. It has a region for each output.
    ReduceAdd {
        partials: ElementType,
        output: ElementType,
    },
    /// Finds the position of each region's greatest element, or with `least` its least.
    ClassGather {
        ty: ElementType,
        least: bool,
    },
    Pool(PoolVertex),
    Generator(Generator),
    ForLoopCounter,
    User(Vec<UserVertex>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum NonLinearity {
    GeluTanh,
    ReluGrad,
    SigmoidGrad,
    TanhGrad,
    GeluGrad,
    GeluTanhGrad,
}

/// How a broadcast operand meets the rows of the other.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Repeating {
    /// It has one value for each row, as a row's maximum does.
    ValueForEachRow,
    /// It is the same for every row, as a bias is.
    VectorAlongRows,
}

/// The cost that a user gives a vertex of their own.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum UserVertex {
    /// Cycles for which the vertex takes the whole tile.
    Cycles(u64),
    /// Slots for which the vertex takes one worker.
    WorkerCycles(u64),
    Kernel(Arc<Listing>),
}

impl Work {
    /// A tile's block of a convolution, which is a matrix product unless its kernel slides or its groups share vectors.
    pub fn convolving(vertex: ConvVertex, windows: &Windows, block: &ConvBlock) -> Self {
        use ConvMethod::{Amp, Hmac, NarrowAmp};
        if matches!((windows, vertex.method), ([None, None, None], Amp | NarrowAmp | Hmac)) {
            let [field, depth] = [block.field, block.depth].map(|side| side.iter().product());
            return Self::ConvPartial {
                vertex,
                extents: [block.groups, field, depth, block.output_channels],
            };
        }
        Self::ConvWindows { vertex, sweep: Box::new(Sweep::of(windows, block)) }
    }

    pub(super) fn flops(&self, regions: &[Regions]) -> u64 {
        let per_element = match *self {
            Self::ConvPartial { extents, .. } => return extents.into_iter().fold(2, u64::saturating_mul),
            Self::ConvWindows { ref sweep, .. } => return sweep.flops(),
            Self::ReduceAdd { .. } => 1,
            Self::Map { ref formula, .. } => float_operations(formula),
            Self::ScaledAdd { x, .. } if x.is_float() => 2,
            Self::NonLinearity(..) | Self::BroadcastVector(..) => 1,
            Self::AxPlusBy { x, .. } if x.is_float() => 3,
            Self::Reduce { kind, input, .. } if input.is_float() => {
                1 + u64::from(kind == Reduction::SquareSum)
            }
            Self::MultiUpdateAdd { ty, offsets } if ty.is_float() => offsets.saturating_mul(2),
            Self::Pool(vertex) => vertex.flops_per_element(),
            _ => 0,
        };
        per_element.saturating_mul(Regions::elements(regions))
    }
}

/// Counts the floating-point operations that are done for each element.
fn float_operations(formula: &Formula) -> u64 {
    let uniform = formula.uniform_nodes();
    let scalars_alone = uniform.last() == Some(&true);
    let counts = |(node, uniform): (&FormulaNode, &bool)| {
        matches!(node.op, Op::Unary(..) | Op::Binary(..)) && node.ty.is_float() && (scalars_alone || !uniform)
    };
    formula.nodes.iter().zip(&uniform).filter(|&pair| counts(pair)).count() as u64
}
