//! Runs a formula on every path, and insists that they agree.

use ipusim_vertices::formula::{Formula, Op};
use ipusim_vertices::kernel::{
    Fault, FloatMode, Kernel, Operand, Scratch, Simd, canonical_nans, mix, scalar,
};
use isa::ElementType;

use crate::reference::{bits, value};

pub const NEAREST: FloatMode = FloatMode { stochastic: false, overflow_to_nan: false };
pub const TO_NAN: FloatMode = FloatMode { overflow_to_nan: true, ..NEAREST };
pub const STOCHASTIC: FloatMode = FloatMode { stochastic: true, ..NEAREST };
pub const KEY: u64 = 7;

/// What every set of instructions that the host has gives alike.
pub fn on_every_level<T: PartialEq>(mut work: impl FnMut(Simd) -> T) -> T {
    let result = work(Simd::portable());
    for simd in Simd::available().skip(1) {
        assert!(work(simd) == result, "{simd:?} differs from plain Rust");
    }
    result
}

pub fn pack(ty: ElementType, elements: &[u32]) -> Vec<u8> {
    elements.iter().flat_map(|element| element.to_le_bytes().into_iter().take(ty.size())).collect()
}

/// With one NaN standing for all.
pub fn unpack(ty: ElementType, mut bytes: Vec<u8>) -> Vec<u32> {
    canonical_nans(ty, &mut bytes);
    let element = |bytes: &[u8]| bytes.iter().rev().fold(0, |word, &byte| word << 8 | u32::from(byte));
    bytes.chunks(ty.size()).map(element).collect()
}

pub fn values(ty: ElementType, elements: &[u32]) -> Vec<f64> {
    elements.iter().map(|&element| value(ty, element)).collect()
}

/// Evenly spread between `-scale` and `scale`.
pub fn ordinary(ty: ElementType, seed: u64, count: usize, scale: f64) -> Vec<u32> {
    let draw = |index| mix(seed, index as u64) as i64 as f64 / i64::MAX as f64 * scale;
    (0..count).map(|index| bits(ty, draw(index), NEAREST)).collect()
}

/// The values at which operations tend to go wrong, and a few others.
pub fn awkward(ty: ElementType) -> Vec<u32> {
    let magnitudes =
        [0.0, 0.49999997, 0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 7.0, 12.0, 31.0, 32.0, 100.0, 128.0, 256.0];
    let extremes = [1e-45, 1e-39, 6e-8, 3e-5, 32768.0, 65504.0, 65519.0, 65520.0, 8388609.0, 3e38];
    let limits = [2_f64.powi(31), 2_f64.powi(32), f64::INFINITY, f64::NAN];
    let signed = magnitudes.into_iter().chain(extremes).chain(limits).flat_map(|x| [x, -x]);
    let mut elements: Vec<_> = signed.map(|x| bits(ty, x, NEAREST)).collect();
    elements.extend(match ty {
        // Signalling NaNs, and those with every bit set.
        ElementType::F32 => [0x7f80_0001, u32::MAX],
        ElementType::F16 => [0x7c01, 0xffff],
        _ => [0, 1],
    });
    if ty != ElementType::Bool {
        elements.extend((0..6).map(|index| mix(1, index) as u32 >> (32 - 8 * ty.size())));
    }
    elements.sort_unstable();
    elements.dedup();
    elements
}

/// One operation, whose operands are the inputs in order.
pub fn single(inputs: &[ElementType], op: Op, ty: ElementType) -> Formula {
    let mut formula = Formula::default();
    for &input in inputs {
        formula.input(input, false);
    }
    formula.push(op, ty);
    formula
}

/// One call of a kernel. A scalar input is the first element of its column.
pub struct Call<'a> {
    pub formula: &'a Formula,
    pub mode: FloatMode,
    pub columns: &'a [Vec<u32>],
    pub key: u64,
    pub first_index: u64,
    pub index_step: i64,
}

