//! A chip's settings, and the ways to read them.

use std::sync::Arc;

use super::parameter::Parameter;
use crate::element::ElementType;
use crate::evidence::{Cost, Evidence};
use crate::instruction::Class;

/// A chip. Every value is within its parameter's range.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    pub(super) name: String,
    pub(super) description: String,
    /// There is one setting for each [`Parameter`], and then one for each [`Class`].
    pub(super) settings: Vec<Setting>,
}

/// A parameter's value, and where that comes from.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Setting {
    pub value: u64,
    pub evidence: Evidence,
    pub source: Arc<str>,
}

impl Target {
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn description(&self) -> &str {
        &self.description
    }

    #[inline]
    pub fn setting(&self, parameter: Parameter) -> &Setting {
        &self.settings[parameter as usize]
    }

    /// The slots for which an instruction occupies its worker. A supervisor's instruction is counted in tile
    /// cycles instead.
    #[inline]
    pub fn slots(&self, class: Class) -> &Setting {
        &self.settings[Parameter::ALL.len() + class as usize]
    }

    #[inline]
    pub fn value(&self, parameter: Parameter) -> u64 {
        self.setting(parameter).value
    }

    #[inline]
    pub fn evidence(&self, parameter: Parameter) -> Evidence {
        self.setting(parameter).evidence
    }

    /// A parameter that is a number of cycles.
    #[inline]
    pub fn cycles(&self, parameter: Parameter) -> Cost {
        Cost::new(self.value(parameter), self.evidence(parameter))
    }

    #[inline]
    pub fn tiles(&self) -> u32 {
        self.value(Parameter::Tiles) as u32
    }

    #[inline]
    pub fn workers(&self) -> u32 {
        self.value(Parameter::Workers) as u32
    }

    pub fn clock_hz(&self) -> u64 {
        self.value(Parameter::ClockHz)
    }

    pub fn tile_bytes(&self) -> u64 {
        self.value(Parameter::TileBytes)
    }

    pub fn reserved_bytes(&self) -> u64 {
        self.value(Parameter::ReservedBytes)
    }

    #[inline]
    pub fn data_path_bytes(&self) -> u64 {
        self.value(Parameter::DataPathBits) / 8
    }

    /// The elements in one vector.
    #[inline]
    pub fn vector_width(&self, ty: ElementType) -> u64 {
        self.data_path_bytes() / ty.size() as u64
    }
}
