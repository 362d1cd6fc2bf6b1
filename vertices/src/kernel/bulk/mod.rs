//! Formulas on many elements, as a program of primitives over registers that stay in the L1 cache.

mod run;

use isa::ElementType;

use super::fault::Fault;
use super::fused::{Coefficients, Fused};
use super::lower::{Definition, Lowered};
use super::primitive::Primitive;
use super::rounding::FloatMode;
use super::scalar;
use super::simd::{MOST_LANES, Simd};
use crate::formula::Formula;

/// A compiled formula: [`bind`](Self::bind) its scalars once, then [`run`](Self::run) it over any elements.
#[derive(Clone, Debug)]
pub struct Kernel {
    simd: Simd,
    /// What `bind` starts from: room for the key and the scalar inputs, then constants and temporaries.
    initial_uniforms: Vec<u32>,
    prologue: Vec<scalar::ScalarInstruction>,
    body: BulkBody,
    /// The element size of each input that is not a scalar.
    input_sizes: Vec<usize>,
    result_type: ElementType,
    rounds_stochastically: bool,
}

/// The elements of an input that is not a scalar.
#[derive(Clone, Copy, Debug)]
pub enum Operand<'a> {
    Bytes(&'a [u8]),
    /// What the output held before, for an input whose elements are of the same size.
    Out,
}

#[derive(Clone, Debug)]
enum BulkBody {
    /// The output repeats this uniform.
    Fill(usize),
    /// The output is a copy of this input.
    Copy(usize),
    Steps(BulkProgram),
}

#[derive(Clone, Debug)]
struct BulkProgram {
    steps: Vec<BulkStep>,
    registers: usize,
    /// The elements in a register.
    block: usize,
}

#[derive(Clone, Debug)]
struct BulkStep {
    operation: BulkOperation,
    operands: Vec<Place>,
    /// The register that takes the result. The last step has none, and writes the output.
    register: Option<usize>,
}

#[derive(Clone, Copy, Debug)]
enum BulkOperation {
    Primitive(Primitive),
    /// A fused loop, and the indices of the uniforms that are its coefficients.
    Fused(Fused, Coefficients),
}

#[derive(Clone, Copy, Debug)]
enum Place {
    /// An input that is not a scalar. `size` is the bytes in one of its elements.
    Input {
        index: usize,
        size: usize,
    },
    Uniform(usize),
    Register(usize),
}

const KEY_WORDS: usize = 2;
/// What the registers may take together: a quarter of a 32 KiB cache, leaving the rest to the caller's blocks.
const REGISTER_WORDS: usize = 2048;
/// Below this, choosing a step takes longer than running it.
const SHORTEST_BLOCK: usize = 16 * MOST_LANES;

impl Kernel {
    pub fn compile(formula: &Formula, mode: FloatMode, simd: Simd) -> Self {
        let mut lowered = Lowered::new(formula, mode);
        let rounds_stochastically = mode.stochastic && lowered.rounds();
        lowered.absorb_conversions();
        let mut initial_uniforms = vec![0; KEY_WORDS];
        let mut new_slot = |word| {
            initial_uniforms.push(word);
            initial_uniforms.len() as u32 - 1
        };
        let mut input_sizes = Vec::new();
        // A scalar's slot, or another input's place among the operands.
        let mut positions = Vec::new();
        for input in &formula.inputs {
            positions.push(if input.scalar { new_slot(0) } else { input_sizes.len() as u32 });
            input_sizes.extend((!input.scalar).then_some(input.ty.size()));
        }
        let (prologue, slots) = scalar::compile_uniforms(&lowered, &positions, None, &mut new_slot);
        let body = match lowered.definitions[lowered.result] {
            _ if lowered.uniform[lowered.result] => BulkBody::Fill(slots[lowered.result] as usize),
            Definition::Input(index) => BulkBody::Copy(positions[index] as usize),
            _ => BulkBody::Steps(BulkProgram::new(&lowered, &positions, &input_sizes, &slots)),
        };
        let result_type = formula.result_type();
        Self { simd, initial_uniforms, prologue, body, input_sizes, result_type, rounds_stochastically }
    }

    /// Whether the results depend on the key and on the elements' indices.
    pub fn rounds_stochastically(&self) -> bool {
        self.rounds_stochastically
    }

    pub fn result_type(&self) -> ElementType {
        self.result_type
    }

    /// Whether the result is one of the inputs that are not scalars, unchanged.
    pub fn is_copy(&self) -> bool {
        matches!(self.body, BulkBody::Copy(_))
    }

    /// Evaluates whatever depends on the scalar inputs alone, and appends what `run` needs to `uniforms`.
    /// `key` seeds stochastic rounding.
    pub fn bind(&self, scalars: &[u32], key: u64, uniforms: &mut Vec<u32>) -> Result<(), Fault> {
        let start = uniforms.len();
        uniforms.extend_from_slice(&self.initial_uniforms);
        let slots = &mut uniforms[start..];
        slots[..KEY_WORDS].copy_from_slice(&[key as u32, (key >> 32) as u32]);
        slots[KEY_WORDS..][..scalars.len()].copy_from_slice(scalars);
        self.prologue.iter().try_for_each(|instruction| instruction.execute(slots, key))
    }
}

impl BulkProgram {
    fn new(lowered: &Lowered, positions: &[u32], input_sizes: &[usize], slots: &[u32]) -> Self {
        let varying: Vec<_> = lowered.live().into_iter().filter(|&value| !lowered.uniform[value]).collect();
        let mut last_user = vec![0; slots.len()];
        for &value in &varying {
            lowered.definitions[value].reads().0.iter().for_each(|&operand| last_user[operand] = value);
        }
        let mut places: Vec<_> = slots.iter().map(|&slot| Place::Uniform(slot as usize)).collect();
        let (mut steps, mut free, mut registers) = (Vec::new(), Vec::new(), 0);
        for value in varying {
            let (operands, coefficients) = lowered.definitions[value].reads();
            let operation = match &lowered.definitions[value] {
                Definition::Apply(primitive, _) => BulkOperation::Primitive(*primitive),
                Definition::Fused { fused, .. } => {
                    let slot = |index| coefficients.get(index).map_or(0, |&value: &usize| slots[value]);
                    BulkOperation::Fused(*fused, std::array::from_fn(slot))
                }
                Definition::Input(index) => {
                    let index = positions[*index] as usize;
                    places[value] = Place::Input { index, size: input_sizes[index] };
                    continue;
                }
                Definition::Constant(_) => continue,
            };
            let mut released = Vec::new();
            for &operand in operands {
                match places[operand] {
                    Place::Register(register)
                        if last_user[operand] == value && !released.contains(&register) =>
                    {
                        released.push(register);
                    }
                    _ => {}
                }
            }
            // A result may replace its operand, unless it is wider and would overtake the reading.
            if !matches!(operation, BulkOperation::Primitive(Primitive::Widen(_))) {
                free.append(&mut released);
            }
            let register = (value != lowered.result).then(|| free.pop().unwrap_or(registers));
            free.append(&mut released);
            let operands = operands.iter().map(|&operand| places[operand]).collect();
            steps.push(BulkStep { operation, operands, register });
            if let Some(register) = register {
                places[value] = Place::Register(register);
                registers = registers.max(register + 1);
            }
        }
        let block = match registers {
            0 => usize::MAX,
            _ => (REGISTER_WORDS / registers.next_power_of_two()).max(SHORTEST_BLOCK),
        };
        Self { steps, registers, block }
    }
}
