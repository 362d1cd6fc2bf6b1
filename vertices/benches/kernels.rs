//! Times the kernels on data in cache: `cargo bench -p ipusim-vertices [-- FILTER]`.

use std::hint::black_box;
use std::time::Instant;

use ipusim_vertices::formula::{Binary, Formula, Op, Reduction, Unary};
use ipusim_vertices::kernel::{FloatMode, Kernel, Operand, Scratch, Simd, matmul, random, reduce, scalar};
use isa::ElementType::{self, F16, F32, I32};

const ELEMENTS: usize = 1024;
const STOCHASTIC: FloatMode = FloatMode { stochastic: true, overflow_to_nan: false };

fn main() {
    let simd = Simd::detect();
    println!("{}: the best of many short runs", simd.name());
    adam(simd, F32);
    adam(simd, F16);
    for op in [Unary::Abs, Unary::Exp, Unary::Log, Unary::Tanh, Unary::Sigmoid, Unary::Gelu, Unary::Sin] {
        let mut formula = Formula::default();
        let x = formula.input(F32, false);
        formula.push(Op::Unary(op, x), F32);
        let (mut step, x, out) = (Step::new(&formula, simd), data(F32, ELEMENTS), data(F32, ELEMENTS));
        report(op.name(), ELEMENTS, "element", || step.run(&[Operand::Bytes(x)], out));
        for length in [8, 7].into_iter().filter(|_| op == Unary::Abs) {
            report(&format!("call on {length}"), 1, "call", || {
                step.run(&[Operand::Bytes(x)], &mut out[..4 * length])
            });
        }
    }
    for ty in [I32, F32, F16] {
        scalar_add(ty);
    }
    for ty in [F32, F16] {
        let x = data(ty, 4 * ELEMENTS);
        report(&format!("square_sum {ty}"), 4 * ELEMENTS, "element", || {
            reduce::run(simd, Reduction::SquareSum, ty, x, black_box(&mut 0));
        });
        report(&format!("normal {ty}"), 4 * ELEMENTS, "element", || {
            random::normal(simd, ty, 0.0, 1.0, 1, 0, x)
        });
        for (m, k, n) in [(96, 512, 96), (53, 256, 55), (13, 1000, 10), (200, 32, 200)] {
            let block = matmul::Block { input: ty, partials: ty, m, k, n, pass: 16 };
            let (a, b, c, mut scratch) =
                (data(ty, m * k), data(ty, k * n), data(ty, m * n), Scratch::default());
            report(&format!("matmul {ty} {m}x{k}x{n}"), m * k * n, "product", || {
                matmul::multiply(&mut scratch, &block, FloatMode::default(), simd, 0, a, b, c);
            });
        }
    }
}

fn report(name: &str, count: usize, unit: &str, mut work: impl FnMut()) {
    if std::env::args().skip(1).any(|filter| !filter.starts_with('-') && !name.contains(&filter)) {
        return;
    }
    let repeats = (20_000 / count).clamp(1, 1000);
    let time = |_| {
        let start = Instant::now();
        (0..repeats).for_each(|_| work());
        start.elapsed()
    };
    let best = (0..1000).map(time).min().unwrap_or_default();
    println!("{name:24} {:8.4} ns for each {unit}", best.as_secs_f64() * 1e9 / (repeats * count) as f64);
}

/// Positive values that start on a cache line.
fn data(ty: ElementType, elements: usize) -> &'static mut [u8] {
    let bytes = vec![0_u8; elements * ty.size() + 64].leak();
    let start = bytes.as_ptr().align_offset(64);
    let bytes = &mut bytes[start..][..elements * ty.size()];
    random::uniform(Simd::detect(), ty, 0.5, 1.0, 0, 0, bytes);
    bytes
}

struct Step(Kernel, Vec<u32>, Scratch);

impl Step {
    fn new(formula: &Formula, simd: Simd) -> Self {
        let (kernel, mut uniforms) = (Kernel::compile(formula, STOCHASTIC, simd), Vec::new());
        kernel.bind(&[], 1, &mut uniforms).unwrap();
        Self(kernel, uniforms, Scratch::default())
    }

