//! What a tile is asked to do, and the shape of the data that it does it to.

use std::sync::Arc;

use isa::{ElementType, Listing};

use super::map;
use crate::formula::{Formula, Op, Reduction};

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
    Fill(ElementType),
    /// A copy within the tile.
    Copy(ElementType),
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
    /// Copies `slices` rows from, or with `update` to, places that are known only at run time.
    DynamicSlice {
        ty: ElementType,
        slices: u64,
        update: bool,
    },
    /// `groups` products of an `m` by `k` and a `k` by `n` block, added to the partials if `accumulate`.
    Amp {
        input: ElementType,
        partials: ElementType,
        groups: u64,
        m: u64,
        k: u64,
        n: u64,
        accumulate: bool,
    },
    ForLoopCounter,
    User(Vec<UserVertex>),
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

/// `count` contiguous regions of `len` elements.
///
/// A reduction has `count` outputs of `len` inputs each. For a slice or an update, `len` is a row's length.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Regions {
    pub len: u64,
    pub count: u64,
    /// The rows that a slice or an update can reach.
    pub rows: u64,
    /// Whether neighbours in memory belong to different outputs of a reduction. Otherwise each output's
    /// inputs are contiguous.
    pub strided: bool,
}

impl Regions {
    pub const fn contiguous(len: u64) -> Self {
        Self::repeated(len, 1)
    }

    pub const fn repeated(len: u64, count: u64) -> Self {
        Self { len, count, rows: 1, strided: false }
    }

    /// The number of elements in all of the regions.
    pub fn elements(all: &[Self]) -> u64 {
        Self::sum(all, |len| len)
    }

    /// Adds up a function of each region's length, leaving out the empty ones.
    pub(super) fn sum(all: &[Self], of_len: impl Fn(u64) -> u64) -> u64 {
        Self::filled(all).fold(0, |sum, each| sum.saturating_add(of_len(each.len).saturating_mul(each.count)))
    }

    pub(super) fn filled(all: &[Self]) -> impl Iterator<Item = Self> {
        all.iter().copied().filter(|each| each.len > 0 && each.count > 0)
    }
}

impl Work {
    /// The vertex's name. Work with the same name runs the same code.
    pub fn name(&self) -> String {
        match self {
            Self::Map { formula, in_place } => map::name(formula, *in_place),
            Self::ScaledAdd { x, y, scale } => format!("ScaledAdd<{x}, {y}, {scale}>"),
            Self::AxPlusBy { x, y, scale } => format!("aXPlusbY<{x}, {y}, {scale}>"),
            Self::Fill(ty) => format!("Fill<{ty}>"),
            Self::Copy(ty) => format!("Copy<{ty}>"),
            Self::Reduce { kind, input, output } => format!("Reduce<{}, {input}, {output}>", kind.name()),
            Self::MultiUpdateAdd { ty, .. } => format!("MultiUpdateAdd<{ty}>"),
            Self::DynamicSlice { ty, update: false, .. } => format!("DynamicSlice<{ty}>"),
            Self::DynamicSlice { ty, update: true, .. } => format!("DynamicUpdateSlice<{ty}>"),
            Self::Amp { input, partials, .. } => format!("ConvPartial1x1Out<{input}, {partials}>"),
            Self::ForLoopCounter => "ForLoopCounter".to_owned(),
            Self::User(_) => "UserCodelet".to_owned(),
        }
    }

    pub(super) fn flops(&self, regions: &[Regions]) -> u64 {
        let per_element = match *self {
            Self::Amp { groups, m, k, n, .. } => {
                return [groups, m, k, n].into_iter().fold(2, u64::saturating_mul);
            }
            Self::Map { ref formula, .. } => float_operations(formula),
            Self::ScaledAdd { x, .. } if x.is_float() => 2,
            Self::AxPlusBy { x, .. } if x.is_float() => 3,
            Self::Reduce { kind, input, .. } if input.is_float() => {
                1 + u64::from(kind == Reduction::SquareSum)
            }
            Self::MultiUpdateAdd { ty, offsets } if ty.is_float() => offsets.saturating_mul(2),
            _ => 0,
        };
        per_element.saturating_mul(Regions::elements(regions))
    }
}

/// Counts the floating-point operations that are done for each element.
fn float_operations(formula: &Formula) -> u64 {
    let uniform = formula.uniform_nodes();
    let scalars_alone = uniform.last() == Some(&true);
    let counts = |(node, uniform): (&crate::formula::FormulaNode, &bool)| {
        matches!(node.op, Op::Unary(..) | Op::Binary(..)) && node.ty.is_float() && (scalars_alone || !uniform)
    };
    formula.nodes.iter().zip(&uniform).filter(|&pair| counts(pair)).count() as u64
}
