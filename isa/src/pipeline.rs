//! Times instruction bundles on a tile's workers and its supervisor.

use std::fmt::{self, Write};

use crate::evidence::{Cost, Evidence};
use crate::instruction::{Class, Pipe};
use crate::target::{Parameter, Target};

/// Adds up the time of a run of code, and keeps the code too if it is to be shown.
#[derive(Clone, Debug)]
pub struct Pipeline<'t> {
    target: &'t Target,
    cycles: Cost,
    instructions: u64,
    sections: Option<Vec<Section>>,
}

/// What a thread issues at once: one instruction, or a main and an aux instruction together. It is repeated
/// `times` in a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Bundle {
    pub first: Class,
    pub second: Option<Class>,
    pub times: u32,
}

/// A stretch of code that a [`Pipeline`] ran.
#[derive(Clone, Debug)]
pub struct Section {
    pub label: String,
    pub bundles: Vec<Bundle>,
    pub trips: u64,
    /// The cycles of all the trips together.
    pub cycles: Cost,
}

impl Bundle {
    pub const fn one(class: Class) -> Self {
        Self { first: class, second: None, times: 1 }
    }

    pub const fn pair(main: Class, aux: Class) -> Self {
        debug_assert!(matches!((main.pipe(), aux.pipe()), (Pipe::Main, Pipe::Aux)));
        Self { first: main, second: Some(aux), times: 1 }
    }

    #[must_use]
    pub const fn times(self, times: u32) -> Self {
        Self { times, ..self }
    }

    pub fn classes(self) -> impl Iterator<Item = Class> {
        std::iter::once(self.first).chain(self.second)
    }
}

/// Writes the bundle as a kernel listing would.
impl fmt::Display for Bundle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = if self.times == 1 { String::new() } else { format!("{} * ", self.times) };
        text += self.first.name();
        if let Some(second) = self.second {
            write!(text, " | {}", second.name())?;
        }
        f.pad(&text)
    }
}

impl Target {
    /// The tile cycles from one issue of a worker to its next, which is one slot.
    ///
    /// The tile issues for one worker each cycle, and a worker's instruction must leave the pipeline before
    /// its next enters. So too few workers leave cycles empty, and further ones only wait longer.
    #[inline]
    pub fn rotation(&self) -> u64 {
        self.value(Parameter::Workers).max(self.value(Parameter::PipelineDepth))
    }

    /// The tile cycles of one worker's `slots`, whose number rests on `basis`.
    #[inline]
    pub fn worker_slots(&self, slots: u64, basis: Evidence) -> Cost {
        let rotation = self.evidence(Parameter::Workers).max(self.evidence(Parameter::PipelineDepth));
        Cost::new(slots.saturating_mul(self.rotation()), basis.max(rotation))
    }

    /// The tile cycles of a bundle in code that rests on `basis`. A pair lasts as long as its slower half.
    #[inline]
    pub fn bundle_cycles(&self, bundle: Bundle, basis: Evidence) -> Cost {
        let first = self.slots(bundle.first);
        let slower = bundle.second.map(|class| self.slots(class)).filter(|aux| aux.value > first.value);
        let slower = slower.unwrap_or(first);
        let (slots, basis) = (slower.value * u64::from(bundle.times), basis.max(slower.evidence));
        match bundle.first.pipe() {
            Pipe::Supervisor => Cost::new(slots, basis),
            _ => self.worker_slots(slots, basis),
        }
    }
}

impl<'t> Pipeline<'t> {
    /// Makes a pipeline that only counts cycles, and so never allocates.
    pub fn new(target: &'t Target) -> Self {
        Self { target, cycles: Cost::default(), instructions: 0, sections: None }
    }

    /// Makes a pipeline that also keeps its [`sections`](Self::sections), to be shown.
    pub fn recording(target: &'t Target) -> Self {
        Self { sections: Some(Vec::new()), ..Self::new(target) }
    }

    /// An empty pipeline of the same kind, for another thread or another way to do the work.
    #[inline]
    pub fn fork(&self) -> Self {
        if self.sections.is_some() { Self::recording(self.target) } else { Self::new(self.target) }
    }

    /// Runs `bundles` `trips` times with nothing between the trips, as `rpt` does.
    #[inline]
    pub fn run(&mut self, label: &str, bundles: &[Bundle], trips: u64, basis: Evidence) {
        let mut trip = Cost::default();
        let mut instructions = 0;
        for &bundle in bundles {
            trip += self.target.bundle_cycles(bundle, basis);
            instructions += u64::from(bundle.times) * (1 + u64::from(bundle.second.is_some()));
        }
        self.instructions = self.instructions.saturating_add(instructions);
        self.add(label, bundles, trips, trip * trips);
    }

    /// Spends cycles whose instructions are not known.
    pub fn wait(&mut self, label: &str, cycles: Cost) {
        self.add(label, &[], 1, cycles);
    }

    /// Runs what `other` ran, `times` over.
    #[inline]
    pub fn append(&mut self, other: &Self, times: u64) {
        self.cycles += other.cycles * times;
        self.instructions = self.instructions.saturating_add(other.instructions);
        for section in other.sections() {
            let trips = section.trips.saturating_mul(times);
            self.record(&section.label, &section.bundles, trips, section.cycles * times);
        }
    }

    pub fn target(&self) -> &'t Target {
        self.target
    }

    pub fn cycles(&self) -> Cost {
        self.cycles
    }

    /// How many instructions the pipeline was given. The body of a loop counts once.
    pub fn instructions(&self) -> u64 {
        self.instructions
    }

    /// The code that ran, with equal sections merged. It is empty unless the pipeline is
    /// [`recording`](Self::recording).
    pub fn sections(&self) -> &[Section] {
        self.sections.as_deref().unwrap_or_default()
    }

    #[inline]
    fn add(&mut self, label: &str, bundles: &[Bundle], trips: u64, cycles: Cost) {
        self.cycles += cycles;
        if self.sections.is_some() {
            self.record(label, bundles, trips, cycles);
        }
    }

    fn record(&mut self, label: &str, bundles: &[Bundle], trips: u64, cycles: Cost) {
        let Some(sections) = self.sections.as_mut().filter(|_| cycles.total() > 0) else { return };
        let bundles: Vec<Bundle> = bundles.iter().copied().filter(|bundle| bundle.times > 0).collect();
        match sections.iter_mut().find(|section| section.label == label && section.bundles == bundles) {
            Some(section) => {
                section.trips = section.trips.saturating_add(trips);
                section.cycles += cycles;
            }
            None => sections.push(Section { label: label.to_owned(), bundles, trips, cycles }),
        }
    }
}
