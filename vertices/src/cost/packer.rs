//! Pairs a generated codelet's main and aux instructions into bundles.

use isa::{Bundle, Class, Pipe};

/// A list scheduler. Each pipe keeps its order, and a result can be used by the very next bundle.
#[derive(Default)]
pub struct Packer {
    main: Vec<Option<Class>>,
    aux: Vec<Option<Class>>,
}

impl Packer {
    /// Places unpaired instructions no sooner than bundle `ready`, and returns the bundle after the last.
    pub fn place(&mut self, instructions: Bundle, mut ready: usize) -> usize {
        let class = instructions.first;
        for _ in 0..instructions.times {
            if class.pipe() == Pipe::Both {
                ready = ready.max(self.main.len()).max(self.aux.len());
                self.aux.resize(ready + 1, None);
            }
            let pipe = if class.pipe() == Pipe::Aux { &mut self.aux } else { &mut self.main };
            pipe.resize(ready.max(pipe.len()), None);
            pipe.push(Some(class));
            ready = pipe.len();
        }
        ready
    }

    /// Whether the hardware loop can hold these instructions. It takes neither a call nor a branch.
    pub fn fits_rpt(&self) -> bool {
        !self.main.iter().flatten().any(|&class| class.pipe() == Pipe::Both || class == Class::Branch)
    }

    pub fn finish(self) -> Vec<Bundle> {
        let at = |pipe: &[Option<Class>], index: usize| pipe.get(index).copied().flatten();
        let bundle = |index| match (at(&self.main, index), at(&self.aux, index)) {
            (Some(main), Some(aux)) => Some(Bundle::pair(main, aux)),
            (main, aux) => main.or(aux).map(Bundle::one),
        };
        (0..self.main.len().max(self.aux.len())).filter_map(bundle).collect()
    }
}