    fn run(&mut self, inputs: &[Operand], out: &mut [u8]) {
        self.0.run(&mut self.2, &self.1, inputs, out, 0, 1).unwrap();
    }
}

/// The steps of an AdamW update, with weights and gradients of type `ty`.
fn adam(simd: Simd, ty: ElementType) {
    fn join(f: &mut Formula, op: Binary, a: usize, b: usize) -> usize {
        f.push(Op::Binary(op, a, b), F32)
    }
    fn by(f: &mut Formula, op: Binary, a: usize, constant: f32) -> usize {
        let b = f.push(Op::Constant(constant.to_bits()), F32);
        join(f, op, a, b)
    }
    let step = |inputs: &[ElementType], out, build: fn(&mut Formula, &[usize]) -> usize| {
        let mut f = Formula::default();
        let inputs: Vec<_> = inputs.iter().map(|&ty| f.input(ty, false)).collect();
        let wide: Vec<_> = inputs.into_iter().map(|x| f.push(Op::Cast(x), F32)).collect();
        let result = build(&mut f, &wide);
        f.push(Op::Cast(result), out);
        Step::new(&f, simd)
    };
    let mut widen = step(&[ty], F32, |_, x| x[0]);
    let mut average = step(&[F32, F32], F32, |f, x| {
        let (old, new) = (by(f, Binary::Multiply, x[0], 0.9), by(f, Binary::Multiply, x[1], 0.1));
        join(f, Binary::Add, old, new)
    });
    let mut average_square = step(&[F32, F32], F32, |f, x| {
        let (old, new) = (by(f, Binary::Multiply, x[0], 0.99), by(f, Binary::Multiply, x[1], 0.01));
        let square = join(f, Binary::Multiply, new, x[1]);
        join(f, Binary::Add, old, square)
    });
    let mut direction = step(&[F32, F32, ty], ty, |f, x| {
        let (m, v) = (by(f, Binary::Divide, x[0], 0.3), by(f, Binary::Divide, x[1], 0.7));
        let root = f.push(Op::Unary(Unary::Sqrt, v), F32);
        let root = by(f, Binary::Add, root, 1e-6);
        let (ratio, decay) = (join(f, Binary::Divide, m, root), by(f, Binary::Multiply, x[2], 0.01));
        join(f, Binary::Add, ratio, decay)
    });
    let mut update = step(&[ty, ty], ty, |f, x| {
        let change = by(f, Binary::Multiply, x[1], -1e-3);
        join(f, Binary::Add, x[0], change)
    });
    let ([w, g, u], [m, v, wide]) =
        ([ty; 3].map(|ty| data(ty, ELEMENTS)), [F32; 3].map(|ty| data(ty, ELEMENTS)));
    report(&format!("adam {ty}"), ELEMENTS, "element", || {
        use Operand::{Bytes, Out};
        if ty != F32 {
            widen.run(&[Bytes(g)], wide);
        }
        let g = Bytes(if ty == F32 { g } else { wide });
        average.run(&[Out, g], m);
        average_square.run(&[Out, g], v);
        direction.run(&[Bytes(m), Bytes(v), Bytes(w)], u);
        update.run(&[Out, Bytes(u)], w);
    });
    report(&format!("scaled_add {ty}"), ELEMENTS, "element", || {
        update.run(&[Operand::Out, Operand::Bytes(u)], w)
    });
}

fn scalar_add(ty: ElementType) {
    let mut formula = Formula::default();
    let (a, b) = (formula.input(ty, true), formula.input(ty, true));
    formula.push(Op::Binary(Binary::Add, a, b), ty);
    let mut slots = vec![0, 0];
    let instructions = scalar::compile(&formula, FloatMode::default(), &[0, 1], 0, &mut |bits| {
        slots.push(bits);
        slots.len() as u32 - 1
    });
    report(&format!("scalar add {ty}"), 1, "map", || {
        black_box(&instructions).iter().for_each(|instruction| instruction.execute(&mut slots, 0).unwrap());
    });
}
