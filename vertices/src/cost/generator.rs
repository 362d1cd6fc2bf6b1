//! The vertices that make values: those that draw from the workers' random generators, and the one-hot encoder.

use isa::{ElementType, Evidence};

use super::regions::Regions;
use super::tile::{Schedule, Tile, alu, supervisor};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Generator {
    /// Seeds the workers' generators. Any one region stands for it.
    SetSeed,
    Uniform(ElementType),
    Normal(ElementType),
    /// Masks and scales at once.
    Dropout(ElementType),
    /// Writes a one for each label. Its regions are the labels.
    EncodeOneHot(ElementType),
}

impl Generator {
    pub(super) fn name(self) -> String {
        match self {
            Self::SetSeed => "SetSeed".to_owned(),
            Self::Uniform(ty) => format!("Uniform<{ty}>"),
            Self::Normal(ty) => format!("Normal<{ty}>"),
            Self::Dropout(ty) => format!("Dropout<{ty}>"),
            Self::EncodeOneHot(ty) => format!("EncodeOneHot<{ty}>"),
        }
    }

    pub(super) fn schedule<'t>(self, tile: &Tile<'t>, regions: &[Regions]) -> Schedule<'t> {
        let elements = Regions::elements(regions);
        let drawing = |ty: ElementType, launch, set_up, per_vector, basis| {
            let vectors = elements.div_ceil(tile.width(ty));
            let mut pipeline = tile.launched(launch);
            pipeline.run("set-up", &[alu(set_up)], 1, Evidence::Vendor);
            pipeline.run("loop", &[alu(per_vector)], vectors.div_ceil(tile.workers()), basis);
            Schedule::single(pipeline, "1D", vectors.min(tile.workers()), 20)
        };
        let set_up = |ty| if ty == ElementType::F16 { 24 } else { 22 };
        match self {
            Self::SetSeed => {
                let mut pipeline = tile.launched(14);
                pipeline.run("seeding", &[alu(27)], 1, Evidence::Vendor);
                Schedule::single(pipeline, "1D", tile.workers(), 16)
            }
            // The vendor's estimate has vectors wider than the data path, so this takes the normal's rate.
            Self::Uniform(ty) => drawing(ty, 4, set_up(ty), 4, Evidence::Inferred),
            Self::Normal(ty) => drawing(ty, 4, set_up(ty), 4, Evidence::Vendor),
            Self::Dropout(ty) => drawing(ty, 6, 24, 2, Evidence::Vendor),
            Self::EncodeOneHot(ty) => {
                let mut pipeline = tile.launched(0);
                let per_label = if ty == ElementType::F16 { 74 } else { 100 };
                pipeline.run("label", &[supervisor(per_label)], elements, Evidence::Vendor);
                Schedule::single(pipeline, "1D", 1, 24)
            }
        }
    }
}
