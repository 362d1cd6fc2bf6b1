//! The vertices among which poplin chooses for a tile's share of a matmul.

use isa::ElementType::{self, F16};
use isa::Target;

use super::amp::{AmpShape, AmpVertex, NARROW_UNITS, amp_shape};
use super::hmac::HmacVertex;
use super::tile::{Schedule, Tile};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ConvMethod {
    /// All the AMP units that the types allow.
    Amp,
    /// Eight of the AMP units, so that the output channels can be split more finely.
    NarrowAmp,
    /// Dot products on the workers, which load no weights.
    Hmac,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ConvVertex {
    pub method: ConvMethod,
    pub input: ElementType,
    pub partials: ElementType,
    /// Whether the AMP units' weights are loaded two vectors at a time.
    pub wide_weight_loads: bool,
}

impl ConvVertex {
    /// How it groups the channels, or `None` if the target has no such vertex for these types.
    pub fn shape(self, target: &Target) -> Option<AmpShape> {
        let whole = amp_shape(target, self.input, self.partials)?;
        match self.method {
            ConvMethod::Amp => Some(whole),
            ConvMethod::NarrowAmp => {
                (self.input == F16 && whole.output_group > NARROW_UNITS).then(|| whole.narrowed())
            }
            ConvMethod::Hmac => {
                let lanes = target.vector_width(self.input);
                let output_group = HmacVertex::output_group(self.partials);
                Some(AmpShape { input_group: lanes, output_group, macs_per_cycle: lanes })
            }
        }
    }

    pub fn name(self) -> String {
        let Self { input, partials, .. } = self;
        let loads = if self.wide_weight_loads { ", wide loads" } else { "" };
        match self.method {
            ConvMethod::Amp => format!("ConvPartial1x1Out<{input}, {partials}{loads}>"),
            ConvMethod::NarrowAmp => {
                format!("ConvPartial1x1Out<{input}, {partials}, {NARROW_UNITS} units{loads}>")
            }
            ConvMethod::Hmac => format!("ConvPartialHorizontalMac<{input}, {partials}>"),
        }
    }

    pub(super) fn schedule<'t>(self, tile: &Tile<'t>, extents: [u64; 4]) -> Schedule<'t> {
        let Self { method, input, partials, wide_weight_loads } = self;
        match method {
            _ if extents.contains(&0) => Schedule::idle(tile),
            ConvMethod::Hmac => HmacVertex { input, partials }.schedule(tile, extents),
            ConvMethod::Amp | ConvMethod::NarrowAmp => {
                let is_narrow = method == ConvMethod::NarrowAmp;
                AmpVertex { input, partials, is_narrow, wide_weight_loads }.schedule(tile, extents)
            }
        }
    }
}
