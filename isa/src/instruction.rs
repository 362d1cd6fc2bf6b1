//! The classes of instruction and the pipe that each issues on. Their timing is in the target.

/// Where an instruction issues.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Pipe {
    /// A worker's loads, stores, integer arithmetic and branches.
    Main,
    /// A worker's floating-point arithmetic.
    Aux,
    /// A call to a library routine, which holds both of a worker's pipes.
    Both,
    /// The supervisor thread, which is outside the workers' rotation.
    Supervisor,
}

macro_rules! classes {
    ($($(#[$doc:meta])* $variant:ident $name:literal $pipe:ident,)*) => {
        /// Instructions that issue on one pipe and take the same time.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Class { $($(#[$doc])* $variant),* }

        impl Class {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The name in a kernel listing, and under `slots` in a target file.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name),* }
            }

            pub const fn pipe(self) -> Pipe {
                match self { $(Self::$variant => Pipe::$pipe),* }
            }
        }
    };
}

classes! {
    Load "load" Main,
    Store "store" Main,
    /// A load and a store at once, which needs operands in different banks.
    LoadStore "load_store" Main,
    Alu "alu" Main,
    Branch "branch" Main,
    /// Moves a word between the main and aux register files.
    Transfer "transfer" Main,
    FAdd "fadd" Aux,
    FMul "fmul" Aux,
    /// Multiplies and adds, as `axpy` and the accumulating instructions do.
    FMac "fmac" Aux,
    /// Comparisons, maximum, minimum and clamp.
    FCmp "fcmp" Aux,
    /// Moves, masks and sign changes.
    FMove "fmove" Aux,
    /// Conversions between types, and rounding to an integer.
    Convert "convert" Aux,
    FDiv "fdiv" Aux,
    FSqrt "fsqrt" Aux,
    FRsqrt "frsqrt" Aux,
    FExp "fexp" Aux,
    FLog "flog" Aux,
    FTanh "ftanh" Aux,
    FSigmoid "fsigmoid" Aux,
    /// This and the next three work on a pair of `f16`.
    HExp "hexp" Aux,
    HLog "hlog" Aux,
    HTanh "htanh" Aux,
    HSigmoid "hsigmoid" Aux,
    /// One step of the matrix unit.
    Amp "amp" Aux,
    IDiv "idiv" Both,
    UDiv "udiv" Both,
    IRem "irem" Both,
    URem "urem" Both,
    IPow "ipow" Both,
    FMod "fmod" Both,
    FPow "fpow" Both,
    /// Sine, cosine, tangent and their inverses.
    Trig "trig" Both,
    /// Other functions that are a short series: `cbrt`, `expm1`, `log1p`.
    Series "series" Both,
    /// This and the next three work on one element: an `f32`, or an `f16` with its conversions.
    FErf "ferf" Both,
    FGelu "fgelu" Both,
    HErf "herf" Both,
    HGelu "hgelu" Both,
    /// The routine by which compiled code stores less than a word, call included.
    NarrowStore "narrow_store" Both,
    SupervisorAlu "sup_alu" Supervisor,
    SupervisorLoad "sup_load" Supervisor,
    SupervisorBranch "sup_branch" Supervisor,
    /// Loads one data path's worth of weights into the matrix unit.
    LoadWeights "sup_weights" Supervisor,
}

impl Class {
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|class| class.name() == name)
    }
}
