//! Runs a kernel's program a block at a time.

use std::cell::Cell;

use isa::ElementType;
use smallvec::SmallVec;

use super::{Body, Kernel, Operand, Operation, Place, Program};
use crate::kernel::fused::FusedPass;
use crate::kernel::hash::Indices;
use crate::kernel::pass::{BlockPass, Source};
use crate::kernel::primitive::MAX_OPERANDS;
use crate::kernel::simd::LANES;
use crate::kernel::{Fault, Scratch};

const VECTOR_BYTES: usize = 4 * LANES;

impl Kernel {
    /// Fills `out`. `uniforms` starts with what `bind` appended, and each input has as many elements as `out`.
    /// Stochastic rounding takes element `i` to have the index `first_index + i * index_step`.
    pub fn run(
        &self,
        scratch: &mut Scratch,
        uniforms: &[u32],
        inputs: &[Operand],
        out: &mut [u8],
        first_index: u64,
        index_step: i64,
    ) -> Result<(), Fault> {
        match &self.body {
            Body::Fill(slot) => fill(self.result_type, uniforms[*slot], out),
            Body::Copy(input) => match inputs[*input] {
                Operand::Bytes(bytes) => out.copy_from_slice(&bytes[..out.len()]),
                Operand::Out => {}
            },
            Body::Steps(program) => {
                let indices = Indices { first: first_index as u32, step: index_step as u32 };
                let padding = (inputs.len() + 1) * VECTOR_BYTES;
                let bytes = program.registers * program.block * 4 + MAX_OPERANDS * VECTOR_BYTES + padding;
                let (working, padded) = scratch.bytes(bytes).split_at_mut(bytes - padding);
                let size = self.result_type.size();
                let elements = (out.len() >> size.trailing_zeros()) / LANES * LANES;
                let (out, rest) = out.split_at_mut(elements * size);
                let run = Run {
                    kernel: self,
                    program,
                    uniforms,
                    working: cells(working),
                    indices,
                    elements,
                    inputs,
                    out: cells(out),
                };
                run.vectors()?;
                if !rest.is_empty() {
                    run.finish(rest, padded)?;
                }
            }
        }
        Ok(())
    }
}

fn fill(ty: ElementType, bits: u32, out: &mut [u8]) {
    match ty.size() {
        4 => out.as_chunks_mut().0.fill(bits.to_le_bytes()),
        2 => out.as_chunks_mut().0.fill((bits as u16).to_le_bytes()),
        _ => out.fill(bits as u8),
    }
}

#[inline(always)]
fn cells(bytes: &mut [u8]) -> &[Cell<u8>] {
    Cell::from_mut(bytes).as_slice_of_cells()
}

/// A program's work on a whole number of vectors.
#[derive(Clone, Copy)]
struct Run<'a> {
    kernel: &'a Kernel,
    program: &'a Program,
    uniforms: &'a [u32],
    /// The registers, then a vector for each operand that is a uniform.
    working: &'a [Cell<u8>],
    indices: Indices,
    elements: usize,
    inputs: &'a [Operand<'a>],
    out: &'a [Cell<u8>],
}

impl Run<'_> {
    #[inline(always)]
    fn vectors(&self) -> Result<(), Fault> {
        let Run { kernel, program, uniforms, working, .. } = *self;
        let register = |index: usize| &working[index * program.block * 4..][..program.block * 4];
        let repeated = &working[program.registers * program.block * 4..];
        let mut start = 0;
        while start < self.elements {
            let out = &self.out[start * kernel.result_type.size()..];
            let mut pass = BlockPass {
                sources: [Source::new(&[]); MAX_OPERANDS],
                target: out,
                elements: program.block.min(self.elements - start),
                key: u64::from(uniforms[0]) | u64::from(uniforms[1]) << 32,
                indices: self.indices.skip(start),
            };
            for step in &program.steps {
                for (position, (source, &place)) in pass.sources.iter_mut().zip(&step.operands).enumerate() {
                    *source = match place {
                        Place::Register(index) => Source::shared(register(index)),
                        Place::Input(index) => match self.inputs[index] {
                            Operand::Bytes(bytes) => Source::new(&bytes[start * kernel.input_sizes[index]..]),
                            Operand::Out => Source::shared(out),
                        },
                        Place::Uniform(slot) => {
                            let vector = &repeated[position * VECTOR_BYTES..][..VECTOR_BYTES];
                            let bytes: [u8; VECTOR_BYTES] = bytemuck::cast([uniforms[slot]; LANES]);
                            vector.iter().zip(bytes).for_each(|(cell, byte)| cell.set(byte));
                            Source::repeated(vector)
                        }
                    };
                }
                pass.target = step.register.map_or(out, register);
                match &step.operation {
                    Operation::Primitive(primitive) => kernel.simd.run((primitive, &pass))?,
                    Operation::Fused(fused, slots) => {
                        let coefficients = slots.map(|slot| uniforms[slot as usize]);
                        if fused.has_halves() {
                            kernel.simd.run(FusedPass::<true>(fused, &coefficients, &pass));
                        } else {
                            kernel.simd.run(FusedPass::<false>(fused, &coefficients, &pass));
                        }
                    }
                }
            }
            start += pass.elements;
        }
        Ok(())
    }

    /// Computes the elements after the last whole vector, from copies in `padded`.
    #[inline(never)]
    fn finish(&self, rest: &mut [u8], padded: &mut [u8]) -> Result<(), Fault> {
        let count = rest.len() / self.kernel.result_type.size();
        let (out, vectors) = padded.split_at_mut(VECTOR_BYTES);
        let mut inputs = SmallVec::<[Operand; 8]>::new();
        let sources = self.inputs.iter().zip(&self.kernel.input_sizes);
        for ((input, &size), vector) in sources.zip(vectors.chunks_exact_mut(VECTOR_BYTES)) {
            let bytes = match input {
                Operand::Bytes(bytes) => &bytes[self.elements * size..][..count * size],
                Operand::Out => &*rest,
            };
            match size {
                4 => pad::<4>(bytes, vector),
                2 => pad::<2>(bytes, vector),
                _ => pad::<1>(bytes, vector),
            }
            inputs.push(Operand::Bytes(vector));
        }
        let indices = self.indices.skip(self.elements);
        Run { indices, elements: LANES, inputs: &inputs, out: cells(out), ..*self }.vectors()?;
        rest.copy_from_slice(&out[..rest.len()]);
        Ok(())
    }
}

/// Repeats the last element, since any other value might be a divisor of zero.
fn pad<const SIZE: usize>(bytes: &[u8], vector: &mut [u8]) {
    let elements = bytes.as_chunks::<SIZE>().0;
    for (lane, padded) in vector.as_chunks_mut().0[..LANES].iter_mut().enumerate() {
        *padded = elements[lane.min(elements.len() - 1)];
    }
}
