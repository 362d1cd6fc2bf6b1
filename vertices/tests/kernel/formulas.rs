//! Whole formulas, which must give what their operations give one at a time.

use ipusim_vertices::formula::{Binary, Formula, FormulaNode, Op, Unary};
use ipusim_vertices::kernel::{Fault, FloatMode, Kernel, Simd, mix};
use isa::ElementType::{self, Bool, F16, F32};

use crate::support::{Call, NEAREST, STOCHASTIC, TO_NAN, awkward, ordinary, single};

/// Runs each node as a kernel of its own, so that nothing is fused and no register is shared.
fn node_by_node(formula: &Formula, mode: FloatMode, inputs: &[Vec<u32>]) -> Result<Vec<u32>, Fault> {
    let (mut columns, length) = (Vec::<Result<Vec<u32>, Fault>>::new(), inputs[0].len());
    for &FormulaNode { op, ty } in &formula.nodes {
        columns.push(match op {
            Op::Input(index) if formula.inputs[index].scalar => Ok(vec![inputs[index][0]; length]),
            Op::Input(index) => Ok(inputs[index].clone()),
            Op::Constant(bits) => Ok(vec![bits; length]),
            _ => op.operands().map(|node| columns[node].clone()).collect::<Result<Vec<_>, _>>().and_then(
                |operands| {
                    let types: Vec<_> = op.operands().map(|node| formula.nodes[node].ty).collect();
                    let mut positions = 0..;
                    let alone = single(&types, op.with_operands(|_| positions.next().unwrap()), ty);
                    Call::new(&alone, mode, &operands).run()
                },
            ),
        });
    }
    columns.pop().unwrap()
}

fn check(formula: &Formula, length: usize) {
    let column = |(index, input): (usize, &ipusim_vertices::formula::FormulaInput)| {
        let (awkward, mut column) = (awkward(input.ty), ordinary(input.ty, index as u64, length, 100.0));
        for position in (2..length).step_by(3) {
            column[position] = awkward[mix(index as u64, position as u64) as usize % awkward.len()];
        }
        column
    };
    let columns: Vec<_> = formula.inputs.iter().enumerate().map(column).collect();
    for mode in [NEAREST, TO_NAN] {
        let (call, expected) = (Call::new(formula, mode, &columns), node_by_node(formula, mode, &columns));
        assert!(call.run() == expected && call.run_scalars() == expected, "{formula:?}");
    }
    // With every index 0, each element has the noise that a scalar has.
    let call = Call { index_step: 0, ..Call::new(formula, STOCHASTIC, &columns) };
    assert!(call.run() == call.run_scalars(), "{formula:?}");
}

/// From reverse Polish: `x y z` are tensors, `a b c d` are scalars, `r` is a root and `s` a square.
fn arithmetic(text: &str, tensors: [ElementType; 3], out: ElementType) -> Formula {
    let mut formula = Formula::default();
    let mut leaves = tensors.map(|ty| formula.input(ty, false)).to_vec();
    leaves.extend([F32; 4].map(|ty| formula.input(ty, true)));
    let mut stack = Vec::new();
    for symbol in text.chars() {
        let op = match ("xyzabcd".find(symbol), "+-*/".find(symbol)) {
            (Some(leaf), _) => Op::Cast(leaves[leaf]),
            (_, Some(operator)) => {
                let right = stack.pop().unwrap();
                Op::Binary(Binary::ALL[operator], stack.pop().unwrap(), right)
            }
            _ => Op::Unary(if symbol == 'r' { Unary::Sqrt } else { Unary::Square }, stack.pop().unwrap()),
        };
        stack.push(formula.push(op, F32));
    }
    formula.push(Op::Cast(stack[0]), out);
    formula
}

const FUSED: &[&str] = &[
    "xa*",
    "xay*+",
    "ay*x+",
    "xay*-",
    "ax*by*+",
    "ax*by*-",
    "ax*by*y*+",
    "xby*y*+",
    "ax*ys+",
    "xyy*+",
    "xyra+/",
    "xa/yb/rc+/",
    "xa/yb/rc+/dz*+",
];

