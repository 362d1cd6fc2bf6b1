//! Runs a kernel over a strided region, a stretch at a time.

use smallvec::SmallVec;
use vertices::kernel::{Fault, Kernel, Operand, Scratch};

use super::strided::{Grid, SIDE, copy_grid};
use crate::buffer::Buffer;
use crate::geometry::Nest;
use crate::tensor::{INDEX, PLACE};
use crate::tiling::FIRST_OPERAND;

/// Strided operands are gathered this many elements at a time.
const STRETCH: usize = 1024;
const STRETCH_BYTES: usize = STRETCH * size_of::<u32>();

/// Where a region's operand is, and its element size. `None` is the memory that is being written.
pub(super) type OperandBytes<'a> = (Option<&'a [u8]>, usize);

/// A kernel with its scalars' values.
pub(super) struct BoundKernel<'k> {
    kernel: &'k Kernel,
    uniforms: Vec<u32>,
}

impl<'k> BoundKernel<'k> {
    /// `key` seeds stochastic rounding.
    pub fn new(kernel: &'k Kernel, scalars: &[u32], key: u64) -> Result<Self, Fault> {
        let mut uniforms = Vec::new();
        kernel.bind(scalars, key, &mut uniforms)?;
        Ok(Self { kernel, uniforms })
    }

    /// Runs it on one dense operand, whose first element has this index.
    pub fn on_run(
        &self,
        scratch: &mut Scratch,
        input: &[u8],
        out: &mut [u8],
        first: u64,
    ) -> Result<(), Fault> {
        self.kernel.run(scratch, &self.uniforms, &[Operand::Bytes(input)], out, first, 1)
    }

    /// The nest is tidy, and its walks are the row-major index, the place in `out`, and then each source's.
    pub fn on_region(
        &self,
        nest: &Nest,
        sources: &[OperandBytes],
        (scratch, staging): (&mut Scratch, &mut Buffer),
        out: &mut [u8],
    ) -> Result<(), Fault> {
        let (stretches, out_size) = (self.stretches(nest), self.kernel.result_type().size());
        let (result, gathered) =
            staging.space((sources.len() + 1) * STRETCH_BYTES).split_at_mut(STRETCH_BYTES);
        let mut outcome = Ok(());
        stretches.for_each(|shape @ (rows, len), place| {
            let (count, written, packed) = (rows * len, place(PLACE), Grid::dense(len));
            let is_direct = written.is_dense(shape);
            let mut inputs: SmallVec<[Operand; 8]> = SmallVec::new();
            let stages = gathered.chunks_mut(STRETCH_BYTES);
            for ((walk, &(source, size)), stage) in (FIRST_OPERAND..).zip(sources).zip(stages) {
                let read = place(walk);
                inputs.push(match source {
                    Some(bytes) if read.is_dense(shape) => {
                        Operand::Bytes(&bytes[read.first as usize * size..][..count * size])
                    }
                    None if is_direct && read == written => Operand::Out,
                    _ => {
                        copy_grid(size, shape, source.unwrap_or(out), read, stage, packed);
                        Operand::Bytes(&stage[..count * size])
                    }
                });
            }
            let target = if is_direct { &mut out[written.first as usize * out_size..] } else { &mut *result };
            let (target, index) = (&mut target[..count * out_size], place(INDEX));
            let ran =
                self.kernel.run(scratch, &self.uniforms, &inputs, target, index.first as u64, index.step);
            outcome = outcome.and(ran);
            if !is_direct {
                copy_grid(out_size, shape, result, packed, out, written);
            }
        });
        outcome
    }

    /// Short rows are taken several at a time, and so are parts of those that an operand has as its columns, unless
    /// stochastic rounding could not number their elements.
    fn stretches<'n>(&self, nest: &'n Nest) -> Stretches<'n> {
        let (along, index) = (nest.row_axis(), nest.strides(INDEX));
        let len = nest.extents()[along];
        let operands = (FIRST_OPERAND..nest.walks()).map(|walk| nest.strides(walk));
        let mut transposed = operands.filter(|strides| strides[along] > 1);
        let down = transposed.find_map(|strides| strides.iter().position(|&stride| stride == 1));
        if down.is_some_and(|down| nest.extents()[down] as usize >= SIDE)
            && !self.kernel.rounds_stochastically()
        {
            return Stretches { nest, along, down, most_len: STRETCH / SIDE };
        }
        let is_numbered =
            |down: usize| !self.kernel.rounds_stochastically() || index[down] == index[along] * len;
        let down = (0..nest.rank()).rfind(|&axis| axis != along);
        let down = down.filter(|&down| len as usize <= STRETCH / 4 && is_numbered(down));
        Stretches { nest, along, down, most_len: STRETCH }
    }
}

/// A nest in parts of some rows each.
struct Stretches<'n> {
    nest: &'n Nest,
    /// The loop along a row, and the one from row to row if a stretch has several.
    along: usize,
    down: Option<usize>,
    /// The most elements that a stretch takes of a row.
    most_len: usize,
}

impl Stretches<'_> {
    /// Calls `visit` with each stretch's rows and their length, and with a function that places it in any walk.
    #[inline]
    fn for_each(&self, mut visit: impl FnMut((usize, usize), &dyn Fn(usize) -> Grid)) {
        let Self { nest, along, down, most_len } = *self;
        let (len, rows) =
            (nest.extents()[along] as usize, down.map_or(1, |down| nest.extents()[down] as usize));
        let most_rows = STRETCH / len.min(most_len);
        let first_rows = down.map(|down| nest.slice(down, 0, 1));
        first_rows.as_ref().unwrap_or(nest).for_each_row(along, |starts| {
            for top in (0..rows).step_by(most_rows) {
                for left in (0..len).step_by(most_len) {
                    let place = |walk: usize| {
                        let strides = nest.strides(walk);
                        let (step, down) = (strides[along], down.map_or(0, |down| strides[down]));
                        Grid { first: starts[walk] + top as i64 * down + left as i64 * step, down, step }
                    };
                    visit((most_rows.min(rows - top), most_len.min(len - left)), &place);
                }
            }
        });
    }
}