impl<'a> Call<'a> {
    pub fn new(formula: &'a Formula, mode: FloatMode, columns: &'a [Vec<u32>]) -> Self {
        Self { formula, mode, columns, key: KEY, first_index: 0, index_step: 1 }
    }

    /// The results, which each level must give, in place or not.
    pub fn run(&self) -> Result<Vec<u32>, Fault> {
        let results = self.run_on(Simd::portable(), false);
        for (simd, in_place) in Simd::available().flat_map(|simd| [(simd, false), (simd, true)]).skip(1) {
            assert!(
                self.run_on(simd, in_place) == results,
                "{simd:?}, in place {in_place}: {:?}",
                self.formula
            );
        }
        results
    }

    fn run_on(&self, simd: Simd, in_place: bool) -> Result<Vec<u32>, Fault> {
        let (kernel, ty) = (Kernel::compile(self.formula, self.mode, simd), self.formula.result_type());
        let (scalars, tensors): (Vec<_>, Vec<_>) =
            self.formula.inputs.iter().zip(self.columns).partition(|(input, _)| input.scalar);
        let scalars: Vec<_> = scalars.iter().map(|(_, column)| column[0]).collect();
        let tensors: Vec<_> = tensors.iter().map(|(input, column)| pack(input.ty, column)).collect();
        let mut operands: Vec<_> = tensors.iter().map(|bytes| Operand::Bytes(bytes)).collect();
        let mut out = vec![0xa5; self.columns[0].len() * ty.size()];
        if let Some(index) = tensors.iter().position(|bytes| in_place && bytes.len() == out.len()) {
            (operands[index], out) = (Operand::Out, tensors[index].clone());
        }
        let mut uniforms = vec![u32::MAX];
        kernel.bind(&scalars, self.key, &mut uniforms)?;
        kernel.run(
            &mut Scratch::default(),
            &uniforms[1..],
            &operands,
            &mut out,
            self.first_index,
            self.index_step,
        )?;
        Ok(unpack(ty, out))
    }

    /// The scalar path's result for each element, written over its first input.
    pub fn run_scalars(&self) -> Result<Vec<u32>, Fault> {
        let input_slots: Vec<_> = (0..self.columns.len() as u32).collect();
        let mut slots = vec![0; input_slots.len()];
        let instructions = scalar::compile(self.formula, self.mode, &input_slots, 0, &mut |bits| {
            slots.push(bits);
            slots.len() as u32 - 1
        });
        let ty = self.formula.result_type();
        let element = |index: usize| {
            for ((slot, column), input) in slots.iter_mut().zip(self.columns).zip(&self.formula.inputs) {
                *slot = column[if input.scalar { 0 } else { index }];
            }
            instructions.iter().try_for_each(|instruction| instruction.execute(&mut slots, self.key))?;
            assert_eq!(u64::from(slots[0]) >> (8 * ty.size()), 0, "a slot must be zero-extended");
            Ok(slots[0])
        };
        let elements: Vec<_> = (0..self.columns[0].len()).map(element).collect::<Result<_, _>>()?;
        Ok(unpack(ty, pack(ty, &elements)))
    }
}

pub fn mean(samples: &[f64]) -> f64 {
    samples.iter().sum::<f64>() / samples.len() as f64
}

/// Fails if the correlation is further from zero than five standard errors.
#[track_caller]
pub fn assert_uncorrelated(a: &[f64], b: &[f64]) {
    let count = a.len().min(b.len());
    let (a, b) = (&a[..count], &b[..count]);
    let covariance = |a: &[f64], b: &[f64]| {
        a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>() / count as f64 - mean(a) * mean(b)
    };
    let correlation = covariance(a, b) / (covariance(a, a) * covariance(b, b)).sqrt();
    assert!(correlation.abs() < 5.0 / (count as f64).sqrt(), "the correlation is {correlation}");
}
