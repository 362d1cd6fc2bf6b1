//! Runs a kernel's program a block at a time.

use std::cell::Cell;

use isa::ElementType;
use smallvec::SmallVec;

use super::{BulkBody, BulkOperation, BulkProgram, BulkStep, Kernel, Operand, Place};
use crate::kernel::fault::Fault;
use crate::kernel::fused::{FusedPass, Upcoming};
use crate::kernel::hash::Indices;
use crate::kernel::pass::{BlockPass, OperandSource};
use crate::kernel::primitive::MAX_OPERANDS;
use crate::kernel::scratch::Scratch;
use crate::kernel::simd::MOST_LANES;

const VECTOR_BYTES: usize = 4 * MOST_LANES;

impl Kernel {
    /// Fills `out`. `uniforms` starts with what `bind` appended, and each input has as many elements as `out`.
    /// Stochastic rounding takes element `i` to have the index `first_index + i * index_step`.
    #[inline]
    pub fn run(
        &self,
        scratch: &mut Scratch,
        uniforms: &[u32],
        inputs: &[Operand],
        out: &mut [u8],
        first_index: u64,
        index_step: i64,
    ) -> Result<(), Fault> {
        self.run_reading_ahead(scratch, uniforms, inputs, out, (first_index, index_step), &[&[]; _])
    }

    /// As [`run`](Self::run). A fused loop also brings `upcoming` into the cache, while it waits for its arithmetic.
    pub fn run_reading_ahead(
        &self,
        scratch: &mut Scratch,
        uniforms: &[u32],
        inputs: &[Operand],
        out: &mut [u8],
        (first_index, index_step): (u64, i64),
        upcoming: &Upcoming,
    ) -> Result<(), Fault> {
        match &self.body {
            BulkBody::Fill(slot) => fill(self.result_type, uniforms[*slot], out),
            BulkBody::Copy(input) => match inputs[*input] {
                Operand::Bytes(bytes) => out.copy_from_slice(&bytes[..out.len()]),
                Operand::Out => {}
            },
            BulkBody::Steps(program) => {
                let indices = Indices { first: first_index as u32, step: index_step as u32 };
                let size = self.result_type.size();
                let (out, rest) = out.split_at_mut(out.len() & !(MOST_LANES * size - 1));
                let elements = out.len() >> size.trailing_zeros();
                let run = BulkRun {
                    kernel: self,
                    program,
                    uniforms,
                    indices,
                    elements,
                    inputs,
                    out: cells(out),
                    upcoming,
                };
                match &program.steps[..] {
                    // A lone fused loop needs no working memory, and so no blocks.
                    [step @ BulkStep { operation: BulkOperation::Fused(..), .. }] => {
                        run.step(step, &[], 0, elements)?
                    }
                    _ => run.blocks(scratch.bytes(program.working_bytes()))?,
                }
                if !rest.is_empty() {
                    run.finish(scratch, rest)?;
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

impl BulkProgram {
    /// Working memory holds a vector for each operand that is a uniform, and then the registers.
    fn working_bytes(&self) -> usize {
        self.register_start(self.registers)
    }

    fn register_start(&self, register: usize) -> usize {
        MAX_OPERANDS * VECTOR_BYTES + register * self.block * 4
    }
}

/// A program's work on a whole number of vectors.
#[derive(Clone, Copy)]
struct BulkRun<'a> {
    kernel: &'a Kernel,
    program: &'a BulkProgram,
    uniforms: &'a [u32],
    indices: Indices,
    elements: usize,
    inputs: &'a [Operand<'a>],
    out: &'a [Cell<u8>],
    upcoming: &'a Upcoming<'a>,
}

impl BulkRun<'_> {
    #[inline(never)]
    fn blocks(&self, working: &mut [u8]) -> Result<(), Fault> {
        let (working, mut start) = (cells(working), 0);
        while start < self.elements {
            let elements = self.program.block.min(self.elements - start);
            for step in &self.program.steps {
                self.step(step, working, start, elements)?;
            }
            start += elements;
        }
        Ok(())
    }

    #[inline(always)]
    fn step(
        &self,
        step: &BulkStep,
        working: &[Cell<u8>],
        start: usize,
        elements: usize,
    ) -> Result<(), Fault> {
        let Self { kernel, uniforms, .. } = *self;
        let out = &self.out[start * kernel.result_type.size()..];
        let register = |index| &working[self.program.register_start(index)..][..elements * 4];
        let mut pass = BlockPass {
            sources: [OperandSource::new(&[]); MAX_OPERANDS],
            target: step.register.map_or(out, register),
            elements,
            key: u64::from(uniforms[0]) | u64::from(uniforms[1]) << 32,
            indices: self.indices.skip(start),
        };
        for (position, (source, &place)) in pass.sources.iter_mut().zip(&step.operands).enumerate() {
            *source = match place {
                Place::Register(index) => OperandSource::shared(register(index)),
                Place::Input { index, size } => match self.inputs[index] {
                    Operand::Bytes(bytes) => OperandSource::new(&bytes[start * size..]),
                    Operand::Out => OperandSource::shared(out),
                },
                Place::Uniform(slot) => {
                    let vector = &working[position * VECTOR_BYTES..][..VECTOR_BYTES];
                    let bytes: [u8; VECTOR_BYTES] = bytemuck::cast([uniforms[slot]; MOST_LANES]);
                    vector.iter().zip(bytes).for_each(|(cell, byte)| cell.set(byte));
                    OperandSource::repeated(vector)
                }
            };
        }
        match &step.operation {
            BulkOperation::Primitive(primitive) => kernel.simd.run((primitive, &pass))?,
            BulkOperation::Fused(fused, slots) => {
                let coefficients = slots.map(|slot| uniforms[slot as usize]);
                if fused.has_halves() {
                    kernel.simd.run(FusedPass::<true>(fused, &coefficients, &pass, self.upcoming));
                } else {
                    kernel.simd.run(FusedPass::<false>(fused, &coefficients, &pass, self.upcoming));
                }
            }
        }
        Ok(())
    }

    /// Computes the elements after the last whole vector, from padded copies.
    #[inline(never)]
    fn finish(self, scratch: &mut Scratch, rest: &mut [u8]) -> Result<(), Fault> {
        let count = rest.len() / self.kernel.result_type.size();
        let (working_bytes, padded_bytes) =
            (self.program.working_bytes(), (self.inputs.len() + 1) * VECTOR_BYTES);
        let (working, padded) = scratch.bytes(working_bytes + padded_bytes).split_at_mut(working_bytes);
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
        BulkRun { indices, elements: MOST_LANES, inputs: &inputs, out: cells(out), ..self }
            .blocks(working)?;
        rest.copy_from_slice(&out[..rest.len()]);
        Ok(())
    }
}

/// Repeats the last element, since any other value might be a divisor of zero.
fn pad<const SIZE: usize>(bytes: &[u8], vector: &mut [u8]) {
    let elements = bytes.as_chunks::<SIZE>().0;
    for (lane, padded) in vector.as_chunks_mut().0[..MOST_LANES].iter_mut().enumerate() {
        *padded = elements[lane.min(elements.len() - 1)];
    }
}
