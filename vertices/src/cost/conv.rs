//! The vertices among which poplin chooses for a tile's share of a matmul or a convolution.

use isa::ElementType::{self, F16};
use isa::Target;

use super::amp::{AmpShape, AmpVertex, NARROW_UNITS, amp_shape};
use super::amp_windows::AmpWindowsVertex;
use super::hmac::HmacVertex;
use super::sweep::Sweep;
use super::tile::{Schedule, Tile};
use super::{slic, vmac};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ConvMethod {
    /// All the AMP units that the types allow.
    Amp,
    /// Eight of the AMP units, so that the output channels can be split more finely.
    NarrowAmp,
    /// Dot products on the workers, which load no weights.
    Hmac,
    /// The AMP units with a kernel that slides, so many of its rows at once, and so many groups combined into one.
    AmpWindows { rows: u8, groups: u8 },
    /// Four columns of a kernel at once, for groups of 1, 2 or 4 channels that together have 4.
    Slic { channels: u8 },
    /// Multiply-adds of vectors that run across the groups.
    Vmac,
}

impl ConvMethod {
    /// The groups that it takes at once.
    pub fn groups(self) -> u64 {
        match self {
            Self::Amp | Self::NarrowAmp | Self::Hmac => 1,
            Self::AmpWindows { groups, .. } => groups.into(),
            Self::Slic { channels } => slic::LANES / u64::from(channels),
            Self::Vmac => vmac::LANES,
        }
    }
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
            ConvMethod::AmpWindows { rows, groups } => {
                let (rows, groups) = (u64::from(rows), u64::from(groups));
                (rows * groups <= whole.input_group).then(|| AmpShape {
                    input_group: whole.input_group / (rows * groups),
                    output_group: whole.output_group.div_ceil(groups),
                    macs_per_cycle: whole.macs_per_cycle.div_ceil(groups),
                })
            }
            ConvMethod::Slic { channels } => {
                let (channels, slots) = (u64::from(channels), if self.partials == F16 { 1 } else { 2 });
                let macs_per_cycle = slic::LANES * slic::WIDTH * channels / slots;
                let shape = AmpShape { input_group: channels, output_group: channels, macs_per_cycle };
                // A chip whose matrix unit is slower than that has no such instruction.
                (self.input == F16 && macs_per_cycle <= whole.macs_per_cycle).then_some(shape)
            }
            ConvMethod::Vmac => (self.input == F16).then_some(AmpShape {
                input_group: 1,
                output_group: 1,
                macs_per_cycle: vmac::LANES / 2,
            }),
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
            ConvMethod::AmpWindows { .. } => format!("ConvPartialnx1<{input}, {partials}{loads}>"),
            ConvMethod::Slic { .. } => format!("ConvPartial1xNSLIC<{input}, {partials}>"),
            ConvMethod::Vmac => format!("ConvPartialVerticalMac<{input}, {partials}>"),
        }
    }

    pub(super) fn schedule_windows<'t>(self, tile: &Tile<'t>, sweep: &Sweep) -> Schedule<'t> {
        let Self { method, input, partials, wide_weight_loads } = self;
        let on_amp = |rows: u8, groups: u8| {
            let (rows, groups) = (rows.into(), groups.into());
            AmpWindowsVertex { input, partials, rows, groups, wide_weight_loads }.schedule(tile, sweep)
        };
        match method {
            ConvMethod::Amp | ConvMethod::NarrowAmp => on_amp(1, 1),
            ConvMethod::AmpWindows { rows, groups } => on_amp(rows, groups),
            ConvMethod::Hmac => HmacVertex { input, partials }.schedule_windows(tile, sweep),
            ConvMethod::Slic { channels } => slic::schedule(tile, partials, channels.into(), sweep),
            ConvMethod::Vmac => vmac::schedule(tile, partials, sweep),
        }
    }

    pub(super) fn schedule<'t>(self, tile: &Tile<'t>, extents: [u64; 4]) -> Schedule<'t> {
        let Self { method, input, partials, wide_weight_loads } = self;
        match method {
            _ if extents.contains(&0) => Schedule::idle(tile),
            ConvMethod::Hmac => HmacVertex { input, partials }.schedule(tile, extents),
            _ => {
                let is_narrow = method == ConvMethod::NarrowAmp;
                AmpVertex { input, partials, is_narrow, wide_weight_loads }.schedule(tile, extents)
            }
        }
    }
}