#[test]
fn common_shapes_are_one_loop_and_round_like_their_parts() {
    for text in FUSED {
        for (tensors, out) in
            [([F32; 3], F32), ([F16; 3], F16), ([F32, F16, F32], F32), ([F16, F32, F16], F16)]
        {
            let formula = arithmetic(text, tensors, out);
            let kernel = format!("{:?}", Kernel::compile(&formula, STOCHASTIC, Simd::detect()));
            assert_eq!(kernel.matches("Step {").count(), 1, "{text}: {kernel}");
            check(&formula, 203);
        }
    }
}

#[test]
fn near_misses_of_those_shapes_are_right_too() {
    for text in
        ["ay*b+", "ay*x-", "ax*by*z*+", "ays+", "ayrb+/", "xy/zb/rc+/", "xyrz+/", "ax*ax**", "abx**cy*+dz*+"]
    {
        check(&arithmetic(text, [F32, F16, F32], F16), 203);
    }
}

#[test]
fn fills_and_copies_work_at_any_length() {
    for &ty in ElementType::ALL {
        for (scalar, length) in [(false, 1), (false, 70), (true, 1), (true, 70)] {
            let mut formula = Formula::default();
            formula.input(ty, scalar);
            let columns = [ordinary(ty, 3, length, 100.0)];
            let expected = if scalar { vec![columns[0][0]; length] } else { columns[0].clone() };
            assert_eq!(Call::new(&formula, STOCHASTIC, &columns).run().unwrap(), expected);
            formula.push(Op::Constant(1), ty);
            assert_eq!(Call::new(&formula, NEAREST, &columns).run().unwrap(), vec![1; length]);
        }
        assert_eq!(Call::new(&single(&[ty], Op::Cast(0), F16), NEAREST, &[vec![]]).run(), Ok(vec![]));
    }
}

/// Operations on a few types, most of which use the one before.
fn random_formula(seed: u64) -> Formula {
    let mut count = 0;
    let mut pick = |choices: usize| {
        count += 1;
        (mix(seed, count) % choices as u64) as usize
    };
    let types = [F32, F16, ElementType::ALL[pick(ElementType::ALL.len())]];
    let mut formula = Formula::default();
    let ty = types[pick(3)];
    formula.push(Op::Constant(awkward(ty)[pick(awkward(ty).len())]), ty);
    for index in 0..5 {
        formula.input(types[pick(3)], index % 2 == 0);
    }
    for _ in 0..1 + pick(14) {
        let last = formula.nodes.len() - 1;
        let ty = formula.nodes[last].ty;
        let [b, c] = [(); 2].map(|()| formula.push(Op::Cast(pick(last + 1)), ty));
        let (a, b) = if pick(2) == 0 { (last, b) } else { (b, last) };
        let unary = Unary::ALL[pick(Unary::ALL.len())];
        let binaries = if pick(2) == 0 { 4 } else { Binary::ALL.len() };
        let binary = Binary::ALL[pick(binaries)];
        match pick(10) {
            0 | 1 if unary.accepts(ty) => {
                formula.push(Op::Unary(unary, a), if unary.is_test() { Bool } else { ty })
            }
            2..8 if binary.accepts(ty) => {
                formula.push(Op::Binary(binary, a, b), if binary.is_comparison() { Bool } else { ty })
            }
            8 => {
                let condition = formula.push(Op::Binary(Binary::Less, a, c), Bool);
                formula.push(Op::Select(condition, b, c), ty)
            }
            _ => formula.push(Op::Cast(last), types[pick(3)]),
        };
    }
    formula
}

#[test]
fn random_formulas_match_their_operations() {
    for seed in 0..300 {
        check(&random_formula(seed), if seed % 50 == 0 { 2100 } else { 1 + seed as usize % 41 });
    }
}
